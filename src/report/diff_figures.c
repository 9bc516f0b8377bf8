/* Which figures moved between two runs by more than their noise.
 *
 * A side's scatter is the median absolute deviation of its samples, scaled to stand for a standard
 * deviation, so one stray sample hides nothing. The noise is three times the two scatters added in
 * quadrature, and at least the floor: samples of one run do not show how a card drifts between
 * runs. Figures with confidence intervals have moved if those are disjoint. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/statistics.h"
#include "report/diff.h"
#include "result/name_index.h"

#define DEVIATIONS_OF_NOISE 3.0
#define SCATTER_PER_ABSOLUTE_DEVIATION 1.4826 /* of a normal distribution */

struct readings {
    double *values; /* one a measurement; several if nodes or repeats are taken together */
    size_t value_count;
    double *samples;
    size_t sample_count;
    json_object *interval; /* of the only measurement; may be NULL */
};

struct match {
    const struct measurement *first;
    const char *subject;
    struct readings sides[2];
};

struct matching {
    bool is_by_host;
    struct name_index positions;
    struct match *matches;
    size_t count;
};

static bool is_figure(const struct measurement *measurement)
{
    return measurement->absence == ABSENCE_NONE && measurement->origin != ORIGIN_DERIVED &&
           (measurement->is_headline || json_length(measurement->samples) > 0 ||
            string_ends_with(measurement->unit, "/s"));
}

static bool share_a_host(const struct diff_side sides[2])
{
    JSON_FOR_EACH (host, sides[0].census.hosts) {
        if (json_get(sides[1].census.hosts, json_member_key(host)) != NULL) {
            return true;
        }
    }
    return false;
}

/* Between different machines, gpu3 stands against gpu3 and a node against a node. */
static const char *counterpart_name(const char *subject)
{
    if (strchr(subject, '/') != NULL) {
        return subject_short_name(subject);
    }
    return strchr(subject, '+') != NULL ? "group" : "node";
}

/* The caller frees it. The order of labels, and the run that they came from, do not count. */
static char *key_of(const struct measurement *measurement, const char *subject)
{
    struct strings labels = {0};
    JSON_FOR_EACH (label, measurement->labels) {
        char *pair =
            string_format("%s=%s", json_member_key(label), json_to_line(json_member_value(label)));
        if (!string_equal(json_member_key(label), "run")) {
            strings_add(&labels, pair);
        }
        free(pair);
    }
    strings_sort(&labels);
    struct text key = {0};
    text_format(&key, "%s\n%s\n%s\n", measurement->name, subject, measurement->unit);
    strings_append_command(&labels, &key);
    strings_destroy(&labels);
    return text_release(&key);
}

static void add_figure(struct matching *matching, size_t side,
                       const struct measurement *measurement)
{
    const char *subject =
        matching->is_by_host ? measurement->subject : counterpart_name(measurement->subject);
    char *key = key_of(measurement, subject);
    size_t position = name_index_add(&matching->positions, key);
    if (position == matching->count) {
        struct match match = {.first = measurement, .subject = subject};
        APPEND(matching->matches, matching->count, match);
    }
    free(key);
    struct readings *readings = &matching->matches[position].sides[side];
    readings->interval = readings->value_count == 0 ? measurement->interval : NULL;
    APPEND(readings->values, readings->value_count, measurement->value);
    for (size_t index = 0; index < json_length(measurement->samples); index++) {
        double sample = json_number(json_at(measurement->samples, index));
        if (!isnan(sample)) {
            APPEND(readings->samples, readings->sample_count, sample);
        }
    }
}

static double scatter_of(const struct readings *readings)
{
    bool has_samples = readings->sample_count > 0;
    const double *samples = has_samples ? readings->samples : readings->values;
    size_t count = has_samples ? readings->sample_count : readings->value_count;
    double median = statistics_summarize(samples, count).median;
    double *deviations = memory_allocate(count, sizeof *deviations);
    for (size_t index = 0; index < count; index++) {
        deviations[index] = fabs(samples[index] - median);
    }
    double deviation = statistics_summarize(deviations, count).median;
    free(deviations);
    return SCATTER_PER_ABSOLUTE_DEVIATION * deviation;
}

/* How far apart the values are when their intervals touch; NaN without both intervals. */
static double reach_of_intervals(const struct match *match, const double values[2])
{
    size_t lower = values[1] < values[0];
    size_t upper = 1 - lower;
    return json_number(json_at(match->sides[lower].interval, 1)) - values[lower] + values[upper] -
           json_number(json_at(match->sides[upper].interval, 0));
}

