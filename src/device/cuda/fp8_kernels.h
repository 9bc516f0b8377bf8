/* The launchers of the FP8 family. */
#pragma once

#include "device/cuda/cuda_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "device/fp8_ops.h"

extern const struct fp8_ops cuda_fp8_ops;

/* fp8_cast.cu */
enum status cuda_fp8_cast(struct stream *stream, const struct fp8_cast_args *args,
                          struct error *error);

/* fp8_norm.cu */
enum status cuda_fp8_norm_forward(struct stream *stream, const struct fp8_norm_forward_args *args,
                                  struct error *error);
enum status cuda_fp8_norm_backward(struct stream *stream, const struct fp8_norm_backward_args *args,
                                   struct error *error);

/* fp8_swiglu.cu */
enum status cuda_fp8_swiglu_forward(struct stream *stream,
                                    const struct fp8_swiglu_forward_args *args,
                                    struct error *error);
enum status cuda_fp8_swiglu_backward(struct stream *stream,
                                     const struct fp8_swiglu_backward_args *args,
                                     struct error *error);

#ifdef __cplusplus
}
#endif
