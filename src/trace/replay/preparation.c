#include "trace/replay/preparation.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "device/random.h"

enum {
    WARM_UP_OUTPUT_TOKENS = 16,
    PROBE_TOKENS = 64, /* beyond one block */
    RESET_TRIES = 3,
};

/* A server may end a reply a step before it lets go of the blocks, and refuse until then. */
#define RESET_PAUSE_S 0.2

struct tally {
    double cached_tokens; /* of the last request */
    struct text first_failure;
};

static void hear(void *context, size_t request, const struct outcome *outcome,
                 const struct completion *completion)
{
    (void)request;
    struct tally *tally = context;
    tally->cached_tokens = outcome->cached_tokens;
    if (tally->first_failure.length == 0) {
        text_append(&tally->first_failure, text_string(&completion->failure));
    }
}

static struct playback unmeasured(const struct playback *measured, const struct paired_trace *trace,
                                  const char *activity)
{
    struct playback playback = *measured;
    playback.trace = trace;
    playback.activity = activity;
    playback.pacing = PACING_CLOSED;
    playback.monitor = NULL;
    return playback;
}

static enum status run(struct playback *playback, double *cached_tokens, struct error *error)
{
    struct tally tally = {.cached_tokens = NAN};
    struct playback_report report;
    playback->listener = (struct playback_listener){.hear = hear, .context = &tally};
    enum status status = playback_run(playback, &report, error);
    playback->listener = (struct playback_listener){0};
    if (status == STATUS_OK && report.ending == PLAYBACK_INTERRUPTED) {
        status = FAIL(error, STATUS_SYSTEM, "interrupted while %s", playback->activity);
    } else if (status == STATUS_OK && tally.first_failure.length > 0) {
        status = FAIL(error, STATUS_SYSTEM, "a request failed while %s: %s", playback->activity,
                      tally.first_failure.data);
    }
    *cached_tokens = tally.cached_tokens;
    text_destroy(&tally.first_failure);
    return status;
}

/* The trace's first `count` requests, with their outputs cut short. Destroy it. */
static struct paired_trace shorten(const struct paired_trace *whole, size_t count,
                                   uint32_t most_output)
{
    struct paired_trace part = *whole;
    part.request_count = count < whole->request_count ? count : whole->request_count;
    part.requests = memory_allocate(part.request_count + 1, sizeof *part.requests);
    part.segment_store = NULL;
    part.token_store = NULL;
    for (size_t index = 0; index < part.request_count; index++) {
        part.requests[index] = whole->requests[index];
        if (part.requests[index].output_tokens > most_output) {
            part.requests[index].output_tokens = most_output;
        }
    }
    return part;
}

/* One that no earlier run has used, so that the server has cached nothing of its prompts. */
static uint64_t new_seed(void)
{
    return random_mix((uint64_t)(1e9 * clock_now_s()));
}

enum status preparation_warm_up(const struct playback *measured, size_t count, struct error *error)
{
    struct paired_trace part = shorten(measured->trace, count, WARM_UP_OUTPUT_TOKENS);
    for (size_t index = 0; index < part.request_count; index++) {
        part.requests[index].tokens = NULL;
    }
    struct playback playback = unmeasured(measured, &part, "warming up");
    playback.range.seed = new_seed();
    double cached_tokens = NAN;
    enum status status = run(&playback, &cached_tokens, error);
    paired_destroy(&part);
    return status;
}

/* How much of the probe was cached, by its reply or else by the server's counter; 0 if neither
 * tells. */
static enum status send_probe(struct playback *probe, double *cached_tokens, struct error *error)
{
    double before = target_read_gauges(probe->target).values[GAUGE_CACHED_TOKENS];
    TRY(run(probe, cached_tokens, error));
    if (isnan(*cached_tokens)) {
        double after = target_read_gauges(probe->target).values[GAUGE_CACHED_TOKENS];
        *cached_tokens = fmax(after - fmax(before, 0), 0);
    }
    return STATUS_OK;
}

