/* Attention's backward pass on sm_90a, in five products; attention.c has the formulas.
 *
 * A tile is 128 keys of one key head, and sums their dK and dV in registers. It steps through the
 * queries that see them, 64 of one head at a time, from the end of the sequence back to the
 * diagonal. Scores are computed transposed, so that P and dS are left operands as they lie. dS also
 * goes to shared memory, from where each warpgroup takes half of the columns of the step's dQ.
 *
 * A step's dQ is one term of a sum over tiles, which is kept in fp32 in `query_sums`. The terms are
 * added in the order of the keys, so the bits are the same every time: a counter says whose turn it
 * is. The first tile stores, the next ones add, and the one on the diagonal loads the sum, adds its
 * own term and stores bf16. So nothing is cleared before or converted after. The queue gives out
 * earlier keys first, so a tile only ever waits for one that is running or done. */
#include "device/cuda/attention_hopper.cuh"

namespace attention
{
namespace
{

using namespace hopper;

/* A step's dQ is two squares, side by side or one above the other: one for each warpgroup. */
constexpr int STEP_ELEMENTS = 2 * GROUP_ROWS * PANEL_COLUMNS;
template <int HEAD_SIZE> constexpr int QUERIES_A_STEP = STEP_ELEMENTS / HEAD_SIZE;

constexpr unsigned STAGES = 2;
constexpr unsigned CARRIERS = 2;

struct backward_work {
    ragged_map queries;
    ragged_map keys;
    ragged_map values;
    ragged_map output_gradient;
    ragged_map query_gradient;
    ragged_map key_gradient;
    ragged_map value_gradient;
    tile_queue queue;
    const float *log_sums;
    const float *deltas;
    float *query_sums;
    unsigned *term_counts; /* for each sum */
    size_t token_count;
    int query_heads;
    int group_size;
};

template <int HEAD_SIZE> struct step_operands {
    swizzled_tile<QUERIES_A_STEP<HEAD_SIZE>, HEAD_SIZE> queries;
    swizzled_tile<QUERIES_A_STEP<HEAD_SIZE>, HEAD_SIZE> output_gradient;
};

template <int HEAD_SIZE> struct alignas(16) step_statistics {
    float log2_sums[QUERIES_A_STEP<HEAD_SIZE>];
    float deltas[QUERIES_A_STEP<HEAD_SIZE>];
};

/* A result on its way to global memory. A term of dQ lies as the lanes hold it, and so that each
 * warp's part of it covers that warp's part of the finished tile. */
template <int HEAD_SIZE> union parcel {
    float4 term[2][PRODUCT_WARPS][4][WARP_THREADS];
    swizzled_tile<QUERIES_A_STEP<HEAD_SIZE>, HEAD_SIZE> query_gradient;
    swizzled_tile<TILE_ROWS, HEAD_SIZE> key_rows;
};

template <int HEAD_SIZE> struct backward_storage {
    swizzled_tile<TILE_ROWS, HEAD_SIZE> keys;
    swizzled_tile<TILE_ROWS, HEAD_SIZE> values;
    step_operands<HEAD_SIZE> operands[STAGES];
    swizzled_tile<TILE_ROWS, QUERIES_A_STEP<HEAD_SIZE>> score_gradients[2];
    parcel<HEAD_SIZE> parcels[CARRIERS];
    step_statistics<HEAD_SIZE> statistics[STAGES];
    tile_mailbox mailbox;
    ring<1> key_ring;
    ring<STAGES> step_ring;
    ring<CARRIERS> parcel_ring; /* filled when a carrier offers one, emptied when it is packed */
    barrier score_gradients_stored[2];
};

/* Calls visit(first_query, query_head), in the order that all of a block's warps follow. */
template <int STEP_QUERIES, typename Visit>
__device__ void for_each_step(const backward_work &work, const queued_tile &tile, Visit visit)
{
    int first_head = tile.head * work.group_size;
    int head = first_head;
#pragma unroll 1
    for (int query = (tile.sequence.length - 1) / STEP_QUERIES * STEP_QUERIES;
         query >= tile.first_row;) {
        visit(query, head);
        if (++head == first_head + work.group_size) {
            head = first_head;
            query -= STEP_QUERIES;
        }
    }
}

/* A whole warp. */
template <int HEAD_SIZE> struct backward_loader {
    static constexpr int STEP_QUERIES = QUERIES_A_STEP<HEAD_SIZE>;
    const backward_work &work;
    backward_storage<HEAD_SIZE> &shared;
    unsigned tile_turn = 0;
    unsigned step_turn = 0;

    __device__ queued_tile draw_tile()
    {
        if (is_elected()) {
            queued_tile tile = work.queue.draw();
            shared.mailbox.post(tile_turn, tile);
            if (!tile.is_end()) {
                prefetch_tile(work.keys, tile.place(tile.first_row, tile.head * HEAD_SIZE));
                prefetch_tile(work.values, tile.place(tile.first_row, tile.head * HEAD_SIZE));
            }
        }
        __syncwarp();
        return shared.mailbox.collect(tile_turn);
    }

    __device__ void load_keys(const queued_tile &tile)
    {
        shared.key_ring.await_room(tile_turn);
        if (is_elected()) {
            barrier &loaded = shared.key_ring.filled(tile_turn);
            tile_place place = tile.place(tile.first_row, tile.head * HEAD_SIZE);
            loaded.arrive_expecting(sizeof shared.keys + sizeof shared.values);
            start_tile_load(&shared.keys, work.keys, place, loaded);
            start_tile_load(&shared.values, work.values, place, loaded);
        }
    }

    /* Queries past the end are zeros in everything, and so add nothing to any gradient. */
    __device__ void load_step(const queued_tile &tile, int first_query, int head)
    {
        constexpr int EACH = STEP_QUERIES / WARP_THREADS;
        int lane = threadIdx.x % WARP_THREADS;
        tile_place place = tile.place(first_query, head * HEAD_SIZE);
        if (tile.first_row == 0 && is_elected()) {
            prefetch_tile(work.queries, place);
            prefetch_tile(work.output_gradient, place);
        }
        size_t start = head * work.token_count + tile.sequence.start;
        float log_sums[EACH];
        float deltas[EACH];
#pragma unroll
        for (int index = 0; index < EACH; index++) {
            int query = first_query + index * WARP_THREADS + lane;
            log_sums[index] = query < tile.sequence.length ? work.log_sums[start + query] : 0;
            deltas[index] = query < tile.sequence.length ? work.deltas[start + query] : 0;
        }

        shared.step_ring.await_room(step_turn);
        barrier &loaded = shared.step_ring.filled(step_turn);
        if (is_elected()) {
            auto &operands = shared.operands[step_turn % STAGES];
            loaded.arrive_expecting(sizeof operands);
            start_tile_load(&operands.queries, work.queries, place, loaded);
            start_tile_load(&operands.output_gradient, work.output_gradient, place, loaded);
        }
        auto &statistics = shared.statistics[step_turn % STAGES];
#pragma unroll
        for (int index = 0; index < EACH; index++) {
            statistics.log2_sums[index * WARP_THREADS + lane] = log_sums[index] * LOG2_E;
            statistics.deltas[index * WARP_THREADS + lane] = deltas[index];
        }
        loaded.arrive_as_warp();
    }

    /* A step's buffer is free sooner than the keys' is. */
    __device__ void run()
    {
        for (queued_tile tile = draw_tile(); !tile.is_end(); tile = draw_tile()) {
            unsigned first_turn = step_turn;
            for_each_step<STEP_QUERIES>(work, tile, [&](int first_query, int head) {
                load_step(tile, first_query, head);
                if (step_turn++ == first_turn) {
                    load_keys(tile);
                }
            });
            tile_turn++;
        }
    }
};

/* One thread of a warp, which takes one of the parcels to global memory, time after time. */
template <int HEAD_SIZE> struct carrier {
    static constexpr int STEP_QUERIES = QUERIES_A_STEP<HEAD_SIZE>;
    const backward_work &work;
    backward_storage<HEAD_SIZE> &shared;
    unsigned number;
    unsigned turn = 0;

    __device__ static void await_terms(const unsigned *count, unsigned terms)
    {
        unsigned seen;
        do {
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(seen)
                         : "l"(count)
                         : "memory");
        } while (seen != terms);
        order_global_copies();
    }

