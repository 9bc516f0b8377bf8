#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "trace/load.h"

#define REMEDY "; run assay trace pair again"

/* The stores may move while rows are read, so requests are pointed into them at the end. */
struct opener {
    struct paired_trace *trace;
    struct key_map indices; /* by id */
    size_t segment_count;
    size_t token_count;
    bool *is_real;
};

static bool has_manifest(const char *folder)
{
    return file_exists(path_join(folder, PAIRED_MANIFEST).text) &&
           file_exists(path_join(folder, PAIRED_REQUESTS).text);
}

/* Leaves `folder` empty if the path is to a raw trace. */
static enum status find_folder(const char *path, struct path *folder, struct error *error)
{
    static const char *const names[] = {PAIRED_MANIFEST, PAIRED_REQUESTS, PAIRED_FRONTIER, NULL};
    bool is_folder = file_is_folder(path);
    *folder = is_folder ? path_format("%s", path) : path_parent(path);
    if (has_manifest(folder->text) && (is_folder || string_index(names, path_name(path)) >= 0)) {
        return STATUS_OK;
    }
    *folder = (struct path){""};
    struct strings entries = {0};
    struct text found = {0};
    size_t count = 0;
    enum status status = is_folder ? folder_list(path, &entries, error) : STATUS_OK;
    for (size_t index = 0; index < entries.count; index++) {
        if (has_manifest(path_join(path, entries.items[index]).text)) {
            *folder = path_join(path, entries.items[index]);
            text_separate(&found, ", ");
            text_append(&found, entries.items[index]);
            count++;
        }
    }
    if (count > 1) {
        status = FAIL(error, STATUS_BAD_INPUT, "%s holds several paired traces; name one of %s",
                      path, text_string(&found));
    }
    text_destroy(&found);
    strings_destroy(&entries);
    return status;
}

static bool get_size(json_object *manifest, const char *key, uint32_t *size)
{
    double value = json_get_number(manifest, key);
    bool is_valid = value >= 1 && value <= LONGEST_TRACE_LENGTH;
    *size = is_valid ? (uint32_t)value : 0;
    return is_valid;
}

static enum status read_manifest(json_object *manifest, const char *path,
                                 struct paired_trace *trace, struct error *error)
{
    double version = json_get_number(manifest, "version");
    const char *mode_name = json_get_string(manifest, "workload_mode");
    int mode = mode_name != NULL ? string_index(workload_mode_names, mode_name) : -1;
    if (version > PAIRED_VERSION) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is of a paired trace of version %g, and this assay reads up to %d; use a "
                    "newer assay",
                    path, version, PAIRED_VERSION);
    }
    trace->rho = json_get_number(manifest, "rho");
    trace->duration_s = json_get_number(manifest, "duration_s");
    trace->has_hashes = json_object_get_boolean(json_get(manifest, "has_hashes"));
    if (version != PAIRED_VERSION || mode < 0 || !(trace->rho > 0 && trace->duration_s >= 0) ||
        !get_size(manifest, "segment_tokens", &trace->segment_tokens) ||
        !get_size(manifest, "block_size", &trace->block_size)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a paired trace's manifest" REMEDY, path);
    }
    trace->mode = (enum workload_mode)mode;
    return STATUS_OK;
}

static bool are_below(const uint64_t *values, size_t count, uint64_t limit)
{
    for (size_t index = 0; index < count; index++) {
        if (values[index] >= limit) {
            return false;
        }
    }
    return true;
}

static bool add_request(struct opener *opener, const struct trace_row *row)
{
    struct paired_trace *trace = opener->trace;
    struct paired_request request = {
        .id = row->id.value,
        .arrival_s = row->time_s,
        .input_tokens = (uint32_t)row->input_tokens,
        .output_tokens = (uint32_t)row->output_tokens,
        .session = row->session.value,
        .parent =
            row->parent.is_given ? key_map_find(&opener->indices, 0, row->parent.value) : NO_PARENT,
        .sampling_u = row->sampling_u,
    };
    if (!trace_row_is_request(row) || isnan(row->sampling_u) ||
        row->hash_count != paired_segment_count(trace, &request) ||
        (row->token_count > 0 && row->token_count != request.input_tokens) ||
        !are_below(row->hashes, row->hash_count, UINT32_MAX) ||
        !are_below(row->tokens, row->token_count, INT32_MAX)) {
        return false;
    }
    for (size_t index = 0; index < row->hash_count; index++) {
        APPEND(trace->segment_store, opener->segment_count, (uint32_t)row->hashes[index]);
    }
    for (size_t index = 0; index < row->token_count; index++) {
        APPEND(trace->token_store, opener->token_count, (int32_t)row->tokens[index]);
    }
    size_t count = trace->request_count;
    key_map_add(&opener->indices, 0, request.id, count);
    APPEND(opener->is_real, count, row->token_count > 0);
    APPEND(trace->requests, trace->request_count, request);
    return true;
}

