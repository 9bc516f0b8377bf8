#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/csv.h"
#include "base/number.h"
#include "trace/audit_state.h"

static enum status exclude(struct audit *audit, const struct trace_row *row, struct error *error)
{
    struct text *text = &audit->excluded.text;
    if (audit->excluded_rows.count == 0) {
        audit->excluded =
            row_writer_open(audit->folder, path_format("%sexcluded.csv", audit->prefix).text);
        text_append(text, "file,line,time_s,input_tokens,output_tokens,shows_response\n");
    }
    row_faults_add(&audit->excluded_rows, trace_row_place(row), 1);
    row_faults_add(&audit->lost_responses, trace_row_place(row), row->shows_response);
    csv_append_text(text, path_name(row->path));
    text_format(text, ",%zu,%s,%" PRId64 ",%" PRId64 ",%d", row->line,
                number_show_exactly(row->time_s).text, row->input_tokens, row->output_tokens,
                row->shows_response);
    return row_writer_end_row(&audit->excluded, error);
}

static void count_arrival(struct audit *audit, const struct trace_row *row)
{
    if (row->time_s < audit->previous_s && row->scope == audit->previous_scope) {
        row_faults_add(&audit->unordered_rows, trace_row_place(row), 1);
    }
    audit->previous_s = row->time_s;
    audit->previous_scope = row->scope;
    audit->first_s = row->time_s < audit->first_s ? row->time_s : audit->first_s;
    audit->last_s = row->time_s > audit->last_s ? row->time_s : audit->last_s;
    rate_tally_add(&audit->rates, row->time_s, (uint64_t)row->input_tokens,
                   (uint64_t)row->output_tokens);
}

static void count_blocks(struct audit *audit, const struct trace_row *row)
{
    size_t hits = block_tree_add(&audit->tree, row->scope, row->hashes, row->hash_count, NULL);
    contract_add(&audit->evidence, row, hits);
    audit->block_count += row->hash_count;
    audit->hit_block_count += hits;
}

static void count_waiting_blocks(struct audit *audit)
{
    if (audit->waiting.hash_count > 0) {
        count_blocks(audit, &audit->waiting);
        audit->waiting.hash_count = 0;
    }
}

static void take_blocks(struct audit *audit, const struct trace_row *row)
{
    bool should_wait = block_tree_expect(&audit->tree, row->scope, row->hashes, row->hash_count);
    count_waiting_blocks(audit);
    if (!should_wait) {
        count_blocks(audit, row);
        return;
    }
    hash_list_reserve(&audit->waiting_hashes, row->hash_count);
    memcpy(audit->waiting_hashes.items, row->hashes, row->hash_count * sizeof *row->hashes);
    audit->waiting = *row;
    audit->waiting.hashes = audit->waiting_hashes.items;
}

static void count_request(struct audit *audit, const struct trace_row *row)
{
    length_tally_add(&audit->inputs, (size_t)row->input_tokens);
    length_tally_add(&audit->outputs, (size_t)row->output_tokens);
    length_tally_add(&audit->totals, (size_t)(row->input_tokens + row->output_tokens));
    count_arrival(audit, row);
    if (row->hash_count > 0) {
        take_blocks(audit, row);
    }
    if (row->session.is_given) {
        key_map_add(&audit->sessions, row->scope, row->session.value, 0);
    } else {
        audit->lone_count += !row->id.is_given && !row->parent.is_given;
    }
}

static enum status count_rows(struct audit *audit, struct error *error)
{
    for (;;) {
        const struct trace_row *row = NULL;
        TRY(trace_reader_next(audit->reader, &row, error));
        if (row == NULL) {
            count_waiting_blocks(audit);
            length_tally_settle(&audit->inputs);
            length_tally_settle(&audit->outputs);
            length_tally_settle(&audit->totals);
            return STATUS_OK;
        }
        audit->row_count++;
        if (row->id.is_given || row->parent.is_given) {
            links_add(&audit->links, row);
        }
        if (trace_row_is_request(row)) {
            count_request(audit, row);
        } else {
            TRY(exclude(audit, row, error));
        }
    }
}

/* `format` is NULL unless the trace is one of a folder's several. */
static enum status audit_one(const struct audit_settings *settings, const char *format,
                             const char *folder, struct record *record, struct error *error)
{
    struct trace_source source = settings->source;
    source.format = format != NULL ? format : source.format;
    struct audit audit = {
        .settings = settings,
        .folder = folder,
        .name = format != NULL ? format : source.path,
        .prefix = format != NULL ? pool_format(&record->pool, "%s-", format) : "",
        .first_s = INFINITY,
        .last_s = -INFINITY,
        .previous_s = -INFINITY,
        .evidence.stated_size = source.block_size,
    };
    TRY(trace_reader_open(&source, &audit.reader, error));
    enum status status = count_rows(&audit, error);
    if (audit.excluded_rows.count > 0) {
        status = row_writer_close(&audit.excluded, status, NULL, error);
    }
    if (status == STATUS_OK) {
        status = audit_report(&audit, record, error);
    }
    length_tally_destroy(&audit.inputs);
    length_tally_destroy(&audit.outputs);
    length_tally_destroy(&audit.totals);
    free(audit.waiting_hashes.items);
    block_tree_destroy(&audit.tree);
    links_destroy(&audit.links);
    key_map_destroy(&audit.sessions);
    trace_reader_close(audit.reader);
    return status;
}

enum status audit_run(const struct audit_settings *settings, const char *folder,
                      struct record *record, struct error *error)
{
    const struct trace_source *source = &settings->source;
    if (!file_is_folder(source->path) || source->format != NULL) {
        return audit_one(settings, NULL, folder, record, error);
    }
    struct strings formats = {0};
    size_t first_table = record->table_count;
    enum status status = trace_list_formats(source->path, &formats, error);
    for (size_t index = 0; status == STATUS_OK && index < formats.count; index++) {
        status = audit_one(settings, formats.count > 1 ? formats.items[index] : NULL, folder,
                           record, error);
    }
    for (size_t index = first_table; status != STATUS_OK && index < record->table_count; index++) {
        unlink(path_join(folder, record->tables[index].path).text);
    }
    strings_destroy(&formats);
    return status;
}