    __device__ static void announce_terms(unsigned *count, unsigned terms)
    {
        await_stores_written();
        order_global_copies();
        asm volatile("st.release.gpu.global.u32 [%0], %1;" : : "l"(count), "r"(terms) : "memory");
    }

    /* A sequence's first 128 queries have one term and need no sum, which leaves room for its last
     * sum to be a whole one. */
    __device__ size_t sum_index(const queued_tile &tile, int first_query, int head) const
    {
        size_t row = (tile.sequence.start + first_query) / STEP_QUERIES - 1;
        return row * work.query_heads + head;
    }

    __device__ void deliver(const ragged_map &map, tile_place place)
    {
        shared.parcel_ring.await_emptied(turn);
        start_tile_store(map, place, &shared.parcels[number]);
        await_stores_read();
    }

    __device__ void carry_step(const queued_tile &tile, int first_query, int head)
    {
        size_t index = sum_index(tile, first_query, head);
        float *sum = work.query_sums + index * STEP_ELEMENTS;
        unsigned earlier_terms = tile.first_row / TILE_ROWS;
        bool is_last = tile.reaches(first_query);
        auto *own = &shared.parcels[number];
        barrier &offered = shared.parcel_ring.filled(turn);
        if (is_last && earlier_terms > 0) {
            await_terms(work.term_counts + index, earlier_terms);
            offered.arrive_expecting(sizeof *own);
            start_load(own, sum, sizeof *own, offered);
        } else {
            offered.arrive();
        }
        if (is_last) {
            deliver(work.query_gradient, tile.place(first_query, head * HEAD_SIZE));
            return;
        }
        if (earlier_terms == 0) {
            shared.parcel_ring.await_emptied(turn);
            start_store(sum, own, sizeof *own);
        } else {
            await_terms(work.term_counts + index, earlier_terms);
            shared.parcel_ring.await_emptied(turn);
            start_addition(sum, own, sizeof *own);
        }
        announce_terms(work.term_counts + index, earlier_terms + 1);
    }

