#include <inttypes.h>
#include <math.h>

#include "base/append.h"
#include "base/number.h"
#include "trace/audit_state.h"
#include "trace/figures.h"

enum {
    LEAST_CAP = 2048,
    CODING_CAP = 262144, /* which coding traffic reaches, so coverage is always given that far */
    CAP_STEP = 1024,
    LEAST_BAND = 16,
};

static void add_faults(const struct trace_figures *figures, const char *name,
                       struct row_faults faults)
{
    const char *detail = faults.count == 0
                             ? NULL
                             : pool_format(&figures->record->pool, "the first is at %s:%zu",
                                           path_name(faults.first.path), faults.first.line);
    trace_figure(figures, name, (double)faults.count, NULL, detail);
    if (detail != NULL) {
        record_add_note(figures->record, "%s: %s.", name, detail);
    }
}

static void add_totals(const struct audit *audit, const struct trace_figures *figures)
{
    double count = (double)audit->inputs.count;
    double duration_s = trace_round_time(audit->last_s - audit->first_s);
    struct trace_omissions omissions = trace_reader_omissions(audit->reader);
    trace_figure(figures, "trace.rows", (double)audit->row_count, NULL, NULL);
    trace_headline(figures, "trace.requests", count, NULL, NULL);
    trace_headline(figures, "trace.excluded", (double)audit->excluded_rows.count, NULL,
                   "rows with a length of zero or less");
    trace_headline(figures, "trace.duration", duration_s, "s", NULL);
    trace_headline(figures, "trace.requests_per_s", count > 0 ? count / duration_s : NAN, "1/s",
                   NULL);
    trace_headline(figures, "trace.input_tokens", (double)audit->inputs.sum, "tokens", NULL);
    trace_headline(figures, "trace.output_tokens", (double)audit->outputs.sum, "tokens", NULL);
    trace_headline(figures, "trace.max_total_tokens", (double)audit->totals.longest, "tokens",
                   NULL);
    trace_figure(figures, "trace.other_files", (double)omissions.other_files, NULL, NULL);
    trace_figure(figures, "trace.subagent_requests", (double)omissions.subagent_requests, NULL,
                 "left out");
    add_faults(figures, "trace.excluded_responses", audit->lost_responses);
    add_faults(figures, "trace.unordered_rows", audit->unordered_rows);
}

static void add_distribution(const struct trace_figures *figures, const char *name,
                             const struct length_tally *tally)
{
    static const struct {
        const char *name;
        double share;
    } quantiles[] = {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};
    trace_figure(figures, path_format("%s.mean", name).text,
                 (double)tally->sum / (double)tally->count, "tokens", NULL);
    for (size_t index = 0; index < COUNT_OF(quantiles); index++) {
        double share = quantiles[index].share;
        (share == 0.5 || share == 0.99 ? trace_headline : trace_figure)(
            figures, path_format("%s.%s", name, quantiles[index].name).text,
            (double)length_tally_quantile(tally, share), "tokens", NULL);
    }
}

static void add_hashes(const struct audit *audit, const struct trace_figures *figures,
                       json_object *facts)
{
    struct contract contract = contract_settle(&audit->evidence);
    bool has_hashes = audit->block_count > 0;
    trace_headline(figures, "trace.block_size",
                   contract.block_size > 0 ? (double)contract.block_size : NAN, "tokens",
                   contract.account);
    trace_headline(figures, "trace.block_hit_ratio",
                   (double)audit->hit_block_count / (double)audit->block_count, NULL,
                   has_hashes ? path_format("%" PRIu64 " of %" PRIu64 " blocks",
                                            audit->hit_block_count, audit->block_count)
                                    .text
                              : contract.account);
    if (!has_hashes) {
        return;
    }
    trace_headline(figures, "trace.token_hit_ratio",
                   contract.reusable_tokens / (double)audit->inputs.sum, NULL,
                   isnan(contract.reusable_tokens) ? "it needs --source-block-size"
                                                   : "with 16-token blocks");
    trace_figure(figures, "trace.distinct_blocks", (double)audit->tree.block_count, NULL, NULL);
    trace_figure(figures, "trace.unhashed_requests",
                 (double)(audit->inputs.count - audit->evidence.row_count), NULL, NULL);
    trace_figure(figures, "trace.misfit_rows", (double)contract.misfit_count, NULL,
                 contract.account);
    bool is_chained = block_tree_is_chained(&audit->tree);
    json_set_flag(facts, "chained_ids", is_chained);
    if (contract.block_size == 0 || contract.misfit_count > 0) {
        record_add_note(figures->record, "%s: %s.", figures->subject, contract.account);
        return;
    }
    const char *last_block = contract.last_block == LAST_BLOCK_HASHED ? "hashed" : "unhashed";
    last_block = contract.is_last_block_known ? last_block : "never seen";
    json_set_number(facts, "block_size", contract.block_size);
    json_set_string(facts, "partial_last_block", last_block);
    record_add_note(
        figures->record, "%s: a hash stands for %" PRIu32 " tokens%s; a partial last block is %s.",
        figures->subject, contract.block_size,
        is_chained ? " and all before them" : " alone, so assay chains them", last_block);
}