static void point_into_stores(const struct opener *opener)
{
    struct paired_trace *trace = opener->trace;
    size_t segment_count = 0;
    size_t token_count = 0;
    for (size_t index = 0; opener->is_real != NULL && index < trace->request_count; index++) {
        struct paired_request *request = &trace->requests[index];
        request->segments = trace->segment_store + segment_count;
        segment_count += paired_segment_count(trace, request);
        if (opener->is_real[index]) {
            request->tokens = trace->token_store + token_count;
            token_count += request->input_tokens;
        }
    }
}

static enum status read_requests(const struct trace_source *source, struct paired_trace *trace,
                                 struct record *record, struct error *error)
{
    struct trace_reader *reader = NULL;
    TRY(trace_reader_open(source, &reader, error));
    struct opener opener = {.trace = trace};
    const struct trace_row *row = NULL;
    enum status status = trace_reader_next(reader, &row, error);
    while (status == STATUS_OK && row != NULL) {
        status = add_request(&opener, row) ? trace_reader_next(reader, &row, error)
                                           : FAIL(error, STATUS_BAD_INPUT,
                                                  "%s:%zu: the row is not as it was written" REMEDY,
                                                  row->path, row->line);
    }
    point_into_stores(&opener);
    if (status == STATUS_OK && record != NULL) {
        trace_reader_describe(reader, record);
    }
    key_map_destroy(&opener.indices);
    free(opener.is_real);
    trace_reader_close(reader);
    return status;
}

/* Whoever names Frontier's file means the requests in it, which the other file then stands for. */
static enum status check_frontier(json_object *manifest, const char *path, struct error *error)
{
    struct digest digest;
    TRY(digest_file(path, &digest, error));
    if (!string_equal(digest.hex, json_get_string(json_get(manifest, "files"), PAIRED_FRONTIER))) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has changed since it was paired; move it out of its folder to read it as a "
                    "trace of its own",
                    path);
    }
    return STATUS_OK;
}

static enum status open_folder(const struct trace_source *source, const char *folder,
                               struct paired_trace *trace, struct record *record,
                               struct error *error)
{
    struct path manifest_path = path_join(folder, PAIRED_MANIFEST);
    struct path path = path_join(folder, PAIRED_REQUESTS);
    json_object *manifest = NULL;
    TRY(json_read_file(manifest_path.text, &manifest, error));
    enum status status = read_manifest(manifest, manifest_path.text, trace, error);
    if (status == STATUS_OK && string_equal(path_name(source->path), PAIRED_FRONTIER)) {
        status = check_frontier(manifest, source->path, error);
    }
    if (status == STATUS_OK) {
        struct trace_source requests = {.path = path.text, .progress = source->progress};
        status = read_requests(&requests, trace, record, error);
    }
    if (status == STATUS_OK) {
        paired_seal(trace);
        if (!string_equal(trace->digest.hex, json_get_string(manifest, "digest"))) {
            status = FAIL(error, STATUS_BAD_INPUT,
                          "%s does not match the digest in its manifest, so one of them has "
                          "changed" REMEDY,
                          path.text);
        }
    }
    json_object_put(manifest);
    return status;
}

enum status paired_open(const struct trace_source *source, struct paired_trace *trace,
                        struct record *record, struct error *error)
{
    struct path folder;
    *trace = (struct paired_trace){0};
    TRY(find_folder(source->path, &folder, error));
    if (folder.text[0] != '\0') {
        return open_folder(source, folder.text, trace, record, error);
    }
    struct trace_load load = {0};
    enum status status = load_trace(source, 0, &load, record, error);
    *trace = load.trace;
    load.trace = (struct paired_trace){0};
    load_destroy(&load);
    return status;
}