static const char *describe_change(struct pool *pool, const double values[2], const char *unit,
                                   double noise)
{
    struct text change = {0};
    text_append(&change, values[1] > values[0] ? "rose" : "fell");
    if (values[0] != 0 && !string_equal(unit, "%")) { /* a share of a share would mislead */
        text_format(&change, " %.1f%%", 100 * fabs(values[1] / values[0] - 1));
    }
    const char *words = pool_take_text(pool, &change);
    return pool_format(pool, "%s, from %s to %s%s%s; the noise is %s",
                       values[0] == values[1] ? "unchanged" : words,
                       number_show_beside(values[0], values[1]).text,
                       number_show_beside(values[1], values[0]).text, *unit != '\0' ? " " : "",
                       unit, number_show(noise).text);
}

/* Returns whether it moved. */
static bool judge_match(const struct match *match, double floor_percent, struct record *result)
{
    double values[2];
    for (size_t side = 0; side < 2; side++) {
        const struct readings *readings = &match->sides[side];
        values[side] = statistics_summarize(readings->values, readings->value_count).median;
    }
    double scatter = hypot(scatter_of(&match->sides[0]), scatter_of(&match->sides[1]));
    double least_noise = fabs(values[0]) * floor_percent / 100;
    double reach = reach_of_intervals(match, values);
    double noise = fmax(isnan(reach) ? DEVIATIONS_OF_NOISE * scatter : reach, least_noise);
    struct pool *pool = &result->pool;
    struct measurement change = {
        .name = pool_format(pool, "change.%s", match->first->name),
        .subject = match->subject,
        .labels = pool_take_json(pool, json_object_new_object()),
        .value = values[1] - values[0],
        .unit = match->first->unit,
        .origin = ORIGIN_DERIVED,
        .detail = describe_change(pool, values, match->first->unit, noise),
    };
    json_merge(change.labels, match->first->labels);
    json_object_object_del(change.labels, "run");
    change.labels = json_first_member(change.labels) != NULL ? change.labels : NULL;
    record_add_measurement(result, &change);

    bool has_moved = fabs(change.value) > noise;
    struct gate gate =
        gate_make(change.name, change.subject, has_moved ? VERDICT_WARN : VERDICT_PASS);
    gate.labels = change.labels;
    gate.value = change.value;
    gate.unit = change.unit;
    gate.minimum = -noise;
    gate.maximum = noise;
    gate.reason = change.detail;
    gate.source = isnan(reach) ? "assay: three times the scatter of the samples"
                               : "assay: the reach of the two 95% intervals";
    if (noise <= least_noise) {
        gate.source = pool_format(pool, "the floor of %g%%", floor_percent);
    }
    if (has_moved && isnan(reach)) {
        gate.cause = "A difference between the environments, other load, or the hardware itself.";
        gate.next_step = "Look at the items that differ; run both again to see whether it holds.";
    }
    record_add_gate(result, &gate);
    return has_moved;
}

void diff_figures(const struct diff_side sides[2], double floor_percent, struct record *result,
                  struct text *summary)
{
    struct matching matching = {.is_by_host = share_a_host(sides)};
    for (size_t side = 0; side < 2; side++) {
        for (size_t index = 0; index < sides[side].record->measurement_count; index++) {
            if (is_figure(&sides[side].record->measurements[index])) {
                add_figure(&matching, side, &sides[side].record->measurements[index]);
            }
        }
    }
    size_t compared_count = 0;
    size_t moved_count = 0;
    for (size_t index = 0; index < matching.count; index++) {
        struct match *match = &matching.matches[index];
        if (match->sides[0].value_count > 0 && match->sides[1].value_count > 0) {
            compared_count++;
            moved_count += judge_match(match, floor_percent, result);
        }
        for (size_t side = 0; side < 2; side++) {
            free(match->sides[side].values);
            free(match->sides[side].samples);
        }
    }
    text_format(summary, " %zu of %zu figures moved beyond their noise (at least %g%%)",
                moved_count, compared_count, floor_percent);
    if (compared_count < matching.count) {
        text_format(summary, "; %zu more are on one side only", matching.count - compared_count);
    }
    text_append(summary, ".");
    free(matching.matches);
    name_index_destroy(&matching.positions);
}
