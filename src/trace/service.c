#include "trace/service.h"

#include <math.h>
#include <stdlib.h>

#include "base/append.h"
#include "base/file.h"
#include "base/memory.h"

enum {
    LEAST_REQUESTS_FOR_GROWTH = 12,
    MOST_QUEUE_POINTS = 1000,
};

/* Over less time than this, a burst cannot be told from overload. */
#define LEAST_SPAN_FOR_GROWTH_S 1.0

bool objectives_are_set(const struct objectives *objectives)
{
    bool is_any_set = false;
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        is_any_set |= objectives->most_ms[latency] > 0;
    }
    return is_any_set;
}

/* As in vLLM, a reply of one token meets any objective on TPOT. */
static bool meets(const struct outcome *outcome, const struct objectives *objectives)
{
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        double most_ms = objectives->most_ms[latency];
        if (most_ms > 0 && outcome_latency_ms(outcome, latency) > most_ms) {
            return false;
        }
    }
    return true;
}

struct service_totals service_total(const struct outcomes *outcomes,
                                    const struct objectives *objectives)
{
    struct service_totals totals = {0};
    double first_s = NAN;
    double last_s = NAN;
    double cached_tokens = 0;
    double told_tokens = 0;
    for (size_t index = 0; index < outcomes->count; index++) {
        const struct outcome *outcome = &outcomes->items[index];
        first_s = fmin(first_s, outcome->sent_s);
        last_s = fmax(last_s, outcome->ended_s);
        if (outcome->has_failed) {
            totals.failed++;
            continue;
        }
        totals.completed++;
        totals.good += meets(outcome, objectives);
        totals.input_tokens += outcome->input_tokens;
        totals.output_tokens += outcome->output_tokens;
        if (!isnan(outcome->cached_tokens)) {
            cached_tokens += outcome->cached_tokens;
            told_tokens += outcome->input_tokens;
        }
    }
    totals.duration_s = last_s - first_s;
    totals.hit_ratio = told_tokens > 0 ? cached_tokens / told_tokens : NAN;
    return totals;
}

static int compare_sending(const void *left, const void *right)
{
    const struct outcome *first = left;
    const struct outcome *second = right;
    int order = (first->sent_s > second->sent_s) - (first->sent_s < second->sent_s);
    return order != 0 ? order : (first->id > second->id) - (first->id < second->id);
}

double service_queue_growth(const struct outcomes *outcomes)
{
    struct outcomes served = {0};
    for (size_t index = 0; index < outcomes->count; index++) {
        if (!outcomes->items[index].has_failed) {
            outcomes_add(&served, &outcomes->items[index]);
        }
    }
    double growth = NAN;
    if (served.count >= LEAST_REQUESTS_FOR_GROWTH) {
        qsort(served.items, served.count, sizeof *served.items, compare_sending);
        size_t third = served.count / 3;
        struct outcomes early = {served.items, third};
        struct outcomes late = {served.items + served.count - third, third};
        double span_s = late.items[third / 2].sent_s - early.items[third / 2].sent_s;
        double rise_ms = latencies_summarize(&late, LATENCY_TTFT).median -
                         latencies_summarize(&early, LATENCY_TTFT).median;
        growth = span_s >= LEAST_SPAN_FOR_GROWTH_S ? 100 * (rise_ms / 1e3) / span_s : NAN;
    }
    outcomes_destroy(&served);
    return growth;
}

/* A change of one request at this time counts in part for its own interval, and in full from the
 * next on. `changes` has `count` + 2 places, of which the last two are beyond the curve. */
static void add_change(double *changes, size_t count, double intervals, double change)
{
    double place = fmin(fmax(intervals, 0), (double)count);
    double part_before = place - floor(place);
    changes[(size_t)place] += change * (1 - part_before);
    changes[(size_t)place + 1] += change * part_before;
}

void service_queue_curve(const struct outcomes *outcomes, double interval_s,
                         struct queue_depth *depths, size_t count)
{
    double *waiting = memory_allocate(count + 2, sizeof *waiting);
    double *in_flight = memory_allocate(count + 2, sizeof *in_flight);
    for (size_t index = 0; index < outcomes->count; index++) {
        const struct outcome *outcome = &outcomes->items[index];
        double ended_s = fmax(outcome->ended_s, outcome->sent_s);
        add_change(waiting, count, outcome->sent_s / interval_s, 1);
        add_change(waiting, count, fmin(outcome->first_token_s, ended_s) / interval_s, -1);
        add_change(in_flight, count, outcome->sent_s / interval_s, 1);
        add_change(in_flight, count, ended_s / interval_s, -1);
    }
    struct queue_depth depth = {0};
    for (size_t point = 0; point < count; point++) {
        depth.waiting += waiting[point];
        depth.in_flight += in_flight[point];
        depths[point] = (struct queue_depth){fmax(depth.waiting, 0), fmax(depth.in_flight, 0)};
    }
    free(waiting);
    free(in_flight);
}

/* A round interval that cuts this long a run into some hundreds. */
static double queue_interval_s(double duration_s)
{
    return pow(10, ceil(log10(fmax(duration_s, 1) / MOST_QUEUE_POINTS)));
}

