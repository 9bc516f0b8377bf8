/* A sweep's CSV files: every timed step, and each variant's figures by batch, which are charted. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/csv.h"
#include "base/memory.h"
#include "sweep/pace.h"

/* Destroys the rows. */
static enum status publish_table(struct sweep *sweep, struct table table, struct text *rows,
                                 struct error *error)
{
    table.subject = sweep->job->venue->subject.name;
    table.kind = TABLE_ROWS;
    enum status status = file_write_atomic(path_join(sweep->folder, table.path).text,
                                           text_string(rows), rows->length, error);
    if (status == STATUS_OK) {
        record_add_table(sweep->record, &table);
    }
    text_destroy(rows);
    return status;
}

static void append_steps(const struct point *point, struct text *rows)
{
    for (size_t index = 0; index < point->step_count; index++) {
        const struct timed_step *step = &point->steps[index];
        const struct work *work = &step->metrics.work;
        csv_append_text(rows, point->name);
        text_format(rows, ",%zu,%.6g,%" PRIu64 ",%" PRIu64 ",%zu,%.9g,%.9g\n", step->round + 1,
                    step->metrics.duration_s, work->samples, work->tokens,
                    step->shape.longest_tokens, work->flops, work->loss);
    }
}

static enum status write_steps(struct sweep *sweep, struct error *error)
{
    struct table table = {.name = "steps", .path = "steps.csv", .title = "Every timed step"};
    struct text rows = {0};
    text_append(&rows, "point,round,step_s,samples,tokens,longest,flops,loss\n");
    for (size_t index = 0; index < sweep->point_count; index++) {
        append_steps(&sweep->points[index], &rows);
    }
    append_steps(&sweep->mix, &rows);
    return publish_table(sweep, table, &rows, error);
}

static void append_row(const struct sweep *sweep, const struct point *point, struct text *rows)
{
    struct pace pace = pace_of(sweep, point);
    const double cells[] = {pace.samples_per_s, pace.tokens_per_s, pace.step_s,
                            point_planned_bytes(point) / GIB};
    text_format(rows, "%zu", point->batch);
    for (size_t index = 0; index < COUNT_OF(cells); index++) {
        text_append(rows, ",");
        if (!isnan(cells[index])) {
            text_format(rows, "%.6g", cells[index]);
        }
    }
    text_append(rows, "\n");
}

/* The variant's point with the smallest batch above that one; NULL if there is none. */
static const struct point *find_next(const struct sweep *sweep, const struct variant *variant,
                                     size_t batch)
{
    const struct point *next = NULL;
    for (size_t index = 0; index < sweep->point_count; index++) {
        const struct point *point = &sweep->points[index];
        if (point->variant == variant && point->batch > batch &&
            (next == NULL || point->batch < next->batch)) {
            next = point;
        }
    }
    return next;
}

static enum status write_curves(struct sweep *sweep, size_t index, struct error *error)
{
    const struct variant *variant = &sweep->variants[index];
    struct table table = {
        .name = "sweep",
        .path = pool_format(&sweep->pool, "batches-%zu.csv", index + 1),
        .title = pool_format(&sweep->pool, "By batch%s%s", *variant->name != '\0' ? ": " : "",
                             variant->name),
        .charts = pool_take_json(&sweep->pool, json_object_new_object()),
    };
    json_set_string(table.charts, "samples_per_s", "samples a second");
    json_set_string(table.charts, "tokens_per_s", "real tokens a second");
    json_set_string(table.charts, "step_s", "seconds a step");
    json_set_string(table.charts, "planned_gib", "planned memory, GiB");
    struct text rows = {0};
    text_append(&rows, "batch,samples_per_s,tokens_per_s,step_s,planned_gib\n");
    for (const struct point *point = find_next(sweep, variant, 0); point != NULL;
         point = find_next(sweep, variant, point->batch)) {
        append_row(sweep, point, &rows);
    }
    return publish_table(sweep, table, &rows, error);
}

enum status sweep_write_tables(struct sweep *sweep, struct error *error)
{
    for (size_t index = 0; index < sweep->variant_count; index++) {
        TRY(write_curves(sweep, index, error));
    }
    return sweep->settings->only_plans ? STATUS_OK : write_steps(sweep, error);
}