static void add_sessions(const struct audit *audit, const struct trace_figures *figures)
{
    const struct links *links = &audit->links;
    uint64_t count = audit->sessions.count + audit->lone_count;
    for (size_t index = 0; index < links->turn_count; index++) {
        const struct turn *turn = &links->turns[index];
        count += turn->ancestor == index && !turn->session.is_given;
    }
    bool names_sessions = audit->sessions.count > 0 || links->link_count > 0;
    trace_headline(figures, "trace.sessions", names_sessions ? (double)count : NAN, NULL,
                   names_sessions ? NULL : "the trace names none");
    if (links->turn_count > 0) {
        trace_figure(figures, "trace.parent_links", (double)links->link_count, NULL, NULL);
        add_faults(figures, "trace.missing_parents", links_find_orphans(links));
        add_faults(figures, "trace.backward_links", links->backward_links);
        add_faults(figures, "trace.repeated_ids", links->repeated_ids);
    }
}

/* Returns the cap if it covers every request, and else infinity. */
static double add_coverage(const struct length_tally *totals, const struct trace_figures *figures,
                           double cap)
{
    struct length_total within = length_tally_within(totals, (uint64_t)cap);
    struct trace_figures labelled =
        trace_figures_labelled(figures, "max-model-len", json_new_number(cap));
    const char *detail = pool_format(&figures->record->pool, "%" PRIu64 " requests are longer",
                                     totals->count - within.count);
    trace_headline(&labelled, "trace.coverage", (double)within.count / (double)totals->count, NULL,
                   detail);
    trace_figure(&labelled, "trace.token_coverage", (double)within.sum / (double)totals->sum, NULL,
                 NULL);
    return within.count == totals->count ? cap : INFINITY;
}

static void add_caps(const struct audit *audit, const struct trace_figures *figures)
{
    const struct audit_settings *settings = audit->settings;
    const struct length_tally *totals = &audit->totals;
    double best = INFINITY;
    for (size_t index = 0; index < settings->cap_count; index++) {
        best = fmin(best, add_coverage(totals, figures, settings->caps[index]));
    }
    for (size_t cap = LEAST_CAP; settings->cap_count == 0 && (cap <= CODING_CAP || isinf(best));
         cap *= 2) {
        best = fmin(best, add_coverage(totals, figures, (double)cap));
    }
    trace_headline(figures, "trace.recommended_max_model_len",
                   isinf(best) ? CAP_STEP * ceil((double)totals->longest / CAP_STEP) : best,
                   "tokens",
                   isinf(best) ? "no candidate covers every request; this does"
                               : "the least candidate that covers every request");
}

static struct table table_of(const struct audit *audit, const struct trace_figures *figures,
                             const char *name, const char *title)
{
    return (struct table){
        .name = name,
        .subject = figures->subject,
        .kind = TABLE_ROWS,
        .path = pool_format(&figures->record->pool, "%s%s.csv", audit->prefix, name),
        .title = pool_format(&figures->record->pool, "%s: %s", title, figures->subject),
    };
}

