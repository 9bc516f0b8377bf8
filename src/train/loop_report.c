/* What every kind of training reports. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "train/loop.h"
#include "train/rank_report.h"

/* The energy counter moves about ten times a second. */
#define SHORTEST_METERED_S 2.0

static void add(const struct loop *loop, struct record *record, struct measurement measurement)
{
    measurement.subject = venue_run_subject(loop->venue);
    if (isfinite(measurement.value)) {
        record_add_measurement(record, &measurement);
    }
}

static struct measurement headline(const char *name, double value, const char *unit,
                                   const char *detail)
{
    return (struct measurement){
        .name = name, .value = value, .unit = unit, .detail = detail, .is_headline = true};
}

static struct measurement figure(const char *name, double value, const char *unit)
{
    return (struct measurement){.name = name, .value = value, .unit = unit};
}

static void report_losses(const struct loop *loop, struct record *record)
{
    const struct metrics *metrics = &loop->metrics;
    if (metrics->step_count > 0) {
        double last = metrics->steps[metrics->step_count - 1].work.loss;
        add(loop, record,
            headline("train.initial_loss", metrics->steps[0].work.loss, "nats", NULL));
        add(loop, record, headline("train.loss", last, "nats", "of the last step"));
    }
    for (size_t index = 0; index < metrics->evaluation_count; index++) {
        const struct evaluation *evaluation = &metrics->evaluations[index];
        struct path detail = path_format("over %" PRIu64 " supervised tokens, after step %" PRIu64,
                                         evaluation->work.supervised_tokens, evaluation->step);
        if (evaluation->step == loop->state.step) {
            add(loop, record, headline("eval.loss", evaluation->work.loss, "nats", detail.text));
        } else if (evaluation->step == 0) {
            add(loop, record,
                headline("eval.initial_loss", evaluation->work.loss, "nats", detail.text));
        }
    }
}

static void report_totals(const struct loop *loop, struct record *record)
{
    double tokens = 0;
    double supervised_tokens = 0;
    for (size_t index = 0; index < loop->metrics.step_count; index++) {
        const struct step_metrics *step = &loop->metrics.steps[index];
        if (step->step <= loop->state.step) {
            tokens += (double)step->work.tokens;
            supervised_tokens += (double)step->work.supervised_tokens;
        }
    }
    add(loop, record, figure("train.steps", (double)loop->state.step, "steps"));
    add(loop, record, figure("train.tokens", tokens, "tokens"));
    add(loop, record, figure("train.supervised_tokens", supervised_tokens, "tokens"));
}

static void report_speed(const struct loop *loop, const struct rank_figures *job,
                         struct record *record)
{
    double peak_flops = job->peak_flops;
    const struct steady_state *steady = &loop->steady;
    double flops = steady->flops / steady->duration_s;
    struct path steps = path_format("real tokens, over %" PRIu64 " steps from step %" PRIu64,
                                    steady->step_count, loop->first_steady_step);
    struct path peak =
        path_format("of a peak of %.4g TFLOP/s; recomputing does not count", peak_flops / 1e12);
    add(loop, record,
        headline("train.tokens_per_s", steady->tokens / steady->duration_s, "tokens/s",
                 steps.text));
    add(loop, record,
        figure("train.step_time", steady->duration_s / (double)steady->step_count, "s"));
    add(loop, record, figure("train.tflops", flops / 1e12, "TFLOP/s"));
    if (peak_flops > 0) {
        add(loop, record, headline("train.mfu", 100 * flops / peak_flops, "%", peak.text));
    }
    struct measurement energy = headline("train.tokens_per_joule", 0, "tokens/J", NULL);
    if (isnan(job->energy_j)) {
        energy.absence = ABSENCE_UNSUPPORTED;
        energy.detail = "the device has no energy counter that can be read";
    } else if (steady->duration_s < SHORTEST_METERED_S || job->energy_j <= 0) {
        energy.absence = ABSENCE_UNREADABLE;
        energy.detail = "the run was too short for the energy counter";
    } else {
        energy.value = steady->tokens / job->energy_j;
    }
    add(loop, record, energy);
}

static void report_profile(const struct loop *loop, double peak_flops, struct record *record)
{
    const struct steady_state *steady = &loop->steady;
    struct profile_yardsticks yardsticks = {
        .peak_flops = peak_flops,
        .peak_bytes_per_s = loop->venue->device->facts.memory_bytes_per_s,
        .steady_s_per_flop = steady->flops > 0 ? steady->duration_s / steady->flops : 0,
    };
    profile_report(&loop->profile, &yardsticks, loop->venue->subject.name, record);
}

/* A GPU's counters are those of the whole card, so ranks that share one split them. */
static struct rank_figures own_figures(const struct loop *loop, double peak_flops)
{
    const struct steady_state *steady = &loop->steady;
    double sharers = roster_count_sharers(&loop->venue->roster, mesh_rank(loop->venue->mesh));
    return (struct rank_figures){
        .step_count = (double)steady->step_count,
        .duration_s = steady->duration_s,
        .traffic = steady->traffic,
        .energy_j = steady->energy_j / sharers,
        .peak_flops = peak_flops / sharers,
        .peak_memory_bytes = loop->peak_memory_bytes / sharers,
    };
}

/* The ranks' energy and peaks add up, and the memory is that of the fullest. */
static struct rank_figures sum_up(const struct rank_figures *all, int count)
{
    struct rank_figures job = all[0];
    for (int rank = 1; rank < count; rank++) {
        job.energy_j += all[rank].energy_j;
        job.peak_flops = job.peak_flops > 0 && all[rank].peak_flops > 0
                             ? job.peak_flops + all[rank].peak_flops
                             : 0;
        job.peak_memory_bytes = fmax(job.peak_memory_bytes, all[rank].peak_memory_bytes);
    }
    return job;
}

static void report_figures(const struct loop *loop, const struct rank_figures *all, int rank_count,
                           struct record *record)
{
    struct rank_figures job = sum_up(all, rank_count);
    struct measurement diverged = figure("train.diverged", loop->ending == LOOP_DIVERGED, "");
    diverged.detail = loop->ending == LOOP_DIVERGED ? loop->reason.message : NULL;
    add(loop, record, diverged);
    report_losses(loop, record);
    report_totals(loop, record);
    if (loop->steady.step_count > 0) {
        report_speed(loop, &job, record);
    }
    add(loop, record,
        headline("train.peak_memory", job.peak_memory_bytes / GIB, "GiB",
                 rank_count > 1 ? "of the rank with the most" : NULL));
    if (rank_count > 1) {
        rank_report(all, &loop->venue->roster, record);
    }
}

enum status loop_report(const struct loop *loop, double peak_flops, struct record *record,
                        struct error *error)
{
    struct mesh *mesh = loop->venue->mesh;
    int rank_count = mesh_layout(mesh).rank_count;
    struct rank_figures own = own_figures(loop, peak_flops);
    struct rank_figures *all = memory_allocate((size_t)rank_count, sizeof *all);
    enum status status = mesh_gather(mesh, &own, sizeof own, all, error);
    if (status == STATUS_OK && mesh_rank(mesh) == 0) {
        report_figures(loop, all, rank_count, record);
        report_profile(loop, peak_flops, record);
        status = metrics_publish(&loop->metrics, record, venue_run_subject(loop->venue), error);
    }
    free(all);
    return status;
}
