/* The first answer from the hub names a commit, and every later request is for that commit, so the
 * files belong together even if the branch moves. The branch is noted only once they are all here.
 */
#include "net/hub.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/hub_cache.h"
#include "net/hub_remote.h"
#include "net/shard_index.h"

struct fetch {
    const char *revision;
    enum hub_files files;
    struct hub_cache cache;
    struct hub_remote remote;
    struct hub_model snapshot; /* its commit is empty until the hub has named one */
    struct hub_model cached;   /* the same, unless the cache has all that is needed */
};

static bool can_fall_back(const struct fetch *fetch)
{
    const char *commit = fetch->snapshot.commit;
    return fetch->cached.commit[0] != '\0' &&
           (commit[0] == '\0' || string_equal(commit, fetch->cached.commit));
}

/* Without a lock, a name of its own keeps this download apart from any other. */
static enum status download_blob(struct fetch *fetch, const struct hub_file *file, bool is_locked,
                                 struct error *error)
{
    struct path blob = hub_cache_blob(&fetch->cache, file->etag);
    if (access(blob.text, F_OK) == 0) {
        return STATUS_OK;
    }
    struct path partial =
        is_locked ? path_format("%s.incomplete", blob.text)
                  : path_format("%s.%d-%.6f.incomplete", blob.text, (int)getpid(), clock_now_s());
    TRY(folder_create(path_parent(blob.text).text, error));
    enum status status = hub_remote_download(&fetch->remote, file, partial.text, blob.text, error);
    if (status != STATUS_OK && !is_locked) {
        unlink(partial.text);
    }
    return status;
}

static enum status store_file(struct fetch *fetch, const struct hub_file *file, struct error *error)
{
    int lock = hub_cache_lock(&fetch->cache, file->etag, fetch->remote.progress);
    enum status status = download_blob(fetch, file, lock >= 0, error);
    if (status == STATUS_OK) {
        status = hub_cache_link(&fetch->cache, file->etag, &fetch->snapshot, file->name, error);
    }
    if (lock >= 0) {
        close(lock);
    }
    return status;
}

static enum status ask_for_file(struct fetch *fetch, const char *name, struct error *error)
{
    struct hub_model *snapshot = &fetch->snapshot;
    bool is_pinned = snapshot->commit[0] != '\0';
    struct hub_file file;
    fetch->remote.gives_up_at_once = can_fall_back(fetch);
    TRY(hub_remote_describe(&fetch->remote, is_pinned ? snapshot->commit : fetch->revision, name,
                            &file, error));
    fetch->remote.gives_up_at_once = false;
    if (file.commit[0] == '\0') {
        return STATUS_OK; /* a mirror's bare 404 need not be the last word, so it is not noted */
    }
    if (!is_pinned) {
        *snapshot = hub_cache_snapshot(&fetch->cache, file.commit);
    }
    if (!file.exists) {
        hub_cache_note_absent(&fetch->cache, snapshot->commit, name);
        return STATUS_OK;
    }
    return hub_snapshot_has(snapshot, name) ? STATUS_OK : store_file(fetch, &file, error);
}

/* Brings the file into the snapshot if the model has it. */
static enum status fetch_file(struct fetch *fetch, const char *name, struct error *error)
{
    if (hub_snapshot_has(&fetch->snapshot, name) ||
        hub_cache_is_absent(&fetch->cache, fetch->snapshot.commit, name)) {
        return STATUS_OK;
    }
    enum status status = ask_for_file(fetch, name, error);
    if (status != STATUS_OK) {
        error_prefix(error, "cannot get %s of %s from %s", name, fetch->remote.name,
                     fetch->remote.settings->host.text);
    }
    return status;
}

