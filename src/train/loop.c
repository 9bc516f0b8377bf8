#include "train/loop.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/durable.h"
#include "train/replicas.h"
#include "train/stop.h"

enum {
    /* The first steps load kernels, make plans and touch memory. */
    MOST_UNSTEADY_STEPS = 3,
    STEPS_BETWEEN_COMPARISONS = 100, /* of replicas */
};

#define SAVE_INTERVAL_S 1800.0

static bool is_going(const struct loop *loop)
{
    return loop->ending == LOOP_FINISHED;
}

static void diverge(struct loop *loop, const char *what, uint64_t step)
{
    loop->ending = LOOP_DIVERGED;
    error_format(&loop->reason, "%s not finite at step %" PRIu64, what, step);
}

static void show_progress(const struct loop *loop)
{
    const struct metrics *metrics = &loop->metrics;
    struct text line = {0};
    double remaining_s = NAN;
    if (loop->is_evaluating) {
        text_format(&line, "evaluating after step %" PRIu64, loop->state.step);
    } else if (loop->step_count == UINT64_MAX) {
        text_format(&line, "step %" PRIu64, loop->state.step + 1);
    } else {
        text_format(&line, "step %" PRIu64 " of %" PRIu64, loop->state.step + 1, loop->step_count);
    }
    if (metrics->step_count > 0) {
        const struct step_metrics *last = &metrics->steps[metrics->step_count - 1];
        const struct steady_state *steady = &loop->steady;
        double step_s = steady->step_count > 0 ? steady->duration_s / (double)steady->step_count
                                               : last->duration_s;
        if (loop->step_count != UINT64_MAX) {
            remaining_s = step_s * (double)(loop->step_count - loop->state.step);
        }
        text_format(&line, ": loss %.4f, %.0f tokens/s", last->work.loss,
                    (double)last->work.tokens / last->duration_s);
    }
    progress_update(loop->progress, text_string(&line), remaining_s);
    text_destroy(&line);
}

/* Its failure unwinds the work in hand; `settle` makes that good. */
enum status loop_heed_signal(struct loop *loop, struct error *error)
{
    int number = 0;
    TRY(stop_agree(loop->workload->compute->mesh, &number, error));
    if (number == 0) {
        return STATUS_OK;
    }
    loop->ending = LOOP_STOPPED;
    error_format(&loop->reason, "stopped by SIG%s after step %" PRIu64, sigabbrev_np(number),
                 loop->state.step);
    return FAIL(error, STATUS_SYSTEM, "%s", loop->reason.message);
}

/* A step on a CPU can outlast a scheduler's patience, so a lone rank does not wait for its end to
 * stop. Several can only stop together, between steps. */
enum status loop_attend(struct loop *loop, struct error *error)
{
    show_progress(loop);
    return loop->workload->compute->mesh == NULL ? loop_heed_signal(loop, error) : STATUS_OK;
}

enum status loop_halt(struct loop *loop, const struct error *reason)
{
    loop->ending = LOOP_STOPPED;
    loop->reason = *reason;
    return STATUS_SYSTEM;
}

static enum status before_block(void *context, size_t layer, bool is_backward, struct error *error)
{
    struct loop *loop = context;
    profile_enter_block(&loop->profile, layer, is_backward);
    return loop_attend(loop, error);
}

static enum status after_block(void *context, size_t layer, bool is_backward, struct error *error)
{
    (void)layer;
    (void)is_backward;
    (void)error;
    const struct loop *loop = context;
    profile_enter_section(&loop->profile, NULL);
    return STATUS_OK;
}

static struct block_hooks hooks_of(struct loop *loop)
{
    return (struct block_hooks){before_block, after_block, loop};
}

/* A stop is no failure, but work may still be on its way. */
static enum status settle(struct loop *loop, enum status status, struct error *error)
{
    return loop->ending == LOOP_STOPPED ? compute_wait(loop->workload->compute, error) : status;
}

/* A step leaves its update running while the host prepares the next, so that one's time starts
 * where its own ended, and holds one update like any other's. Whatever else comes between the two
 * calls this first, which keeps the update's time for the next step, and its own out of it. */
