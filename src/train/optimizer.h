/* AdamW on fp32 master weights, with clipping, and the schedules of its learning rate. */
#pragma once

#include "model/parameters.h"

enum schedule_kind {
    SCHEDULE_CONSTANT,
    SCHEDULE_LINEAR,
    SCHEDULE_COSINE,
    SCHEDULE_INVERSE_SQRT,
};

/* As --schedule spells them; NULL-terminated. */
extern const char *const schedule_names[];

struct optimizer_settings {
    double learning_rate;
    double least_learning_rate; /* where the linear and cosine schedules end */
    int schedule;               /* an enum schedule_kind */
    uint64_t warm_up_steps;
    double first_learning_rate; /* where the warm-up starts */
    double beta1;
    double beta2;
    double epsilon;
    double weight_decay;
    double largest_norm; /* 0 for no clipping */

    /* fairseq's Adam decays norms and biases too, and adds epsilon to the root of the second moment
     * before that is corrected for its bias. */
    bool follows_fairseq;
};

struct optimizer {
    struct optimizer_settings settings;
    double gradient_gain;    /* of the next update, which divides by it: see struct work */
    struct adamw_step *step; /* on the device, like the next */
    double *squares;         /* a sum for each section of the state */
};

/* Of step `step` of `step_count`, counted from 1. As in transformers, a warm-up's first step has
 * its first rate, and a decay would reach its end on the step after the last. */
double optimizer_learning_rate(const struct optimizer_settings *settings, uint64_t step,
                               uint64_t step_count);

void optimizer_lay_out(struct optimizer *optimizer, struct arena *arena);

/* Every rank calls the next two, and gets the same norm, of the whole model. */

/* Waits for the gradient's norm before clipping, and leaves the update running, so that the host
 * can prepare the next step meanwhile. If the norm is not finite, nothing changes on any rank. */
enum status optimizer_update(struct optimizer *optimizer, struct compute *compute,
                             const struct parameters *parameters, uint64_t step,
                             double learning_rate, double *norm, struct error *error);

/* The norm of the trainable weights, which shows whether they are all finite. */
enum status optimizer_weight_norm(struct optimizer *optimizer, struct compute *compute,
                                  const struct parameters *parameters, double *norm,
                                  struct error *error);

/* Waits, and gives the sum of squares of each section of one of this rank's state arrays. */
enum status optimizer_sum_sections(struct optimizer *optimizer, struct compute *compute,
                                   const struct parameters *parameters, const float *array,
                                   double sums[SECTION_COUNT], struct error *error);