static enum status fetch_small_files(struct fetch *fetch, struct error *error)
{
    static const struct {
        const char *name;
        const char *unless; /* a file that makes it needless */
    } files[] = {
        {"config.json", NULL},
        {"generation_config.json", NULL},
        {"tokenizer_config.json", NULL},
        {"special_tokens_map.json", NULL},
        {"chat_template.jinja", NULL},
        {"tokenizer.json", NULL},
        {"vocab.json", "tokenizer.json"},
        {"merges.txt", "tokenizer.json"},
        {"added_tokens.json", "tokenizer.json"},
    };
    for (size_t index = 0; index < COUNT_OF(files); index++) {
        const char *unless = files[index].unless;
        if (unless == NULL || !hub_snapshot_has(&fetch->snapshot, unless)) {
            TRY(fetch_file(fetch, files[index].name, error));
        }
    }
    bool has_template = hub_snapshot_has(&fetch->snapshot, "chat_template.jinja");
    return has_template ? fetch_file(fetch, "additional_chat_templates/tool_use.jinja", error)
                        : STATUS_OK;
}

/* Adds the files that hold the weights, as far as the snapshot tells. */
static enum status list_weights(const struct hub_model *snapshot, struct strings *names,
                                struct error *error)
{
    if (hub_snapshot_has(snapshot, WEIGHTS_NAME) || !hub_snapshot_has(snapshot, SHARD_INDEX_NAME)) {
        strings_add(names, WEIGHTS_NAME);
        return STATUS_OK;
    }
    json_object *index = NULL;
    struct path path = path_join(snapshot->folder.text, SHARD_INDEX_NAME);
    enum status status = shard_index_read(path.text, &index, names, error);
    json_object_put(index);
    return status;
}

static enum status fetch_weights(struct fetch *fetch, struct error *error)
{
    const struct hub_model *snapshot = &fetch->snapshot;
    TRY(fetch_file(fetch, WEIGHTS_NAME, error));
    if (hub_snapshot_has(snapshot, WEIGHTS_NAME)) {
        return STATUS_OK;
    }
    TRY(fetch_file(fetch, SHARD_INDEX_NAME, error));
    if (!hub_snapshot_has(snapshot, SHARD_INDEX_NAME)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has neither " WEIGHTS_NAME " nor " SHARD_INDEX_NAME ", and "
                    "pytorch_model.bin and GGUF are not read; choose a model in safetensors",
                    fetch->remote.name);
    }
    struct strings shards = {0};
    enum status status = list_weights(snapshot, &shards, error);
    for (size_t index = 0; status == STATUS_OK && index < shards.count; index++) {
        status = fetch_file(fetch, shards.items[index], error);
        if (status == STATUS_OK && !hub_snapshot_has(snapshot, shards.items[index])) {
            status = FAIL(error, STATUS_BAD_INPUT, "%s lacks %s, which its index names",
                          fetch->remote.name, shards.items[index]);
        }
    }
    strings_destroy(&shards);
    return status;
}

static bool has_tokenizer(const struct hub_model *snapshot)
{
    return hub_snapshot_has(snapshot, "tokenizer.json") ||
           (hub_snapshot_has(snapshot, "vocab.json") && hub_snapshot_has(snapshot, "merges.txt"));
}

static enum status fetch_model(struct fetch *fetch, struct error *error)
{
    TRY(fetch_small_files(fetch, error));
    if (!hub_snapshot_has(&fetch->snapshot, "config.json") && !has_tokenizer(&fetch->snapshot)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is no folder, and %s has no config.json or tokenizer for it at the "
                    "revision %s (HTTP 404); check the name",
                    fetch->remote.name, fetch->remote.settings->host.text, fetch->revision);
    }
    if (fetch->files == HUB_WITH_WEIGHTS) {
        TRY(fetch_weights(fetch, error));
    }
    hub_cache_note_revision(&fetch->cache, fetch->revision, fetch->snapshot.commit);
    return STATUS_OK;
}