static enum status finish_update(struct loop *loop, struct error *error)
{
    if (!isnan(loop->updating_since_s)) {
        TRY(compute_wait(loop->workload->compute, error));
        loop->update_s = clock_now_s() - loop->updating_since_s;
        loop->updating_since_s = NAN;
    }
    return STATUS_OK;
}

/* The counter is slow to read, so it is read only round what does not count, and in no step's
 * time. */
static enum status pause_meter(struct loop *loop, struct error *error)
{
    if (!isnan(loop->energy_mark_j)) {
        TRY(finish_update(loop, error));
        loop->steady.energy_j += venue_energy_j(loop->venue) - loop->energy_mark_j;
        loop->energy_mark_j = NAN;
    }
    return STATUS_OK;
}

static enum status resume_meter(struct loop *loop, struct error *error)
{
    if (isnan(loop->energy_mark_j) && !isnan(loop->steady.energy_j)) {
        TRY(finish_update(loop, error));
        loop->energy_mark_j = venue_energy_j(loop->venue);
        loop->steady.energy_j = isnan(loop->energy_mark_j) ? NAN : loop->steady.energy_j;
    }
    return STATUS_OK;
}

enum status loop_evaluate(struct loop *loop, struct error *error)
{
    struct evaluation evaluation = {.step = loop->state.step};
    TRY(finish_update(loop, error));
    TRY(pause_meter(loop, error));
    loop->is_evaluating = true;
    enum status status =
        loop->workload->evaluate(loop->workload, hooks_of(loop), &evaluation.work, error);
    loop->is_evaluating = false;
    if (status != STATUS_OK) {
        return settle(loop, status, error);
    }
    if (!isfinite(evaluation.work.loss)) {
        diverge(loop, "the held-out loss is", evaluation.step);
    }
    return metrics_add_evaluation(&loop->metrics, &evaluation, error);
}

static enum status evaluate(struct loop *loop, struct error *error)
{
    const struct metrics *metrics = &loop->metrics;
    size_t count = metrics->evaluation_count;
    bool is_known = count > 0 && metrics->evaluations[count - 1].step == loop->state.step;
    if (loop->workload->evaluate == NULL || is_known || !is_going(loop)) {
        return STATUS_OK;
    }
    TRY(loop_evaluate(loop, error));
    if (metrics->evaluation_count > count) {
        progress_say(loop->progress, "held-out loss after step %" PRIu64 ": %.4f", loop->state.step,
                     metrics->evaluations[count].work.loss);
    }
    return STATUS_OK;
}

static enum status compare_replicas(struct loop *loop, struct error *error)
{
    bool do_agree = true;
    struct error difference;
    if (loop->ending != LOOP_DIVERGED) {
        TRY(replicas_compare(loop->workload, loop->optimizer, &do_agree, &difference, error));
    }
    if (!do_agree) {
        loop->ending = LOOP_DIVERGED;
        error_format(&loop->reason, "the replicas have drifted apart by step %" PRIu64 ": %s",
                     loop->state.step, difference.message);
    }
    return STATUS_OK;
}

enum status loop_check_weights(struct loop *loop, struct error *error)
{
    const struct workload *workload = loop->workload;
    double norm = 0;
    TRY(finish_update(loop, error));
    if (loop->ending != LOOP_DIVERGED && loop->state.step > loop->saved_step) {
        TRY(optimizer_weight_norm(loop->optimizer, workload->compute, workload->parameters, &norm,
                                  error));
    }
    if (!isfinite(norm)) {
        diverge(loop, "the weights are", loop->state.step);
    }
    return compare_replicas(loop, error);
}

enum status loop_save(struct loop *loop, struct error *error)
{
    TRY(finish_update(loop, error));
    TRY(pause_meter(loop, error));
    TRY(loop_check_weights(loop, error));
    if (loop->ending == LOOP_DIVERGED) {
        return STATUS_OK;
    }
    progress_update(loop->progress, "saving a checkpoint", NAN);
    TRY(metrics_flush(&loop->metrics, error));
    if (loop->metrics.writes) {
        TRY(durable_flush(path_join(loop->folder, METRICS_FILE).text, error));
    }
    TRY(checkpoint_save(loop->save_folder, &loop->state, loop->identity, loop->workload,
                        loop->kept_count, error));
    loop->saved_step = loop->state.step;
    loop->saved_s = clock_now_s();
    return STATUS_OK;
}

