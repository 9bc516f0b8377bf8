#include "net/hub_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/memory.h"

struct hub_cache hub_cache_of(const char *root, const char *name)
{
    const char *slash = strchr(name, '/');
    struct path own = slash != NULL
                          ? path_format("models--%.*s--%s", (int)(slash - name), name, slash + 1)
                          : path_format("models--%s", name);
    return (struct hub_cache){path_join(root, own.text),
                              path_format("%s/.locks/%s", root, own.text)};
}

bool hub_is_commit(const char *text)
{
    return text != NULL && strspn(text, "0123456789abcdef") == HUB_COMMIT_LENGTH &&
           text[HUB_COMMIT_LENGTH] == '\0';
}

struct hub_model hub_cache_snapshot(const struct hub_cache *cache, const char *commit)
{
    struct hub_model snapshot = {.folder =
                                     path_format("%s/snapshots/%s", cache->folder.text, commit)};
    snprintf(snapshot.commit, sizeof snapshot.commit, "%s", commit);
    return snapshot;
}

bool hub_snapshot_has(const struct hub_model *snapshot, const char *file)
{
    return snapshot->commit[0] != '\0' &&
           access(path_join(snapshot->folder.text, file).text, F_OK) == 0;
}

static struct path reference_path(const struct hub_cache *cache, const char *revision)
{
    return path_format("%s/refs/%s", cache->folder.text, revision);
}

struct hub_model hub_cache_find_revision(const struct hub_cache *cache, const char *revision)
{
    if (hub_is_commit(revision)) {
        return hub_cache_snapshot(cache, revision);
    }
    struct hub_model snapshot = {0};
    struct text contents = {0};
    struct error ignored;
    file_read(reference_path(cache, revision).text, KIB, &contents, &ignored);
    const char *commit = contents.length > 0 ? string_trim(contents.data) : NULL;
    if (hub_is_commit(commit)) {
        snapshot = hub_cache_snapshot(cache, commit);
    }
    text_destroy(&contents);
    return snapshot;
}

static void write_note(const struct path *path, const char *contents)
{
    struct error ignored;
    if (folder_create(path_parent(path->text).text, &ignored) == STATUS_OK) {
        file_write_atomic(path->text, contents, strlen(contents), &ignored);
    }
}

void hub_cache_note_revision(const struct hub_cache *cache, const char *revision,
                             const char *commit)
{
    if (!string_equal(hub_cache_find_revision(cache, revision).commit, commit)) {
        struct path path = reference_path(cache, revision);
        write_note(&path, commit);
    }
}

static struct path absence_path(const struct hub_cache *cache, const char *commit, const char *file)
{
    return path_format("%s/.no_exist/%s/%s", cache->folder.text, commit, file);
}

bool hub_cache_is_absent(const struct hub_cache *cache, const char *commit, const char *file)
{
    return commit[0] != '\0' && file_exists(absence_path(cache, commit, file).text);
}

void hub_cache_note_absent(const struct hub_cache *cache, const char *commit, const char *file)
{
    struct path path = absence_path(cache, commit, file);
    write_note(&path, "");
}

int hub_cache_lock(const struct hub_cache *cache, const char *etag, struct progress *progress)
{
    struct error ignored;
    folder_create(cache->locks.text, &ignored);
    struct path path = path_format("%s/%s.lock", cache->locks.text, etag);
    int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0) {
        return lock;
    }
    if (errno == EWOULDBLOCK) {
        progress_say(progress, "Waiting for another download, which holds %s", path.text);
        if (flock(lock, LOCK_EX) == 0) {
            return lock;
        }
    }
    close(lock);
    return -1;
}

struct path hub_cache_blob(const struct hub_cache *cache, const char *etag)
{
    return path_format("%s/blobs/%s", cache->folder.text, etag);
}

/* Links are relative, so that a cache can be copied to a node with no network. On a file system
 * without links, the blob itself moves into the snapshot. */
enum status hub_cache_link(const struct hub_cache *cache, const char *etag,
                           const struct hub_model *snapshot, const char *file, struct error *error)
{
    if (hub_snapshot_has(snapshot, file)) {
        return STATUS_OK;
    }
    struct path link = path_join(snapshot->folder.text, file);
    TRY(folder_create(path_parent(link.text).text, error));
    struct text target = {0};
    struct strings steps = {0};
    strings_split(&steps, file, "/");
    for (size_t index = 0; index + 1 < steps.count; index++) {
        text_append(&target, string_equal(steps.items[index], ".") ? "" : "../");
    }
    strings_destroy(&steps);
    text_format(&target, "../../blobs/%s", etag);
    unlink(link.text); /* one that leads nowhere */
    bool is_placed = symlink(target.data, link.text) == 0 || errno == EEXIST ||
                     (errno != ENOSPC && rename(hub_cache_blob(cache, etag).text, link.text) == 0);
    enum status status =
        is_placed ? STATUS_OK : FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", link.text);
    text_destroy(&target);
    return status;
}
