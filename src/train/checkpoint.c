#include "train/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/confinement.h"
#include "base/durable.h"
#include "base/input.h"
#include "base/memory.h"
#include "base/number.h"
#include "result/checksums.h"
#include "train/slices.h"

#define MANIFEST_FILE "checkpoint.json"
#define NAME_PREFIX "step-"
#define DRAFT_NAME "partial"

enum {
    /* The first serves where no parameter is cut, so that every release can read it. */
    FORMAT_OF_ROWS = 1,
    FORMAT_OF_RECTANGLES = 2,
};

struct path checkpoint_path(const char *run_folder, uint64_t step)
{
    return path_format("%s/" CHECKPOINTS_FOLDER "/" NAME_PREFIX "%" PRIu64, run_folder, step);
}

static bool read_step(const char *name, uint64_t *step)
{
    return string_starts_with(name, NAME_PREFIX) &&
           number_parse_unsigned(name + strlen(NAME_PREFIX), step);
}

/* Adds their paths, oldest first. A folder that cannot be read is not taken for an empty one. */
static enum status list_checkpoints(const char *run_folder, struct strings *paths,
                                    struct error *error)
{
    struct path folder = path_join(run_folder, CHECKPOINTS_FOLDER);
    struct strings names = {0};
    enum status status =
        file_exists(folder.text) ? folder_list(folder.text, &names, error) : STATUS_OK;
    for (size_t index = 0; index < names.count; index++) {
        uint64_t step = 0;
        if (read_step(names.items[index], &step)) {
            strings_add(paths, checkpoint_path(run_folder, step).text);
        }
    }
    strings_destroy(&names);
    strings_sort(paths);
    return status;
}

/* A checkpoint on its way. */
struct draft {
    struct path folder;
    const struct train_state *state;
    json_object *identity;
    const struct workload *workload;
    struct checksums files;
};

static struct path state_file_of(int rank)
{
    return path_format("state-%d.safetensors", rank);
}

static enum status write_manifest(const struct draft *draft, struct digest *digest,
                                  struct error *error)
{
    const struct train_state *state = draft->state;
    struct layout layout = mesh_layout(draft->workload->compute->mesh);
    bool is_cut = layout.tensor > 1 || layout.shard > 1;
    struct path path = path_join(draft->folder.text, MANIFEST_FILE);
    json_object *manifest = json_object_new_object();
    json_set_number(manifest, "format", is_cut ? FORMAT_OF_RECTANGLES : FORMAT_OF_ROWS);
    json_set_number(manifest, "step", (double)state->step);
    json_set_number(manifest, "epoch", (double)state->cursor.epoch);
    json_set_number(manifest, "position", (double)state->cursor.position);
    if (state->loss_scale.factor > 0) {
        json_set_number(manifest, "loss_scale", state->loss_scale.factor);
        json_set_number(manifest, "clean_steps", (double)state->loss_scale.clean_count);
    }
    json_set(manifest, "job", json_object_get(state->job));
    json_set(manifest, "identity", json_object_get(draft->identity));
    json_object *files = json_add_array(manifest, "files");
    for (size_t index = 0; index < draft->files.count; index++) {
        json_object_array_add(files, json_new_string(draft->files.items[index].path));
    }
    enum status status = json_write_file(path.text, manifest, error);
    json_object_put(manifest);
    return status == STATUS_OK ? digest_file(path.text, digest, error) : status;
}

/* Every rank writes its own file, and learns the checksums of all. */
static enum status write_states(struct draft *draft, struct error *error)
{
    const struct workload *workload = draft->workload;
    struct mesh *mesh = workload->compute->mesh;
    struct path path = path_join(draft->folder.text, state_file_of(mesh_rank(mesh)).text);
    struct digest own = {0};
    enum status status =
        slices_write(path.text, workload->parameters, workload->compute, &own, error);
    if (status != STATUS_OK && !file_is_folder(draft->folder.text)) {
        error_prefix(error, "the folder must be on a file system that all the ranks share");
    }
    TRY(mesh_agree(mesh, status, error));
    int rank_count = mesh_layout(mesh).rank_count;
    struct digest *digests = memory_allocate((size_t)rank_count, sizeof *digests);
    status = mesh_gather(mesh, &own, sizeof own, digests, error);
    for (int rank = 0; rank < rank_count; rank++) {
        if (*digests[rank].hex != '\0') {
            checksums_add(&draft->files, state_file_of(rank).text, digests[rank]);
        }
    }
    free(digests);
    return status;
}