static enum status save(struct loop *loop, struct error *error)
{
    return loop->state.step == loop->saved_step ? STATUS_OK : loop_save(loop, error);
}

static bool is_steady(const struct loop *loop, uint64_t step)
{
    return step >= loop->first_steady_step && !profile_covers(&loop->profile, step);
}

struct step_clock {
    double started_s;
    bool stands_alone; /* it is timed with its own update, and not with the one before */
};

/* Ranks have business between steps, and a profile is of one step's work. */
static struct step_clock start_step_clock(struct loop *loop, uint64_t step)
{
    double since_s = loop->updating_since_s;
    bool is_first = isnan(loop->update_s);
    loop->updating_since_s = NAN;
    if (is_first || loop->workload->compute->mesh != NULL || profile_covers(&loop->profile, step)) {
        return (struct step_clock){clock_now_s(), true};
    }
    return (struct step_clock){isnan(since_s) ? clock_now_s() - loop->update_s : since_s, false};
}

static enum status stop_step_clock(struct loop *loop, struct step_clock clock, double *duration_s,
                                   struct error *error)
{
    loop->updating_since_s = clock_now_s();
    *duration_s = loop->updating_since_s - clock.started_s;
    if (clock.stands_alone) {
        TRY(finish_update(loop, error));
        *duration_s += loop->update_s;
    }
    return STATUS_OK;
}

static void count_steady(struct steady_state *steady, const struct step_metrics *step)
{
    steady->step_count++;
    steady->tokens += (double)step->work.tokens;
    steady->flops += step->work.flops;
    steady->duration_s += step->duration_s;
}

/* Under a loss scale, a step that overflows loses its batch, and does not count. */
static enum status conclude_step(struct loop *loop, const struct step_metrics *step,
                                 struct cursor cursor, struct error *error)
{
    struct train_state *state = &loop->state;
    if (isfinite(step->gradient_norm)) {
        state->step = step->step;
        state->cursor = cursor;
        loss_scale_note_success(&state->loss_scale, &loop->loss_scale_rules);
    } else if (state->loss_scale.factor == 0) {
        diverge(loop, isfinite(step->work.loss) ? "the gradient is" : "the loss is", step->step);
    } else if (loss_scale_back_off(&state->loss_scale, &loop->loss_scale_rules)) {
        state->cursor = cursor;
        return STATUS_OK;
    } else {
        diverge(loop, "the loss scale has reached its least, and the gradient is", step->step);
    }
    if (is_steady(loop, step->step)) {
        count_steady(&loop->steady, step);
        TRY(mesh_take_traffic(loop->workload->compute->mesh, &loop->steady.traffic, error));
    }
    return metrics_add_step(&loop->metrics, step, error);
}

static enum status take_step(struct loop *loop, struct error *error)
{
    struct workload *workload = loop->workload;
    struct cursor cursor = loop->state.cursor;
    struct step_metrics step = {loop->state.step + 1, cursor.epoch + 1, {0}, NAN, 0, 0};
    step.learning_rate =
        optimizer_learning_rate(&loop->optimizer->settings, step.step, loop->step_count);
    TRY(is_steady(loop, step.step) ? resume_meter(loop, error) : pause_meter(loop, error));
    TRY(profile_begin_step(&loop->profile, step.step, error));
    TRY(mesh_meter_traffic(workload->compute->mesh, workload->compute->stream, error));
    struct step_clock clock = start_step_clock(loop, step.step);
    enum status status = loop_heed_signal(loop, error);
    if (status == STATUS_OK) {
        status = workload->differentiate(workload, &cursor, hooks_of(loop), &step.work, error);
    }
    if (status != STATUS_OK) {
        return settle(loop, status, error);
    }
    if (isfinite(step.work.loss)) {
        profile_enter_section(&loop->profile, "optimizer");
        loop->optimizer->gradient_gain = step.work.gradient_gain;
        TRY(optimizer_update(loop->optimizer, workload->compute, workload->parameters, step.step,
                             step.learning_rate, &step.gradient_norm, error));
    }
    TRY(stop_step_clock(loop, clock, &step.duration_s, error));
    TRY(profile_end_step(&loop->profile, step.duration_s, step.work.flops, error));
    TRY(conclude_step(loop, &step, cursor, error));
    if (step.step % STEPS_BETWEEN_COMPARISONS == 0) {
        TRY(compare_replicas(loop, error));
    }
    if (is_going(loop) && loop->hooks.after_step != NULL) {
        return loop->hooks.after_step(loop->hooks.context, &step, error);
    }
    return STATUS_OK;
}

