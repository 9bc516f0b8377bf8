/* What a sweep says of its points: their figures, and which one to take. */
#include <math.h>

#include "base/number.h"
#include "sweep/pace.h"
#include "tasks/fit.h"

#define ADVICE                                                                                     \
    "The learning rate and the warm-up must follow the batch. With k times the samples a step, "   \
    "divide the warm-up's steps by k, and tune the rate again, starting from the square root of "  \
    "k times the old one."

static void add(const struct sweep *sweep, const struct point *point, const char *name,
                double value, const char *unit, const char *detail)
{
    sweep_add(
        sweep,
        (struct measurement){
            .name = name, .subject = point->name, .value = value, .unit = unit, .detail = detail});
}

static bool is_unreached(const struct sweep *sweep, const struct point *point)
{
    return !sweep->settings->only_plans && point->obstacle == NULL && point->step_count == 0;
}

static const char *explain_idleness(const struct sweep *sweep, const struct point *point)
{
    return is_unreached(sweep, point) ? "the sweep ended before it was timed" : point->obstacle;
}

void point_report_memory(const struct sweep *sweep, const struct point *point)
{
    bool is_run = point->obstacle == NULL && point->step_count > 0;
    double used_bytes =
        is_run ? fmax(point->peak_bytes, point_planned_bytes(point)) : point_planned_bytes(point);
    struct text sizes = {0};
    fit_describe(&point->plan, &sizes);
    text_format(&sizes, ", context %.3g", point->room.context_bytes / GIB);
    sweep_add(sweep, (struct measurement){.name = "sweep.planned_memory",
                                          .subject = point->name,
                                          .value = point_planned_bytes(point) / GIB,
                                          .unit = "GiB",
                                          .origin = ORIGIN_DERIVED,
                                          .detail = text_string(&sizes)});
    text_destroy(&sizes);
    add(sweep, point, "sweep.fits", !point->lacks_memory, NULL, explain_idleness(sweep, point));
    add(sweep, point, "sweep.peak_memory", is_run ? point->peak_bytes / GIB : NAN, "GiB", NULL);
    add(sweep, point, "sweep.headroom", (point->room.capacity_bytes - used_bytes) / GIB, "GiB",
        NULL);
    if (point->divergence != NULL) {
        add(sweep, point, "sweep.diverged", 1, NULL, point->divergence);
    }
}

static void report_speed(const struct sweep *sweep, const struct point *point,
                         const struct pace *pace)
{
    double peak_flops = venue_peak_flops(sweep->job->venue, sweep->spec, point->precision);
    struct measurement step_time = {.name = "sweep.step_time",
                                    .subject = point->name,
                                    .value = pace->step_s,
                                    .unit = "s",
                                    .samples = json_object_new_array()};
    for (size_t index = 0; index < point->step_count; index++) {
        json_object_array_add(step_time.samples,
                              json_new_number(point->steps[index].metrics.duration_s));
    }
    sweep_add(sweep, step_time);
    json_object_put(step_time.samples);
    sweep_add(sweep, (struct measurement){.name = "sweep.samples_per_s",
                                          .subject = point->name,
                                          .value = pace->samples_per_s,
                                          .unit = "samples/s",
                                          .is_headline = true});
    add(sweep, point, "sweep.step_time.spread", 100 * pace->spread, "%", NULL);
    add(sweep, point, "sweep.s_per_sample", 1 / pace->samples_per_s, "s", NULL);
    add(sweep, point, "sweep.tokens_per_s", pace->tokens_per_s, "tokens/s", NULL);
    add(sweep, point, "sweep.noise", 100 * pace->rate_error, "%", NULL);
    add(sweep, point, "sweep.mfu", 100 * pace->flops_per_s / peak_flops, "%", NULL);
    add(sweep, point, "sweep.samples_per_step", pace->samples, NULL, NULL);
    add(sweep, point, "sweep.longest", pace->longest_tokens, "tokens", NULL);
    add(sweep, point, "sweep.padding_waste", 100 * pace->padding_share, "%", NULL);
}

