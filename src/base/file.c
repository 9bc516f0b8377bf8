#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/durable.h"
#include "base/memory.h"

struct path path_format(const char *format, ...)
{
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path.text) {
        path.text[0] = '\0';
    }
    return path;
}

struct path path_join(const char *folder, const char *name)
{
    return path_format("%s%s%s", folder, string_ends_with(folder, "/") ? "" : "/", name);
}

struct path path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (slash == NULL) {
        return path_format(".");
    }
    return path_format("%.*s", slash == path ? 1 : (int)(slash - path), path);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

bool path_is_inside(const char *path)
{
    struct strings steps = {0};
    strings_split(&steps, path, "/");
    bool is_inside = path[0] != '/' && steps.count > 0 && !strings_contain(&steps, "..");
    strings_destroy(&steps);
    return is_inside;
}

struct path path_of_executable(void)
{
    struct path path;
    if (realpath("/proc/self/exe", path.text) == NULL) {
        path.text[0] = '\0';
    }
    return path;
}

bool file_exists(const char *path)
{
    struct stat information;
    return lstat(path, &information) == 0;
}

bool file_is_folder(const char *path)
{
    struct stat information;
    return stat(path, &information) == 0 && S_ISDIR(information.st_mode);
}

static enum status read_to_end(int descriptor, const char *path, size_t limit_bytes,
                               struct text *contents, struct error *error)
{
    char block[16 * KIB];
    struct stat information; /* a file of /sys or /proc has no blocks, and any size */
    bool is_too_large = fstat(descriptor, &information) == 0 && S_ISREG(information.st_mode) &&
                        information.st_blocks > 0 && (size_t)information.st_size > limit_bytes;
    while (!is_too_large) {
        ssize_t size = read(descriptor, block, sizeof block);
        if (size == 0) {
            return STATUS_OK;
        }
        if (size < 0 && errno != EINTR) {
            return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read %s", path);
        }
        if (size > 0) {
            text_append_bytes(contents, block, (size_t)size);
        }
        is_too_large = contents->length > limit_bytes;
    }
    return FAIL(error, STATUS_BAD_INPUT, "%s is larger than the limit of %zu KiB", path,
                limit_bytes / KIB);
}

enum status file_read(const char *path, size_t limit_bytes, struct text *contents,
                      struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read %s", path);
    }
    enum status status = read_to_end(descriptor, path, limit_bytes, contents, error);
    close(descriptor);
    return status;
}

double file_read_number(const char *path)
{
    struct text contents = {0};
    struct error ignored;
    double value = NAN;
    if (file_read(path, 64 * KIB, &contents, &ignored) == STATUS_OK) {
        char *end = NULL;
        double parsed = strtod(text_string(&contents), &end);
        value = end != text_string(&contents) ? parsed : NAN;
    }
    text_destroy(&contents);
    return value;
}

enum status file_read_at(int descriptor, const char *name, uint64_t offset, void *bytes,
                         size_t size, struct error *error)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0) {
            return FAIL(error, STATUS_BAD_INPUT, "%s was cut short while it was being read", name);
        }
        if (got < 0 && errno != EINTR) {
            return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read %s", name);
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return STATUS_OK;
}

enum status file_write_all(int descriptor, const char *name, const void *bytes, size_t size,
                           struct error *error)
{
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno == EAGAIN) { /* a pipe that its other user made non-blocking */
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        } else if (written < 0 && errno != EINTR) {
            return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", name);
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return STATUS_OK;
}

enum status file_write_atomic(const char *path, const void *bytes, size_t size, struct error *error)
{
    struct path partial = path_format("%s" PARTIAL_SUFFIX, path);
    unlink(partial.text); /* so that no other writer's bytes can mix with these */
    int descriptor = open(partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", path);
    }
    enum status status = file_write_all(descriptor, path, bytes, size, error);
    if (status == STATUS_OK && (fsync(descriptor) != 0 || rename(partial.text, path) != 0)) {
        status = FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", path);
    }
    close(descriptor);
    if (status != STATUS_OK) {
        unlink(partial.text);
    }
    return status;
}

