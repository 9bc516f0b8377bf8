/* Attention's backward pass on sm_90a, in five products; attention.c has the formulas.
 *
 * A tile is 128 keys of one key head, and sums their dK and dV in registers. It steps through the
 * queries that see them, one head at a time. Scores are computed transposed, so that P and dS are
 * left operands as they lie. dS also goes to shared memory, from where each warpgroup takes one
 * half of the step's dQ.
 *
 * A step's dQ is one term of a sum over tiles, which is kept in fp32 in `query_sums`. The terms are
 * added in the order of the keys, so the bits are the same every time: a count says whose turn it
 * is. The first tile stores, the next ones add, and the one on the diagonal loads the sum, adds its
 * own term and stores bf16. So no sum is cleared before or converted after. The shares of a tile of
 * keys add up their dK and dV in the same way. The queue gives out earlier terms first, so a tile
 * only ever waits for one that a running block has drawn. */
#include "device/cuda/attention_hopper_traffic.cuh"

namespace attention
{
namespace
{

using namespace hopper;

/* One of the warps that multiply. */
template <int HEAD_SIZE> struct backward_warp {
    static constexpr int STEP_QUERIES = QUERIES_A_STEP<HEAD_SIZE>;
    using square = sum_rows<PANEL_COLUMNS>;
    using step_rows = sum_rows<STEP_QUERIES>;
    using packed_step = packed_rows<STEP_QUERIES>;

    const backward_work &work;
    backward_storage<HEAD_SIZE> &shared;
    int warp;
    product_turns turns = {warp / GROUP_WARPS};
    unsigned step_turn = 0;
    unsigned parcel_turn = 0;
    sum_rows<HEAD_SIZE> key_gradient;
    sum_rows<HEAD_SIZE> value_gradient;

    /* In each cell, the statistic of its query. */
    __device__ static step_rows spread(const float *statistics)
    {
        step_rows rows;
        rows.for_each([&](float &cell, int, int column) {
            float2 pair = reinterpret_cast<const float2 *>(statistics + lane_column())[column / 2];
            cell = column % 2 == 0 ? pair.x : pair.y;
        });
        return rows;
    }

    /* Turns scores into probabilities. */
    __device__ void weigh(step_rows &scores, const step_rows &log2_sums, const queued_tile &tile,
                          int first_query) const
    {
        if (tile.reaches(first_query)) {
            int first_seeing =
                tile.first_row + warp * WARP_ROWS + lane_row() - first_query - lane_column();
            scores.for_each([&](float &score, int half, int column) {
                score = column - 8 * half >= first_seeing ? score : -INFINITY;
            });
        }
#pragma unroll
        for (int index = 0; index < scores.CELLS; index++) {
            float &score = scores.cells[index];
            score = fast_exp2(fmaf(score, SCORE_SCALE<HEAD_SIZE> * LOG2_E, log2_sums.cells[index]));
        }
    }

    /* The finished sum is multiplied by `factor`. */
    __device__ void send_term(square term, term_order order, float factor)
    {
        shared.parcel_ring.await_filled(parcel_turn);
        parcel &out = shared.parcels[parcel_turn % CARRIERS];
        auto for_each_four = [&](auto visit) {
#pragma unroll
            for (int four = 0; four < term.CELLS / 4; four++) {
                visit(out.term[four / 4][warp][four % 4][threadIdx.x % WARP_THREADS],
                      term.cells + 4 * four);
            }
        };
        if (!order.is_last) {
            for_each_four([](float4 &stored, const float *cells) {
                stored = {cells[0], cells[1], cells[2], cells[3]};
            });
        } else {
            if (order.earlier_terms > 0) {
                for_each_four([](float4 stored, float *cells) {
                    cells[0] += stored.x;
                    cells[1] += stored.y;
                    cells[2] += stored.z;
                    cells[3] += stored.w;
                });
                __syncwarp();
            }
            term.scale(factor);
            out.finished.store(term.pack(), warp * WARP_ROWS);
        }
        publish_shared_writes();
        shared.parcel_ring.emptied(parcel_turn++).arrive();
    }

    __device__ void start_query_term(square &term, unsigned turn)
    {
        int square_row = STEP_QUERIES > GROUP_ROWS ? turns.group : 0;
        start_product<TILE_ROWS>(term, onto::NOTHING,
                                 shared.score_gradients[turn % 2].down(square_row),
                                 shared.keys.down(turns.group - square_row));
    }

    /* Gives P and dS. */
    __device__ void differentiate(const step_cursor<HEAD_SIZE> &step, packed_step &weights,
                                  packed_step &score_gradients)
    {
        const auto &operands = shared.operands[step_turn % STEP_STAGES];
        const auto &statistics = shared.statistics[step_turn % STEP_STAGES];
        int first_key = turns.group * GROUP_ROWS;
        step_rows scores;
        step_rows gradients;
        turns.await();
        start_product<HEAD_SIZE>(scores, onto::NOTHING, shared.keys.along(first_key),
                                 operands.queries.along());
        start_product<HEAD_SIZE>(gradients, onto::NOTHING, shared.values.along(first_key),
                                 operands.output_gradient.along());
        turns.yield();
        await_products<1>(scores);
        weigh(scores, spread(statistics.log2_sums), step.tile, step.first_query);
        await_products<0>(gradients);
        const step_rows deltas = spread(statistics.deltas);
#pragma unroll
        for (int index = 0; index < scores.CELLS; index++) {
            float &gradient = gradients.cells[index];
            gradient = scores.cells[index] * (gradient + deltas.cells[index]);
        }
        weights = scores.pack();
        score_gradients = gradients.pack();
    }

    /* A buffer of dS is free again after two steps: the other warpgroup stored its part of the next
     * one only when it was done with this. */
    __device__ void take_step(const step_cursor<HEAD_SIZE> &step)
    {
        const auto &operands = shared.operands[step_turn % STEP_STAGES];
        barrier &stored = shared.score_gradients_stored[step_turn % 2];
        packed_step weights;
        packed_step score_gradients;
        shared.step_ring.await_filled(step_turn);
        differentiate(step, weights, score_gradients);
        shared.score_gradients[step_turn % 2].store(score_gradients, warp * WARP_ROWS);
        publish_shared_writes();
        stored.arrive();

        turns.await();
        start_product<STEP_QUERIES>(value_gradient, onto::SUM, weights,
                                    operands.output_gradient.down());
        start_product<STEP_QUERIES>(key_gradient, onto::SUM, score_gradients,
                                    operands.queries.down());
        square term;
        stored.await(step_turn / 2);
        start_query_term(term, step_turn);
        turns.yield();
        await_products<1>(value_gradient, key_gradient);
        shared.step_ring.emptied(step_turn++).arrive();
        await_products<0>(term);
        send_term(term, order_of_query_term(step.tile, step.first_query), SCORE_SCALE<HEAD_SIZE>);
    }

    __device__ void send_key_terms(const sum_rows<HEAD_SIZE> &gradient, term_order order,
                                   float factor)
    {
#pragma unroll
        for (int panel = 0; panel < HEAD_SIZE / PANEL_COLUMNS; panel++) {
            send_term(gradient.panel(panel), order, factor);
        }
    }

    __device__ void run()
    {
        turns.open();
        for (unsigned tile_turn = 0;; tile_turn++) {
            const queued_tile tile = shared.mailbox.collect(tile_turn);
            if (tile.is_end()) {
                turns.close();
                return;
            }
            key_gradient.clear();
            value_gradient.clear();
            shared.key_ring.await_filled(tile_turn);
            step_cursor<HEAD_SIZE> step = {tile};
            do {
                take_step(step);
            } while (step.advance());
            shared.key_ring.emptied(tile_turn).arrive();
            term_order order = order_of_key_terms(work, tile);
            send_key_terms(value_gradient, order, 1);
            send_key_terms(key_gradient, order, SCORE_SCALE<HEAD_SIZE>);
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
            shared.mailbox.ring.create(1, (1 + CARRIERS) * WARP_THREADS + PRODUCT_THREADS);
            shared.key_ring.create(1, PRODUCT_THREADS);
            shared.step_ring.create(1 + WARP_THREADS, PRODUCT_THREADS);
            shared.parcel_ring.create(1, PRODUCT_THREADS);
            for (barrier &stored : shared.score_gradients_stored) {
                stored.create(PRODUCT_THREADS);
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

template <int HEAD_SIZE>
status map_operands(const attention_backward_args &args, backward_work *work, error *error)
{
    const attention_forward_args &forward = args.forward;
    auto map_queries = [&](heads matrix, ragged_map *map) {
        return map_heads(forward, matrix, forward.shape.query_heads, QUERIES_A_STEP<HEAD_SIZE>,
                         HEAD_SIZE, map, error);
    };
    auto map_keys = [&](heads matrix, unsigned columns, ragged_map *map) {
        return map_heads(forward, matrix, forward.shape.key_heads, TILE_ROWS, columns, map, error);
    };
    TRY(map_queries(forward.queries, &work->queries));
    TRY(map_queries(args.output_gradient, &work->output_gradient));
    TRY(map_queries(args.query_gradient, &work->query_gradient));
    TRY(map_keys(forward.keys, HEAD_SIZE, &work->keys));
    TRY(map_keys(forward.values, HEAD_SIZE, &work->values));
    TRY(map_keys(args.key_gradient, PANEL_COLUMNS, &work->key_gradient));
    return map_keys(args.value_gradient, PANEL_COLUMNS, &work->value_gradient);
}

template <int HEAD_SIZE>
status launch_backward(cuda_stream *stream, const attention_backward_args &args, error *error)
{
    const attention_forward_args &forward = args.forward;
    backward_work work;
    work.workspace = workspace_of<hopper_workspace>(&stream->base);
    work.log_sums = forward.log_sums;
    work.deltas = args.scratch;
    work.query_sums = args.query_sums;
    work.token_count = forward.token_count;
    work.query_heads = static_cast<int>(forward.shape.query_heads);
    work.group_size = static_cast<int>(forward.shape.query_heads / forward.shape.key_heads);
    TRY(map_operands<HEAD_SIZE>(args, &work, error));
    TRY(queue_tiles(stream, forward, side::KEYS, error));
    TRY(prepare_sums(stream, args, error));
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
