#include "trace/replay/validity.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trace/service.h"

enum {
    USUAL_BLOCK_SIZE = 16,
};

static void add(struct record *record, struct measurement measurement)
{
    measurement.subject = SERVICE_SUBJECT;
    if (isnan(measurement.value) && measurement.absence == ABSENCE_NONE) {
        measurement.absence = ABSENCE_NOT_APPLICABLE;
    }
    record_add_measurement(record, &measurement);
}

static void add_number(struct record *record, const char *name, double value, const char *unit)
{
    add(record, (struct measurement){.name = name, .value = value, .unit = unit});
}

static void measure_sending(const struct validity *validity, struct record *record)
{
    const struct outcomes *outcomes = validity->outcomes;
    double *lags_ms = memory_allocate(outcomes->count + 1, sizeof *lags_ms);
    for (size_t index = 0; index < outcomes->count; index++) {
        lags_ms[index] = 1e3 * (outcomes->items[index].sent_s - outcomes->items[index].due_s);
    }
    struct sorted_values sorted = values_sort(lags_ms, outcomes->count);
    struct latency_summary lag = values_summarize(&sorted);
    free(sorted.items);
    add_number(record, "replay.send_lag.p50", lag.median, "ms");
    add(record,
        (struct measurement){
            .name = "replay.send_lag.p99", .value = lag.p99, .unit = "ms", .is_headline = true});
    add_number(record, "replay.send_lag.max", lag.maximum, "ms");
    add_number(record, "replay.sent", (double)validity->playback.sent_count, "requests");
    add_number(record, "replay.most_streams", (double)validity->playback.most_open, "requests");
    add_number(record, "replay.synthetic_prompts", (double)validity->trace->synthetic_count,
               "requests");
}

double validity_counted_hit_ratio(const struct validity *validity)
{
    double input_tokens = 0;
    for (size_t index = 0; index < validity->outcomes->count; index++) {
        input_tokens += validity->outcomes->items[index].input_tokens;
    }
    return validity->counted_cached_tokens / input_tokens;
}

static size_t block_size_of(const struct target *target)
{
    return target->facts.block_size > 0 ? target->facts.block_size : USUAL_BLOCK_SIZE;
}

/* A server that finds more than the trace's own requests can have left had a warm cache. */
static void measure_hits(const struct validity *validity, struct record *record)
{
    double hit_ratio = service_total(validity->outcomes, &(struct objectives){0}).hit_ratio;
    hit_ratio = isnan(hit_ratio) ? validity_counted_hit_ratio(validity) : hit_ratio;
    double excess = hit_ratio - paired_hit_ratio(validity->trace, 1);
    add_number(record, "replay.ideal_hit_ratio",
               paired_hit_ratio(validity->trace, block_size_of(validity->target)), NULL);
    add(record, (struct measurement){
                    .name = "replay.excess_hit_ratio",
                    .value = excess < 0 ? 0 : excess,
                    .detail = isnan(excess) ? "the server reports no cached tokens" : NULL,
                });
}

/* Every server computes the block that holds a prompt's last token, to get its logits. */
static void measure_prefill(const struct validity *validity, struct record *record)
{
    size_t block_size = block_size_of(validity->target);
    double cacheable_tokens = 0;
    double missed_tokens = 0;
    for (size_t index = 0; index < validity->outcomes->count; index++) {
        const struct outcome *outcome = &validity->outcomes->items[index];
        if (!outcome->has_failed) {
            size_t cacheable = (outcome->input_tokens - 1) / block_size * block_size;
            double missed = (double)cacheable - outcome->cached_tokens;
            cacheable_tokens += (double)cacheable;
            missed_tokens += missed < 0 ? 0 : missed;
        }
    }
    if (isnan(missed_tokens)) {
        missed_tokens = cacheable_tokens - validity->counted_cached_tokens;
    }
    struct measurement prefilled = {
        .name = "replay.prefilled_tokens",
        .value = missed_tokens < 0 ? 0 : missed_tokens,
        .unit = "tokens",
        .is_headline = true,
    };
    if (isnan(missed_tokens)) {
        prefilled.absence = ABSENCE_UNREADABLE;
        prefilled.detail =
            pool_format(&record->pool, "the server shows no cached tokens without %s",
                        validity->target->engine->cached_advice);
    }
    add(record, prefilled);
    add_number(record, "replay.fill_time", validity->fill_s, "s");
}

void validity_measure(const struct validity *validity, struct record *record)
{
    const struct server_facts *facts = &validity->target->facts;
    measure_sending(validity, record);
    add_number(record, "replay.cache_emptied", validity->has_emptied_cache, NULL);
    if (validity->trace->mode == WORKLOAD_DECODE_ONLY) {
        measure_prefill(validity, record);
    } else {
        measure_hits(validity, record);
    }
    if (facts->kv_tokens > 0) {
        size_t block_count = facts->kv_tokens / block_size_of(validity->target);
        add_number(record, "server.kv_tokens", (double)facts->kv_tokens, "tokens");
        add_number(record, "server.kv_blocks", (double)block_count, NULL);
    }
}
