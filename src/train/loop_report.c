/* What every kind of training reports. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "train/loop.h"

/* The energy counter moves about ten times a second. */
#define SHORTEST_METERED_S 2.0

static void add(const struct loop *loop, struct record *record, struct measurement measurement)
{
    measurement.subject = loop->venue->subject.name;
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

static void report_speed(const struct loop *loop, double peak_flops, struct record *record)
{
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
    if (isnan(steady->energy_j)) {
        energy.absence = ABSENCE_UNSUPPORTED;
        energy.detail = "the device has no energy counter that can be read";
    } else if (steady->duration_s < SHORTEST_METERED_S || steady->energy_j <= 0) {
        energy.absence = ABSENCE_UNREADABLE;
        energy.detail = "the run was too short for the energy counter";
    } else {
        energy.value = steady->tokens / steady->energy_j;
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

enum status loop_report(const struct loop *loop, double peak_flops, struct record *record,
                        struct error *error)
{
    struct measurement diverged = figure("train.diverged", loop->ending == LOOP_DIVERGED, "");
    diverged.detail = loop->ending == LOOP_DIVERGED ? loop->reason.message : NULL;
    add(loop, record, diverged);
    report_losses(loop, record);
    report_totals(loop, record);
    if (loop->steady.step_count > 0) {
        report_speed(loop, peak_flops, record);
    }
    add(loop, record, headline("train.peak_memory", loop->peak_memory_bytes / GIB, "GiB", NULL));
    report_profile(loop, peak_flops, record);
    return metrics_publish(&loop->metrics, record, loop->venue->subject.name, error);
}
