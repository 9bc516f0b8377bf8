#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/durable.h"
#include "base/memory.h"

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
