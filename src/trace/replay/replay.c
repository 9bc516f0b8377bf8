#include "trace/replay/replay.h"

#include <math.h>

#include "trace/replay/export.h"
#include "trace/replay/preparation.h"
#include "trace/replay/validity.h"
#include "train/stop.h"

enum {
    SMALLEST_USUAL_VOCABULARY = 32000, /* Llama 2's */
    SMALLEST_VOCABULARY = 32,
};

const char *const replay_pacing_names[] = {"trace", "after-parent", NULL};
const char *const cache_policy_names[] = {"keep", "reset", "try-reset", NULL};

struct replay {
    const struct replay_settings *settings;
    const struct paired_trace *trace;
    const char *folder;
    struct record *record;
    struct progress progress;
    struct target target;
    struct playback playback;
    struct validity validity;

    struct outcomes outcomes;
    struct strings failures; /* one for each outcome; empty where it did not fail */
    struct outcome_log *log;
    struct token_gaps *gaps;
    struct export *export;
};

static enum status check_settings(const struct replay *replay, struct error *error)
{
    const struct replay_settings *settings = replay->settings;
    const struct paired_trace *trace = replay->trace;
    if (trace->request_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "the trace has no requests; pair it at a higher rho");
    }
    if (trace->synthetic_count > 0 && !settings->allows_synthetic) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%zu of %zu requests have no real prompt. Give --allow-synthetic-prompts to "
                    "send random token ids with the same lengths and shared prefixes, or pair the "
                    "trace with --prompts",
                    trace->synthetic_count, trace->request_count);
    }
    if (settings->vocabulary_size >= 0 && settings->vocabulary_size < SMALLEST_VOCABULARY) {
        return FAIL(error, STATUS_BAD_INPUT, "--vocab-size must be at least %d",
                    SMALLEST_VOCABULARY);
    }
    return STATUS_OK;
}

static enum status meet_server(struct replay *replay, struct error *error)
{
    const struct replay_settings *settings = replay->settings;
    struct target *target = &replay->target;
    TRY(target_open(target, settings->url, settings->key_variable, error));
    TRY(target_identify(target, settings->model, error));
    if (settings->most_length > 0) {
        target->facts.most_length = (size_t)settings->most_length;
    }
    if (settings->vocabulary_size > 0) {
        target->facts.vocabulary_size = (size_t)settings->vocabulary_size;
    }
    TRY(target_check_lengths(target, replay->trace, error));
    bool is_decode_only = replay->trace->mode == WORKLOAD_DECODE_ONLY;
    return is_decode_only ? preparation_check_room(target, replay->trace, error) : STATUS_OK;
}

/* Vocabularies keep their special tokens at either end. */
static struct token_range range_of(const struct target *target, uint64_t seed)
{
    size_t size = target->facts.vocabulary_size;
    size = size > 0 && size <= INT32_MAX ? size : SMALLEST_USUAL_VOCABULARY;
    return (struct token_range){(int32_t)(size / 16), (int32_t)(size - 2 * (size / 16)), seed};
}

static enum status prepare(struct replay *replay, struct error *error)
{
    const struct replay_settings *settings = replay->settings;
    if (settings->warm_up_count > 0) {
        TRY(preparation_warm_up(&replay->playback, (size_t)settings->warm_up_count, error));
    }
    if (settings->cache_policy != CACHE_KEEP) {
        enum status status = preparation_empty_cache(&replay->playback, error);
        replay->validity.has_emptied_cache = status == STATUS_OK;
        if (status == STATUS_UNSUPPORTED && settings->cache_policy == CACHE_TRY_RESET) {
            record_add_note(replay->record, "Before the run, %s.", error->message);
        } else if (status != STATUS_OK) {
            return status;
        }
    }
    if (replay->trace->mode == WORKLOAD_DECODE_ONLY) {
        TRY(preparation_fill_cache(&replay->playback, &replay->validity.fill_s, error));
    }
    return STATUS_OK;
}

static void hear(void *context, size_t request, const struct outcome *outcome,
                 const struct completion *completion)
{
    struct replay *replay = context;
    outcomes_add(&replay->outcomes, outcome);
    strings_add(&replay->failures, text_string(&completion->failure));
    outcome_log_add(replay->log, outcome, outcome->has_failed ? completion->failure.data : NULL);
    export_add(replay->export, request, outcome, completion);
    for (size_t index = 1; !outcome->has_failed && index < completion->chunk_count; index++) {
        token_gaps_add(replay->gaps, completion->chunks_s[index] - completion->chunks_s[index - 1]);
    }
}

static enum status flush_log(void *context, struct error *error)
{
    struct replay *replay = context;
    return outcome_log_flush(replay->log, error);
}

static enum status send_trace(struct replay *replay, struct error *error)
{
    struct playback *playback = &replay->playback;
    TRY(outcome_log_open(replay->folder, &replay->log, error));
    playback->monitor = monitor_create(&replay->target, replay->folder);
    playback->listener = (struct playback_listener){hear, flush_log, replay};
    playback->keeps_text = replay->settings->is_detailed;
    TRY(playback_run(playback, &replay->validity.playback, error));
    TRY(outcome_log_flush(replay->log, error));
    return monitor_finish(playback->monitor, replay->validity.playback.duration_s, error);
}