static enum status seal(struct draft *draft, const char *path, struct error *error)
{
    struct digest digest;
    struct text listing = {0};
    TRY(write_manifest(draft, &digest, error));
    checksums_add(&draft->files, MANIFEST_FILE, digest);
    checksums_format(&draft->files, &listing);
    enum status status = file_write_atomic(path_join(draft->folder.text, CHECKSUMS_FILE).text,
                                           listing.data, listing.length, error);
    text_destroy(&listing);
    return status == STATUS_OK ? folder_commit(draft->folder.text, path, error) : status;
}

/* The first rank makes the folder, and gives it its name once every rank has written. */
static enum status write_draft(struct draft *draft, const char *path, struct error *error)
{
    struct mesh *mesh = draft->workload->compute->mesh;
    bool is_first = mesh_rank(mesh) == 0;
    if (is_first) {
        folder_remove(draft->folder.text);
    }
    TRY(mesh_agree(mesh, is_first ? folder_create(draft->folder.text, error) : STATUS_OK, error));
    TRY(write_states(draft, error));
    return mesh_agree(mesh, is_first ? seal(draft, path, error) : STATUS_OK, error);
}

/* Any beyond `step` is damaged, or the run would have gone on from it, and does not count. */
static void remove_older(const char *run_folder, uint64_t step, uint64_t kept_count)
{
    struct strings paths = {0};
    struct error ignored;
    list_checkpoints(run_folder, &paths, &ignored);
    uint64_t seen_count = 0;
    for (size_t index = paths.count; index > 0; index--) {
        uint64_t own = 0;
        read_step(path_name(paths.items[index - 1]), &own);
        if (own <= step && ++seen_count > kept_count) {
            durable_discard(paths.items[index - 1]);
        }
    }
    strings_destroy(&paths);
}

enum status checkpoint_make_ready(const char *run_folder, uint64_t step, uint64_t kept_count,
                                  struct error *error)
{
    struct path folder = path_join(run_folder, CHECKPOINTS_FOLDER);
    TRY(durable_check_writable(file_exists(folder.text) ? folder.text : run_folder, error));
    folder_remove(path_join(folder.text, DRAFT_NAME).text);
    durable_tidy(folder.text);
    remove_older(run_folder, step, kept_count);
    return STATUS_OK;
}

enum status checkpoint_save(const char *run_folder, const struct train_state *state,
                            json_object *identity, const struct workload *workload,
                            uint64_t kept_count, struct error *error)
{
    struct draft draft = {
        .folder = path_format("%s/" CHECKPOINTS_FOLDER "/" DRAFT_NAME, run_folder),
        .state = state,
        .identity = identity,
        .workload = workload,
    };
    bool is_first = mesh_rank(workload->compute->mesh) == 0;
    enum status status = write_draft(&draft, checkpoint_path(run_folder, state->step).text, error);
    checksums_destroy(&draft.files);
    if (status != STATUS_OK) {
        error_prefix(error, "the checkpoint of step %" PRIu64 " was not saved", state->step);
    }
    if (is_first && status != STATUS_OK) {
        folder_remove(draft.folder.text);
    } else if (is_first) {
        remove_older(run_folder, state->step, kept_count);
    }
    return status;
}

static enum status verify_file(const char *folder, const struct checksum *listed,
                               struct error *error)
{
    struct path path = path_join(folder, listed->path);
    struct digest found;
    if (!path_is_inside(listed->path) || !file_exists(path.text)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is missing", listed->path);
    }
    TRY(digest_file(path.text, &found, error));
    if (!string_equal(found.hex, listed->digest.hex)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s does not match its checksum", listed->path);
    }
    return STATUS_OK;
}

/* The ranks take the files in turn. */
static enum status verify(const char *folder, struct mesh *mesh, struct error *error)
{
    struct path path = path_join(folder, CHECKSUMS_FILE);
    struct text listing = {0};
    struct checksums listed = {0};
    enum status status = folder_require_confined(folder, error);
    if (status == STATUS_OK) {
        status = input_read(path.text, GIB, &listing, error);
    }
    if (status == STATUS_OK) {
        status = checksums_parse(path.text, text_string(&listing), &listed, error);
    }
    for (size_t index = (size_t)mesh_rank(mesh); status == STATUS_OK && index < listed.count;
         index += (size_t)mesh_layout(mesh).rank_count) {
        status = verify_file(folder, &listed.items[index], error);
    }
    checksums_destroy(&listed);
    text_destroy(&listing);
    return mesh_agree(mesh, status, error);
}

