#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "trace/paired.h"
#include "trace/row_writer.h"

static void add_tokens(struct row_writer *writer, const struct paired_trace *trace,
                       const struct paired_request *request, const struct token_range *expansion)
{
    int32_t *tokens = memory_allocate(request->input_tokens, sizeof *tokens);
    paired_expand(trace, request, expansion, tokens);
    for (size_t index = 0; index < request->input_tokens; index++) {
        row_writer_add_number(writer, index == 0 ? ", \"prompt_token_ids\": [" : ",",
                              (uint64_t)tokens[index]);
    }
    text_append(&writer->text, "]");
    free(tokens);
}

/* In the reader's format "assay". */
static void add_request(struct row_writer *writer, const struct paired_trace *trace,
                        const struct paired_request *request, const struct token_range *expansion)
{
    row_writer_add_number(writer, "{\"id\": ", request->id);
    text_format(&writer->text, ", \"arrived_at\": %.6f", request->arrival_s);
    row_writer_add_number(writer, ", \"input_length\": ", request->input_tokens);
    row_writer_add_number(writer, ", \"output_length\": ", request->output_tokens);
    row_writer_add_number(writer, ", \"session_id\": ", request->session);
    if (request->parent != NO_PARENT) {
        row_writer_add_number(writer, ", \"parent_id\": ", trace->requests[request->parent].id);
    }
    text_format(&writer->text, ", \"sampling_u\": %s, \"synthetic\": %s",
                number_show_exactly(request->sampling_u).text,
                request->tokens == NULL ? "true" : "false");
    row_writer_add_number(writer, ", \"block_size\": ", trace->segment_tokens);
    size_t segment_count = paired_segment_count(trace, request);
    for (size_t index = 0; index < segment_count; index++) {
        row_writer_add_number(writer, index == 0 ? ", \"hash_ids\": [" : ",",
                              request->segments[index]);
    }
    text_append(&writer->text, "]");
    if (request->tokens != NULL || expansion != NULL) {
        add_tokens(writer, trace, request, expansion);
    }
    text_append(&writer->text, "}");
}

static enum status write_requests(const struct paired_trace *trace,
                                  const struct token_range *expansion, const char *folder,
                                  struct digest *digest, struct error *error)
{
    struct row_writer writer = row_writer_open(folder, PAIRED_REQUESTS);
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < trace->request_count; index++) {
        add_request(&writer, trace, &trace->requests[index], expansion);
        status = row_writer_end_row(&writer, error);
    }
    return row_writer_close(&writer, status, digest, error);
}

/* Frontier reads the file with pandas, which takes a run of cells that each hold one id or none for
 * floats, and Frontier refuses those. So a lone id is put in brackets. */
static void add_block_ids(struct row_writer *writer, const uint64_t *ids, size_t count)
{
    text_append(&writer->text, count == 1 ? ",[" : ",");
    for (size_t index = 0; index < count; index++) {
        row_writer_add_number(writer, index == 0 ? "" : "|", ids[index]);
    }
    text_append(&writer->text, count == 1 ? "]" : "");
}

static enum status write_frontier(const struct paired_trace *trace, const char *folder,
                                  struct digest *digest, struct error *error)
{
    struct row_writer writer = row_writer_open(folder, PAIRED_FRONTIER);
    uint64_t *ids = memory_allocate(trace->most_total_tokens / trace->block_size, sizeof *ids);
    text_append(&writer.text,
                "arrived_at,num_prefill_tokens,num_decode_tokens,session_id,block_hash_ids\n");
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < trace->request_count; index++) {
        const struct paired_request *request = &trace->requests[index];
        text_format(&writer.text, "%.6f", request->arrival_s);
        row_writer_add_number(&writer, ",", request->input_tokens);
        row_writer_add_number(&writer, ",", request->output_tokens);
        row_writer_add_number(&writer, ",", request->session);
        add_block_ids(&writer, ids, paired_block_ids(trace, request, trace->block_size, ids));
        status = row_writer_end_row(&writer, error);
    }
    free(ids);
    return row_writer_close(&writer, status, digest, error);
}

static enum status write_files(const struct paired_trace *trace,
                               const struct token_range *expansion, json_object *manifest,
                               const char *folder, struct error *error)
{
    struct digest requests;
    struct digest frontier;
    TRY(write_requests(trace, expansion, folder, &requests, error));
    TRY(write_frontier(trace, folder, &frontier, error));
    json_object *files = json_add_object(manifest, "files");
    json_set_string(files, PAIRED_REQUESTS, requests.hex);
    json_set_string(files, PAIRED_FRONTIER, frontier.hex);
    return json_write_file(path_join(folder, PAIRED_MANIFEST).text, manifest, error);
}

enum status paired_write(const struct paired_trace *trace, const struct token_range *expansion,
                         json_object *facts, const char *folder, struct error *error)
{
    json_object *manifest = json_object_new_object();
    json_set_number(manifest, "version", PAIRED_VERSION);
    json_set_string(manifest, "digest", trace->digest.hex);
    json_set_string(manifest, "workload_mode", workload_mode_names[trace->mode]);
    json_set_number(manifest, "rho", trace->rho);
    json_set_number(manifest, "duration_s", trace->duration_s);
    json_set_number(manifest, "requests", (double)trace->request_count);
    json_set_number(manifest, "synthetic_prompts", (double)trace->synthetic_count);
    json_set_number(manifest, "max_total_tokens", trace->most_total_tokens);
    json_set_number(manifest, "block_size", trace->block_size);
    json_set_number(manifest, "segment_tokens", trace->segment_tokens);
    json_set_flag(manifest, "has_hashes", trace->has_hashes);
    json_merge(manifest, facts);
    struct path draft = path_format("%s.partial", folder);
    folder_remove(draft.text);
    enum status status = write_files(trace, expansion, manifest, draft.text, error);
    if (status == STATUS_OK) {
        status = folder_commit(draft.text, folder, error);
    }
    folder_remove(draft.text);
    json_object_put(manifest);
    return status;
}
