/* Gathering headline measurements into figures, each value with its gate and ceiling. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "report/outline.h"
#include "result/name_index.h"
#include "result/spec.h"

#define COLLECTIVE_PREFIX "nccl."
#define CEILING_PREFIX "ceiling."

/* A measurement that goes into a figure, and the position of that figure. */
struct placed_point {
    struct point point;
    size_t figure;
};

static bool is_collective(const char *name)
{
    return string_starts_with(name, COLLECTIVE_PREFIX) && string_ends_with(name, ".busbw");
}

bool figure_is_collective(const struct figure *figure)
{
    return is_collective(figure->points[0].measurement->name);
}

/* A share of a ceiling is shown beside its collective, and not as a figure of its own. */
static bool is_figure(const struct measurement *measurement)
{
    return measurement->absence == ABSENCE_NONE &&
           (measurement->is_headline || is_collective(measurement->name)) &&
           !string_ends_with(measurement->name, ".ceiling_share");
}

static const char *key_of(struct pool *pool, const char *prefix, const char *name,
                          const char *subject, json_object *labels)
{
    return pool_format(pool, "%s%s\n%s\n%s", prefix, name, subject,
                       json_first_member(labels) != NULL ? json_to_line(labels) : "");
}

static bool is_of_peers(const struct gate *gate)
{
    return string_starts_with(gate->name, PEER_GATE_PREFIX);
}

/* Finds the worst gate and the ceiling of each point; `keys` numbers the points. */
static void attach(const struct record *record, const struct name_index *keys,
                   struct placed_point *points, size_t count, struct pool *pool)
{
    for (size_t index = 0; index < record->gate_count; index++) {
        const struct gate *gate = &record->gates[index];
        const char *name = gate->name + (is_of_peers(gate) ? strlen(PEER_GATE_PREFIX) : 0);
        size_t position =
            name_index_find(keys, key_of(pool, "", name, gate->subject, gate->labels));
        struct point *point = position < count ? &points[position].point : NULL;
        if (point != NULL && (point->gate == NULL || gate->verdict > point->gate->verdict)) {
            point->gate = gate;
        }
    }
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *ceiling = &record->measurements[index];
        if (string_starts_with(ceiling->name, CEILING_PREFIX)) {
            size_t position = name_index_find(keys, key_of(pool, COLLECTIVE_PREFIX,
                                                           ceiling->name + strlen(CEILING_PREFIX),
                                                           ceiling->subject, ceiling->labels));
            if (position < count && ceiling->value > 0) {
                points[position].point.ceiling = ceiling->value;
            }
        }
    }
}

static size_t place(struct outline *outline, struct name_index *names,
                    const struct measurement *measurement)
{
    const char *name = outline_name(outline, measurement->name, measurement->labels);
    char *key = string_format("%s\n%s\n%d", name, measurement->unit, (int)measurement->origin);
    size_t position = name_index_add(names, key);
    free(key);
    if (position == outline->figure_count) {
        struct figure figure = {
            .name = name, .unit = measurement->unit, .origin = measurement->origin, .minimum = NAN};
        APPEND(outline->figures, outline->figure_count, figure);
    }
    return position;
}

static int compare_labels(const void *left, const void *right)
{
    return strverscmp(((const struct point *)left)->label, ((const struct point *)right)->label);
}

static void finish_figure(struct figure *figure)
{
    size_t count = figure->point_count;
    double *values = memory_allocate(count, sizeof *values);
    double *shares = memory_allocate(count, sizeof *shares);
    for (size_t index = 0; index < count; index++) {
        const struct point *point = &figure->points[index];
        values[index] = point->measurement->value;
        shares[index] = round(100 * values[index] / point->ceiling);
        if (point->gate != NULL) {
            figure->is_judged = true;
            figure->worst =
                point->gate->verdict > figure->worst ? point->gate->verdict : figure->worst;
        }
        if (point->gate != NULL && !is_of_peers(point->gate)) {
            figure->minimum = fmax(figure->minimum, point->gate->minimum);
        }
    }
    figure->summary = statistics_summarize(values, count);
    figure->share = statistics_summarize(shares, count);
    if (count > 1) {
        qsort(figure->points, count, sizeof *figure->points, compare_labels);
    }
    free(values);
    free(shares);
}

void outline_gather_figures(struct outline *outline)
{
    const struct record *record = outline->record;
    struct pool pool = {0};
    struct name_index keys = {0};
    struct name_index names = {0};
    struct placed_point *points = NULL;
    size_t count = 0;
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *item = &record->measurements[index];
        if (!is_figure(item)) {
            continue;
        }
        const char *key = key_of(&pool, "", item->name, item->subject, item->labels);
        if (name_index_find(&keys, key) < count) {
            key = pool_format(&pool, "%zu", count); /* a repeat: shown, with no gate of its own */
        }
        name_index_add(&keys, key);
        const char *run = json_get_string(item->labels, "run");
        struct placed_point placed = {
            {outline_subject(outline, item->subject, run), item, NULL, NAN},
            place(outline, &names, item)};
        APPEND(points, count, placed);
    }
    attach(record, &keys, points, count, &pool);
    for (size_t index = 0; index < count; index++) {
        struct figure *figure = &outline->figures[points[index].figure];
        APPEND(figure->points, figure->point_count, points[index].point);
    }
    for (size_t index = 0; index < outline->figure_count; index++) {
        finish_figure(&outline->figures[index]);
    }
    free(points);
    name_index_destroy(&keys);
    name_index_destroy(&names);
    pool_destroy(&pool);
}