    __device__ void carry_key_rows(const queued_tile &tile, const ragged_map &map)
    {
        shared.parcel_ring.filled(turn).arrive();
        deliver(map, tile.place(tile.first_row, tile.head * HEAD_SIZE));
    }

    template <typename Carry> __device__ void in_own_turn(Carry carry)
    {
        if (turn % CARRIERS == number && is_elected()) {
            carry();
        }
        __syncwarp();
        turn++;
    }

    __device__ void run()
    {
        for (unsigned tile_turn = 0;; tile_turn++) {
            const queued_tile tile = shared.mailbox.collect(tile_turn);
            if (tile.is_end()) {
                return;
            }
            for_each_step<STEP_QUERIES>(work, tile, [&](int first_query, int head) {
                in_own_turn([&] { carry_step(tile, first_query, head); });
            });
            in_own_turn([&] { carry_key_rows(tile, work.value_gradient); });
            in_own_turn([&] { carry_key_rows(tile, work.key_gradient); });
        }
    }
};

/* One of the warps that multiply. */
template <int HEAD_SIZE> struct backward_warp {
    static constexpr int STEP_QUERIES = QUERIES_A_STEP<HEAD_SIZE>;
    const backward_work &work;
    backward_storage<HEAD_SIZE> &shared;
    int warp;
    unsigned step_turn = 0;
    unsigned parcel_turn = 0;
    sum_rows<HEAD_SIZE> key_gradient;
    sum_rows<HEAD_SIZE> value_gradient;

    __device__ int group() const
    {
        return warp / GROUP_WARPS;
    }

    /* Where this warpgroup's square of dQ lies, in units of its side. */
    __device__ int square_row() const
    {
        return STEP_QUERIES > GROUP_ROWS ? group() : 0;
    }

    __device__ int square_column() const
    {
        return group() - square_row();
    }

    /* Calls visit(index of a cell, the statistic of its query). */
    template <typename Visit>
    __device__ static void for_each_query(const float *values, Visit visit)
    {
#pragma unroll
        for (int index = 0; index < STEP_QUERIES / 2; index += 4) {
            float2 pair = *reinterpret_cast<const float2 *>(values + 2 * index + lane_column());
            visit(index, pair.x);
            visit(index + 1, pair.y);
            visit(index + 2, pair.x);
            visit(index + 3, pair.y);
        }
    }

    /* Turns scores into probabilities. */
    __device__ void weigh(sum_rows<STEP_QUERIES> &scores, const queued_tile &tile, int first_query)
    {
        if (tile.reaches(first_query)) {
            int first_seeing =
                tile.first_row + warp * WARP_ROWS + lane_row() - first_query - lane_column();
            scores.for_each([&](float &score, int half, int column) {
                score = column - 8 * half >= first_seeing ? score : -INFINITY;
            });
        }
        for_each_query(shared.statistics[step_turn % STAGES].log2_sums, [&](int index, float sum) {
            float &score = scores.cells[index];
            score = fast_exp2(fmaf(score, SCORE_SCALE<HEAD_SIZE> * LOG2_E, -sum));
        });
        scores.pin();
    }

    __device__ parcel<HEAD_SIZE> &open_parcel()
    {
        shared.parcel_ring.await_filled(parcel_turn);
        return shared.parcels[parcel_turn % CARRIERS];
    }

    __device__ void send_parcel()
    {
        publish_shared_writes();
        shared.parcel_ring.emptied(parcel_turn++).arrive_as_warp();
    }

    __device__ void send_term(sum_rows<PANEL_COLUMNS> &term, const queued_tile &tile,
                              int first_query)
    {
        parcel<HEAD_SIZE> &out = open_parcel();
        auto for_each_four = [&](auto visit) {
#pragma unroll
            for (int four = 0; four < term.CELLS / 4; four++) {
                visit(out.term[four / 4][warp][four % 4][threadIdx.x % WARP_THREADS],
                      term.cells + 4 * four);
            }
        };
        if (!tile.reaches(first_query)) {
            for_each_four([](float4 &stored, const float *cells) {
                stored = {cells[0], cells[1], cells[2], cells[3]};
            });
        } else {
            if (tile.first_row > 0) {
                for_each_four([](float4 stored, float *cells) {
                    cells[0] += stored.x;
                    cells[1] += stored.y;
                    cells[2] += stored.z;
                    cells[3] += stored.w;
                });
                __syncwarp();
            }
            term.scale(SCORE_SCALE<HEAD_SIZE>);
            out.query_gradient.store(term.pack(), warp * WARP_ROWS % STEP_QUERIES, square_column());
        }
        send_parcel();
    }

    /* A buffer of dS is free again after two steps: the other warpgroup stored its part of the next
     * one only when it was done with this. */
    __device__ void step(const queued_tile &tile, int first_query)
    {
        const auto &operands = shared.operands[step_turn % STAGES];
        auto &score_gradients = shared.score_gradients[step_turn % 2];
        barrier &stored = shared.score_gradients_stored[step_turn % 2];
        sum_rows<STEP_QUERIES> scores;
        sum_rows<STEP_QUERIES> gradients;
        shared.step_ring.await_filled(step_turn);
        start_product<HEAD_SIZE>(scores, onto::NOTHING, shared.keys.along(group() * GROUP_ROWS),
                                 operands.queries.along());
        start_product<HEAD_SIZE>(gradients, onto::NOTHING,
                                 shared.values.along(group() * GROUP_ROWS),
                                 operands.output_gradient.along());
        await_products<1>(scores);
        weigh(scores, tile, first_query);
        const packed_rows<STEP_QUERIES> weights = scores.pack();

        uint32_t all = 0;
        for (uint32_t pair : weights.pairs) {
            all |= pair;
        }
        finish_first(__uint_as_float(all));
        await_products<0>(gradients);
        for_each_query(shared.statistics[step_turn % STAGES].deltas, [&](int index, float delta) {
            gradients.cells[index] = scores.cells[index] * (gradients.cells[index] - delta);
        });
        const packed_rows<STEP_QUERIES> packed_gradients = gradients.pack();
        start_product<STEP_QUERIES>(value_gradient, onto::SUM, weights,
                                    operands.output_gradient.down());
        score_gradients.store(packed_gradients, warp * WARP_ROWS);
        publish_shared_writes();
        stored.arrive_as_warp();
        start_product<STEP_QUERIES>(key_gradient, onto::SUM, packed_gradients,
                                    operands.queries.down());

        sum_rows<PANEL_COLUMNS> term;
        stored.await(step_turn / 2);
        start_product<TILE_ROWS>(term, onto::NOTHING, score_gradients.down(square_row()),
                                 shared.keys.down(square_column()));
        await_products<1>(value_gradient, key_gradient);
        shared.step_ring.emptied(step_turn++).arrive_as_warp();
        await_products<0>(term);
        send_term(term, tile, first_query);
    }

    __device__ void send_key_rows(const sum_rows<HEAD_SIZE> &gradient)
    {
        open_parcel().key_rows.store(gradient.pack(), warp * WARP_ROWS);
        send_parcel();
    }

    __device__ void run()
    {
        for (unsigned tile_turn = 0;; tile_turn++) {
            const queued_tile tile = shared.mailbox.collect(tile_turn);
            if (tile.is_end()) {
                return;
            }
            key_gradient.clear();
            value_gradient.clear();
            shared.key_ring.await_filled(tile_turn);
            for_each_step<STEP_QUERIES>(work, tile,
                                        [&](int first_query, int) { step(tile, first_query); });
            shared.key_ring.emptied(tile_turn).arrive_as_warp();
            send_key_rows(value_gradient);
            key_gradient.scale(SCORE_SCALE<HEAD_SIZE>);
            send_key_rows(key_gradient);
        }
    }
};

template <int HEAD_SIZE>
__global__ void __launch_bounds__(BLOCK_THREADS, 1)
    hopper_backward_kernel(const __grid_constant__ backward_work work)
{
    if constexpr (IS_TARGET) {
        auto &shared = hopper::shared_storage<backward_storage<HEAD_SIZE>>();
        if (threadIdx.x == 0) {
            shared.mailbox.ring.create(1, 1 + CARRIERS + PRODUCT_WARPS);
            shared.key_ring.create(1, PRODUCT_WARPS);
            shared.step_ring.create(2, PRODUCT_WARPS);
            shared.parcel_ring.create(1, PRODUCT_WARPS);
            for (barrier &stored : shared.score_gradients_stored) {
                stored.create(PRODUCT_WARPS);
            }
            publish_shared_writes();
        }
        __syncthreads();
        await_earlier_kernels();
        unsigned warp = uniform(threadIdx.x / WARP_THREADS);
        if (warp < GROUP_WARPS) {
            shrink_registers<40>();
            if (warp < CARRIERS) {
                carrier<HEAD_SIZE>{work, shared, warp}.run();
            } else if (warp == CARRIERS) {
                backward_loader<HEAD_SIZE>{work, shared}.run();
            }
        } else {
            grow_registers<232>();
            backward_warp<HEAD_SIZE>{work, shared, static_cast<int>(warp - GROUP_WARPS)}.run();
        }
    } else {
        __trap();
    }
}

constexpr int DELTA_THREADS = 256;

/* A block takes one head of 64 tokens, and clears one count. It starts from the last tokens, whose
 * gradient was written last and may still be in the cache. */
template <int HEAD_SIZE>
__global__ void __launch_bounds__(DELTA_THREADS)
    deltas_kernel(attention_backward_args args, unsigned *term_counts)
{
    constexpr int STEP_QUERIES = QUERIES_A_STEP<HEAD_SIZE>;
    constexpr int DELTA_LANES = HEAD_SIZE / 8; /* that share a head of a token */
    constexpr int DELTA_TOKENS_AT_ONCE = DELTA_THREADS / DELTA_LANES;
    constexpr int ROUNDS = STEP_QUERIES / DELTA_TOKENS_AT_ONCE;
    take_turn_in_chain();
    const attention_forward_args &forward = args.forward;
    unsigned block = gridDim.x - 1 - blockIdx.x;
    unsigned head = block % static_cast<unsigned>(forward.shape.query_heads);
    size_t first_token = block / static_cast<unsigned>(forward.shape.query_heads) * STEP_QUERIES +
                         threadIdx.x / DELTA_LANES;
    unsigned column = head * HEAD_SIZE + threadIdx.x % DELTA_LANES * 8;
    auto load_part = [&](const heads &matrix, size_t token) {
        auto *elements = static_cast<const __nv_bfloat16 *>(matrix.elements);
        return widen(load<8>(elements + token * matrix.stride + column));
    };
    float parts[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        size_t token = min(first_token + round * DELTA_TOKENS_AT_ONCE, forward.token_count - 1);
        parts[round] =
            dot(load_part(forward.output, token), load_part(args.output_gradient, token));
    }
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        size_t token = first_token + round * DELTA_TOKENS_AT_ONCE;
        float delta = lanes_sum<DELTA_LANES>(parts[round]);
        if (token < forward.token_count && threadIdx.x % DELTA_LANES == 0) {
            args.scratch[head * forward.token_count + token] = delta;
        }
    }
    if (threadIdx.x == 0) {
        term_counts[block] = 0;
    }
}

