/* The launchers of the tensor, layer, sublayer and inference families, which kernels.c gathers into
 * tables. */
#pragma once

#include "device/cuda/cuda_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum status cuda_check_width(const struct device *device, size_t width, struct error *error);

/* elements.cu */
enum status cuda_convert(struct stream *stream, const struct convert_args *args,
                         struct error *error);
enum status cuda_initialise(struct stream *stream, const struct initialise_args *args,
                            struct error *error);

/* rows.cu */
enum status cuda_gather(struct stream *stream, const struct gather_args *args, struct error *error);
enum status cuda_scatter(struct stream *stream, const struct scatter_args *args,
                         struct error *error);

/* bias.cu */
enum status cuda_add_bias(struct stream *stream, const struct bias_args *args, struct error *error);
enum status cuda_sum_rows(struct stream *stream, const struct bias_args *args, struct error *error);

/* The second kernel of a sum over rows: totals += each of the `row_count` rows of `partial_sums`,
 * in a fixed order. It is shaped for up to a thousand or so. */
enum status cuda_add_partial_sums(struct stream *stream, float *totals, const float *partial_sums,
                                  size_t row_count, size_t width, struct error *error);

/* norm.cu */
enum status cuda_norm_forward(struct stream *stream, const struct norm_forward_args *args,
                              struct error *error);
enum status cuda_norm_backward(struct stream *stream, const struct norm_backward_args *args,
                               struct error *error);

/* rotary.cu */
enum status cuda_rotary_forward(struct stream *stream, const struct rotary_forward_args *args,
                                struct error *error);
enum status cuda_rotary_backward(struct stream *stream, const struct rotary_backward_args *args,
                                 struct error *error);

/* swiglu.cu */
enum status cuda_swiglu_forward(struct stream *stream, const struct swiglu_forward_args *args,
                                struct error *error);
enum status cuda_swiglu_backward(struct stream *stream, const struct swiglu_backward_args *args,
                                 struct error *error);

/* cross_entropy.cu */
enum status cuda_cross_entropy(struct stream *stream, const struct cross_entropy_args *args,
                               struct error *error);

/* embed.cu */
enum status cuda_embed_forward(struct stream *stream, const struct embed_forward_args *args,
                               struct error *error);
enum status cuda_embed_backward(struct stream *stream, const struct embed_backward_args *args,
                                struct error *error);

/* layer_norm.cu */
enum status cuda_layer_norm_forward(struct stream *stream,
                                    const struct layer_norm_forward_args *args,
                                    struct error *error);
enum status cuda_layer_norm_backward(struct stream *stream,
                                     const struct layer_norm_backward_args *args,
                                     struct error *error);

/* sum_columns.cu */
enum status cuda_sum_columns(struct stream *stream, const struct sum_columns_args *args,
                             struct error *error);

/* relu.cu */
enum status cuda_relu_forward(struct stream *stream, const struct relu_args *args,
                              struct error *error);
enum status cuda_relu_backward(struct stream *stream, const struct relu_args *args,
                               struct error *error);

/* gelu.cu */
enum status cuda_gelu_forward(struct stream *stream, const struct gelu_args *args,
                              struct error *error);
enum status cuda_gelu_backward(struct stream *stream, const struct gelu_args *args,
                               struct error *error);

/* best_logits.cu */
enum status cuda_best_logits(struct stream *stream, const struct best_logits_args *args,
                             struct error *error);

/* paged_cache.cu */
enum status cuda_check_paged_cache(const struct device *device, const struct paged_cache *cache,
                                   struct error *error);
enum status cuda_store_paged(struct stream *stream, const struct paged_store_args *args,
                             struct error *error);
enum status cuda_attend_paged(struct stream *stream, const struct paged_attention_args *args,
                              struct error *error);

/* sample.cu */
enum status cuda_sample(struct stream *stream, const struct sample_args *args, struct error *error);
enum status cuda_feed(struct stream *stream, const struct feed_args *args, struct error *error);

/* few_rows.cu, which matmul.c puts ahead of cuBLASLt for the shapes that it takes. */
bool cuda_has_few_rows(const struct matmul_shape *shape);
enum status cuda_multiply_few_rows(struct stream *stream, const struct matmul_shape *shape,
                                   const struct matmul_args *args, struct error *error);

#ifdef __cplusplus
}
#endif