/* The first point that was run is the one that speed-ups are over. */
static void report_all_points(const struct sweep *sweep)
{
    const struct point *best = sweep_best(sweep);
    struct pace fastest = best != NULL ? pace_of(sweep, best) : (struct pace){0};
    struct pace first = {.rate = NAN};
    size_t runnable_count = 0;
    for (size_t index = 0; index < sweep->point_count; index++) {
        const struct point *point = &sweep->points[index];
        struct pace pace = pace_of(sweep, point);
        record_add_subject(sweep->record, &(struct subject){.name = point->name, .kind = "point"});
        point_report_memory(sweep, point);
        runnable_count += point->obstacle == NULL;
        if (isnan(pace.rate)) {
            continue;
        }
        bool ties_first = paces_tie(&pace, &first);
        const char *standing = paces_tie(&pace, &fastest) ? "ties with the best" : NULL;
        first = isnan(first.rate) ? pace : first;
        report_speed(sweep, point, &pace);
        add(sweep, point, "sweep.speedup", pace.rate / first.rate, "x",
            ties_first && standing == NULL ? "ties with the first" : NULL);
        add(sweep, point, "sweep.share_of_best", 100 * pace.rate / fastest.rate, "%",
            point == best ? "the best" : standing);
    }
    sweep_add(sweep, (struct measurement){.name = "sweep.points", .value = (double)runnable_count});
}

static void report_device(const struct sweep *sweep)
{
    sweep_add(sweep, (struct measurement){.name = "sweep.other_processes",
                                          .value = sweep->other_process_count,
                                          .detail = sweep->other_processes});
    for (size_t index = 0; sweep->settings->batch_count == 0 && index < sweep->variant_count;
         index++) {
        const struct variant *variant = &sweep->variants[index];
        const struct lengths *lengths = &variant->reading->lengths;
        bool takes_all =
            !lengths->is_synthetic && variant->largest_batch + variant->pass_count > lengths->count;
        sweep_add(sweep,
                  (struct measurement){
                      .name = "sweep.largest_batch",
                      .labels = *variant->name != '\0' ? variant->labels : NULL,
                      .value = (double)variant->largest_batch,
                      .origin = ORIGIN_DERIVED,
                      .detail = takes_all
                                    ? "the data has no more samples; more may fit"
                                    : "that the memory plan holds, of the data's longest samples",
                      .is_headline = true});
    }
}

void point_recommend(const struct sweep *sweep, const struct point *point, const char *reason,
                     const char *advice)
{
    struct text command = {0};
    if (point->layout.rank_count > 1) {
        text_format(&command, "mpirun -np %d ", point->layout.rank_count);
    }
    command_line_spell(&sweep->command, &point->line, &command);
    json_object *recommendation = json_add_object(sweep->record->environment, "recommendation");
    json_set_string(recommendation, "subject", point->name);
    json_set_string(recommendation, "reason", reason);
    json_set_string(recommendation, "command", text_string(&command));
    json_set_string(recommendation, "advice", advice);
    text_destroy(&command);
}

static void recommend(const struct sweep *sweep, const struct point *chosen)
{
    struct pace mix = sweep->mix.band != NULL
                          ? pace_of(sweep, &sweep->mix)
                          : (struct pace){.samples_per_s = NAN, .tokens_per_s = NAN};
    struct text reason = {0};
    text_format(&reason, "the smallest batch within %.0f%% of the best in %s a second.",
                100 * (1 - NEARLY_BEST), sweep_compares_tokens(sweep) ? "tokens" : "samples");
    size_t unreached_count = 0;
    for (size_t index = 0; index < sweep->point_count; index++) {
        unreached_count += is_unreached(sweep, &sweep->points[index]);
    }
    if (unreached_count > 0) {
        text_format(&reason, " The sweep ended before %zu of its %zu points, which may be faster.",
                    unreached_count, sweep->point_count);
    } else if (!isnan(mix.tokens_per_s)) {
        text_format(&reason, " On all of the data it took %s samples and %.0f tokens a second.",
                    number_show(mix.samples_per_s).text, mix.tokens_per_s);
    } else if (sweep->mix.obstacle != NULL) {
        text_format(&reason, " It was not run on all of the data: %s.", sweep->mix.obstacle);
    }
    point_recommend(sweep, chosen, text_string(&reason), ADVICE);
    text_destroy(&reason);
    add(sweep, chosen, "sweep.recommended_batch", (double)chosen->batch, NULL, NULL);
    add(sweep, chosen, "sweep.mix.samples_per_s", mix.samples_per_s, "samples/s", NULL);
    add(sweep, chosen, "sweep.mix.tokens_per_s", mix.tokens_per_s, "tokens/s", NULL);
}

enum status sweep_report_points(struct sweep *sweep, struct error *error)
{
    const struct point *chosen = sweep_recommend(sweep);
    report_all_points(sweep);
    report_device(sweep);
    if (chosen != NULL) {
        recommend(sweep, chosen);
    }
    return sweep_write_tables(sweep, error);
}
