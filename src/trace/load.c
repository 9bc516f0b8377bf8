#include "trace/load.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "trace/block_tree.h"
#include "trace/figures.h"

enum {
    UNHASHED_SEGMENT_TOKENS = 512,
};

struct loader {
    struct trace_load *load;
    size_t row_count;
    struct block_tree tree;
    struct contract_evidence evidence;
    struct links links;
    uint32_t *blocks; /* of every row, end to end */
    size_t block_count;
    size_t block_capacity;
};

static enum status refuse_size(struct error *error)
{
    return FAIL(error, STATUS_BAD_INPUT,
                "the trace has more than 2^32 blocks; cut it with assay trace window");
}

static enum status add_request(struct loader *loader, const struct trace_row *row, struct link link,
                               struct error *error)
{
    if (loader->tree.block_count + row->hash_count > UINT32_MAX) {
        return refuse_size(error);
    }
    if (loader->block_count + row->hash_count >= loader->block_capacity) {
        loader->block_capacity = 2 * (loader->block_count + row->hash_count) + 1;
        loader->blocks = memory_resize(loader->blocks, loader->block_capacity, sizeof(uint32_t));
    }
    size_t hit_blocks = block_tree_add(&loader->tree, row->scope, row->hashes, row->hash_count,
                                       loader->blocks + loader->block_count);
    contract_add(&loader->evidence, row, hit_blocks);
    struct origin_row origin = {
        .time_s = row->time_s,
        .order = loader->row_count,
        .scope = row->scope,
        .id = row->id,
        .session = row->session,
        .link = link,
        .first_block = loader->block_count,
        .block_count = row->hash_count,
        .request = {.id = row->number,
                    .input_tokens = (uint32_t)row->input_tokens,
                    .output_tokens = (uint32_t)row->output_tokens,
                    .parent = NO_PARENT,
                    .sampling_u = row->sampling_u},
    };
    APPEND(loader->load->rows, loader->row_count, origin);
    loader->block_count += row->hash_count;
    return STATUS_OK;
}

static enum status read_rows(struct loader *loader, struct trace_reader *reader,
                             struct error *error)
{
    for (;;) {
        const struct trace_row *row = NULL;
        TRY(trace_reader_next(reader, &row, error));
        if (row == NULL) {
            return STATUS_OK;
        }
        struct link link = links_add(&loader->links, row);
        if (trace_row_is_request(row)) {
            TRY(add_request(loader, row, link, error));
        } else {
            loader->load->excluded_count++;
        }
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct origin_row *first = left;
    const struct origin_row *second = right;
    if (first->time_s != second->time_s) {
        return first->time_s < second->time_s ? -1 : 1;
    }
    return (first->order > second->order) - (first->order < second->order);
}

static void order_requests(struct trace_load *load, size_t count)
{
    struct paired_trace *trace = &load->trace;
    qsort(load->rows, count, sizeof *load->rows, compare_rows);
    trace->requests = memory_allocate(count, sizeof *trace->requests);
    trace->request_count = count;
    for (size_t index = 0; index < count; index++) {
        trace->requests[index] = load->rows[index].request;
        trace->requests[index].arrival_s =
            trace_round_time(load->rows[index].time_s - load->rows[0].time_s);
    }
    trace->duration_s = trace->requests[count - 1].arrival_s;
}

/* Where a prompt's hashes end before it does, it goes on in segments that are its alone. */
static enum status lay_out_segments(const struct loader *loader, struct error *error)
{
    struct paired_trace *trace = &loader->load->trace;
    size_t total = 0;
    for (size_t index = 0; index < trace->request_count; index++) {
        total += paired_segment_count(trace, &trace->requests[index]);
    }
    if (loader->tree.block_count + total > UINT32_MAX) {
        return refuse_size(error);
    }
    trace->segment_store = memory_allocate(total, sizeof *trace->segment_store);
    uint32_t *segments = trace->segment_store;
    uint32_t unused = (uint32_t)loader->tree.block_count;
    for (size_t index = 0; index < trace->request_count; index++) {
        const struct origin_row *row = &loader->load->rows[index];
        size_t count = paired_segment_count(trace, &trace->requests[index]);
        for (size_t place = 0; place < count; place++) {
            segments[place] =
                place < row->block_count ? loader->blocks[row->first_block + place] : unused++;
        }
        trace->requests[index].segments = segments;
        segments += count;
    }
    return STATUS_OK;
}

static enum status build(struct loader *loader, const char *path, uint64_t seed,
                         struct error *error)
{
    struct trace_load *load = loader->load;
    struct paired_trace *trace = &load->trace;
    if (loader->row_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no row with both lengths above zero; see assay trace audit", path);
    }
    load->contract = contract_settle(&loader->evidence);
    trace->has_hashes = loader->evidence.row_count > 0;
    if (trace->has_hashes && load->contract.block_size == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "%s: %s; give --source-block-size to assay trace pair",
                    path, load->contract.account);
    }
    trace->segment_tokens = trace->has_hashes ? load->contract.block_size : UNHASHED_SEGMENT_TOKENS;
    trace->rho = 1;
    order_requests(load, loader->row_count);
    TRY(lay_out_segments(loader, error));
    load_find_sessions(load, &loader->links, seed);
    load->broken_link_count = loader->links.repeated_ids.count + loader->links.backward_links.count;
    paired_seal(trace);
    return STATUS_OK;
}

static void describe(const struct trace_load *load, struct record *record)
{
    if (load->excluded_count > 0) {
        record_add_note(record,
                        "%" PRIu64 " rows with a length of zero or less are left out; assay trace "
                        "audit lists them.",
                        load->excluded_count);
    }
    if (load->contract.misfit_count > 0) {
        record_add_note(record, "%s. Tokens that no hash covers are shared with no other prompt.",
                        load->contract.account);
    }
}

enum status load_trace(const struct trace_source *source, uint64_t seed, struct trace_load *load,
                       struct record *record, struct error *error)
{
    struct trace_reader *reader = NULL;
    TRY(trace_reader_open(source, &reader, error));
    struct loader loader = {.load = load, .evidence.stated_size = source->block_size};
    load->format = trace_reader_format(reader);
    enum status status = read_rows(&loader, reader, error);
    if (status == STATUS_OK) {
        status = build(&loader, source->path, seed, error);
    }
    if (status == STATUS_OK && record != NULL) {
        trace_reader_describe(reader, record);
        describe(load, record);
    }
    block_tree_destroy(&loader.tree);
    links_destroy(&loader.links);
    free(loader.blocks);
    trace_reader_close(reader);
    return status;
}

void load_destroy(struct trace_load *load)
{
    paired_destroy(&load->trace);
    free(load->rows);
    *load = (struct trace_load){0};
}
