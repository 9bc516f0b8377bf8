/* Paged attention in fp32, without tensor cores: the accurate path.
 *
 * A block takes one head of one query. A team of lanes holds a key, a pack each, and the block's
 * teams take the keys in turn. */
#include "device/cuda/attention_tiles.cuh"
#include "device/cuda/paged.cuh"

namespace
{

constexpr unsigned THREADS = 256;
constexpr unsigned PACK = partial_output::PACK;

template <unsigned HEAD_SIZE>
__global__ void __launch_bounds__(THREADS) paged_fp32_kernel(paged_attention_args args)
{
    constexpr unsigned LANES = HEAD_SIZE / PACK;
    constexpr unsigned TEAMS = THREADS / LANES;
    __shared__ float of_thread[THREADS][sizeof(partial_output) / sizeof(float)];
    take_turn_in_chain();
    int token = static_cast<int>(blockIdx.x);
    paged_sequence sequence = sequence_holding(args, token);
    int later_count = sequence.first_token + sequence.query_count - 1 - token;
    if (later_count < 0) {
        return;
    }
    unsigned key_count = sequence.length - later_count;
    paged_context context(args, sequence, blockIdx.y / attention::group_size(args.cache.shape));
    unsigned offset = threadIdx.x % LANES * PACK;
    auto own_pack = [&](const heads &matrix) {
        return static_cast<float *>(matrix.elements) + token * matrix.stride +
               blockIdx.y * HEAD_SIZE + offset;
    };
    floats<PACK> query = widen(load<PACK>(own_pack(args.queries)));

    /* Shuffles need the whole warp, so a team with no key left takes the last again. */
    partial_output result;
#pragma unroll 4
    for (unsigned first = 0; first < key_count; first += TEAMS) {
        unsigned key = first + threadIdx.x / LANES;
        size_t index = static_cast<size_t>(context.row_of(min(key, key_count - 1))) * HEAD_SIZE;
        auto keys = load<PACK>(static_cast<const float *>(args.cache.keys) + index + offset);
        auto values = load<PACK>(static_cast<const float *>(args.cache.values) + index + offset);
        float score = lanes_sum<LANES>(dot(query, widen(keys))) *
                      (attention::SCORE_SCALE<HEAD_SIZE> * LOG2_E);
        result = join_all({result, {key < key_count ? score : -INFINITY, 1, widen(values)}});
    }
    memcpy(of_thread[threadIdx.x], &result, sizeof result);
    __syncthreads();
    if (threadIdx.x < LANES) {
        for (unsigned team = 1; team < TEAMS; team++) {
            result = join_all(
                {result, same_bits<partial_output>(of_thread[team * LANES + threadIdx.x])});
        }
        store(own_pack(args.output), result.finished());
    }
}

} // namespace

status attend_paged_fp32(stream *stream, const paged_attention_args &args, error *error)
{
    grid grid = {dim3(args.token_count, args.cache.shape.query_heads), THREADS, 0};
    return attention::with_head_size(args.cache.shape, [&](auto size) {
        return launch_chained(paged_fp32_kernel<decltype(size)::value>, grid, stream, error, args);
    });
}
