#include "trace/replay/export.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

static const char *const detail_keys[] = {"input_lens",  "output_lens",     "ttfts", "itls",
                                          "start_times", "generated_texts", "errors"};

/* Of the requests that completed, in one whole second of the run. */
struct second {
    size_t chunks;
    size_t requests;
};

/* Kept plainly: making JSON of a long reply would hold up the requests that are due. */
struct detail {
    bool is_set;
    struct outcome outcome;
    double *gaps_s;
    size_t gap_count;
    char *text;
    char *failure;
};

struct export
{
    struct second *seconds;
    size_t second_count;
    struct detail *details; /* by request; NULL unless it is detailed */
    size_t detail_count;
};

struct export *export_create(size_t request_count, bool is_detailed)
{
    struct export *export = memory_allocate(1, sizeof *export);
    if (is_detailed) {
        export->details = memory_allocate(request_count + 1, sizeof *export->details);
        export->detail_count = request_count;
    }
    return export;
}

void export_destroy(struct export *export)
{
    for (size_t index = 0; index < export->detail_count; index++) {
        free(export->details[index].gaps_s);
        free(export->details[index].text);
        free(export->details[index].failure);
    }
    free(export->details);
    free(export->seconds);
    free(export);
}

static struct second *second_at(struct export *export, size_t second)
{
    while (export->second_count <= second) {
        APPEND(export->seconds, export->second_count, (struct second){0});
    }
    return &export->seconds[second];
}

void export_add(struct export *export, size_t request, const struct outcome *outcome,
                const struct completion *completion)
{
    const double *chunks_s = completion->chunks_s;
    if (!outcome->has_failed) {
        for (size_t index = 0; index < completion->chunk_count; index++) {
            double time_s = outcome->first_token_s + (chunks_s[index] - chunks_s[0]);
            second_at(export, (size_t)time_s)->chunks++;
        }
        for (size_t second = (size_t)outcome->sent_s; second <= (size_t)outcome->ended_s;
             second++) {
            second_at(export, second)->requests++;
        }
    }
    if (export->details != NULL) {
        struct detail *detail = &export->details[request];
        *detail = (struct detail){
            .is_set = true,
            .outcome = *outcome,
            .text = string_copy(text_string(&completion->text)),
            .failure = string_copy(text_string(&completion->failure)),
        };
        for (size_t index = 1; index < completion->chunk_count; index++) {
            APPEND(detail->gaps_s, detail->gap_count, chunks_s[index] - chunks_s[index - 1]);
        }
    }
}

/* Unlike with json_set, what is absent is there as null. */
static void put_number(json_object *result, const char *key, double value)
{
    json_object_object_add(result, key, json_new_number(value));
}

static void add_heading(json_object *result, const struct target *target,
                        const struct paired_trace *trace)
{
    double rate = (double)trace->request_count / trace->duration_s;
    json_set_string(result, "date", clock_timestamp().compact);
    json_set_string(result, "endpoint_type", "openai");
    json_set_string(result, "backend", "openai");
    json_set_string(result, "label", "assay trace replay");
    json_object_object_add(result, "model_id", json_new_string(target->model));
    json_object_object_add(result, "tokenizer_id", NULL);
    put_number(result, "num_prompts", (double)trace->request_count);
    json_set(result, "request_rate",
             isfinite(rate) ? json_new_number(rate) : json_new_string("inf"));
    put_number(result, "burstiness", NAN);
    put_number(result, "max_concurrency", NAN);
}

static void add_totals(json_object *result, const struct export *export,
                       const struct service *service)
{
    struct service_totals totals = service_total(service->outcomes, &service->objectives);
    double good = objectives_are_set(&service->objectives) ? (double)totals.good : NAN;
    double most_chunks = 0;
    double most_requests = 0;
    for (size_t index = 0; index < export->second_count; index++) {
        most_chunks = fmax(most_chunks, (double)export->seconds[index].chunks);
        most_requests = fmax(most_requests, (double)export->seconds[index].requests);
    }
    put_number(result, "duration", totals.duration_s);
    put_number(result, "completed", (double)totals.completed);
    put_number(result, "failed", (double)totals.failed);
    put_number(result, "total_input_tokens", (double)totals.input_tokens);
    put_number(result, "total_output_tokens", (double)totals.output_tokens);
    put_number(result, "request_throughput", (double)totals.completed / totals.duration_s);
    put_number(result, "request_goodput", good / totals.duration_s);
    put_number(result, "output_throughput", (double)totals.output_tokens / totals.duration_s);
    put_number(result, "total_token_throughput",
               (double)(totals.input_tokens + totals.output_tokens) / totals.duration_s);
    put_number(result, "max_output_tokens_per_s", most_chunks);
    put_number(result, "max_concurrent_requests", most_requests);
    put_number(result, "rtfx", 0);
}

/* As there, a figure of no requests is 0. */
static void add_latency(json_object *result, const char *name, struct latency_summary summary)
{
    const struct {
        const char *statistic;
        double value;
    } rows[] = {{"mean", summary.mean},  {"median", summary.median}, {"std", summary.deviation},
                {"p50", summary.median}, {"p90", summary.p90},       {"p95", summary.p95},
                {"p99", summary.p99}};
    for (size_t index = 0; index < COUNT_OF(rows); index++) {
        put_number(result, path_format("%s_%s_ms", rows[index].statistic, name).text,
                   fmax(rows[index].value, 0));
    }
}

static json_object *seconds_to_json(double seconds)
{
    return json_new_number(round(1e6 * fmax(seconds, 0)) / 1e6);
}

static void add_detail(json_object *result, const struct detail *detail)
{
    const struct outcome *outcome = &detail->outcome;
    json_object *gaps = json_object_new_array();
    for (size_t index = 0; index < detail->gap_count; index++) {
        json_object_array_add(gaps, seconds_to_json(detail->gaps_s[index]));
    }
    json_object *values[COUNT_OF(detail_keys)] = {
        json_object_new_int64(outcome->input_tokens),
        json_object_new_int64(outcome->has_failed ? 0 : outcome->output_tokens),
        seconds_to_json(outcome->first_token_s - outcome->sent_s),
        gaps,
        seconds_to_json(outcome->sent_s),
        json_object_new_string(detail->text),
        json_object_new_string(detail->failure),
    };
    for (size_t index = 0; index < COUNT_OF(detail_keys); index++) {
        json_object_array_add(json_get(result, detail_keys[index]), values[index]);
    }
}

static void add_details(json_object *result, const struct export *export)
{
    for (size_t index = 0; index < COUNT_OF(detail_keys); index++) {
        json_add_array(result, detail_keys[index]);
    }
    for (size_t index = 0; index < export->detail_count; index++) {
        if (export->details[index].is_set) {
            add_detail(result, &export->details[index]);
        }
    }
}

enum status export_write(const struct export *export, const struct target *target,
                         const struct paired_trace *trace, const struct service *service,
                         const char *folder, struct error *error)
{
    json_object *result = json_object_new_object();
    add_heading(result, target, trace);
    add_totals(result, export, service);
    add_latency(result, "ttft", latencies_summarize(service->outcomes, LATENCY_TTFT));
    add_latency(result, "tpot", latencies_summarize(service->outcomes, LATENCY_TPOT));
    add_latency(result, "itl", token_gaps_summarize(service->gaps));
    add_latency(result, "e2el", latencies_summarize(service->outcomes, LATENCY_E2E));
    if (export->details != NULL) {
        add_details(result, export);
    }
    enum status status = json_write_file(path_join(folder, EXPORT_FILE).text, result, error);
    json_object_put(result);
    return status;
}
