#include "train/rank_report.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/statistics.h"
#include "device/device.h"

enum {
    /* Over fewer, one hiccup would make a rank slow. */
    LEAST_TELLING_STEPS = 10,
};

static double exposed_s(const struct rank_figures *figures)
{
    double total_s = 0;
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
            total_s += figures->traffic.flows[axis][collective].exposed_s;
        }
    }
    return total_s;
}

double rank_busy_s(const struct rank_figures *figures)
{
    return fmax(figures->duration_s - exposed_s(figures) - figures->traffic.host_s, 0);
}

double rank_slowdown(const struct rank_figures *all, int count, int rank)
{
    double *others_s = memory_allocate((size_t)count, sizeof *others_s);
    size_t other_count = 0;
    for (int other = 0; other < count; other++) {
        if (other != rank) {
            others_s[other_count++] = rank_busy_s(&all[other]);
        }
    }
    double usual_s = statistics_summarize(others_s, other_count).median;
    free(others_s);
    return 100 * (rank_busy_s(&all[rank]) / usual_s - 1);
}

/* `place` gives the subject and the labels. */
static void add(struct record *record, struct measurement place, const char *name, double value,
                const char *unit)
{
    place.name = name;
    place.value = value;
    place.unit = unit;
    if (isfinite(value)) {
        record_add_measurement(record, &place);
    }
}

static void report_flow(const struct flow *flow, double step_count, struct measurement place,
                        struct record *record)
{
    add(record, place, "comm.calls", flow->calls / step_count, "calls/step");
    add(record, place, "comm.bytes", flow->bytes / step_count, "B/step");
    add(record, place, "comm.time", flow->time_s / step_count, "s/step");
    add(record, place, "comm.hidden", (flow->time_s - flow->exposed_s) / step_count, "s/step");
    add(record, place, "comm.exposed", flow->exposed_s / step_count, "s/step");
}

static void report_traffic(const struct rank_figures *figures, struct measurement of_rank,
                           struct record *record)
{
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
            const struct flow *flow = &figures->traffic.flows[axis][collective];
            if (flow->calls == 0) {
                continue;
            }
            struct measurement place = of_rank;
            place.labels = json_object_new_object();
            json_merge(place.labels, of_rank.labels);
            json_set_string(place.labels, "axis", axis_names[axis]);
            json_set_string(place.labels, "collective", collective_names[collective]);
            report_flow(flow, figures->step_count, place, record);
            json_object_put(place.labels);
        }
    }
}

static void report_rank(const struct rank_figures *all, const struct roster *roster, int rank,
                        struct record *record)
{
    const struct rank_figures *own = &all[rank];
    struct measurement place = {.subject = roster->posts[rank].subject,
                                .labels = json_object_new_object()};
    json_set_number(place.labels, "rank", rank);
    add(record, place, "rank.peak_memory", own->peak_memory_bytes / GIB, "GiB");
    add(record, place, "rank.busy", rank_busy_s(own) / own->step_count, "s/step");
    add(record, place, "rank.exposed", exposed_s(own) / own->step_count, "s/step");
    add(record, place, "rank.host_wait", own->traffic.host_s / own->step_count, "s/step");
    if (own->step_count >= LEAST_TELLING_STEPS) {
        add(record, place, "rank.slowdown", rank_slowdown(all, roster->count, rank), "%");
    }
    report_traffic(own, place, record);
    json_object_put(place.labels);
}

void rank_report(const struct rank_figures *all, const struct roster *roster, struct record *record)
{
    double mean_share = 0;
    for (int rank = 0; rank < roster->count; rank++) {
        report_rank(all, roster, rank, record);
        mean_share += exposed_s(&all[rank]) / all[rank].duration_s / roster->count;
    }
    struct measurement of_job = {
        .subject = JOB_SUBJECT,
        .detail = "of a step, in which the mean rank only waits for collectives",
        .is_headline = true,
    };
    add(record, of_job, "comm.exposed_share", 100 * mean_share, "%");
}