/* A rank that does not see what the first does would otherwise start afresh, or wait for ever. */
static enum status agree_on_list(const struct strings *paths, const char *run_folder,
                                 struct mesh *mesh, struct error *error)
{
    struct text own = {0};
    struct text first = {0};
    for (size_t index = 0; index < paths->count; index++) {
        text_format(&own, "%s/", path_name(paths->items[index]));
    }
    text_append(&first, text_string(&own));
    enum status status = mesh_share(mesh, 0, &first, error);
    if (status == STATUS_OK && !string_equal(text_string(&own), text_string(&first))) {
        status = FAIL(error, STATUS_BAD_INPUT,
                      "it sees other checkpoints in %s than rank 0 does; the folder must be on a "
                      "file system that all the ranks share",
                      run_folder);
    }
    text_destroy(&own);
    text_destroy(&first);
    return mesh_agree(mesh, status, error);
}

static enum status compare_identity(json_object *stored, json_object *current, struct error *error)
{
    JSON_FOR_EACH (member, stored) {
        json_object *before = json_member_value(member);
        json_object *now = json_get(current, json_member_key(member));
        if (!json_object_equal(before, now) && json_number(before) != json_number(now)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "its %s was %s and is now %s; go on with the run as it was, or start "
                        "another",
                        json_member_key(member), json_to_line(before), json_to_line(now));
        }
    }
    return STATUS_OK;
}

static enum status read_counter(json_object *manifest, const char *key, uint64_t *value,
                                struct error *error)
{
    json_object *member = json_get(manifest, key);
    if (!json_object_is_type(member, json_type_int) || json_object_get_int64(member) < 0) {
        return FAIL(error, STATUS_BAD_INPUT, MANIFEST_FILE " has no %s", key);
    }
    *value = json_object_get_uint64(member);
    return STATUS_OK;
}

static enum status apply_manifest(const char *folder, json_object *manifest, json_object *identity,
                                  const struct workload *workload, struct train_state *state,
                                  struct error *error)
{
    double format = json_get_number(manifest, "format");
    if (format != FORMAT_OF_ROWS && format != FORMAT_OF_RECTANGLES) {
        return FAIL(error, STATUS_BAD_INPUT, "it has format %s, which needs a newer assay",
                    json_to_line(json_get(manifest, "format")));
    }
    TRY(compare_identity(json_get(manifest, "identity"), identity, error));
    TRY(read_counter(manifest, "step", &state->step, error));
    TRY(read_counter(manifest, "epoch", &state->cursor.epoch, error));
    TRY(read_counter(manifest, "position", &state->cursor.position, error));
    if (state->loss_scale.factor > 0 && json_get_number(manifest, "loss_scale") > 0) {
        state->loss_scale.factor = json_get_number(manifest, "loss_scale");
        TRY(read_counter(manifest, "clean_steps", &state->loss_scale.clean_count, error));
    }
    if (state->job != NULL) {
        json_merge(state->job, json_get(manifest, "job"));
    }
    return slices_read(folder, json_get(manifest, "files"), workload->parameters, workload->compute,
                       error);
}

static enum status load(const char *folder, json_object *identity, const struct workload *workload,
                        struct train_state *state, struct error *error)
{
    json_object *manifest = NULL;
    TRY(json_read_file(path_join(folder, MANIFEST_FILE).text, &manifest, error));
    enum status status = apply_manifest(folder, manifest, identity, workload, state, error);
    json_object_put(manifest);
    if (status != STATUS_OK) {
        error_prefix(error, "cannot resume from %s", folder);
    }
    return status;
}

enum status checkpoint_restore(const char *run_folder, json_object *identity,
                               const struct workload *workload, struct progress *progress,
                               struct train_state *state, struct error *error)
{
    struct mesh *mesh = workload->compute->mesh;
    struct strings paths = {0};
    enum status status = mesh_agree(mesh, list_checkpoints(run_folder, &paths, error), error);
    if (status == STATUS_OK) {
        status = agree_on_list(&paths, run_folder, mesh, error);
    }
    size_t left = status == STATUS_OK ? paths.count : 0;
    while (left > 0 && verify(paths.items[left - 1], mesh, error) != STATUS_OK) {
        progress_say(progress, "%s is damaged: %s.", paths.items[left - 1], error->message);
        left--;
    }
    if (left > 0) {
        status = load(paths.items[left - 1], identity, workload, state, error);
        status = mesh_agree(mesh, status, error);
    } else if (status == STATUS_OK && paths.count > 0) {
        status = FAIL(error, STATUS_BAD_INPUT,
                      "every checkpoint in %s is damaged; restore one, or start another run",
                      run_folder);
    }
    strings_destroy(&paths);
    return status;
}