static enum status reset(const struct target *target, struct error *error)
{
    struct error refusal;
    for (int try = 0; try < RESET_TRIES; try++) {
        clock_sleep_s(RESET_PAUSE_S * (try + 0.5));
        if (target_reset_cache(target, &refusal) == STATUS_OK) {
            return STATUS_OK;
        }
    }
    return FAIL(error, STATUS_UNSUPPORTED,
                "the prefix cache cannot be emptied: %s; start the server with %s", refusal.message,
                target->engine->reset_advice);
}

/* llama.cpp moves a prompt that loses its slot to a second cache, which nothing empties. */
static enum status crowd_out(const struct playback *probe, struct error *error)
{
    const struct target *target = probe->target;
    size_t slot_count = target->engine->resets_by_slot ? target->facts.most_sequences : 0;
    struct playback other = *probe;
    double cached_tokens = NAN;
    for (size_t slot = 0; slot < slot_count; slot++) {
        other.range.seed++;
        TRY(run(&other, &cached_tokens, error));
    }
    return STATUS_OK;
}

static enum status prove_reset(struct playback *probe, struct error *error)
{
    const struct target *target = probe->target;
    double cached_tokens = 0;
    TRY(send_probe(probe, &cached_tokens, error));
    TRY(send_probe(probe, &cached_tokens, error));
    TRY(crowd_out(probe, error));
    TRY(reset(target, error));
    if (cached_tokens == 0) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the prefix cache cannot be shown to be empty, since the server shows no hit "
                    "even for a repeated prompt; start it with %s",
                    target->engine->cached_advice);
    }
    TRY(send_probe(probe, &cached_tokens, error));
    if (cached_tokens > 0) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the prefix cache still held %.0f tokens of a prompt after the server had "
                    "agreed to empty it; start the server with %s",
                    cached_tokens, target->engine->reset_advice);
    }
    return reset(target, error);
}

enum status preparation_empty_cache(const struct playback *measured, struct error *error)
{
    const struct server_facts *facts = &measured->target->facts;
    if (facts->lacks_prefix_cache) {
        return STATUS_OK;
    }
    size_t length = facts->block_size + PROBE_TOKENS;
    if (facts->most_length > 1 && length >= facts->most_length) {
        length = facts->most_length - 1;
    }
    const uint32_t segment = 0;
    struct paired_request request = {
        .input_tokens = (uint32_t)length,
        .output_tokens = 1,
        .parent = NO_PARENT,
        .segments = &segment,
    };
    struct paired_trace trace = {
        .requests = &request, .request_count = 1, .segment_tokens = (uint32_t)length};
    paired_seal(&trace);
    struct playback probe = unmeasured(measured, &trace, "probing the prefix cache");
    probe.range.seed = new_seed();
    return prove_reset(&probe, error);
}

enum status preparation_check_room(const struct target *target, const struct paired_trace *trace,
                                   struct error *error)
{
    const struct server_facts *facts = &target->facts;
    if (facts->lacks_prefix_cache) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a decode-only trace needs the server's prefix cache; start it with %s",
                    target->engine->cached_advice);
    }
    double input_tokens = 0;
    for (size_t index = 0; index < trace->request_count; index++) {
        input_tokens += trace->requests[index].input_tokens;
    }
    double distinct_tokens = input_tokens * (1 - paired_hit_ratio(trace, 1));
    if (facts->kv_tokens > 0 && distinct_tokens > (double)facts->kv_tokens) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a decode-only trace needs all its prompts in the server's cache: these are "
                    "%.0f distinct tokens, and it holds %zu. Pair a shorter window, or a lower rho",
                    distinct_tokens, facts->kv_tokens);
    }
    return STATUS_OK;
}

enum status preparation_fill_cache(const struct playback *measured, double *duration_s,
                                   struct error *error)
{
    struct paired_trace prompts = shorten(measured->trace, SIZE_MAX, 1);
    struct playback playback = unmeasured(measured, &prompts, "filling the KV cache");
    double started_s = clock_now_s();
    double cached_tokens = NAN;
    enum status status = run(&playback, &cached_tokens, error);
    *duration_s = clock_now_s() - started_s;
    paired_destroy(&prompts);
    return status;
}