static bool is_due(uint64_t step, uint64_t interval)
{
    return interval > 0 && step % interval == 0;
}

/* The ranks' clocks differ, so they save once any of them says that it is time. */
static enum status save_if_due(struct loop *loop, struct error *error)
{
    double due_count = is_due(loop->state.step, loop->save_every);
    if (loop->save_every == 0 && loop->saves) {
        due_count = clock_now_s() - loop->saved_s > SAVE_INTERVAL_S;
        TRY(mesh_sum(loop->workload->compute->mesh, &due_count, 1, error));
    }
    return due_count > 0 ? save(loop, error) : STATUS_OK;
}

/* An evaluation comes after the save, so a resumed run starts with any that is due. */
static enum status run_steps(struct loop *loop, struct error *error)
{
    while (is_going(loop) && loop->state.step < loop->step_count) {
        if (loop->state.step == 0 || is_due(loop->state.step, loop->evaluate_every)) {
            TRY(evaluate(loop, error));
        }
        if (is_going(loop)) {
            TRY(take_step(loop, error));
        }
        if (is_going(loop)) {
            TRY(save_if_due(loop, error));
        }
    }
    TRY(pause_meter(loop, error));
    if (loop->ending == LOOP_STOPPED ? loop->saves : loop->saves_at_end) {
        TRY(save(loop, error));
    }
    TRY(loop_check_weights(loop, error));
    return evaluate(loop, error);
}

static enum status run_hooked_steps(struct loop *loop, struct error *error)
{
    TRY(loop->hooks.between_steps(loop->hooks.context, error));
    while (is_going(loop) && loop->state.step < loop->step_count) {
        TRY(take_step(loop, error));
        if (is_going(loop)) {
            TRY(loop->hooks.between_steps(loop->hooks.context, error));
        }
    }
    TRY(pause_meter(loop, error));
    if (loop->ending == LOOP_STOPPED && loop->saves) {
        TRY(save(loop, error));
    }
    return loop_check_weights(loop, error);
}

enum status loop_run(struct loop *loop, struct error *error)
{
    uint64_t left = loop->step_count > loop->state.step ? loop->step_count - loop->state.step : 0;
    uint64_t unsteady = left / 2 < MOST_UNSTEADY_STEPS ? left / 2 : MOST_UNSTEADY_STEPS;
    loop->first_steady_step = loop->state.step + unsteady + 1;
    loop->saved_step = loop->state.step;
    loop->saved_s = clock_now_s();
    loop->energy_mark_j = NAN;
    loop->updating_since_s = NAN;
    loop->update_s = NAN;
    TRY(metrics_open(&loop->metrics, loop->folder, loop->state.step, loop->workload->compute->mesh,
                     error));
    if (loop->saves && loop->metrics.writes) {
        TRY(checkpoint_make_ready(loop->save_folder, loop->state.step, loop->kept_count, error));
    }
    loop->metrics.delay_s = loop->metrics_delay_s;
    TRY(compare_replicas(loop, error));
    TRY(profile_open(&loop->profile, loop->workload->compute, loop->first_steady_step,
                     loop->step_count, error));
    enum status status =
        loop->hooks.between_steps != NULL ? run_hooked_steps(loop, error) : run_steps(loop, error);
    status = profile_finish(&loop->profile, loop->folder, status, error);
    if (status == STATUS_OK) {
        status = metrics_flush(&loop->metrics, error);
    }
    loop->peak_memory_bytes = venue_memory_in_use_bytes(loop->venue);
    progress_clear(loop->progress);
    return status;
}
