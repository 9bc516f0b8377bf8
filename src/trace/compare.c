#include "trace/compare.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "result/lookup.h"
#include "trace/service.h"
#include "trace/sim/comparison_tables.h"
#include "trace/sim/served_run.h"

#define ARRIVAL_TOLERANCE_S 0.001

struct comparison {
    struct served_run runs[SIDE_COUNT];
    struct matching matching;
    struct record *record;
};

static bool have_digests(const struct comparison *comparison)
{
    return *comparison->runs[SIDE_SIMULATED].digest.hex != '\0' &&
           *comparison->runs[SIDE_REAL].digest.hex != '\0';
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct outcome *first = left;
    const struct outcome *second = right;
    int order = (first->due_s > second->due_s) - (first->due_s < second->due_s);
    return order != 0 ? order : (first->id > second->id) - (first->id < second->id);
}

/* `real` has the trace's requests in their order. */
static enum status place_request(struct outcome *outcome, const struct outcomes *real,
                                 struct error *error)
{
    if (outcome->id >= real->count) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "Frontier has more requests than the real run's %zu; give both the same paired "
                    "trace, and let the replay end",
                    real->count);
    }
    const struct outcome *twin = &real->items[outcome->id];
    double due_s = twin->due_s - real->items[0].due_s;
    if (fabs(outcome->due_s - due_s) > ARRIVAL_TOLERANCE_S) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a request arrives at %g s in Frontier and at %g s in the real run; give both "
                    "the same paired trace, and run Frontier online with no scaling of time",
                    outcome->due_s, due_s);
    }
    outcome->id = twin->id;
    outcome->sent_s = isnan(twin->due_s) ? twin->sent_s : twin->due_s;
    outcome->first_token_s += outcome->sent_s;
    outcome->ended_s += outcome->sent_s;
    return STATUS_OK;
}

/* Gives Frontier's requests the ids and the times of the real run's. */
static enum status place_frontier(struct outcomes *frontier, struct outcomes *real,
                                  struct error *error)
{
    qsort(real->items, real->count, sizeof *real->items, compare_arrivals);
    for (size_t index = 0; index < frontier->count; index++) {
        TRY(place_request(&frontier->items[index], real, error));
    }
    outcomes_sort_by_id(frontier);
    outcomes_sort_by_id(real);
    return STATUS_OK;
}

static enum status match(struct comparison *comparison, struct error *error)
{
    struct served_run *simulated = &comparison->runs[SIDE_SIMULATED];
    struct served_run *real = &comparison->runs[SIDE_REAL];
    if (real->source == SOURCE_FRONTIER ||
        (real->origin == ORIGIN_SIMULATED && simulated->origin != ORIGIN_SIMULATED)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is a simulation; give it first, and the real run second", real->path);
    }
    if (have_digests(comparison) && !string_equal(simulated->digest.hex, real->digest.hex)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the runs are of different requests: the trace's digest is %.12s in %s and "
                    "%.12s in %s; give both the same paired trace",
                    simulated->digest.hex, simulated->path, real->digest.hex, real->path);
    }
    bool is_frontier = simulated->source == SOURCE_FRONTIER;
    if (is_frontier) {
        TRY(place_frontier(&simulated->outcomes, &real->outcomes, error));
    }
    enum status status =
        matching_make(&simulated->outcomes, &real->outcomes, &comparison->matching, error);
    if (status != STATUS_OK && is_frontier) {
        error_prefix(error, "Frontier shortens what exceeds its max_tokens, 4096 unless raised");
    }
    return status;
}

/* A figure of the comparison itself. One that is NaN has no meaning for these runs. */
static void add(struct record *record, struct measurement measurement)
{
    measurement.subject = SERVICE_SUBJECT;
    measurement.origin = ORIGIN_DERIVED;
    if (isnan(measurement.value)) {
        measurement.absence = ABSENCE_NOT_APPLICABLE;
        measurement.detail = "a run does not have it";
    }
    record_add_measurement(record, &measurement);
}

/* Adds both sides' values of "serve.NAME", and returns the words for them. */
static const char *add_sides(const struct comparison *comparison, const char *name,
                             const double *values, const char *unit)
{
    struct record *record = comparison->record;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct measurement measurement = {
            .name = pool_format(&record->pool, "serve.%s", name),
            .subject = side_subjects[side],
            .value = values[side],
            .unit = unit,
            .origin = comparison->runs[side].origin,
        };
        if (!isnan(values[side])) {
            record_add_measurement(record, &measurement);
        }
    }
    return pool_format(&record->pool, "%s simulated, %s real",
                       number_show(values[SIDE_SIMULATED]).text,
                       number_show(values[SIDE_REAL]).text);
}

