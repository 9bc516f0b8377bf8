/* The launchers for sequences that are all known to be short. They take arguments that attention.c
 * has checked, and for which the first function holds. */
#pragma once

#include "device/cuda/cuda_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

bool cuda_attention_is_short(const struct attention_forward_args *args);

enum status cuda_attention_short_forward(struct stream *stream,
                                         const struct attention_forward_args *args,
                                         struct error *error);
enum status cuda_attention_short_backward(struct stream *stream,
                                          const struct attention_backward_args *args,
                                          struct error *error);

#ifdef __cplusplus
}
#endif
