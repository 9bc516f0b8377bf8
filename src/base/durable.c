#include "base/durable.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

enum {
    /* Each flush waits some milliseconds for the disk, so for more files than this it is quicker to
     * flush the whole file system. */
    MOST_SINGLE_FLUSHES = 200,
};

/* What cannot be opened, such as a link to nowhere, is nothing that we wrote. Some file systems
 * cannot flush a folder, and say so with EINVAL. */
static enum status flush_with(int (*flush)(int), const char *path, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) {
        return STATUS_OK;
    }
    enum status status = flush(descriptor) == 0 || errno == EINVAL
                             ? STATUS_OK
                             : FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", path);
    close(descriptor);
    return status;
}

enum status durable_flush(const char *path, struct error *error)
{
    return flush_with(fsync, path, error);
}

static enum status flush_each(const char *folder, const struct strings *files, struct error *error)
{
    struct path flushed = {""};
    for (size_t index = 0; index < files->count; index++) {
        struct path path = path_join(folder, files->items[index]);
        struct path parent = path_parent(path.text);
        TRY(durable_flush(path.text, error));
        if (strchr(files->items[index], '/') != NULL && !string_equal(parent.text, flushed.text)) {
            TRY(durable_flush(parent.text, error));
            flushed = parent;
        }
    }
    return durable_flush(folder, error);
}

enum status durable_flush_tree(const char *folder, struct error *error)
{
    struct strings files = {0};
    enum status status = folder_walk(folder, &files, error);
    if (status == STATUS_OK) {
        status = files.count > MOST_SINGLE_FLUSHES ? flush_with(syncfs, folder, error)
                                                   : flush_each(folder, &files, error);
    }
    strings_destroy(&files);
    return status;
}

void durable_discard(const char *folder)
{
    struct path aside = path_join(path_parent(folder).text, "discarded" PARTIAL_SUFFIX);
    folder_remove(aside.text);
    folder_remove(rename(folder, aside.text) == 0 ? aside.text : folder);
}

void durable_tidy(const char *folder)
{
    struct strings names = {0};
    struct error absent;
    folder_list(folder, &names, &absent);
    for (size_t index = 0; index < names.count; index++) {
        if (string_ends_with(names.items[index], PARTIAL_SUFFIX)) {
            folder_remove(path_join(folder, names.items[index]).text);
        }
    }
    strings_destroy(&names);
}

enum status durable_check_writable(const char *folder, struct error *error)
{
    return access(folder, W_OK | X_OK) == 0
               ? STATUS_OK
               : FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write to %s", folder);
}
