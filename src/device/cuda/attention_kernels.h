/* The launchers behind the attention table. Each takes arguments that attention.c has checked,
 * on the current device, and may overwrite the stream's workspace. */
#pragma once

#include "device/cuda/cuda_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

/* On tensor cores, for bf16 and fp16. The query gradient leaves in `scratch` what the key gradient
 * reads, and the key gradient sets the value gradient too. */
enum status cuda_attention_forward(struct cuda_stream *stream,
                                   const struct attention_forward_args *args, struct error *error);
enum status cuda_attention_query_gradient(struct cuda_stream *stream,
                                          const struct attention_backward_args *args,
                                          struct error *error);
enum status cuda_attention_key_gradient(struct cuda_stream *stream,
                                        const struct attention_backward_args *args,
                                        struct error *error);

/* With sm_90a's instructions, for the arguments that suit them. The backward pass needs
 * `query_sums`. */
bool cuda_attention_suits_hopper(const struct attention_forward_args *args);
enum status cuda_attention_hopper_forward(struct cuda_stream *stream,
                                          const struct attention_forward_args *args,
                                          struct error *error);
enum status cuda_attention_hopper_backward(struct cuda_stream *stream,
                                           const struct attention_backward_args *args,
                                           struct error *error);

enum status cuda_attention_fp32_forward(struct cuda_stream *stream,
                                        const struct attention_forward_args *args,
                                        struct error *error);
enum status cuda_attention_fp32_backward(struct cuda_stream *stream,
                                         const struct attention_backward_args *args,
                                         struct error *error);

#ifdef __cplusplus
}
#endif
