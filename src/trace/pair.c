#include "trace/pair.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/draft.h"
#include "base/memory.h"
#include "base/number.h"
#include "trace/figures.h"
#include "trace/prompts.h"

enum {
    FRONTIER_DEFAULT_CAP = 4096,
};

struct sample {
    struct paired_trace drawn;
    struct paired_trace kept; /* less what is too long; it borrows from `drawn` */
    size_t changed_length_count;
};

struct pairing {
    const struct pair_settings *settings;
    struct record *record;
    struct trace_load load;
    struct paired_trace whole; /* the load, as far as it is wanted */
    struct real_prompts *prompts;
    struct sample *samples;
    double source_hit_ratio;
    size_t first_input; /* among the record's */
};

struct path pair_folder(const char *folder, double rho)
{
    return path_format("%s/rho-%s", folder, number_show_exactly(rho).text);
}

static void cut_whole(struct pairing *pairing)
{
    const struct pair_settings *settings = pairing->settings;
    struct paired_trace *trace = &pairing->load.trace;
    bool *is_kept = memory_allocate(trace->request_count, sizeof *is_kept);
    for (size_t index = 0; index < trace->request_count; index++) {
        struct paired_request *request = &trace->requests[index];
        is_kept[index] = settings->length_s == 0 || request->arrival_s < settings->length_s;
        request->output_tokens =
            settings->mode == WORKLOAD_PREFILL_ONLY ? 1 : request->output_tokens;
    }
    trace->mode = settings->mode;
    trace->block_size = settings->block_size;
    if (settings->length_s > 0) {
        trace->duration_s = fmin(trace->duration_s, settings->length_s);
    }
    paired_select(trace, is_kept, &pairing->whole);
    pairing->source_hit_ratio =
        trace->has_hashes ? paired_hit_ratio(&pairing->whole, settings->block_size) : NAN;
    free(is_kept);
}

static enum status draw_sample(const struct pairing *pairing, double rho, struct sample *sample,
                               struct error *error)
{
    const struct pair_settings *settings = pairing->settings;
    struct paired_trace *drawn = &sample->drawn;
    paired_sample(&pairing->whole, rho, drawn);
    if (pairing->prompts != NULL) {
        sample->changed_length_count = real_prompts_apply(pairing->prompts, drawn);
    }
    bool *fits = memory_allocate(drawn->request_count, sizeof *fits);
    for (size_t index = 0; index < drawn->request_count; index++) {
        const struct paired_request *request = &drawn->requests[index];
        fits[index] = settings->most_total_tokens == 0 ||
                      request->input_tokens + request->output_tokens <= settings->most_total_tokens;
    }
    paired_select(drawn, fits, &sample->kept);
    free(fits);
    if (sample->kept.request_count < drawn->request_count && !settings->drops_long) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%zu of the %zu requests at rho %g have more than %" PRIu64
                    " tokens, and nothing is truncated; raise --max-total-tokens to %" PRIu32
                    ", or leave them out with --drop-long",
                    drawn->request_count - sample->kept.request_count, drawn->request_count, rho,
                    settings->most_total_tokens, drawn->most_total_tokens);
    }
    return STATUS_OK;
}

static enum status draw_samples(struct pairing *pairing, struct error *error)
{
    const struct pair_settings *settings = pairing->settings;
    TRY(load_trace(&settings->source, settings->seed, &pairing->load, pairing->record, error));
    cut_whole(pairing);
    double highest = 0;
    for (size_t index = 0; index < settings->rho_count; index++) {
        highest = fmax(highest, settings->rhos[index]);
    }
    if (settings->prompts != NULL) {
        TRY(real_prompts_read(settings->prompts, settings->tokenizer, &pairing->load, highest,
                              pairing->record, &pairing->prompts, error));
    }
    for (size_t index = 0; index < settings->rho_count; index++) {
        TRY(draw_sample(pairing, settings->rhos[index], &pairing->samples[index], error));
    }
    return STATUS_OK;
}

struct totals {
    double sessions;
    double input_tokens;
    double output_tokens;
};

static struct totals total_up(const struct paired_trace *trace)
{
    struct totals totals = {0};
    struct key_map sessions = {0};
    for (size_t index = 0; index < trace->request_count; index++) {
        key_map_add(&sessions, 0, trace->requests[index].session, 0);
        totals.input_tokens += trace->requests[index].input_tokens;
        totals.output_tokens += trace->requests[index].output_tokens;
    }
    totals.sessions = (double)sessions.count;
    key_map_destroy(&sessions);
    return totals;
}