static void add_latency(const struct comparison *comparison, enum latency latency)
{
    struct record *record = comparison->record;
    const struct outcomes *sides = comparison->matching.sides;
    struct latency_summary simulated = latencies_summarize(&sides[SIDE_SIMULATED], latency);
    struct latency_summary real = latencies_summarize(&sides[SIDE_REAL], latency);
    const struct {
        const char *name;
        double values[SIDE_COUNT];
        bool is_headline;
    } figures[] = {
        {"mean", {simulated.mean, real.mean}, true},
        {"p50", {simulated.median, real.median}, true},
        {"p90", {simulated.p90, real.p90}, false},
        {"p99", {simulated.p99, real.p99}, true},
    };
    for (size_t index = 0; index < COUNT_OF(figures); index++) {
        const double *values = figures[index].values;
        const char *name =
            pool_format(&record->pool, "%s.%s", latency_names[latency], figures[index].name);
        add(record, (struct measurement){
                        .name = pool_format(&record->pool, "compare.%s.error", name),
                        .value = error_percent(values[SIDE_SIMULATED], values[SIDE_REAL]),
                        .unit = "%",
                        .detail = add_sides(comparison, name, values, "ms"),
                        .is_headline = figures[index].is_headline,
                    });
    }
    struct latency_summary sizes = matching_summarize(&comparison->matching, latency);
    add(record,
        (struct measurement){
            .name = pool_format(&record->pool, "compare.%s.request_error", latency_names[latency]),
            .value = sizes.median,
            .unit = "%",
            .detail = pool_format(&record->pool, "the median by request; 90%% are within %s%%",
                                  number_show(sizes.p90).text),
            .is_headline = true,
        });
}

/* A replay may know it only from its server's counters. */
static double hit_ratio_of(const struct comparison *comparison, enum side side)
{
    const struct record *own = comparison->runs[side].record;
    double ratio =
        service_total(&comparison->matching.sides[side], &(struct objectives){0}).hit_ratio;
    return isnan(ratio) && own != NULL ? record_find_value(own, "serve.hit_ratio", NULL) : ratio;
}

static void add_figures(const struct comparison *comparison)
{
    struct record *record = comparison->record;
    const struct matching *matching = &comparison->matching;
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        add_latency(comparison, latency);
    }
    const double ratios[] = {hit_ratio_of(comparison, SIDE_SIMULATED),
                             hit_ratio_of(comparison, SIDE_REAL)};
    add(record, (struct measurement){.name = "compare.hit_ratio.error",
                                     .value = 100 * (ratios[SIDE_SIMULATED] - ratios[SIDE_REAL]),
                                     .unit = "points",
                                     .detail = add_sides(comparison, "hit_ratio", ratios, NULL),
                                     .is_headline = true});
    add(record, (struct measurement){.name = "compare.requests",
                                     .value = (double)matching->sides[SIDE_REAL].count});
    add(record, (struct measurement){.name = "compare.unmatched",
                                     .value = (double)matching->unmatched_count});
    add(record,
        (struct measurement){.name = "compare.digests_agree", .value = have_digests(comparison)});
}

static void describe(const struct comparison *comparison)
{
    struct record *record = comparison->record;
    record_add_subject(record, &(struct subject){SERVICE_SUBJECT, "prediction", NULL, NULL});
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct served_run *run = &comparison->runs[side];
        record_add_subject(record, &(struct subject){side_subjects[side], "run", run->path, NULL});
        if (run->record != NULL) {
            json_object *trace = json_get(run->record->environment, "trace");
            json_set(record->environment, "trace", json_object_get(trace));
        }
    }
    if (comparison->runs[SIDE_REAL].origin == ORIGIN_SIMULATED) {
        record_add_note(record, "Both runs are simulations, so this says nothing of a server.");
    } else if (comparison->runs[SIDE_SIMULATED].origin != ORIGIN_SIMULATED) {
        record_add_note(record, "Both runs are real, so this says nothing of a simulator.");
    }
    record_add_check(record,
                     &(struct check){"comparison", SERVICE_SUBJECT, .status = CHECK_COMPLETED});
}

static enum status compare(const struct compare_settings *settings, const char *folder,
                           struct comparison *comparison, struct error *error)
{
    const char *const paths[] = {settings->simulated, settings->real};
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        TRY(served_run_open(paths[side], side_subjects[side], &comparison->runs[side],
                            comparison->record, error));
    }
    TRY(match(comparison, error));
    describe(comparison);
    add_figures(comparison);
    return comparison_write_tables(&comparison->matching, folder, comparison->record, error);
}

enum status compare_run(const struct compare_settings *settings, const char *folder,
                        struct record *record, struct error *error)
{
    struct comparison comparison = {.record = record};
    enum status status = compare(settings, folder, &comparison, error);
    matching_destroy(&comparison.matching);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        served_run_destroy(&comparison.runs[side]);
    }
    return status;
}
