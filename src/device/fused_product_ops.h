/* The fused product family: bf16 products whose results pass through the next operation of the
 * layer family while they are still in fp32, and never reach memory in between. See tensor_ops.h
 * for the rules. It is optional: a product and then that operation give the same, to rounding. */
#pragma once

#include "device/tensor_ops.h"

enum {
    FUSED_PRODUCT_STEP = 64, /* widths and depths are multiples of it */
};

/* The input is [row_count][depth]. */
struct fused_product_shape {
    size_t row_count;
    size_t width;
    size_t depth;
};

/* Forward, gated = input x weight', and activated = silu(gate) * value.
 * Backward, input x weight is the gradient of `activated`. Then `gated` is replaced by its own
 * gradient, and `activated` is rebuilt. */
struct swiglu_product_args {
    struct fused_product_shape shape;
    const void *input;
    const void *weight; /* forward [2 x width][depth], and backward [depth][width] */
    void *gated;        /* a row is `width` gates and then `width` values */
    void *activated;    /* [row_count][width] */
};

/* What cross_entropy_args describes, for logits = input x weight', and without smoothing. A row's
 * softmax is not known until all of it has been written, so its gradient is left in two parts:
 * factors[row] * terms[row][column]. Terms are below 2^80. */
struct loss_product_args {
    struct fused_product_shape shape;
    const void *input;
    const void *weight; /* [width][depth] */
    const int32_t *targets;
    const float *weights; /* NULL for the losses alone; the last two are then not written */
    float *losses;
    void *terms;
    float *factors;
};

/* matrix[row] *= factors[row], in bf16. */
struct scale_rows_args {
    size_t row_count;
    size_t width;
    void *matrix;
    const float *factors;
};

struct fused_product_ops {
    /* Whether the device takes this shape, and is the faster for it. One that is refused only for
     * its few rows still gives the right answer. */
    bool (*suits)(const struct device *device, const struct fused_product_shape *shape);

    enum status (*swiglu_product_forward)(struct stream *stream,
                                          const struct swiglu_product_args *args,
                                          struct error *error);
    enum status (*swiglu_product_backward)(struct stream *stream,
                                           const struct swiglu_product_args *args,
                                           struct error *error);
    enum status (*loss_product)(struct stream *stream, const struct loss_product_args *args,
                                struct error *error);
    enum status (*scale_rows)(struct stream *stream, const struct scale_rows_args *args,
                              struct error *error);
};