/* Once any reply has told its cached tokens, the silence of the others is known to mean none. */
static enum status settle_cached_tokens(struct replay *replay, struct error *error)
{
    struct outcomes *outcomes = &replay->outcomes;
    bool has_told = !isnan(service_total(outcomes, &replay->settings->objectives).hit_ratio);
    if (!has_told || !replay->target.engine->omits_zero_cached) {
        return STATUS_OK;
    }
    struct outcome_log *log = NULL;
    TRY(outcome_log_open(replay->folder, &log, error));
    for (size_t index = 0; index < outcomes->count; index++) {
        struct outcome *outcome = &outcomes->items[index];
        if (!outcome->has_failed) {
            outcome->cached_tokens = fmax(outcome->cached_tokens, 0);
        }
        outcome_log_add(log, outcome, outcome->has_failed ? replay->failures.items[index] : NULL);
    }
    return outcome_log_close(log, error);
}

static void add_notes(const struct replay *replay)
{
    struct record *record = replay->record;
    const struct paired_trace *trace = replay->trace;
    if (trace->synthetic_count > 0) {
        record_add_note(record,
                        "%zu of %zu prompts are synthetic: random token ids with the trace's "
                        "lengths and shared prefixes. What depends on the text, such as "
                        "speculation or routing to experts, is not as in production.",
                        trace->synthetic_count, trace->request_count);
    }
    if (replay->target.facts.most_length == 0) {
        record_add_note(record, "The server does not tell its context limit, so the requests were "
                                "not checked against it; --max-model-len gives one.");
    }
    for (size_t index = 0; index < replay->outcomes.count; index++) {
        if (replay->outcomes.items[index].has_failed) {
            record_add_note(record, "The first failure: %s", replay->failures.items[index]);
            break;
        }
    }
}

static void add_check(const struct replay *replay)
{
    const struct playback_report *report = &replay->validity.playback;
    struct check check = {"replay", SERVICE_SUBJECT, CHECK_COMPLETED,
                          .duration_s = report->duration_s};
    if (report->ending != PLAYBACK_COMPLETED) {
        bool is_interrupted = report->ending == PLAYBACK_INTERRUPTED;
        check.status = is_interrupted ? CHECK_INTERRUPTED : CHECK_ERROR;
        check.reason =
            pool_format(&replay->record->pool, "%s after %zu of %zu requests were sent",
                        is_interrupted ? "a signal came" : "the server stopped answering",
                        report->sent_count, replay->trace->request_count);
    }
    record_add_check(replay->record, &check);
}

static enum status measure(struct replay *replay, struct error *error)
{
    const struct target *target = &replay->target;
    struct record *record = replay->record;
    replay->validity.counted_cached_tokens =
        monitor_totals(replay->playback.monitor).values[GAUGE_CACHED_TOKENS];
    struct service service = {
        .outcomes = &replay->outcomes,
        .gaps = replay->gaps,
        .objectives = replay->settings->objectives,
        .origin = ORIGIN_MEASURED,
        .title =
            pool_format(&record->pool, "%s on %s",
                        target->model != NULL ? target->model : "a model", target->engine->name),
        .hit_ratio = validity_counted_hit_ratio(&replay->validity),
    };
    paired_describe(replay->trace, record);
    target_describe(target, record);
    add_check(replay);
    add_notes(replay);
    TRY(service_measure(&service, replay->folder, record, error));
    validity_measure(&replay->validity, record);
    monitor_measure(replay->playback.monitor, record);
    return export_write(replay->export, target, replay->trace, &service, replay->folder, error);
}

static enum status run(struct replay *replay, struct error *error)
{
    const struct replay_settings *settings = replay->settings;
    TRY(check_settings(replay, error));
    TRY(meet_server(replay, error));
    replay->playback = (struct playback){
        .target = &replay->target,
        .trace = replay->trace,
        .range = range_of(&replay->target, settings->seed),
        .pacing = (enum pacing)settings->pacing,
        .timeout_s = settings->timeout_s,
        .progress = &replay->progress,
        .activity = "replaying",
    };
    stop_listen();
    TRY(prepare(replay, error));
    TRY(send_trace(replay, error));
    TRY(settle_cached_tokens(replay, error));
    return measure(replay, error);
}

enum status replay_run(const struct replay_settings *settings, const struct paired_trace *trace,
                       const char *folder, struct record *record, struct error *error)
{
    struct replay replay = {
        .settings = settings,
        .trace = trace,
        .folder = folder,
        .record = record,
        .progress = progress_start(),
        .validity = {.target = &replay.target, .trace = trace, .outcomes = &replay.outcomes},
        .gaps = token_gaps_create(),
        .export = export_create(trace->request_count, settings->is_detailed),
    };
    enum status status = run(&replay, error);
    struct error ignored; /* a run that went well has flushed the log */
    outcome_log_close(replay.log, &ignored);
    progress_clear(&replay.progress);
    monitor_destroy(replay.playback.monitor);
    export_destroy(replay.export);
    token_gaps_destroy(replay.gaps);
    strings_destroy(&replay.failures);
    outcomes_destroy(&replay.outcomes);
    target_close(&replay.target);
    return status;
}
