/* What each operation must do at least, as an activity for the timeline.
 *
 * Bytes count each tensor once for reading and once for writing, and leave out vectors. FLOPs are
 * those of the products that run, a batch's tail and any recomputing included. */
#pragma once

#include "device/fp8_ops.h"
#include "device/fused_product_ops.h"
#include "device/timeline.h"

struct activity cost_of_matmul(const struct matmul_shape *shape);

struct activity cost_of_clear(const struct clear_args *args);
struct activity cost_of_convert(const struct convert_args *args);
struct activity cost_of_initialise(const struct initialise_args *args);
struct activity cost_of_gather(const struct gather_args *args);
struct activity cost_of_scatter(const struct scatter_args *args);
struct activity cost_of_add_bias(const struct bias_args *args);
struct activity cost_of_sum_rows(const struct bias_args *args);

struct activity cost_of_norm_forward(const struct norm_forward_args *args);
struct activity cost_of_norm_backward(const struct norm_backward_args *args);
struct activity cost_of_rotary_forward(const struct rotary_forward_args *args);
struct activity cost_of_rotary_backward(const struct rotary_backward_args *args);
struct activity cost_of_swiglu_forward(const struct swiglu_forward_args *args);
struct activity cost_of_swiglu_backward(const struct swiglu_backward_args *args);
struct activity cost_of_cross_entropy(const struct cross_entropy_args *args);

struct activity cost_of_fp8_cast(const struct fp8_cast_args *args);
struct activity cost_of_fp8_norm_forward(const struct fp8_norm_forward_args *args);
struct activity cost_of_fp8_norm_backward(const struct fp8_norm_backward_args *args);
struct activity cost_of_fp8_swiglu_forward(const struct fp8_swiglu_forward_args *args);
struct activity cost_of_fp8_swiglu_backward(const struct fp8_swiglu_backward_args *args);

struct activity cost_of_embed_forward(const struct embed_forward_args *args);
struct activity cost_of_embed_backward(const struct embed_backward_args *args);
struct activity cost_of_layer_norm_forward(const struct layer_norm_forward_args *args);
struct activity cost_of_layer_norm_backward(const struct layer_norm_backward_args *args);
struct activity cost_of_relu_forward(const struct relu_args *args);
struct activity cost_of_relu_backward(const struct relu_args *args);
struct activity cost_of_sum_columns(const struct sum_columns_args *args);
struct activity cost_of_gelu_forward(const struct gelu_args *args);
struct activity cost_of_gelu_backward(const struct gelu_args *args);
struct activity cost_of_best_logits(const struct best_logits_args *args);

/* The work of these depends on lengths that only the device has, so they are only named. */
struct activity cost_of_feed(const struct feed_args *args);
struct activity cost_of_store(const struct paged_store_args *args);
struct activity cost_of_attend(const struct paged_attention_args *args);

struct activity cost_of_sample(const struct sample_args *args);

struct activity cost_of_swiglu_product_forward(const struct swiglu_product_args *args);
struct activity cost_of_swiglu_product_backward(const struct swiglu_product_args *args);
struct activity cost_of_loss_product(const struct loss_product_args *args);
struct activity cost_of_scale_rows(const struct scale_rows_args *args);

struct activity cost_of_sum_squares(const struct sum_squares_args *args);
struct activity cost_of_adamw(const struct adamw_args *args);

/* `pairs` are of a query and a key that it sees. The backward pass has five products to the forward
 * one's two, since it makes the scores again. */
struct activity cost_of_attention_forward(const struct attention_forward_args *args, double pairs);
struct activity cost_of_attention_backward(const struct attention_forward_args *args, double pairs);
