/* The plain compositions of the fused operators. Each takes the arguments of the operation that it
 * is named after, on a compute's stream, and calls only the back end's own tables. */
#pragma once

#include "model/compute.h"

/* plain_layer.c */
enum status plain_norm_forward(struct stream *stream, const struct norm_forward_args *args,
                               struct error *error);
enum status plain_norm_backward(struct stream *stream, const struct norm_backward_args *args,
                                struct error *error);
enum status plain_rotary_forward(struct stream *stream, const struct rotary_forward_args *args,
                                 struct error *error);
enum status plain_rotary_backward(struct stream *stream, const struct rotary_backward_args *args,
                                  struct error *error);
enum status plain_swiglu_forward(struct stream *stream, const struct swiglu_forward_args *args,
                                 struct error *error);
enum status plain_swiglu_backward(struct stream *stream, const struct swiglu_backward_args *args,
                                  struct error *error);
enum status plain_cross_entropy(struct stream *stream, const struct cross_entropy_args *args,
                                struct error *error);

/* plain_sublayer.c */
enum status plain_embed_forward(struct stream *stream, const struct embed_forward_args *args,
                                struct error *error);
enum status plain_embed_backward(struct stream *stream, const struct embed_backward_args *args,
                                 struct error *error);
enum status plain_layer_norm_forward(struct stream *stream,
                                     const struct layer_norm_forward_args *args,
                                     struct error *error);
enum status plain_layer_norm_backward(struct stream *stream,
                                      const struct layer_norm_backward_args *args,
                                      struct error *error);
enum status plain_relu_forward(struct stream *stream, const struct relu_args *args,
                               struct error *error);
enum status plain_relu_backward(struct stream *stream, const struct relu_args *args,
                                struct error *error);

/* plain.c */
enum status plain_adamw(struct stream *stream, const struct adamw_args *args, struct error *error);

/* The rest is what the compositions share. */

/* As many of a tensor's rows as have room for their intermediate values in the scratch. */
struct band {
    size_t first_row;
    size_t row_count;
    size_t rows_after;
    size_t most_rows;
    void *scratch; /* `row_bytes` for each row */
    void *spare;   /* BAND_SPARE_BYTES more */
};

enum {
    BAND_SPARE_BYTES = 4096,
};

/* Fails if the scratch cannot hold one row. Then: `while (band_next(&band)) {...}`. */
enum status band_plan(const struct stream *stream, size_t row_count, size_t row_bytes,
                      struct band *band, struct error *error);
bool band_next(struct band *band);

/* Where the band starts in a matrix, which may be NULL. */
void *band_of(const struct band *band, const void *matrix, size_t stride, enum element_type type);

/* sum = floats + addend, for dense matrices. */
struct addition {
    size_t row_count;
    size_t width;
    float *sum;
    const float *floats;
    const void *addend;
    enum element_type addend_type;
};

enum status plain_add(struct stream *stream, struct addition addition, struct error *error);

enum status plain_cast(struct stream *stream, void *target, enum element_type type,
                       const float *source, size_t count, struct error *error);
