/* The part of file.h that works on folders. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/durable.h"
#include "base/file.h"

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