enum status service_add_queue(const struct outcomes *outcomes, const char *subject,
                              const char *folder, const char *path, struct record *record,
                              struct error *error)
{
    json_object *charts = pool_take_json(&record->pool, json_object_new_object());
    json_set_string(charts, "waiting", "Requests that wait for their first token");
    json_set_string(charts, "in_flight", "Requests in flight");
    record_add_table(
        record, &(struct table){"queue", subject, TABLE_SERIES, path, "The queue", charts, NULL});
    double end_s = 0;
    for (size_t index = 0; index < outcomes->count; index++) {
        end_s = fmax(end_s, outcomes->items[index].ended_s);
    }
    double interval_s = queue_interval_s(end_s);
    size_t count = (size_t)ceil(end_s / interval_s) + 1;
    struct queue_depth *depths = memory_allocate(count, sizeof *depths);
    service_queue_curve(outcomes, interval_s, depths, count);
    struct text rows = {0};
    text_append(&rows, "time_s,waiting,in_flight\n");
    for (size_t point = 0; point < count; point++) {
        text_format(&rows, "%.10g,%.3f,%.3f\n", (double)point * interval_s, depths[point].waiting,
                    depths[point].in_flight);
    }
    free(depths);
    return append_and_destroy(path_join(folder, path).text, &rows, error);
}

struct figure_row {
    const char *name;
    double value;
    const char *unit;
    bool is_headline;
    const char *why_absent; /* if the value is not finite; NULL leaves it out without a word */
};

static void add_figure(const struct service *service, const struct figure_row *row,
                       struct record *record)
{
    bool is_absent = !isfinite(row->value);
    if (is_absent && row->why_absent == NULL) {
        return;
    }
    struct measurement measurement = {
        .name = row->name,
        .subject = SERVICE_SUBJECT,
        .value = is_absent ? NAN : row->value,
        .unit = row->unit,
        .origin = service->origin,
        .absence = is_absent ? ABSENCE_NOT_APPLICABLE : ABSENCE_NONE,
        .detail = is_absent ? row->why_absent : NULL,
        .is_headline = row->is_headline,
    };
    record_add_measurement(record, &measurement);
}

static void add_summary(const struct service *service, const char *latency,
                        const struct latency_summary *summary, struct record *record)
{
    const struct figure_row rows[] = {
        {"mean", summary->mean, "ms", true, "no request had one"},
        {"p50", summary->median, "ms", true, NULL},
        {"p90", summary->p90, "ms", false, NULL},
        {"p95", summary->p95, "ms", false, NULL},
        {"p99", summary->p99, "ms", true, NULL},
        {"max", summary->maximum, "ms", false, NULL},
    };
    for (size_t index = 0; index < COUNT_OF(rows); index++) {
        struct figure_row row = rows[index];
        row.name = pool_format(&record->pool, "serve.%s.%s", latency, row.name);
        add_figure(service, &row, record);
    }
}

static void add_totals(const struct service *service, struct record *record)
{
    struct service_totals totals = service_total(service->outcomes, &service->objectives);
    double duration_s = totals.duration_s;
    double good = objectives_are_set(&service->objectives) ? (double)totals.good : NAN;
    double hit_ratio = isnan(totals.hit_ratio) ? service->hit_ratio : totals.hit_ratio;
    const struct figure_row rows[] = {
        {"serve.completed", (double)totals.completed, "requests", true, NULL},
        {"serve.failed", (double)totals.failed, "requests", false, NULL},
        {"serve.duration", duration_s, "s", false, NULL},
        {"serve.input_tokens", (double)totals.input_tokens, "tokens", false, NULL},
        {"serve.output_tokens", (double)totals.output_tokens, "tokens", false, NULL},
        {"serve.requests_per_s", (double)totals.completed / duration_s, "requests/s", true, NULL},
        {"serve.input_tokens_per_s", (double)totals.input_tokens / duration_s, "tokens/s", false,
         NULL},
        {"serve.output_tokens_per_s", (double)totals.output_tokens / duration_s, "tokens/s", true,
         NULL},
        {"serve.goodput", good / duration_s, "requests/s", true, NULL},
        {"serve.slo_attainment", 100 * good / (double)service->outcomes->count, "%", true, NULL},
        {"serve.hit_ratio", hit_ratio, NULL, true, "the server reports no cached tokens"},
        {"serve.queue_growth", service_queue_growth(service->outcomes), "%", false,
         "the requests are too few, or too close in time, to show a trend"},
    };
    for (size_t index = 0; index < COUNT_OF(rows); index++) {
        add_figure(service, &rows[index], record);
    }
}

enum status service_measure(const struct service *service, const char *folder,
                            struct record *record, struct error *error)
{
    const char *kind = service->origin == ORIGIN_SIMULATED ? "simulation" : "server";
    record_add_subject(record, &(struct subject){SERVICE_SUBJECT, kind, service->title, NULL});
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        struct latency_summary summary = latencies_summarize(service->outcomes, latency);
        add_summary(service, latency_names[latency], &summary, record);
    }
    struct latency_summary gaps = token_gaps_summarize(service->gaps);
    add_summary(service, "itl", &gaps, record);
    add_totals(service, record);
    record_add_table(record, &(struct table){"requests", SERVICE_SUBJECT, TABLE_ROWS, OUTCOMES_FILE,
                                             "Each request", NULL, NULL});
    return service_add_queue(service->outcomes, SERVICE_SUBJECT, folder, QUEUE_FILE, record, error);
}
