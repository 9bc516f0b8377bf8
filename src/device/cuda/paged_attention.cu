/* Paged attention on tensor cores, for decoding and prefilling in one launch.
 *
 * A block steps through its keys, of which each warp copies a quarter. In a tile of many rows, a
 * warp has its own rows and meets all the keys. In a tile of few, as in decoding, every warp has
 * all the rows and meets only the keys that it copied, so the warps never wait for each other.
 * Their softmaxes are joined at the end, and so are those of the blocks that split a context, by
 * the last to finish and in a fixed order (Dao and others, "Flash-Decoding", 2023). */
#include "device/cuda/attention_softmax.cuh"
#include "device/cuda/grid_sum.cuh"
#include "device/cuda/paged_schedule.cuh"

namespace attention::paged
{
namespace
{

constexpr int WARPS = TILE_ROWS / FRAGMENT;
constexpr int STAGES = 2;         /* steps that are in shared memory or on their way */
constexpr int BLOCKS_AT_ONCE = 2; /* on a multiprocessor, with the largest heads */
constexpr int PACK = partial_output::PACK;

template <typename Element, int HEAD_SIZE> using paged_variant = variant<Element, HEAD_SIZE, false>;

template <typename Variant> union step_tile {
    shared_tile<Variant, STEP_KEYS> whole;
    shared_tile<Variant, FRAGMENT> of_warp[WARPS];
};

/* One row's softmax over some keys. Its size keeps the rows of a warp in different banks. */
template <int HEAD_SIZE> struct alignas(32) partial_row {
    float values[HEAD_SIZE];
    float peak;
    float sum;

    __device__ partial_output pack(int column) const
    {
        return {peak, sum, widen(load<PACK>(values + column))};
    }
};

template <typename Variant> struct storage {
    struct stage {
        step_tile<Variant> keys;
        step_tile<Variant> values;
    };

    shared_tile<Variant, TILE_ROWS> queries;
    union {
        stage stages[STAGES];
        partial_row<Variant::HEAD_SIZE> results[TILE_ROWS];
    };
};

template <typename Variant> struct attender {
    using Element = typename Variant::Element;
    static constexpr int HEAD_SIZE = Variant::HEAD_SIZE;
    static constexpr int ROW_CHUNKS = HEAD_SIZE / CHUNK_ELEMENTS;
    static constexpr int PASS_ROWS = WARP_THREADS / ROW_CHUNKS; /* that a warp copies at a time */
    static constexpr unsigned NO_ROW = ~0U;

    const paged_attention_args &args;
    const task &work;
    const paged_context context;
    storage<Variant> &shared;

    __device__ bool has_few_rows() const
    {
        return work.row_count <= FRAGMENT;
    }

    /* The cache's row for one of this warp's keys in a step: lanes l and l + 16 find key l's. */
    __device__ unsigned locate(int first_key) const
    {
        int key = first_key + warp() * FRAGMENT + static_cast<int>(lane() % FRAGMENT);
        return key < work.end_key ? context.row_of(key) : NO_ROW;
    }

    __device__ static const Element *cached(const void *part, unsigned row)
    {
        return static_cast<const Element *>(part) + static_cast<size_t>(row) * HEAD_SIZE;
    }

    __device__ void start_query_copy() const
    {
        unsigned chunk = lane() % ROW_CHUNKS;
#pragma unroll 1
        for (int down = static_cast<int>(lane() / ROW_CHUNKS); down < FRAGMENT; down += PASS_ROWS) {
            int place = warp() * FRAGMENT + down;
            int row = has_few_rows() ? down : place;
            start_chunk_copy(
                shared_address(shared.queries.bytes) + shared.queries.offset(place, chunk),
                work.head_of<Element, HEAD_SIZE>(args.queries, row) + chunk * CHUNK_ELEMENTS,
                row < work.row_count);
        }
    }

    /* Past the last key come zeros, since a stale NaN would survive a weight of zero. */
    __device__ void start_step_copy(int stage, unsigned located) const
    {
        auto &keys = shared.stages[stage].keys.of_warp[warp()];
        auto &values = shared.stages[stage].values.of_warp[warp()];
        unsigned chunk = lane() % ROW_CHUNKS;
#pragma unroll
        for (int pass = 0; pass < FRAGMENT; pass += PASS_ROWS) {
            unsigned key = pass + lane() / ROW_CHUNKS;
            unsigned row = __shfl_sync(WHOLE_WARP, located, key);
            bool is_inside = row != NO_ROW;
            row = is_inside ? row : 0;
            start_chunk_copy(shared_address(keys.bytes) + keys.offset(key, chunk),
                             cached(args.cache.keys, row) + chunk * CHUNK_ELEMENTS, is_inside);
            start_chunk_copy(shared_address(values.bytes) + values.offset(key, chunk),
                             cached(args.cache.values, row) + chunk * CHUNK_ELEMENTS, is_inside);
        }
        close_copy_group();
    }

    /* `limits` are the keys that this lane's two rows see. */
    template <int KEYS>
    __device__ void meet(running_softmax<FRAGMENT, HEAD_SIZE> &softmax, const int (&limits)[2],
                         int first_key, const shared_tile<Variant, KEYS> &keys,
                         const shared_tile<Variant, KEYS> &values) const
    {
        auto scores = dot_rows(shared.queries, keys);
        scores.for_each([&](float &score, int own_row, int own_column) {
            score = first_key + matrix_column(own_column) < limits[own_row] ? score : -INFINITY;
        });
        softmax.weigh(scores);
        add_weighted_rows(softmax.output, scores, values);
    }

    __device__ void synchronize() const
    {
        if (has_few_rows()) {
            __syncwarp();
        } else {
            __syncthreads();
        }
    }

    /* Leaves each warp's softmax in its share of `results`. `located` are the first steps' rows. */
    __device__ void step_through_keys(const unsigned (&located)[STAGES]) const
    {
        start_query_copy();
#pragma unroll
        for (int stage = 0; stage < STAGES; stage++) {
            start_step_copy(stage, located[stage]);
        }
        int first_row = has_few_rows() ? 0 : warp() * FRAGMENT;
        const int limits[] = {min(work.keys_seen_by(first_row + matrix_row(0)), work.end_key),
                              min(work.keys_seen_by(first_row + matrix_row(1)), work.end_key)};
        running_softmax<FRAGMENT, HEAD_SIZE> softmax(partial_output().peak);
        int stage = 0;
#pragma unroll 1
        for (int key = work.first_key; key < work.end_key; key += STEP_KEYS) {
            unsigned upcoming = locate(key + STAGES * STEP_KEYS);
            const auto &step = shared.stages[stage];
            wait_for_copy_groups<STAGES - 1>();
            synchronize();
            if (has_few_rows()) {
                meet(softmax, limits, key + warp() * FRAGMENT, step.keys.of_warp[warp()],
                     step.values.of_warp[warp()]);
            } else if (first_row < work.row_count) {
                meet(softmax, limits, key, step.keys.whole, step.values.whole);
            }
            synchronize();
            if (key + STAGES * STEP_KEYS < work.end_key) {
                start_step_copy(stage, upcoming);
            } else {
                close_copy_group();
            }
            stage = (stage + 1) % STAGES;
        }
        finish_copies();
        put_results(softmax);
        __syncthreads();
    }

    __device__ void put_results(running_softmax<FRAGMENT, HEAD_SIZE> &softmax) const
    {
        auto *results = shared.results + warp() * FRAGMENT;
        softmax.output.for_each([&](float cell, int own_row, int own_column) {
            results[matrix_row(own_row)].values[matrix_column(own_column)] = cell;
        });
#pragma unroll
        for (int own_row = 0; own_row < 2; own_row++) {
            float sum = lanes_sum<QUAD_LANES>(softmax.sums[own_row]);
            if (lane() % QUAD_LANES == 0) {
                results[matrix_row(own_row)].peak = softmax.peaks[own_row];
                results[matrix_row(own_row)].sum = sum;
            }
        }
    }

    /* Calls `visit(row, column)` for this thread's packs of the tile's output. */
    template <typename Visit> __device__ void for_each_output(Visit visit) const
    {
#pragma unroll 1
        for (int index = static_cast<int>(threadIdx.x) * PACK; index < work.row_count * HEAD_SIZE;
             index += Variant::THREADS * PACK) {
            visit(index / HEAD_SIZE, index % HEAD_SIZE);
        }
    }

    __device__ partial_output join_warps(int row, int column) const
    {
        if (!has_few_rows()) {
            return shared.results[row].pack(column);
        }
        partial_output parts[WARPS];
#pragma unroll
        for (int other = 0; other < WARPS; other++) {
            parts[other] = shared.results[other * FRAGMENT + row].pack(column);
        }
        return join_all(parts);
    }

    __device__ void write_output(int row, int column, const partial_output &result) const
    {
        store(work.head_of<Element, HEAD_SIZE>(args.output, row) + column, result.finished());
    }

    /* `partials` are the tile's, as [row][split]. */
    __device__ void join_splits(partial_row<HEAD_SIZE> *partials, unsigned *ticket) const
    {
        for_each_output([&](int row, int column) {
            partial_output own = join_warps(row, column);
            partial_row<HEAD_SIZE> &target = partials[row * gridDim.y + blockIdx.y];
            store(target.values + column, own.values);
            if (column == 0) {
                target.peak = own.peak;
                target.sum = own.sum;
            }
        });
        if (!arrives_last(ticket, work.split_count)) {
            return;
        }
        for_each_output([&](int row, int column) {
            partial_output parts[MOST_SPLITS];
#pragma unroll
            for (int split = 0; split < MOST_SPLITS; split++) {
                if (split < work.split_count) {
                    parts[split] = partials[row * gridDim.y + split].pack(column);
                }
            }
            write_output(row, column, join_all(parts));
        });
    }
};

/* The tables come by a copy, so a block can find its keys before its turn. */
template <typename Variant>
__global__ void __launch_bounds__(Variant::THREADS, Variant::HEAD_SIZE == 128 ? BLOCKS_AT_ONCE : 4)
    paged_attention_kernel(const __grid_constant__ paged_attention_args args, unsigned mark_count,
                           partial_row<Variant::HEAD_SIZE> *partials, unsigned *tickets)
{
    static_assert(Variant::WARPS == WARPS);
    admit_next_kernel();
    const task work(args, mark_count);
    const attender<Variant> block = {args, work, paged_context(args, work.sequence, work.key_head),
                                     shared_storage<storage<Variant>>()};
    unsigned located[STAGES];
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) {
        located[stage] = block.locate(work.first_key + stage * STEP_KEYS);
    }
    await_earlier_kernels();
    if (work.is_empty()) {
        return;
    }
    block.step_through_keys(located);
    if (work.split_count > 1) {
        block.join_splits(partials + blockIdx.x * gridDim.y * TILE_ROWS, tickets + blockIdx.x);
        return;
    }
    block.for_each_output([&](int row, int column) {
        block.write_output(row, column, block.join_warps(row, column));
    });
}

/* Only a grid that the GPU runs at once is split, so the workspace and the tickets suffice. */
template <typename Variant>
status launch_attention(stream *stream, const paged_attention_args &args, error *error)
{
    auto kernel = paged_attention_kernel<Variant>;
    schedule work(args, BLOCKS_AT_ONCE * multiprocessor_count(stream));
    return launch_chained(
        kernel, {work.blocks, Variant::THREADS, sizeof(storage<Variant>)}, stream, error, args,
        work.mark_count, workspace_of<partial_row<Variant::HEAD_SIZE>>(stream), tickets_of(stream));
}

} // namespace
} // namespace attention::paged

status attend_paged_16_bit(stream *stream, const paged_attention_args &args, error *error)
{
    using namespace attention::paged;
    return attention::with_head_size(args.cache.shape, [&](auto size) {
        constexpr int HEAD_SIZE = decltype(size)::value;
        return args.cache.shape.type == ELEMENT_FP16
                   ? launch_attention<paged_variant<__half, HEAD_SIZE>>(stream, args, error)
                   : launch_attention<paged_variant<__nv_bfloat16, HEAD_SIZE>>(stream, args, error);
    });
}
