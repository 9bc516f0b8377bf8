/* What comes before the backward kernel of sm_90a: each query's delta, and counts of zero. */
#include "device/cuda/attention_hopper_backward.cuh"

namespace attention
{
namespace
{

constexpr int DELTA_THREADS = 256;
constexpr int LANE_ELEMENTS = 8;
constexpr int ROUNDS = TERM_ELEMENTS / (DELTA_THREADS * LANE_ELEMENTS);

/* A block takes the queries of one sum of dQ. The last come first, since their gradient was written
 * last and may still be in the cache. */
template <int HEAD_SIZE>
__global__ void __launch_bounds__(DELTA_THREADS)
    deltas_kernel(attention_backward_args args, hopper_workspace *workspace)
{
    constexpr int ROW_LANES = HEAD_SIZE / LANE_ELEMENTS;
    constexpr int ROUND_ROWS = DELTA_THREADS / ROW_LANES;
    take_turn_in_chain();
    const attention_forward_args &forward = args.forward;
    auto head_count = static_cast<unsigned>(forward.shape.query_heads);
    unsigned sum = gridDim.x - 1 - blockIdx.x;
    unsigned head = sum % head_count;
    size_t first_token = sum / head_count * QUERIES_A_STEP<HEAD_SIZE> + threadIdx.x / ROW_LANES;
    unsigned column = head * HEAD_SIZE + threadIdx.x % ROW_LANES * LANE_ELEMENTS;
    auto load_part = [&](const heads &matrix, size_t token) {
        auto *elements = static_cast<const __nv_bfloat16 *>(matrix.elements);
        return widen(load<LANE_ELEMENTS>(elements + token * matrix.stride + column));
    };
    float parts[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        size_t token = min(first_token + round * ROUND_ROWS, forward.token_count - 1);
        parts[round] =
            dot(load_part(forward.output, token), load_part(args.output_gradient, token));
    }
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        size_t token = first_token + round * ROUND_ROWS;
        float delta = lanes_sum<ROW_LANES>(parts[round]);
        if (token < forward.token_count && threadIdx.x % ROW_LANES == 0) {
            args.scratch[head * forward.token_count + token] = delta;
        }
    }
    if (threadIdx.x == 0) {
        workspace->query_counts[sum] = 0;
    }
    for (int index = threadIdx.x; sum == 0 && index < SUM_SLOTS * SLOT_SUMS;
         index += DELTA_THREADS) {
        workspace->key_counts[index] = 0;
    }
}

} // namespace

status prepare_sums(cuda_stream *stream, const attention_backward_args &args, error *error)
{
    const attention_shape &shape = args.forward.shape;
    size_t sum_count =
        divide_up(args.forward.token_count, TERM_ELEMENTS / shape.head_size) * shape.query_heads;
    return launch_chained(shape.head_size == 64 ? deltas_kernel<64> : deltas_kernel<128>,
                          {static_cast<unsigned>(sum_count), DELTA_THREADS, 0}, &stream->base,
                          error, args, workspace_of<hopper_workspace>(&stream->base));
}

} // namespace attention