/* Whether a snapshot, which another program may have filled, can serve with no network. */
static bool is_usable(const struct hub_model *snapshot, enum hub_files files)
{
    if (files == HUB_WITHOUT_WEIGHTS) {
        return has_tokenizer(snapshot);
    }
    struct strings names = {0};
    struct error ignored;
    bool has_all = hub_snapshot_has(snapshot, "config.json") &&
                   list_weights(snapshot, &names, &ignored) == STATUS_OK;
    for (size_t index = 0; index < names.count; index++) {
        has_all = has_all && hub_snapshot_has(snapshot, names.items[index]);
    }
    strings_destroy(&names);
    return has_all;
}

static enum status fetch_or_fall_back(struct fetch *fetch, struct hub_model *model,
                                      struct error *error)
{
    struct hub_model known = hub_cache_find_revision(&fetch->cache, fetch->revision);
    if (is_usable(&known, fetch->files)) {
        fetch->cached = known;
    }
    if (hub_is_commit(fetch->revision)) {
        fetch->snapshot = known;
    }
    *model = fetch->cached;
    if (fetch->remote.settings->is_offline) {
        return can_fall_back(fetch)
                   ? STATUS_OK
                   : FAIL(error, STATUS_BAD_INPUT,
                          "%s is no folder, its files at %s are not all in %s, and HF_HUB_OFFLINE "
                          "is set; unset it, or copy the model here",
                          fetch->remote.name, fetch->revision, fetch->cache.folder.text);
    }
    enum status status = fetch_model(fetch, error);
    if (status == STATUS_OK) {
        *model = fetch->snapshot;
    } else if (can_fall_back(fetch)) {
        progress_say(fetch->remote.progress, "Using the cached commit %.8s: %s", model->commit,
                     error->message);
        status = STATUS_OK;
    } else if (fetch->remote.response.is_transient) {
        struct error cause = *error;
        error_format(error,
                     "%s; run this again to resume, set HF_ENDPOINT to a mirror, or name a folder",
                     cause.message);
    }
    return status;
}

static bool is_name_part(const char *part, size_t length)
{
    for (size_t index = 0; index < length; index++) {
        bool is_inside = index > 0 && index + 1 < length;
        bool is_mark = (part[index] == '.' || part[index] == '-') && part[index + 1] != part[index];
        if (!isalnum((unsigned char)part[index]) && part[index] != '_' && !(is_inside && is_mark)) {
            return false;
        }
    }
    return length > 0;
}

/* The hub's own rule: one part or two, with single dots and dashes inside them. */
static bool is_hub_name(const char *name)
{
    size_t length = strcspn(name, "/");
    const char *last = name[length] == '/' ? name + length + 1 : name;
    return is_name_part(name, length) && is_name_part(last, strlen(last));
}

enum status hub_resolve(const char *name, enum hub_files files, struct progress *progress,
                        struct hub_model *model, struct error *error)
{
    if (file_is_folder(name)) {
        *model = (struct hub_model){.folder = path_format("%s", name)};
        return STATUS_OK;
    }
    if (file_exists(name)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is a file; name the model's folder", name);
    }
    size_t length = strcspn(name, "@");
    struct path repository = path_format("%.*s", (int)length, name);
    const char *revision = name[length] == '@' ? name + length + 1 : "main";
    if (!is_hub_name(repository.text) || !path_is_inside(revision)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the model '%s' is neither a folder nor a hub name such as Qwen/Qwen3-0.6B or "
                    "Qwen/Qwen3-0.6B@main",
                    name);
    }
    struct progress own_progress = progress_start();
    struct hub_settings settings;
    enum status status = hub_settings_read(&settings, error);
    if (status == STATUS_OK) {
        struct fetch fetch = {.revision = revision,
                              .files = files,
                              .cache = hub_cache_of(settings.cache.text, repository.text),
                              .remote = {.settings = &settings,
                                         .name = repository.text,
                                         .progress = progress != NULL ? progress : &own_progress}};
        status = fetch_or_fall_back(&fetch, model, error);
        hub_remote_close(&fetch.remote);
    }
    hub_settings_destroy(&settings);
    return status;
}
