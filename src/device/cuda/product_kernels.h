/* The launchers of Hopper's own products (product.cuh). */
#pragma once

#include "device/cuda/cuda_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "device/fused_product_ops.h"

extern const struct fused_product_ops cuda_fused_product_ops;

/* product_swiglu.cu */
enum status cuda_swiglu_product_forward(struct stream *stream,
                                        const struct swiglu_product_args *args,
                                        struct error *error);
enum status cuda_swiglu_product_backward(struct stream *stream,
                                         const struct swiglu_product_args *args,
                                         struct error *error);

/* product_loss.cu */
bool cuda_has_room_for_loss(const struct fused_product_shape *shape);
enum status cuda_loss_product(struct stream *stream, const struct loss_product_args *args,
                              struct error *error);

/* rows.cu */
enum status cuda_scale_rows(struct stream *stream, const struct scale_rows_args *args,
                            struct error *error);

#ifdef __cplusplus
}
#endif
