/* The attention table: checks the arguments, and picks the kernels for their type.
 *
 * No kernel stores the scores. The forward pass keeps a running softmax, and the backward pass
 * computes them again from `log_sums` (Dao, "FlashAttention-2", 2023). With P the softmax of the
 * scaled scores, F dropout's factors, and d for a gradient:
 *
 *     O = (F * P) V       delta = rowsum(dO * O)     dS = P * (F * (dO V^T) - delta)
 *     dQ = scale dS K     dK = scale dS^T Q          dV = (F * P)^T dO
 *
 * One backward kernel owns rows of dQ, and another rows of dK and dV. That takes seven matrix
 * products where five would do, but each sum has one owner and one order, and so the same bits.
 * On sm_90a one kernel does it in five, and its blocks take turns (attention_hopper_backward.cu).
 */
#include <stdint.h>

#include "device/cuda/attention_kernels.h"
#include "device/cuda/attention_short.h"

enum {
    ALIGNMENT_BYTES = 16, /* the kernels move this much at a time */
};

static enum status check(const struct device *device, const struct attention_shape *shape,
                         struct error *error)
{
    (void)device;
    if (shape->type != ELEMENT_BF16 && shape->type != ELEMENT_FP16 && shape->type != ELEMENT_FP32) {
        return FAIL(error, STATUS_UNSUPPORTED, "attention on a GPU takes only bf16, fp16 or fp32");
    }
    if (shape->head_size != 32 && shape->head_size != 64 && shape->head_size != 128) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "attention on a GPU takes heads of size 32, 64 or 128, not %zu; "
                    "try --device cpu",
                    shape->head_size);
    }
    if (shape->key_heads == 0 || shape->query_heads == 0 ||
        shape->query_heads % shape->key_heads != 0) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "attention cannot share %zu key heads evenly among %zu query heads",
                    shape->key_heads, shape->query_heads);
    }
    return STATUS_OK;
}

static enum status check_alignment(struct heads heads, enum element_type type, const char *name,
                                   struct error *error)
{
    if ((uintptr_t)heads.elements % ALIGNMENT_BYTES != 0 ||
        heads.stride * element_size(type) % ALIGNMENT_BYTES != 0) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "attention on a GPU needs each row of the %s aligned to %d bytes", name,
                    ALIGNMENT_BYTES);
    }
    return STATUS_OK;
}

static enum status check_forward(const struct attention_forward_args *args, struct error *error)
{
    enum element_type type = args->shape.type;
    if (args->key_offsets != NULL && !args->sees_ahead) {
        return FAIL(error, STATUS_UNSUPPORTED, "cross attention cannot be causal");
    }
    TRY(check_alignment(args->queries, type, "queries", error));
    TRY(check_alignment(args->keys, type, "keys", error));
    TRY(check_alignment(args->values, type, "values", error));
    return check_alignment(args->output, type, "output", error);
}

static enum status check_backward(const struct attention_backward_args *args, struct error *error)
{
    enum element_type type = args->forward.shape.type;
    TRY(check_forward(&args->forward, error));
    TRY(check_alignment(args->output_gradient, type, "output's gradient", error));
    TRY(check_alignment(args->query_gradient, type, "queries' gradient", error));
    TRY(check_alignment(args->key_gradient, type, "keys' gradient", error));
    return check_alignment(args->value_gradient, type, "values' gradient", error);
}

static enum status forward(struct stream *stream, const struct attention_forward_args *args,
                           struct error *error)
{
    struct cuda_stream *cuda = (struct cuda_stream *)stream;
    TRY(cuda_select(stream->device, error));
    TRY(check(stream->device, &args->shape, error));
    TRY(check_forward(args, error));
    if (cuda_attention_is_short(args)) {
        return cuda_attention_short_forward(stream, args, error);
    }
    if (args->shape.type == ELEMENT_FP32) {
        return cuda_attention_fp32_forward(cuda, args, error);
    }
    if (cuda_attention_suits_hopper(args)) {
        return cuda_attention_hopper_forward(cuda, args, error);
    }
    return cuda_attention_forward(cuda, args, error);
}

static enum status backward(struct stream *stream, const struct attention_backward_args *args,
                            struct error *error)
{
    struct cuda_stream *cuda = (struct cuda_stream *)stream;
    TRY(cuda_select(stream->device, error));
    TRY(check(stream->device, &args->forward.shape, error));
    TRY(check_backward(args, error));
    if (cuda_attention_is_short(&args->forward)) {
        return cuda_attention_short_backward(stream, args, error);
    }
    if (args->forward.shape.type == ELEMENT_FP32) {
        return cuda_attention_fp32_backward(cuda, args, error);
    }
    if (args->query_sums != NULL && cuda_attention_suits_hopper(&args->forward)) {
        return cuda_attention_hopper_backward(cuda, args, error);
    }
    TRY(cuda_attention_query_gradient(cuda, args, error));
    return cuda_attention_key_gradient(cuda, args, error);
}

const struct attention_ops cuda_attention_ops = {
    .check = check,
    .forward = forward,
    .backward = backward,
};
