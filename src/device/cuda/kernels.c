#include "device/cuda/kernels.h"

enum {
    WIDTH_STEP = 8, /* 16 bytes of bf16 */
};

/* The workspace must hold a few rows of partial sums. */
#define MOST_WIDTH (CUDA_WORKSPACE_BYTES / (4 * sizeof(float)))

enum status cuda_check_width(const struct device *device, size_t width, struct error *error)
{
    (void)device;
    if (width % WIDTH_STEP != 0 || width > MOST_WIDTH) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the CUDA kernels take widths that are multiples of %d, up to %zu, and not %zu",
                    WIDTH_STEP, MOST_WIDTH, width);
    }
    return STATUS_OK;
}

static enum status clear(struct stream *stream, const struct clear_args *args, struct error *error)
{
    cudaStream_t handle = ((struct cuda_stream *)stream)->handle;
    TRY(cuda_select(stream->device, error));
    return cuda_check(cudaMemsetAsync(args->target, 0, args->size_bytes, handle), "clear memory",
                      error);
}

const struct tensor_ops cuda_tensor_ops = {
    .clear = clear,
    .convert = cuda_convert,
    .initialise = cuda_initialise,
    .gather = cuda_gather,
    .scatter = cuda_scatter,
    .add_bias = cuda_add_bias,
    .sum_rows = cuda_sum_rows,
};

const struct layer_ops cuda_layer_ops = {
    .check_width = cuda_check_width,
    .norm_forward = cuda_norm_forward,
    .norm_backward = cuda_norm_backward,
    .rotary_forward = cuda_rotary_forward,
    .rotary_backward = cuda_rotary_backward,
    .swiglu_forward = cuda_swiglu_forward,
    .swiglu_backward = cuda_swiglu_backward,
    .cross_entropy = cuda_cross_entropy,
};

const struct sublayer_ops cuda_sublayer_ops = {
    .embed_forward = cuda_embed_forward,
    .embed_backward = cuda_embed_backward,
    .layer_norm_forward = cuda_layer_norm_forward,
    .layer_norm_backward = cuda_layer_norm_backward,
    .relu_forward = cuda_relu_forward,
    .relu_backward = cuda_relu_backward,
    .sum_columns = cuda_sum_columns,
    .gelu_forward = cuda_gelu_forward,
    .gelu_backward = cuda_gelu_backward,
    .best_logits = cuda_best_logits,
};

const struct inference_ops cuda_inference_ops = {
    .check = cuda_check_paged_cache,
    .store = cuda_store_paged,
    .attend = cuda_attend_paged,
    .sample = cuda_sample,
    .feed = cuda_feed,
};
