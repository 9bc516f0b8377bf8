/* From a point's place in the grid to its command line and its memory plan. */
#include <math.h>
#include <stdlib.h>

#include "base/number.h"
#include "sweep/sweep.h"
#include "tasks/fit.h"

/* What CUDA, cuBLASLt and a stream's workspace hold on a recent card, before any model. */
#define IMAGINED_CONTEXT_BYTES (700.0 * MIB)

/* NCCL's buffers for one communicator, as measured between four ranks on an H200. */
#define IMAGINED_COMMUNICATOR_BYTES (450.0 * MIB)

static double imagine_context_bytes(struct layout layout)
{
    double bytes = IMAGINED_CONTEXT_BYTES;
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        bytes += layout_transmits(&layout, axis) ? IMAGINED_COMMUNICATOR_BYTES : 0;
    }
    return bytes;
}

/* A GPU's budget does not shrink from one survey to the next. The kernels that the sweep has loaded
 * meanwhile are what the reserve is for, and a run is accepted before it loads any. */
static enum status survey_room(const struct sweep *sweep, struct room *room, struct error *error)
{
    const struct compute *compute = sweep->job->compute;
    bool is_cpu = compute_is_cpu(compute);
    double earlier_budget_bytes = is_cpu ? 0 : room->budget_bytes;
    *room = (struct room){INFINITY, imagine_context_bytes(mesh_layout(compute->mesh)), INFINITY};
    if (sweep->imagined.name == NULL) {
        size_t budget_bytes = 0;
        TRY(fit_budget(compute, &budget_bytes, error));
        room->capacity_bytes =
            (double)(is_cpu ? budget_bytes : compute->device->facts.memory_bytes);
        room->context_bytes = is_cpu ? 0 : venue_memory_in_use_bytes(sweep->job->venue);
        room->budget_bytes = (double)budget_bytes;
    }
    double limit_bytes = (double)sweep->settings->memory_bytes;
    if (limit_bytes > 0) {
        double kept_bytes = room->context_bytes + (is_cpu ? 0 : (double)GPU_RESERVE_BYTES);
        room->capacity_bytes = fmin(room->capacity_bytes, limit_bytes);
        room->budget_bytes = fmin(room->budget_bytes, fmax(limit_bytes - kept_bytes, 0));
    }
    room->budget_bytes = fmax(room->budget_bytes, earlier_budget_bytes);
    return STATUS_OK;
}

static const char *find_obstacle(struct sweep *sweep, const struct point *point)
{
    const struct band *band = point->band;
    if (point->lacks_memory) {
        double excess_bytes = (double)point->plan.used_bytes - point->room.budget_bytes;
        return pool_format(&sweep->pool, "does not fit: %s GiB too large",
                           number_show(excess_bytes / GIB).text);
    }
    if (!band->is_drawn && !band->lengths->is_synthetic && point->batch > band->count) {
        return pool_format(&sweep->pool, "the data has only %zu samples", band->count);
    }
    return NULL;
}

enum status point_declare(struct sweep *sweep, struct point *point, struct error *error)
{
    TRY(sweep->command.kind->declare(sweep->job, point->line.settings, point->band, &point->plan,
                                     error));
    TRY(survey_room(sweep, &point->room, error));
    point->precision = sweep->job->compute->precision;
    point->lacks_memory = (double)point->plan.used_bytes > point->room.budget_bytes;
    point->obstacle = find_obstacle(sweep, point);
    return STATUS_OK;
}

static void spell_layout(const struct layout *layout, json_object *flags)
{
    json_set_number(flags, "tp", layout->tensor > 1 ? (double)layout->tensor : NAN);
    json_set_number(flags, "cp", layout->context > 1 ? (double)layout->context : NAN);
    json_set_number(flags, "fsdp", layout->shard > 1 ? (double)layout->shard : NAN);
}

enum status point_plan(struct sweep *sweep, struct point *point, struct error *error)
{
    const struct job_kind *kind = sweep->command.kind;
    point->peak_bytes = NAN;
    json_object *flags = json_object_new_object();
    json_merge(flags, point->variant->flags);
    kind->spell(&(struct batch_shape){point->band, point->batch, point->pass_batch}, flags);
    spell_layout(&point->layout, flags);
    enum status status = command_line_parse(&sweep->command, flags, &point->line, error);
    json_object_put(flags);
    if (status == STATUS_OK) {
        status = point_declare(sweep, point, error);
        kind->release(sweep->job);
    }
    return status;
}

double point_planned_bytes(const struct point *point)
{
    return (double)point->plan.used_bytes + point->room.context_bytes;
}

void point_destroy(struct point *point)
{
    command_line_destroy(&point->line);
    free(point->steps);
    *point = (struct point){0};
}