static enum status copy_contents(FILE *source, const char *from, const char *to,
                                 struct error *error)
{
    int target = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (target < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", to);
    }
    enum status status = STATUS_OK;
    char block[64 * KIB];
    while (status == STATUS_OK && !feof(source)) {
        size_t size = fread(block, 1, sizeof block, source);
        status = ferror(source) ? FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read %s", from)
                                : file_write_all(target, to, block, size, error);
    }
    if (close(target) != 0 && status == STATUS_OK) {
        status = FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", to);
    }
    return status;
}

enum status file_copy(const char *from, const char *to, struct error *error)
{
    struct path folder = path_parent(to);
    TRY(folder_create(folder.text, error));
    FILE *source = fopen(from, "rbe");
    if (source == NULL) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read %s", from);
    }
    enum status status = copy_contents(source, from, to, error);
    fclose(source);
    return status;
}

enum status folder_create(const char *path, struct error *error)
{
    if (file_is_folder(path)) {
        return STATUS_OK;
    }
    struct path parent = path_parent(path);
    if (strlen(parent.text) < strlen(path)) {
        TRY(folder_create(parent.text, error));
    }
    if (mkdir(path, 0777) != 0) {
        int cause = errno;
        if (!file_is_folder(path)) {
            errno = cause;
            return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot create the folder %s", path);
        }
    }
    return STATUS_OK;
}

enum status folder_list(const char *path, struct strings *names, struct error *error)
{
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read the folder %s", path);
    }
    for (struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
        if (!string_equal(entry->d_name, ".") && !string_equal(entry->d_name, "..")) {
            strings_add(names, entry->d_name);
        }
    }
    closedir(folder);
    strings_sort(names);
    return STATUS_OK;
}

/* `prefix` is empty, or the folder's relative path with a slash at its end. */
static enum status walk_below(const char *root, const char *prefix, struct strings *files,
                              struct error *error)
{
    struct strings names = {0};
    enum status status = folder_list(path_join(root, prefix).text, &names, error);
    for (size_t index = 0; status == STATUS_OK && index < names.count; index++) {
        char *relative = string_format("%s%s", prefix, names.items[index]);
        struct stat information;
        if (lstat(path_join(root, relative).text, &information) == 0 &&
            S_ISDIR(information.st_mode)) {
            char *below = string_format("%s/", relative);
            status = walk_below(root, below, files, error);
            free(below);
        } else {
            strings_add(files, relative);
        }
        free(relative);
    }
    strings_destroy(&names);
    return status;
}

enum status folder_walk(const char *path, struct strings *files, struct error *error)
{
    return walk_below(path, "", files, error);
}

static int remove_entry(const char *path, const struct stat *information, int kind,
                        struct FTW *place)
{
    (void)information;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    const int most_descriptors = 8;
    nftw(path, remove_entry, most_descriptors, FTW_DEPTH | FTW_PHYS);
}

/* Leaves the older folder under the draft's name. Network file systems cannot exchange two names in
 * one step, so there it has a third for a moment. */
static bool exchange(const char *draft, const char *path)
{
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE) == 0) {
        return true;
    }
    struct path aside = path_format("%s.replaced" PARTIAL_SUFFIX, path);
    folder_remove(aside.text);
    if (rename(path, aside.text) != 0) {
        return false;
    }
    bool is_placed = rename(draft, path) == 0;
    int cause = errno;
    rename(aside.text, is_placed ? draft : path);
    errno = cause;
    return is_placed;
}

enum status folder_commit(const char *draft, const char *path, struct error *error)
{
    TRY(durable_flush_tree(draft, error));
    if (!(file_exists(path) ? exchange(draft, path) : rename(draft, path) == 0)) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot rename %s to %s", draft, path);
    }
    TRY(durable_flush(path_parent(path).text, error));
    folder_remove(draft);
    return STATUS_OK;
}
