/* A sweep with --gpus: its points are the layouts of that many ranks, and none of them is run. */
#include <math.h>
#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "base/number.h"
#include "model/split.h"
#include "sweep/sweep.h"
#include "tasks/sft.h"

#define ADVICE                                                                                     \
    "It is a prediction. Run the first few layouts for twenty steps each before a long job, and "  \
    "let the learning rate and the warm-up follow the batch."

static const char *name_of(struct sweep *sweep, const struct point *point)
{
    struct text name = {0};
    text_format(&name, "tp=%d,cp=%d,fsdp=%d", point->layout.tensor, point->layout.context,
                point->layout.shard);
    if (sweep->settings->batch_count > 1) {
        text_format(&name, ",batch=%zu", point->batch);
    }
    if (*point->variant->name != '\0') {
        text_format(&name, ",%s", point->variant->name);
    }
    return pool_take_text(&sweep->pool, &name);
}

/* As a run would: the fewest passes that fit, all of one size. */
static enum status fit_passes(struct sweep *sweep, struct point *point, struct error *error)
{
    size_t own_batch = divide_up(point->batch, (size_t)layout_size(&point->layout, AXIS_DATA));
    bool is_given = sweep->settings->axes[SWEEP_ACCUMULATION].count > 0;
    point->pass_batch = divide_up(own_batch, point->variant->pass_count);
    TRY(point_plan(sweep, point, error));
    while (point->obstacle != NULL && point->pass_batch > 1 && !is_given) {
        point->pass_batch = divide_up(own_batch, divide_up(own_batch, point->pass_batch - 1));
        command_line_destroy(&point->line);
        TRY(point_plan(sweep, point, error));
    }
    return STATUS_OK;
}

static enum status predict(struct sweep *sweep, struct point *point, struct error *error)
{
    double peak_flops = venue_peak_flops(sweep->job->venue, sweep->spec, point->precision);
    if (peak_flops <= 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the spec of %s has no peak for gemm.%s; state one in a --spec",
                    sweep->interconnect.card->name, precision_names[point->precision]);
    }
    struct forecast_request request = {
        .interconnect = &sweep->interconnect,
        .flops_per_s = peak_flops * sweep->settings->efficiency_percent / 100,
        .layout = point->layout,
        .shape = {point->band, point->batch, point->pass_batch},
    };
    enum status status = point_declare(sweep, point, error);
    if (status == STATUS_OK) {
        point->forecast = forecast_step(sweep->job, &request);
    }
    sweep->command.kind->release(sweep->job);
    return status;
}

/* The first layout is plain data parallelism, so what the command refuses of a later one is that
 * layout, as with a projector. */
static enum status add_layouts(struct sweep *sweep, struct point point,
                               const struct layout *layouts, size_t count, struct error *error)
{
    for (size_t index = 0; index < count; index++) {
        point.layout = layouts[index];
        point.name = name_of(sweep, &point);
        APPEND(sweep->points, sweep->point_count, point);
        struct point *added = &sweep->points[sweep->point_count - 1];
        enum status status = fit_passes(sweep, added, error);
        if (status == STATUS_BAD_INPUT && index > 0) {
            point_destroy(&sweep->points[--sweep->point_count]);
            continue;
        }
        TRY(status);
        TRY(predict(sweep, added, error));
    }
    return STATUS_OK;
}

static double tokens_per_s(const struct point *point)
{
    return point->obstacle == NULL ? point->forecast.tokens / forecast_step_s(&point->forecast) : 0;
}

/* The fastest first, and then the smallest. */
static int compare_layouts(const void *left, const void *right)
{
    const struct point *first = left;
    const struct point *second = right;
    int order =
        (tokens_per_s(first) < tokens_per_s(second)) - (tokens_per_s(first) > tokens_per_s(second));
    return order != 0 ? order
                      : (first->plan.used_bytes > second->plan.used_bytes) -
                            (first->plan.used_bytes < second->plan.used_bytes);
}

enum status sweep_plan_layouts(struct sweep *sweep, struct error *error)
{
    const struct sweep_settings *settings = sweep->settings;
    struct layout *layouts = NULL;
    size_t count =
        split_list_layouts(&sft_of_job(sweep->job)->config, (int)settings->gpus, &layouts);
    enum status status = STATUS_OK;
    sweep->job->rank_count = (int)settings->gpus;
    for (size_t turn = 0;
         status == STATUS_OK && turn < sweep->variant_count * settings->batch_count; turn++) {
        const struct variant *variant = &sweep->variants[turn / settings->batch_count];
        struct point point = {.variant = variant,
                              .band = &variant->reading->band,
                              .batch = settings->batches[turn % settings->batch_count]};
        status = add_layouts(sweep, point, layouts, count, error);
    }
    free(layouts);
    if (status == STATUS_OK) {
        qsort(sweep->points, sweep->point_count, sizeof *sweep->points, compare_layouts);
    }
    return status;
}

static void report_forecast(const struct sweep *sweep, const struct point *point)
{
    const struct forecast *forecast = &point->forecast;
    const struct measurement figures[] = {
        {.name = "sweep.predicted.step_time", .value = forecast_step_s(forecast), .unit = "s"},
        {.name = "sweep.predicted.tokens_per_s", .value = tokens_per_s(point), .unit = "tokens/s"},
        {.name = "sweep.predicted.compute", .value = forecast->compute_s, .unit = "s"},
        {.name = "sweep.predicted.communication", .value = forecast->communication_s, .unit = "s"},
        {.name = "sweep.predicted.exposed", .value = forecast->exposed_s, .unit = "s"},
        {.name = "sweep.predicted.sent", .value = forecast->sent_bytes / 1e9, .unit = "GB"},
        {.name = "sweep.predicted.passes", .value = forecast->pass_count},
    };
    for (size_t index = 0; index < COUNT_OF(figures); index++) {
        struct measurement figure = figures[index];
        figure.subject = point->name;
        figure.origin = ORIGIN_SIMULATED;
        sweep_add(sweep, figure);
    }
}

void sweep_report_layouts(struct sweep *sweep)
{
    size_t fitting_count = 0;
    for (size_t index = 0; index < sweep->point_count; index++) {
        const struct point *point = &sweep->points[index];
        record_add_subject(sweep->record, &(struct subject){.name = point->name, .kind = "layout"});
        point_report_memory(sweep, point);
        if (point->obstacle == NULL) {
            report_forecast(sweep, point);
            fitting_count++;
        }
    }
    sweep_add(sweep, (struct measurement){.name = "sweep.points", .value = (double)fitting_count});
    if (fitting_count > 0) {
        const struct point *best = &sweep->points[0];
        const char *reason = pool_format(
            &sweep->pool,
            "predicted to be the fastest of the %zu layouts that fit, at %s tokens a step.",
            fitting_count, number_show(round(best->forecast.tokens)).text);
        point_recommend(sweep, best, reason, ADVICE);
    }
}
