#include "trace/campaign/cell.h"

#include <math.h>

#include "base/memory.h"
#include "base/number.h"
#include "trace/campaign/freeze.h"
#include "trace/pair.h"

static const char *const replay_figures[] = {
    "serve.requests_per_s", "serve.ttft.p50",  "serve.ttft.p99",
    "serve.tpot.p50",       "serve.e2e.p50",   "serve.slo_attainment",
    "serve.goodput",        "serve.hit_ratio", NULL};
static const char *const comparison_figures[] = {"compare.ttft.p50.error", "compare.tpot.p50.error",
                                                 "compare.e2e.p50.error", "compare.hit_ratio.error",
                                                 NULL};

/* A canary is too short to hold the simulator's times to account. */
static const char *const canary_gates[] = {"compare.hit_ratio.error", "compare.requests",
                                           "compare.unmatched", "compare.digests_agree", NULL};

/* What a run by itself only warns of, and a campaign cannot let pass. */
static const char *const grave_warnings[] = {"replay.excess_hit_ratio", "compare.digests_agree",
                                             NULL};

struct path cell_folder(struct cell cell)
{
    struct path stage = path_join(deployment_folder(cell.plan).text, stage_names[cell.stage]);
    return pair_folder(stage.text, cell.rho);
}

static struct path subject_of(struct cell cell)
{
    return path_format("%s:%s:%s", cell.plan->name, stage_names[cell.stage],
                       number_show_exactly(cell.rho).text);
}

void cell_declare(struct cell cell, struct record *record)
{
    struct path subject = subject_of(cell);
    record_add_subject(record, &(struct subject){subject.text, "cell", NULL, NULL});
    record_add_check(record, &(struct check){.name = stage_names[cell.stage],
                                             .subject = subject.text,
                                             .status = CHECK_NOT_RUN,
                                             .duration_s = NAN});
}

void cell_end(struct cell cell, enum check_status status, const char *reason, struct record *record)
{
    struct check *check = record_find_check(record, stage_names[cell.stage], subject_of(cell).text);
    if (check->status == CHECK_NOT_RUN && check->reason == NULL) {
        check->status = status;
        check->reason = pool_copy(&record->pool, reason);
    }
}

static void copy_figures(const char *const *names, const struct record *result, const char *subject,
                         struct record *record)
{
    for (size_t index = 0; index < result->measurement_count; index++) {
        struct measurement copy = result->measurements[index];
        if (string_index(names, copy.name) >= 0) {
            copy.subject = subject;
            copy.is_headline = false;
            record_add_measurement(record, &copy);
        }
    }
}

/* Of the gates in `only`, or with NULL of all. Returns whether there were none. */
static bool count_failures(const char *name, const struct record *result, const char *const *only,
                           const char *subject, struct record *record)
{
    struct text failures = {0};
    struct measurement count = {.name = name, .subject = subject, .origin = ORIGIN_DERIVED};
    for (size_t index = 0; index < result->gate_count; index++) {
        const struct gate *gate = &result->gates[index];
        bool is_grave =
            gate->verdict == VERDICT_WARN && string_index(grave_warnings, gate->name) >= 0;
        bool counts = only == NULL || string_index(only, gate->name) >= 0;
        if (counts && (gate->verdict >= VERDICT_INCOMPLETE || is_grave)) {
            text_separate(&failures, ", ");
            text_append(&failures, gate->name);
            count.value++;
        }
    }
    count.detail = failures.data;
    record_add_measurement(record, &count);
    text_destroy(&failures);
    return count.value == 0;
}

bool cell_take_replay(struct cell cell, const struct record *replay, bool is_cold,
                      struct record *record)
{
    struct path subject = subject_of(cell);
    record_find_check(record, stage_names[cell.stage], subject.text)->duration_s =
        replay->duration_s;
    copy_figures(replay_figures, replay, subject.text, record);
    record_add_measurement(record, &(struct measurement){.name = "campaign.cold_start",
                                                         .subject = subject.text,
                                                         .value = is_cold});
    return count_failures("campaign.replay_failures", replay, NULL, subject.text, record);
}

bool cell_take_comparison(struct cell cell, const struct record *comparison, struct record *record)
{
    struct path subject = subject_of(cell);
    const char *name = cell.stage == STAGE_CALIBRATION ? "campaign.calibration_misses"
                                                       : "campaign.prediction_misses";
    copy_figures(comparison_figures, comparison, subject.text, record);
    return count_failures(name, comparison, cell.stage == STAGE_CANARY ? canary_gates : NULL,
                          subject.text, record);
}

bool cell_take_preliminary(const char *name, const struct record *result, struct record *record)
{
    record_add_subject(record, &(struct subject){name, "step", NULL, NULL});
    return count_failures("campaign.step_failures", result, NULL, name, record);
}
