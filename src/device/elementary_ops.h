/* The elementary family: the single steps that only the plain compositions of fused operators need
 * (model/fusion.h). See tensor_ops.h for the rules. */
#pragma once

#include "device/dropout.h"
#include "device/optimizer_ops.h"

enum pointwise_function {
    POINTWISE_ADD,           /* left + right */
    POINTWISE_MULTIPLY,      /* left x right */
    POINTWISE_SILU,          /* silu(left); `right` is not read */
    POINTWISE_SILU_GRADIENT, /* the slope of silu at left, times right */
    POINTWISE_FUNCTION_COUNT,
};

/* `stride` is the elements from one row to the next; with 0, every row is the first. */
struct strided {
    void *elements;
    size_t stride;
};

/* target = function(left, right). The target may be either operand. The width and the strides are
 * those that `check_width` allows. */
struct pointwise_args {
    enum pointwise_function function;
    size_t row_count;
    size_t width;
    enum element_type type; /* of the target and of `left` */
    enum element_type right_type;
    struct strided target;
    struct strided left;
    struct strided right;
};

/* target[i] = source[i] x the dropout's factor for the index i. The two may be the same. */
struct dropout_args {
    enum element_type type;
    size_t count;
    struct dropout dropout;
    void *target;
    const void *source;
};

/* `width`, the vocabulary, may be any number, here and in log_loss_args. */
struct log_softmax_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    const void *logits;
    float *log_probabilities;
};

/* What cross_entropy_args describes, from a log_softmax's output. log_loss sets the losses, and
 * log_loss_gradient the gradient of the logits. */
struct log_loss_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    const float *log_probabilities;
    const int32_t *targets;
    float smoothing;

    float *losses;
    float *smoothed_losses; /* may be NULL */

    const float *weights;
    void *gradient;
};

/* clipped = gradient x adamw_clip_factor(step), and *clipped_step = adamw_step_once_clipped(step).
 */
struct clip_args {
    size_t count;
    const float *gradient;
    const struct adamw_step *step;
    float *clipped;
    struct adamw_step *clipped_step;
};

/* The same step with a clip factor of 1. */
HOST_AND_DEVICE static inline void adamw_step_once_clipped(const struct adamw_step *step,
                                                           struct adamw_step *clipped)
{
    clipped->squared_norm = step->squared_norm;
    clipped->learning_rate = step->learning_rate;
    clipped->first_correction = step->first_correction;
    clipped->second_correction = step->second_correction;
    clipped->largest_norm = INFINITY;
    clipped->gradient_scale = 1;
}

struct elementary_ops {
    enum status (*pointwise)(struct stream *stream, const struct pointwise_args *args,
                             struct error *error);
    enum status (*dropout)(struct stream *stream, const struct dropout_args *args,
                           struct error *error);
    enum status (*log_softmax)(struct stream *stream, const struct log_softmax_args *args,
                               struct error *error);
    enum status (*log_loss)(struct stream *stream, const struct log_loss_args *args,
                            struct error *error);
    enum status (*log_loss_gradient)(struct stream *stream, const struct log_loss_args *args,
                                     struct error *error);
    enum status (*clip)(struct stream *stream, const struct clip_args *args, struct error *error);
};
