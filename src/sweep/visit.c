/* One visit to a point: the training loop, with hooks that decide when it has done enough. */
#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "sweep/sweep.h"

/* For the loop's own log, which the next visit would overwrite. */
#define SCRATCH_FOLDER ".visit"

/* No step's time depends on it, and random weights bear it without a warm-up. */
#define LEARNING_RATE 1e-5
#define DWARFING_RATE 1.0

/* How long a phase lasts where the user has not said. */
struct habit {
    size_t fewest_steps;
    double shortest_s;
};

static const struct habit warming_habit = {1, 0.1};
static const struct habit timing_habit = {3, 0.5};

struct visit {
    struct sweep *sweep;
    struct point *point;
    struct stint stint;
    struct loop loop;
    struct cursor cursor; /* of the step being taken */

    bool is_timing;
    size_t step_count; /* these two are of the phase so far */
    double duration_s;
};

static bool has_done(const struct visit *visit, int64_t step_count, struct habit habit)
{
    if (step_count >= 0) {
        return visit->step_count >= (size_t)step_count;
    }
    return visit->step_count >= habit.fewest_steps && visit->duration_s >= habit.shortest_s;
}

/* The timed steps go back over the samples of the untimed ones, whose shapes have plans by then. */
static enum status between_steps(void *context, struct error *error)
{
    (void)error;
    struct visit *visit = context;
    struct train_state *state = &visit->loop.state;
    if (!visit->is_timing && has_done(visit, visit->stint.untimed_steps, warming_habit)) {
        visit->is_timing = true;
        visit->step_count = 0;
        visit->duration_s = 0;
    }
    bool is_probe = visit->stint.update_norm != NULL;
    if (is_probe && (int64_t)visit->step_count + 1 == visit->stint.steps) {
        visit->loop.optimizer->settings.learning_rate = DWARFING_RATE;
    }
    if (visit->step_count == 0 || is_probe) {
        state->cursor = visit->point->cursor;
    } else if (visit->point->band->is_drawn) {
        state->cursor.epoch = 0;
    }
    if (visit->is_timing && has_done(visit, visit->stint.steps, timing_habit)) {
        visit->loop.step_count = state->step;
    }
    visit->cursor = state->cursor;
    return STATUS_OK;
}

/* A step that overflows its loss scale makes no update, and so is quicker than a real one. */
static enum status after_step(void *context, const struct step_metrics *step, struct error *error)
{
    (void)error;
    struct visit *visit = context;
    struct sweep *sweep = visit->sweep;
    if (!isfinite(step->gradient_norm)) {
        return STATUS_OK;
    }
    visit->step_count++;
    visit->duration_s += step->duration_s;
    if (visit->is_timing) {
        struct timed_step timed = {visit->stint.round, *step,
                                   sweep->command.kind->inspect(sweep->job, visit->cursor)};
        APPEND(visit->point->steps, visit->point->step_count, timed);
    }
    return STATUS_OK;
}

/* On a CPU it is what this process holds now, since its peak would be that of an earlier point. */
static double memory_in_use_bytes(const struct job *job)
{
    if (!compute_is_cpu(job->compute)) {
        return venue_memory_in_use_bytes(job->venue);
    }
    struct text contents = {0};
    struct strings pages = {0};
    struct error unreadable;
    if (file_read("/proc/self/statm", KIB, &contents, &unreadable) == STATUS_OK) {
        strings_split(&pages, text_string(&contents), " ");
    }
    double resident = pages.count > 1 ? strtod(pages.items[1], NULL) : NAN;
    strings_destroy(&pages);
    text_destroy(&contents);
    return resident * (double)sysconf(_SC_PAGESIZE);
}

static enum status take_steps(struct visit *visit, struct error *error)
{
    struct loop *loop = &visit->loop;
    struct point *point = visit->point;
    struct optimizer_settings *settings = &loop->optimizer->settings;
    settings->learning_rate = LEARNING_RATE;
    settings->schedule = SCHEDULE_CONSTANT;
    settings->warm_up_steps = 0;
    TRY(folder_create(loop->folder, error));
    TRY(loop_run(loop, error));
    if (loop->ending == LOOP_STOPPED) {
        return FAIL(error, STATUS_SYSTEM, "%s", loop->reason.message);
    }
    if (loop->ending == LOOP_DIVERGED) {
        point->divergence = pool_copy(&visit->sweep->pool, loop->reason.message);
        point->obstacle = "it diverged";
    }
    /* Every round takes the same draws, so that rounds differ by nothing but noise. */
    if (!point->band->is_drawn) {
        point->cursor = loop->state.cursor;
    }
    if (visit->stint.update_norm == NULL) {
        return STATUS_OK;
    }
    return optimizer_weight_norm(loop->optimizer, loop->workload->compute,
                                 loop->workload->parameters, visit->stint.update_norm, error);
}

static enum status allocate_and_step(struct visit *visit, struct error *error)
{
    struct sweep *sweep = visit->sweep;
    struct point *point = visit->point;
    malloc_trim(0);
    double before_bytes = compute_is_cpu(sweep->job->compute) ? memory_in_use_bytes(sweep->job) : 0;
    enum status status = sweep->command.kind->allocate(sweep->job, &visit->loop, error);
    if (status == STATUS_OK) {
        status = take_steps(visit, error);
    }
    if (status == STATUS_NO_MEMORY) {
        point->obstacle = "does not fit: the device refused its memory";
        point->lacks_memory = true;
        return STATUS_OK;
    }
    TRY(status);
    point->peak_bytes = fmax(point->peak_bytes, memory_in_use_bytes(sweep->job) - before_bytes);
    sweep_look_for_others(sweep);
    return STATUS_OK;
}

enum status point_visit(struct sweep *sweep, struct point *point, struct stint stint,
                        struct error *error)
{
    struct path folder = path_join(sweep->folder, SCRATCH_FOLDER);
    struct progress unseen = {.is_muted = true};
    struct visit visit = {.sweep = sweep, .point = point, .stint = stint};
    visit.loop = (struct loop){
        .venue = sweep->job->venue,
        .progress = &unseen,
        .folder = folder.text,
        .step_count = UINT64_MAX,
        .metrics_delay_s = INFINITY,
        .hooks = {.after_step = after_step, .between_steps = between_steps, .context = &visit},
    };
    enum status status = point_declare(sweep, point, error);
    if (status == STATUS_OK && point->obstacle == NULL) {
        status = allocate_and_step(&visit, error);
    }
    metrics_destroy(&visit.loop.metrics);
    sweep->command.kind->release(sweep->job);
    folder_remove(folder.text);
    return status;
}