/* Also puts in `facts` what the manifest says of the sample. */
static void measure_sample(const struct pairing *pairing, const struct sample *sample,
                           const struct trace_figures *whole, json_object *facts)
{
    const struct paired_trace *trace = &sample->kept;
    struct trace_figures figures =
        trace_figures_labelled(whole, "rho", json_new_number(trace->rho));
    struct totals totals = total_up(trace);
    double count = (double)trace->request_count;
    double long_count = (double)sample->drawn.request_count - count;
    double hit_ratio = trace->has_hashes ? paired_hit_ratio(trace, trace->block_size) : NAN;
    trace_headline(&figures, "pair.requests", count, NULL, NULL);
    trace_figure(&figures, "pair.sessions", totals.sessions, NULL, NULL);
    trace_figure(&figures, "pair.requests_per_s", count / trace->duration_s, "1/s", NULL);
    trace_figure(&figures, "pair.input_tokens", totals.input_tokens, "tokens", NULL);
    trace_figure(&figures, "pair.output_tokens", totals.output_tokens, "tokens", NULL);
    trace_headline(&figures, "pair.max_total_tokens", trace->most_total_tokens, "tokens",
                   "the max-model-len that this sample needs");
    (long_count > 0 ? trace_headline : trace_figure)(&figures, "pair.too_long", long_count, NULL,
                                                     "left out");
    trace_headline(&figures, "pair.hit_ratio", hit_ratio, NULL, NULL);
    trace_figure(&figures, "pair.hit_ratio_shift", fabs(hit_ratio - pairing->source_hit_ratio),
                 NULL, NULL);
    if (pairing->prompts != NULL) {
        trace_headline(&figures, "pair.fallback_prompts", (double)trace->synthetic_count, NULL,
                       NULL);
        trace_figure(&figures, "pair.changed_lengths", (double)sample->changed_length_count, NULL,
                     NULL);
    }
    json_set_number(facts, "sessions", totals.sessions);
    json_set_number(facts, "input_tokens", totals.input_tokens);
    json_set_number(facts, "output_tokens", totals.output_tokens);
    json_set_number(facts, "too_long", long_count);
    json_set_number(facts, "hit_ratio", hit_ratio);
}

static void describe_source(const struct pairing *pairing, json_object *facts)
{
    const struct record *record = pairing->record;
    json_object *source = json_add_object(facts, "source");
    json_set_string(source, "format", pairing->load.format);
    json_set_string(source, "sessions_from", session_source_names[pairing->load.session_source]);
    json_set(source, "seed", json_object_new_uint64(pairing->settings->seed));
    json_set_number(source, "requests", (double)pairing->whole.request_count);
    json_set_number(source, "excluded", (double)pairing->load.excluded_count);
    json_set_number(source, "hit_ratio", pairing->source_hit_ratio);
    json_object *files = json_add_array(source, "files");
    for (size_t index = pairing->first_input; index < record->input_count; index++) {
        json_object *file = json_append_object(files);
        json_set_string(file, "path", record->inputs[index].path);
        json_set_string(file, "sha256", record->inputs[index].sha256);
    }
}

static void measure_source(const struct pairing *pairing, const struct trace_figures *figures)
{
    const struct trace_load *load = &pairing->load;
    const char *source = session_source_names[load->session_source];
    trace_headline(figures, "pair.source_requests", (double)pairing->whole.request_count, NULL,
                   NULL);
    trace_headline(figures, "pair.source_sessions", total_up(&pairing->whole).sessions, NULL,
                   source);
    trace_headline(figures, "pair.source_hit_ratio", pairing->source_hit_ratio, NULL,
                   load->trace.has_hashes ? "before sampling" : load->contract.account);
    trace_figure(figures, "trace.excluded", (double)load->excluded_count, NULL,
                 "rows with a length of zero or less");
    trace_figure(figures, "pair.broken_links", (double)load->broken_link_count, NULL, NULL);
    trace_figure(figures, "pair.overruled_sampling_u", (double)load->overruled_count, NULL, NULL);
    record_add_note(pairing->record, "Sessions are from %s. Prompts are %s.", source,
                    pairing->prompts != NULL ? "from the sidecar" : "synthetic");
}

static enum status write_samples(const struct pairing *pairing, const char *folder,
                                 struct error *error)
{
    const struct pair_settings *settings = pairing->settings;
    struct record *record = pairing->record;
    struct trace_figures figures = trace_figures_begin(record, settings->source.path);
    json_object *digests = json_add_object(record->environment, "paired_digests");
    uint32_t cap = 0;
    measure_source(pairing, &figures);
    for (size_t index = 0; index < settings->rho_count; index++) {
        const struct paired_trace *trace = &pairing->samples[index].kept;
        struct path path = pair_folder(folder, settings->rhos[index]);
        json_object *facts = pool_take_json(&record->pool, json_object_new_object());
        measure_sample(pairing, &pairing->samples[index], &figures, facts);
        describe_source(pairing, facts);
        if (trace->request_count > 0) {
            TRY(paired_write(trace, settings->expands ? &settings->range : NULL, facts, path.text,
                             error));
            json_set_string(digests, path_name(path.text), trace->digest.hex);
        }
        cap = trace->most_total_tokens > cap ? trace->most_total_tokens : cap;
    }
    if (cap > 0) {
        record_add_note(record, "The paired traces are in %s/rho-*.",
                        draft_destination_of(folder).text);
    }
    if (cap > FRONTIER_DEFAULT_CAP) {
        record_add_note(record,
                        "Frontier shortens requests to %d tokens in silence, unless its trace's "
                        "max_tokens and its predictor's limit are raised to %" PRIu32 ".",
                        FRONTIER_DEFAULT_CAP, cap);
    }
    return STATUS_OK;
}

enum status pair_run(const struct pair_settings *settings, const char *folder,
                     struct record *record, struct error *error)
{
    struct pairing pairing = {
        .settings = settings, .record = record, .first_input = record->input_count};
    pairing.samples = memory_allocate(settings->rho_count, sizeof *pairing.samples);
    enum status status = draw_samples(&pairing, error);
    if (status == STATUS_OK) {
        status = write_samples(&pairing, folder, error);
    }
    for (size_t index = 0; index < settings->rho_count; index++) {
        paired_destroy(&pairing.samples[index].kept);
        paired_destroy(&pairing.samples[index].drawn);
    }
    free(pairing.samples);
    real_prompts_destroy(pairing.prompts);
    paired_destroy(&pairing.whole);
    load_destroy(&pairing.load);
    return status;
}
