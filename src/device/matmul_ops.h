/* The matrix product family: plan once for a shape, then run. */
#pragma once

#include "device/element.h"
#include "device/runtime_ops.h"

/* What is done to a product on its way out. A back end may round the product first. */
enum matmul_epilogue {
    EPILOGUE_NONE,
    EPILOGUE_BIAS,      /* adds `bias` to every row */
    EPILOGUE_BIAS_RELU, /* and then takes max(that, 0), in which a NaN may become 0 */
};

/* Several products of one shape, which together can fill a device that one does not. The steps are
 * the elements from each product's operand to the next's; one of 0 shares an input. */
struct matmul_batch {
    size_t count; /* 0 for a single product */
    size_t left_step;
    size_t right_step;
    size_t output_step;
    size_t bias_step;
};

/* output[rows][columns] = left[rows][depth] x right[depth][columns], all row-major. Where a 16-bit
 * output is added to, a GPU may round the product before it adds it, as some of cuBLASLt's
 * kernels do. */
struct matmul_shape {
    size_t rows;
    size_t columns;
    size_t depth;
    enum precision precision; /* decides the type of both inputs */
    enum element_type output_type;
    bool left_transposed;  /* stored as [depth][rows] */
    bool right_transposed; /* stored as [columns][depth], like a linear layer's weight */
    bool accumulate;       /* add to the output instead of replacing it */
    bool may_widen;        /* where the device lacks that precision, compute in fp32 */
    size_t left_stride;    /* elements from one stored row to the next; 0 if there is no gap */
    size_t output_stride;
    enum matmul_epilogue epilogue; /* never with `accumulate` */
    struct matmul_batch batch;

    /* For FP8, whose operands are both stored along the depth. Hopper's tensor cores keep only 14
     * bits of a running sum, unless it is moved to fp32 now and then, which costs some speed. */
    bool left_is_e5m2;
    bool promotes_sums;
};

struct matmul_plan;

/* An input of which half or more is likely to be zero, as after ReLU. A back end may pass over
 * those terms, and an infinity or NaN that meets only them is then not passed on. */
enum matmul_zeros {
    ZEROS_IN_NEITHER,
    ZEROS_IN_LEFT,
    ZEROS_IN_RIGHT,
};

struct matmul_args {
    struct matmul_plan *plan;
    int variant; /* 0 is the library's first choice, which depends on no timing */
    const void *left;
    const void *right;
    void *output;

    /* Nothing has written `right` since before the stream's last copy, so it may be read early. */
    bool right_is_settled;

    enum matmul_zeros zeros;

    const void *bias; /* for an epilogue: [columns], in the output's type */

    /* For FP8: factors of the product, in device memory. A GPU takes NULL for 1. */
    const float *left_scale;
    const float *right_scale;
};

struct matmul_ops {
    /* Fails with STATUS_UNSUPPORTED, and the reason, for a shape that the device has no fast
     * routine for. `variant_count` is the number of algorithms on offer; each gives the same bits
     * every time it runs. */
    enum status (*plan)(struct device *device, const struct matmul_shape *shape,
                        struct matmul_plan **plan, int *variant_count, struct error *error);
    void (*plan_destroy)(struct matmul_plan *plan);
    enum status (*run)(struct stream *stream, const struct matmul_args *args, struct error *error);
};

HOST_AND_DEVICE static inline size_t matmul_batch_count(const struct matmul_shape *shape)
{
    return shape->batch.count > 0 ? shape->batch.count : 1;
}

HOST_AND_DEVICE static inline size_t matmul_left_stride(const struct matmul_shape *shape)
{
    size_t line_length = shape->left_transposed ? shape->rows : shape->depth;
    return shape->left_stride > 0 ? shape->left_stride : line_length;
}

HOST_AND_DEVICE static inline size_t matmul_right_stride(const struct matmul_shape *shape)
{
    return shape->right_transposed ? shape->depth : shape->columns;
}

HOST_AND_DEVICE static inline size_t matmul_output_stride(const struct matmul_shape *shape)
{
    return shape->output_stride > 0 ? shape->output_stride : shape->columns;
}

HOST_AND_DEVICE static inline size_t matmul_left_index(const struct matmul_shape *shape, size_t row,
                                                       size_t step)
{
    size_t stride = matmul_left_stride(shape);
    return shape->left_transposed ? step * stride + row : row * stride + step;
}

HOST_AND_DEVICE static inline size_t matmul_right_index(const struct matmul_shape *shape,
                                                        size_t step, size_t column)
{
    return shape->right_transposed ? column * shape->depth + step : step * shape->columns + column;
}

HOST_AND_DEVICE static inline enum element_type precision_input_type(enum precision precision)
{
    switch (precision) {
    case PRECISION_FP64:
        return ELEMENT_FP64;
    case PRECISION_FP16:
        return ELEMENT_FP16;
    case PRECISION_BF16:
        return ELEMENT_BF16;
    case PRECISION_FP8:
        return ELEMENT_FP8_E4M3;
    case PRECISION_INT8:
        return ELEMENT_INT8;
    default:
        return ELEMENT_FP32;
    }
}

static inline enum element_type matmul_left_type(const struct matmul_shape *shape)
{
    return shape->left_is_e5m2 ? ELEMENT_FP8_E5M2 : precision_input_type(shape->precision);
}