status map_operands(const attention_backward_args &args, unsigned step_queries, backward_work *work,
                    error *error)
{
    const attention_forward_args &forward = args.forward;
    auto map_queries = [&](heads matrix, ragged_map *map) {
        return map_heads(forward, matrix, forward.shape.query_heads, step_queries, map, error);
    };
    auto map_keys = [&](heads matrix, ragged_map *map) {
        return map_heads(forward, matrix, forward.shape.key_heads, TILE_ROWS, map, error);
    };
    TRY(map_queries(forward.queries, &work->queries));
    TRY(map_queries(args.output_gradient, &work->output_gradient));
    TRY(map_queries(args.query_gradient, &work->query_gradient));
    TRY(map_keys(forward.keys, &work->keys));
    TRY(map_keys(forward.values, &work->values));
    TRY(map_keys(args.key_gradient, &work->key_gradient));
    return map_keys(args.value_gradient, &work->value_gradient);
}

template <int HEAD_SIZE>
status launch_backward(cuda_stream *stream, const attention_backward_args &args, error *error)
{
    const attention_forward_args &forward = args.forward;
    size_t sum_count =
        divide_up(forward.token_count, QUERIES_A_STEP<HEAD_SIZE>) * forward.shape.query_heads;
    backward_work work;
    work.log_sums = forward.log_sums;
    work.deltas = args.scratch;
    work.query_sums = args.query_sums;
    work.term_counts =
        workspace_of<unsigned>(&stream->base) + CUDA_WORKSPACE_BYTES / sizeof(unsigned) - sum_count;
    work.token_count = forward.token_count;
    work.query_heads = static_cast<int>(forward.shape.query_heads);
    work.group_size = static_cast<int>(forward.shape.query_heads / forward.shape.key_heads);
    TRY(map_operands(args, QUERIES_A_STEP<HEAD_SIZE>, &work, error));
    queue_order order = {side::KEYS, 128, 256};
    TRY(queue_tiles(stream, forward, order, &work.queue, error));
    TRY(launch_chained(deltas_kernel<HEAD_SIZE>,
                       {static_cast<unsigned>(sum_count), DELTA_THREADS, 0}, &stream->base, error,
                       args, work.term_counts));
    return launch_on_each_multiprocessor<backward_storage<HEAD_SIZE>>(
        hopper_backward_kernel<HEAD_SIZE>, stream, work, error);
}

} // namespace
} // namespace attention

status cuda_attention_hopper_backward(cuda_stream *stream, const attention_backward_args *args,
                                      error *error)
{
    return args->forward.shape.head_size == 64
               ? attention::launch_backward<64>(stream, *args, error)
               : attention::launch_backward<128>(stream, *args, error);
}
