/* The tensor family: filling, converting and moving the rows of dense, row-major matrices.
 *
 * In this family and in the layer, sublayer, attention, inference and optimizer families:
 *   - `type` is fp32, bf16 or fp16, and is that of every `void *` in the struct. fp16 overflows to
 *     infinity, and RMSNorm, rotary and SwiGLU do not take it;
 *   - arithmetic is fp32, and a result is rounded to nearest once, when it is stored;
 *   - every pointer is to device memory, and every count is above zero;
 *   - the same arguments give the same bits on the same device: no floating-point atomics. */
#pragma once

#include <stdint.h>

#include "device/element.h"
#include "device/runtime_ops.h"

struct clear_args {
    void *target;
    size_t size_bytes;
};

/* target = scale * source. With one type, the two may be the same. */
struct convert_args {
    void *target;
    enum element_type target_type;
    const void *source;
    enum element_type source_type;
    size_t count;
    float scale;
};

/* Element i is (float)(mean + deviation * random_bell(seed, base_index + i)), then rounded; or
 * the same with random_flat. */
struct initialise_args {
    void *target;
    enum element_type type;
    size_t count;
    uint64_t seed;
    uint64_t base_index;
    float mean;
    float deviation;
    bool is_flat;
};

/* target[i] = source[rows[i]], or zeros where rows[i] is negative. */
struct gather_args {
    void *target;
    enum element_type target_type;
    const void *source;
    enum element_type source_type;
    const int32_t *rows;
    size_t row_count;
    size_t width;
};

/* target[rows[i]] += source[i], for each i in `order`. That lists the rows of the source sorted by
 * rows[i], so that each row of the target has one owner. */
struct scatter_args {
    float *target;
    const float *source;
    const int32_t *rows;
    const int32_t *order;
    size_t row_count;
    size_t width;
};

/* For add_bias, matrix[row] += vector. For sum_rows, its gradient, vector += each matrix[row]. */
struct bias_args {
    enum element_type type;
    void *matrix;
    float *vector;
    size_t row_count;
    size_t width;
};

struct tensor_ops {
    enum status (*clear)(struct stream *stream, const struct clear_args *args, struct error *error);
    enum status (*convert)(struct stream *stream, const struct convert_args *args,
                           struct error *error);
    enum status (*initialise)(struct stream *stream, const struct initialise_args *args,
                              struct error *error);
    enum status (*gather)(struct stream *stream, const struct gather_args *args,
                          struct error *error);
    enum status (*scatter)(struct stream *stream, const struct scatter_args *args,
                           struct error *error);
    enum status (*add_bias)(struct stream *stream, const struct bias_args *args,
                            struct error *error);
    enum status (*sum_rows)(struct stream *stream, const struct bias_args *args,
                            struct error *error);
};
