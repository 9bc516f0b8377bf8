#include "serve/api/metrics.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"

static const double bounds_s[HISTOGRAM_BOUND_COUNT] = {
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500};

static void observe(struct histogram *histogram, double duration_s)
{
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUND_COUNT && duration_s > bounds_s[bucket]) {
        bucket++;
    }
    histogram->counts[bucket]++;
    histogram->sum_s += duration_s;
}

void server_metrics_note(struct server_metrics *metrics, const struct engine_output *output,
                         double arrived_s, double *latest_s)
{
    double now_s = clock_now_s();
    if (*latest_s == 0) {
        observe(&metrics->first_token, now_s - arrived_s);
    } else {
        observe(&metrics->between_tokens, now_s - *latest_s);
    }
    *latest_s = now_s;
    if (output->ending != ENGINE_GOES_ON) {
        observe(&metrics->whole, now_s - arrived_s);
    }
    metrics->stopped_count += output->ending == ENGINE_STOPPED;
    metrics->out_of_length_count += output->ending == ENGINE_OUT_OF_LENGTH;
}

static void write_heading(const char *name, const char *type, const char *help, struct text *page)
{
    text_format(page, "# HELP assay:%s %s\n# TYPE assay:%s %s\n", name, help, name, type);
}

static void write_histogram(const char *name, const char *help, const struct histogram *histogram,
                            struct text *page)
{
    uint64_t count = 0;
    write_heading(name, "histogram", help, page);
    for (size_t bucket = 0; bucket <= HISTOGRAM_BOUND_COUNT; bucket++) {
        count += histogram->counts[bucket];
        text_format(page, "assay:%s_bucket{le=\"%s\"} %" PRIu64 "\n", name,
                    bucket < HISTOGRAM_BOUND_COUNT ? number_show_exactly(bounds_s[bucket]).text
                                                   : "+Inf",
                    count);
    }
    text_format(page, "assay:%s_sum %s\nassay:%s_count %" PRIu64 "\n", name,
                number_show_exactly(histogram->sum_s).text, name, count);
}

static void write_numbers(const struct server_metrics *metrics, const struct engine_counts *counts,
                          const struct engine_settings *limits, struct text *page)
{
    const struct {
        const char *name;
        double value;
        const char *help;
    } numbers[] = {
        {"num_requests_running", (double)counts->running, "Sequences that hold blocks."},
        {"num_requests_waiting", (double)counts->waiting, "Sequences in the queue."},
        {"kv_cache_usage_perc", (double)counts->used_blocks / (double)limits->block_count,
         "The share of blocks that are held, from 0 to 1."},
        {"prompt_tokens_total", (double)counts->prompt_tokens, "Prompt tokens, cached or not."},
        {"prefix_cache_queries_total", limits->caches_prefixes ? (double)counts->prompt_tokens : 0,
         "Prompt tokens looked for in the prefix cache."},
        {"prefix_cache_hits_total", (double)counts->cached_tokens, "Prompt tokens found there."},
        {"generation_tokens_total", (double)counts->generated_tokens, "Tokens generated."},
        {"num_preemptions_total", (double)counts->preemptions, "Sequences that lost their blocks."},
        {"requests_rejected_total", (double)metrics->rejected_count,
         "Requests that found the queue full."},
        {"steps_total", (double)counts->steps, "Steps of the engine."},
        {"step_seconds_total", counts->busy_s, "The device's time on those steps."},
    };
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        const char *name = numbers[index].name;
        write_heading(name, string_ends_with(name, "_total") ? "counter" : "gauge",
                      numbers[index].help, page);
        text_format(page, "assay:%s %s\n", name, number_show_exactly(numbers[index].value).text);
    }
}

void server_metrics_write(const struct server_metrics *metrics, const struct engine_counts *counts,
                          const struct engine_settings *limits, struct text *page)
{
    write_numbers(metrics, counts, limits, page);
    write_heading("request_success_total", "counter", "Sequences that have ended.", page);
    text_format(page,
                "assay:request_success_total{finished_reason=\"stop\"} %" PRIu64 "\n"
                "assay:request_success_total{finished_reason=\"length\"} %" PRIu64 "\n"
                "assay:request_success_total{finished_reason=\"abort\"} %" PRIu64 "\n",
                metrics->stopped_count, metrics->out_of_length_count, metrics->dropped_count);
    write_heading("cache_config_info", "gauge", "The engine's limits.", page);
    text_format(page,
                "assay:cache_config_info{block_size=\"%zu\",num_gpu_blocks=\"%zu\","
                "enable_prefix_caching=\"%s\",max_num_seqs=\"%zu\",max_num_batched_tokens=\"%zu\"} "
                "1\n",
                limits->block_size, limits->block_count, limits->caches_prefixes ? "True" : "False",
                limits->most_sequences, limits->most_step_tokens);
    write_histogram("time_to_first_token_seconds", "From a request's arrival to its first token.",
                    &metrics->first_token, page);
    write_histogram("inter_token_latency_seconds", "From each token to the next.",
                    &metrics->between_tokens, page);
    write_histogram("e2e_request_latency_seconds", "From a request's arrival to its last token.",
                    &metrics->whole, page);
}