/* The last bin is left out unless it is the only one, since the trace ends somewhere inside it. */
static enum status write_rates(const struct audit *audit, const struct trace_figures *figures,
                               struct error *error)
{
    const struct rate_tally *rates = &audit->rates;
    double width_s = rates->width_s;
    size_t first = (size_t)((audit->first_s - rates->start_s) / width_s);
    size_t last = (size_t)((audit->last_s - rates->start_s) / width_s);
    double peak = 0;
    struct text text = {0};
    text_append(&text, "time_s,requests_per_s,input_tokens_per_s,output_tokens_per_s\n");
    for (size_t index = first; index < RATE_BIN_COUNT && (index < last || index == first);
         index++) {
        const struct rate_bin *bin = &rates->bins[index];
        peak = fmax(peak, (double)bin->requests / width_s);
        text_format(&text, "%.10g,%.6g,%.6g,%.6g\n", (double)(index - first) * width_s,
                    (double)bin->requests / width_s, (double)bin->input_tokens / width_s,
                    (double)bin->output_tokens / width_s);
    }
    trace_headline(figures, "trace.peak_requests_per_s", peak, "1/s",
                   path_format("over %s s", number_show(width_s).text).text);
    struct table table = table_of(audit, figures, "rate", "Rate over time");
    table.kind = TABLE_SERIES;
    table.charts = pool_take_json(&figures->record->pool, json_object_new_object());
    json_set_string(table.charts, "requests_per_s", "Requests a second");
    json_set_string(table.charts, "input_tokens_per_s", "Input tokens a second");
    json_set_string(table.charts, "output_tokens_per_s", "Output tokens a second");
    record_add_table(figures->record, &table);
    return append_and_destroy(path_join(audit->folder, table.path).text, &text, error);
}

static enum status write_lengths(const struct audit *audit, const struct trace_figures *figures,
                                 struct error *error)
{
    const struct length_tally *tallies[] = {&audit->inputs, &audit->outputs, &audit->totals};
    struct text text = {0};
    text_append(&text, "from_tokens,to_tokens,inputs,outputs,totals\n");
    for (size_t below = 0, most = LEAST_BAND; below < audit->totals.longest; most *= 2) {
        text_format(&text, "%zu,%zu", below + 1, most);
        for (size_t index = 0; index < COUNT_OF(tallies); index++) {
            text_format(&text, ",%" PRIu64,
                        length_tally_within(tallies[index], most).count -
                            length_tally_within(tallies[index], below).count);
        }
        text_append(&text, "\n");
        below = most;
    }
    struct table table = table_of(audit, figures, "lengths", "Requests by length");
    record_add_table(figures->record, &table);
    return append_and_destroy(path_join(audit->folder, table.path).text, &text, error);
}

enum status audit_report(const struct audit *audit, struct record *record, struct error *error)
{
    struct trace_figures figures = trace_figures_begin(record, audit->name);
    json_object *traces = json_get(record->environment, "traces");
    traces = traces != NULL ? traces : json_add_object(record->environment, "traces");
    json_object *facts = json_add_object(traces, figures.subject);
    json_set_string(facts, "format", trace_reader_format(audit->reader));
    trace_reader_describe(audit->reader, record);
    add_totals(audit, &figures);
    if (audit->prefix[0] != '\0') {
        record_add_note(record, "The %s files are a trace of their own, of %" PRIu64 " requests.",
                        figures.subject, audit->inputs.count);
    }
    if (audit->excluded_rows.count > 0) {
        struct table table = table_of(audit, &figures, "excluded", "Rows left out");
        record_add_table(record, &table);
        record_add_note(record, "The rows that are left out are listed in %s.", table.path);
    }
    if (audit->inputs.count == 0) {
        return STATUS_OK;
    }
    add_hashes(audit, &figures, facts);
    add_sessions(audit, &figures);
    add_distribution(&figures, "trace.input_length", &audit->inputs);
    add_distribution(&figures, "trace.output_length", &audit->outputs);
    add_distribution(&figures, "trace.total_length", &audit->totals);
    add_caps(audit, &figures);
    TRY(write_rates(audit, &figures, error));
    return write_lengths(audit, &figures, error);
}
