/* Attention's forward pass on tensor cores.
 *
 * A block owns a tile of queries of one head, and steps through their keys. With the causal
 * variant's 32 queries a warp, each fragment of keys or values that it loads serves four mma; with
 * 16, shared memory would be the limit. Keys and values have one buffer each, and one is filled
 * while the other is multiplied. */
#include "device/cuda/attention_softmax.cuh"

namespace attention
{
namespace
{

template <typename Variant> constexpr int TILE_QUERIES = Variant::IS_GENERAL ? GENERAL_ROWS : 128;
template <typename Variant> constexpr int WARP_QUERIES = TILE_QUERIES<Variant> / Variant::WARPS;
template <typename Variant> constexpr int STEP_KEYS = Variant::IS_GENERAL ? GENERAL_ROWS : 64;

/* The blocks that share a multiprocessor, which sets the registers that a thread may have. */
template <typename Variant> __host__ __device__ constexpr int resident_blocks()
{
    if (Variant::IS_GENERAL) {
        return Variant::HEAD_SIZE == 128 ? 6 : 8;
    }
    return Variant::HEAD_SIZE == 32 ? 3 : 2;
}

template <typename Variant> struct forward_storage {
    shared_tile<Variant, TILE_QUERIES<Variant>> queries;
    shared_tile<Variant, STEP_KEYS<Variant>> keys;
    shared_tile<Variant, STEP_KEYS<Variant>> values;
};

template <typename Variant>
__global__ void __launch_bounds__(Variant::THREADS, resident_blocks<Variant>())
    forward_kernel(attention_forward_args args, typename Variant::Schedule work)
{
    constexpr int ROWS = WARP_QUERIES<Variant>;
    constexpr int STEP = STEP_KEYS<Variant>;
    const work_tile tile = work.tile();
    if (tile.end_row == 0) {
        return;
    }
    auto &shared = shared_storage<forward_storage<Variant>>();
    int head = work.head();
    int key_head = head / group_size(args.shape);
    int key_count = key_end(tile, tile.end_row - 1);
    auto queries = Variant::rows(args.queries, tile.queries, head, tile.end_row);
    auto keys = Variant::rows(args.keys, tile.keys, key_head, key_count);
    auto values = Variant::rows(args.values, tile.keys, key_head, key_count);
    shared.queries.start_copy(queries, tile.first_row);
    shared.keys.start_copy(keys, 0);
    const sequence_dropout dropout = Variant::dropout_of(args, tile);
    bool has_rows = warp_has_rows<Variant, ROWS>(tile);

    running_softmax<ROWS, Variant::HEAD_SIZE> softmax;
    for (int first_key = 0; first_key < key_count; first_key += STEP) {
        finish_copies();
        shared.values.start_copy(values, first_key);
        warp_matrix<ROWS, STEP> scores;
        if (has_rows) {
            scores = dot_rows(shared.queries, shared.keys);
            mask_scores<side::QUERIES>(scores, tile, first_key);
        }

        finish_copies();
        if (first_key + STEP < key_count) {
            shared.keys.start_copy(keys, first_key + STEP);
        }
        if (has_rows) {
            softmax.weigh(scores);
            scores.multiply_cells(
                dropout_factors<side::QUERIES, ROWS, STEP>(dropout, tile, head, first_key));
            add_weighted_rows(softmax.output, scores, shared.values);
        }
    }
    finish_unused_copies(tile);

    if (has_rows) {
        softmax.finish(tile, args.log_sums + statistics_start(args, tile, head));
        auto output = Variant::rows(args.output, tile.queries, head, tile.end_row);
        shared.queries.store_through(softmax.output, output, tile.first_row);
    }
}

template <typename Variant>
status launch_forward(cuda_stream *stream, const attention_forward_args &args, error *error)
{
    kernel_layout layout = {side::QUERIES, TILE_QUERIES<Variant>, Variant::THREADS,
                            sizeof(forward_storage<Variant>)};
    return launch_over_tiles(forward_kernel<Variant>, layout, stream, args, args, error);
}

} // namespace
} // namespace attention

status cuda_attention_forward(cuda_stream *stream, const attention_forward_args *args, error *error)
{
    return attention::with_variant(*args, [&](auto chosen) {
        return attention::launch_forward<decltype(chosen)>(stream, *args, error);
    });
}
