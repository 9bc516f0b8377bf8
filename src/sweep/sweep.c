#include "sweep/sweep.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "sweep/pace.h"
#include "train/stop.h"

enum status sweep_prepare(struct sweep *sweep, struct error *error)
{
    sweep->job = sweep->command.kind->create(sweep->folder);
    sweep->other_process_count = NAN;
    const struct sweep_settings *settings = sweep->settings;
    if (settings->gpus > 0) {
        record_add_note(sweep->record,
                        "A PREDICTION for %d GPUs, each assumed to compute at %g%% of its peak. "
                        "Nothing was run.",
                        (int)settings->gpus, settings->efficiency_percent);
        TRY(interconnect_read(&sweep->interconnect, settings, sweep->spec, sweep->record, error));
    }
    TRY(sweep_read_data(sweep, error));
    sweep_report_data(sweep);
    return settings->gpus > 0 ? sweep_plan_layouts(sweep, error) : sweep_plan_points(sweep, error);
}

static struct stint stint_of(const struct sweep_settings *settings, size_t round)
{
    struct stint stint = {.round = round, .untimed_steps = settings->untimed_steps, .steps = -1};
    if (settings->steps > 0) {
        stint.steps = (settings->steps + settings->rounds - 1 - (int64_t)round) / settings->rounds;
    }
    return stint;
}

/* Every other round goes backwards, so that no point is always the first or the last. */
static enum status take_rounds(struct sweep *sweep, struct point *points, size_t count,
                               struct error *error)
{
    size_t round_count = (size_t)sweep->settings->rounds;
    double started_s = clock_now_s();
    for (size_t turn = 0; turn < round_count * count; turn++) {
        size_t round = turn / count;
        struct point *point = &points[round % 2 == 0 ? turn % count : count - 1 - turn % count];
        if (point->obstacle != NULL) {
            continue;
        }
        struct path activity =
            path_format("round %zu of %zu: %s", round + 1, round_count, point->name);
        double turn_s = round > 0 ? (clock_now_s() - started_s) / (double)turn : NAN;
        progress_update(sweep->job->progress, activity.text,
                        turn_s * (double)(round_count * count - turn));
        enum status status = point_visit(sweep, point, stint_of(sweep->settings, round), error);
        if (status != STATUS_OK) {
            error_prefix(error, "%s", point->name);
            return status;
        }
    }
    return STATUS_OK;
}

/* The recommended command will take all of the data, so that is timed too. */
static enum status time_mix(struct sweep *sweep, struct error *error)
{
    const struct point *chosen = sweep_recommend(sweep);
    if (chosen == NULL || !chosen->band->is_drawn) {
        return STATUS_OK;
    }
    struct point *mix = &sweep->mix;
    *mix = (struct point){
        .name = pool_format(&sweep->pool, "%s on all of the data", chosen->name),
        .variant = chosen->variant,
        .band = &chosen->variant->reading->whole,
        .batch = chosen->batch,
        .line.settings = chosen->line.settings,
        .room = chosen->room,
    };
    return take_rounds(sweep, mix, 1, error);
}

static enum status measure(struct sweep *sweep, struct error *error)
{
    stop_listen();
    TRY(sweep_compare_fusions(sweep, error));
    TRY(take_rounds(sweep, sweep->points, sweep->point_count, error));
    return time_mix(sweep, error);
}

enum status sweep_run(struct sweep *sweep, struct error *error)
{
    if (sweep->settings->gpus > 0) {
        sweep_report_layouts(sweep);
        return STATUS_OK;
    }
    sweep_look_for_others(sweep); /* they may be why no point fits */
    if (sweep->settings->only_plans) {
        record_add_note(sweep->record, "Nothing was run: this is the memory plan alone.");
        return sweep_report_points(sweep, error);
    }
    struct check check = {"sweep", sweep->job->venue->host, CHECK_COMPLETED, NULL, NAN, NULL, NULL};
    struct error failure;
    double started_s = clock_now_s();
    if (measure(sweep, &failure) != STATUS_OK) {
        check.status = stop_signal() != 0 ? CHECK_INTERRUPTED : CHECK_ERROR;
        check.reason = failure.message;
    }
    check.duration_s = round(10 * (clock_now_s() - started_s)) / 10;
    record_add_check(sweep->record, &check);
    progress_clear(sweep->job->progress);
    return sweep_report_points(sweep, error);
}

void sweep_look_for_others(struct sweep *sweep)
{
    const struct venue *venue = sweep->job->venue;
    if (venue->nvml_index < 0) {
        return;
    }
    struct text all = {0};
    double count = nvml_processes(venue->accelerators.nvml, venue->nvml_index, &all).value;
    if (count > 1 && !(count - 1 <= sweep->other_process_count)) {
        sweep->other_processes = pool_format(&sweep->pool, "on the GPU are %s; the sweep is pid %d",
                                             text_string(&all), (int)getpid());
    }
    if (!isnan(count)) {
        sweep->other_process_count = fmax(sweep->other_process_count, fmax(count - 1, 0));
    }
    text_destroy(&all);
}

void sweep_add(const struct sweep *sweep, struct measurement measurement)
{
    if (measurement.subject == NULL) {
        measurement.subject = sweep->job->venue->subject.name;
    }
    if (measurement.unit == NULL) {
        measurement.unit = "";
    }
    if (isfinite(measurement.value)) {
        record_add_measurement(sweep->record, &measurement);
    }
}

void sweep_destroy(struct sweep *sweep)
{
    if (sweep->job != NULL) {
        sweep->command.kind->destroy(sweep->job);
    }
    for (size_t index = 0; index < sweep->point_count; index++) {
        point_destroy(&sweep->points[index]);
    }
    for (size_t index = 0; index < sweep->reading_count; index++) {
        struct data_reading *reading = &sweep->readings[index];
        command_line_destroy(&reading->line);
        band_destroy(&reading->band);
        band_destroy(&reading->whole);
        free(reading->lengths.samples);
    }
    free(sweep->mix.steps);
    free(sweep->points);
    free(sweep->variants);
    free(sweep->readings);
    pool_destroy(&sweep->pool);
}
