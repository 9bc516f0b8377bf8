/* The FP8 family: making the operands of FP8 products. See tensor_ops.h for the rules.
 *
 * An operand has one scale, which follows from its own largest magnitude. So nothing saturates,
 * and a result depends on no earlier step: there is no history to warm up, or to save.
 *
 * The largest magnitude is known only once every value has been made. So a back end may write the
 * codes by the scale that it finds in place, and write them again if that turns out to be wrong.
 * Scales come in coarse steps, so a tensor that keeps its place seldom needs that.
 *
 * What is not fp32 or FP8 here is bf16. Row counts and widths are multiples of FP8_STEP. */
#pragma once

#include <math.h>

#include "device/layer_ops.h"

enum {
    FP8_STEP = 16,
    FP8_LEAST_EXPONENT = -96, /* of a scale */
};

/* value = code * *scale. Products take only operands that are stored along their depth, and the
 * three products of a layer sum over different sides, so a matrix may be written both ways. */
struct fp8_matrix {
    enum element_type type; /* E4M3, or E5M2 for a gradient */
    void *by_rows;          /* [row_count][width]; either of these two may be NULL */
    void *by_columns;       /* [width][row_count] */
    float *scale;           /* whatever it holds before changes only the time that is taken */
};

/* The least power of 2 that brings `largest` within E4M3, or of 256 within E5M2, which has 15 more
 * binades to spare. It is NaN unless `largest` is finite, and so then is every product. */
HOST_AND_DEVICE static inline float fp8_scale_for(float largest, enum element_type type)
{
    if (!(largest < INFINITY)) {
        return NAN;
    }
    bool is_wide = type == ELEMENT_FP8_E5M2;
    int exponent = 0;
    float fraction = frexpf(largest, &exponent);
    /* The largest codes stand for 0.875 x 2^16 and 0.875 x 2^9. */
    int rise = exponent + (fraction > 0.875F ? 1 : 0) - (is_wide ? 16 : 9) - FP8_LEAST_EXPONENT;
    int step = is_wide ? 8 : 1;
    int step_count = largest > 0 && rise > 0 ? (rise + step - 1) / step : 0;
    return ldexpf(1, FP8_LEAST_EXPONENT + step_count * step);
}

struct fp8_cast_args {
    size_t row_count;
    size_t width;
    const void *source;
    struct fp8_matrix target;
};

/* The rest are the layer family's operations, with results in FP8 that were never bf16. */

/* output = the stored `normalised` * weight, so that and `scales` are required. The norm's own
 * `output` is scratch. */
struct fp8_norm_forward_args {
    struct norm_forward_args norm;
    struct fp8_matrix output;
};

/* The norm has no `branch_gradient` of its own, and no `output`. */
struct fp8_norm_backward_args {
    struct norm_backward_args norm;
    struct fp8_matrix branch_gradient;
};

struct fp8_swiglu_forward_args {
    size_t row_count;
    size_t width;
    const void *input;
    struct fp8_matrix output;
};

struct fp8_swiglu_backward_args {
    size_t row_count;
    size_t width;
    const void *input;
    const void *output_gradient;
    struct fp8_matrix input_gradient;
    struct fp8_matrix output; /* rebuilt by the scale that the forward operation left */
};

struct fp8_ops {
    enum status (*fp8_cast)(struct stream *stream, const struct fp8_cast_args *args,
                            struct error *error);
    enum status (*fp8_norm_forward)(struct stream *stream, const struct fp8_norm_forward_args *args,
                                    struct error *error);
    enum status (*fp8_norm_backward)(struct stream *stream,
                                     const struct fp8_norm_backward_args *args,
                                     struct error *error);
    enum status (*fp8_swiglu_forward)(struct stream *stream,
                                      const struct fp8_swiglu_forward_args *args,
                                      struct error *error);
    enum status (*fp8_swiglu_backward)(struct stream *stream,
                                       const struct fp8_swiglu_backward_args *args,
                                       struct error *error);
};
