/* A smaller rho is a subset of a larger one, so service worsens with rho, apart from noise. The
 * search halves rho until a load holds and then bisects, since the smallest samples are the
 * noisiest, and are best not asked. */
#include "trace/sim/knee.h"

#include <math.h>

#include "base/append.h"
#include "base/csv.h"
#include "base/file.h"
#include "base/memory.h"

#define KNEE_FILE "tables/knee.csv"

enum {
    BISECTIONS = 6,
    LEAST_REQUESTS = 10,
};

static const struct {
    const char *name;
    double share; /* of the knee */
} loads[] = {{"low", 0.3}, {"middle", 0.6}, {"near-knee", 0.9}};

struct trial {
    double rho;
    size_t request_count;
    double attainment;
    bool holds;
};

/* To three digits, so that what is shown is what was tried. */
static double round_rho(double rho)
{
    double scale = pow(10, 2 - floor(log10(rho)));
    return round(rho * scale) / scale;
}

static struct trial try_load(const struct knee_search *search, double rho, struct text *rows)
{
    struct paired_trace sample;
    struct outcomes outcomes = {0};
    if (search->progress != NULL) {
        progress_update(search->progress, "looking for the knee", NAN);
    }
    paired_sample(search->trace, rho, &sample);
    fleet_simulate(search->fleet, &sample, &(struct fleet_watch){0}, &outcomes);
    size_t count = outcomes.count;
    double good = (double)service_total(&outcomes, search->objectives).good;
    double growth = service_queue_growth(&outcomes);
    struct trial trial = {rho, count, count > 0 ? 100 * good / (double)count : NAN, false};
    trial.holds = trial.attainment >= KNEE_ATTAINMENT && !(growth > STABLE_QUEUE_GROWTH);

    text_format(rows, "%g,%zu,%d", rho, count, trial.holds);
    csv_append_next(rows, trial.attainment, 3);
    csv_append_next(rows, growth, 3);
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        csv_append_next(rows, latencies_summarize(&outcomes, latency).p90, 3);
    }
    text_append(rows, "\n");
    outcomes_destroy(&outcomes);
    paired_destroy(&sample);
    return trial;
}

/* It does not hold if no load does. */
static struct trial find_greatest(const struct knee_search *search, struct text *rows)
{
    struct trial best = try_load(search, search->trace->rho, rows);
    double too_high = NAN;
    while (!best.holds && best.request_count / 2 >= LEAST_REQUESTS && best.rho > 1e-9) {
        too_high = best.rho;
        best = try_load(search, round_rho(best.rho / 2), rows);
    }
    for (int step = 0; best.holds && !isnan(too_high) && step < BISECTIONS; step++) {
        struct trial trial = try_load(search, round_rho((best.rho + too_high) / 2), rows);
        if (trial.holds) {
            best = trial;
        } else {
            too_high = trial.rho;
        }
    }
    return best;
}

/* `load` is NULL for a figure of the whole search. */
static void add(struct record *record, const char *name, const char *load, double value,
                const char *unit)
{
    struct measurement measurement = {
        .name = name,
        .subject = SERVICE_SUBJECT,
        .value = value,
        .unit = unit,
        .origin = ORIGIN_SIMULATED,
        .is_headline = string_equal(name, "knee.rho"),
    };
    if (load != NULL) {
        measurement.labels = pool_take_json(&record->pool, json_object_new_object());
        json_set_string(measurement.labels, "load", load);
    }
    if (!isnan(value)) {
        record_add_measurement(record, &measurement);
    }
}

static void add_load(const struct knee_search *search, const char *name, struct trial trial,
                     struct record *record)
{
    double duration_s = search->trace->duration_s;
    add(record, "knee.rho", name, trial.rho, NULL);
    add(record, "knee.requests_per_s", name,
        duration_s > 0 ? (double)trial.request_count / duration_s : NAN, "requests/s");
    add(record, "knee.slo_attainment", name, trial.attainment, "%");
}

enum status knee_find(const struct knee_search *search, const char *folder, struct record *record,
                      struct error *error)
{
    struct text rows = {0};
    text_append(&rows, "rho,requests,holds,slo_attainment,queue_growth,ttft_p90_ms,tpot_p90_ms,"
                       "e2e_p90_ms\n");
    struct trial knee = find_greatest(search, &rows);
    add(record, "knee.attainable", NULL, knee.holds, NULL);
    if (knee.holds) {
        add(record, "knee.reached", NULL, knee.rho < search->trace->rho, NULL);
        for (size_t index = 0; index < COUNT_OF(loads); index++) {
            struct trial trial = try_load(search, round_rho(loads[index].share * knee.rho), &rows);
            add_load(search, loads[index].name, trial, record);
        }
        add_load(search, "knee", knee, record);
    }
    record_add_table(record, &(struct table){"knee", SERVICE_SUBJECT, TABLE_ROWS, KNEE_FILE,
                                             "The loads that were tried", NULL, NULL});
    return append_and_destroy(path_join(folder, KNEE_FILE).text, &rows, error);
}
