#include "train/optimizer.h"

#include <math.h>
#include <string.h>

const char *const schedule_names[] = {"constant", "linear", "cosine", "inverse-sqrt", NULL};

double optimizer_learning_rate(const struct optimizer_settings *settings, uint64_t step,
                               uint64_t step_count)
{
    double done = (double)(step - 1);
    double warm_up = (double)settings->warm_up_steps;
    if (done < warm_up) {
        double rise = settings->learning_rate - settings->first_learning_rate;
        return settings->first_learning_rate + rise * done / warm_up;
    }
    double progress = (done - warm_up) / fmax((double)step_count - warm_up, 1);
    double range = settings->learning_rate - settings->least_learning_rate;
    switch (settings->schedule) {
    case SCHEDULE_LINEAR:
        return settings->least_learning_rate + range * (1 - progress);
    case SCHEDULE_COSINE:
        return settings->least_learning_rate + range * (1 + cos(M_PI * progress)) / 2;
    case SCHEDULE_INVERSE_SQRT:
        return settings->learning_rate * sqrt(warm_up / done);
    default:
        return settings->learning_rate;
    }
}

void optimizer_lay_out(struct optimizer *optimizer, struct arena *arena)
{
    optimizer->step = arena_take(arena, ARENA_OPTIMIZER, 1, sizeof *optimizer->step);
    optimizer->squares = arena_take(arena, ARENA_OPTIMIZER, SECTION_COUNT, sizeof(double));
}

enum status optimizer_sum_sections(struct optimizer *optimizer, struct compute *compute,
                                   const struct parameters *parameters, const float *array,
                                   double sums[SECTION_COUNT], struct error *error)
{
    size_t size_bytes = SECTION_COUNT * sizeof *sums;
    TRY(compute_clear(compute, optimizer->squares, size_bytes, error));
    for (unsigned section = 0; section < SECTION_COUNT; section++) {
        struct stretch stretch = parameters->sections[section];
        if (stretch.length > 0) {
            struct sum_squares_args args = {array + stretch.first, stretch.length,
                                            &optimizer->squares[section]};
            TRY(compute->optimizer->sum_squares(compute->stream, &args, error));
        }
    }
    TRY(compute_copy(compute, compute->host_staging, optimizer->squares, size_bytes, error));
    TRY(compute_wait(compute, error));
    memcpy(sums, compute->host_staging, size_bytes);
    return STATUS_OK;
}

/* Every copy of an element counts for its fraction, so what is not finite on any rank shows. */
static enum status sum_over_ranks(struct optimizer *optimizer, struct compute *compute,
                                  const struct parameters *parameters, const float *array,
                                  double *total, struct error *error)
{
    double sums[SECTION_COUNT];
    TRY(optimizer_sum_sections(optimizer, compute, parameters, array, sums, error));
    *total = 0;
    for (unsigned section = 0; section < SECTION_COUNT; section++) {
        *total += sums[section] / section_copy_count(section, compute->mesh);
    }
    return mesh_sum(compute->mesh, total, 1, error);
}

/* Sends the step to the device, with the gradient's norm. A rank on its own need not wait for it.
 */
static enum status stage_step(struct optimizer *optimizer, struct compute *compute,
                              const struct parameters *parameters, struct adamw_step step,
                              struct error *error)
{
    bool is_alone = mesh_layout(compute->mesh).rank_count == 1;
    struct sum_squares_args args = {parameters->gradients, parameters->state_length,
                                    &optimizer->step->squared_norm};
    if (!is_alone) {
        TRY(sum_over_ranks(optimizer, compute, parameters, parameters->gradients,
                           &step.squared_norm, error));
    }
    *(struct adamw_step *)compute->host_staging = step;
    TRY(compute_copy(compute, optimizer->step, compute->host_staging, sizeof step, error));
    return is_alone ? compute->optimizer->sum_squares(compute->stream, &args, error) : STATUS_OK;
}

static struct adamw_args arguments_for(const struct optimizer *optimizer,
                                       const struct compute *compute,
                                       const struct parameter *parameter)
{
    const struct optimizer_settings *settings = &optimizer->settings;
    bool decays = parameter->kind != PARAMETER_VECTOR || settings->follows_fairseq;
    return (struct adamw_args){
        .master = parameter->master,
        .gradient = parameter->held_gradient,
        .first_moment = parameter->moments[0],
        .second_moment = parameter->moments[1],
        .working = parameter->rounded,
        .working_type = compute->type,
        .count = parameter->held_length,
        .step = optimizer->step,
        .beta1 = settings->beta1,
        .beta2 = settings->beta2,
        .epsilon = (float)settings->epsilon,
        .weight_decay = decays ? (float)settings->weight_decay : 0,
    };
}

static bool continues(const struct adamw_args *run, const struct adamw_args *next)
{
    return next->master == run->master + run->count && next->weight_decay == run->weight_decay &&
           next->working ==
               arena_within(run->working, run->count * element_size(run->working_type));
}

/* Parameters that lie end to end and are treated alike share one launch. */
static enum status update_all(const struct optimizer *optimizer, struct compute *compute,
                              const struct parameters *parameters, struct error *error)
{
    struct adamw_args run = {0};
    for (size_t index = 0; index < parameters->count; index++) {
        if (!parameters->items[index]->is_trainable || parameters->items[index]->held_length == 0) {
            continue;
        }
        struct adamw_args next = arguments_for(optimizer, compute, parameters->items[index]);
        if (run.count == 0) {
            run = next;
        } else if (continues(&run, &next)) {
            run.count += next.count;
        } else {
            TRY(compute->optimizer->adamw(compute->stream, &run, error));
            run = next;
        }
    }
    return run.count > 0 ? compute->optimizer->adamw(compute->stream, &run, error) : STATUS_OK;
}

enum status optimizer_update(struct optimizer *optimizer, struct compute *compute,
                             const struct parameters *parameters, uint64_t step,
                             double learning_rate, double *norm, struct error *error)
{
    const struct optimizer_settings *settings = &optimizer->settings;
    double gain = optimizer->gradient_gain > 0 ? optimizer->gradient_gain : 1;
    double first_correction = 1 - pow(settings->beta1, (double)step);
    double second_correction = 1 - pow(settings->beta2, (double)step);
    if (settings->follows_fairseq) {
        first_correction /= sqrt(second_correction);
        second_correction = 1;
    }
    struct adamw_step factors = {
        .learning_rate = (float)learning_rate,
        .first_correction = (float)first_correction,
        .second_correction = (float)second_correction,
        .largest_norm = settings->largest_norm > 0 ? (float)settings->largest_norm : INFINITY,
        .gradient_scale = (float)(1 / gain),
    };
    TRY(stage_step(optimizer, compute, parameters, factors, error));
    double *squared = compute->host_staging;
    TRY(compute_copy(compute, squared, &optimizer->step->squared_norm, sizeof *squared, error));
    TRY(compute_mark(compute, error));
    TRY(update_all(optimizer, compute, parameters, error));
    TRY(compute_wait_for_mark(compute, error));
    *norm = sqrt(*squared) / gain;
    return STATUS_OK;
}

enum status optimizer_weight_norm(struct optimizer *optimizer, struct compute *compute,
                                  const struct parameters *parameters, double *norm,
                                  struct error *error)
{
    double squared = 0;
    TRY(sum_over_ranks(optimizer, compute, parameters, parameters->masters, &squared, error));
    *norm = sqrt(squared);
    return STATUS_OK;
}
