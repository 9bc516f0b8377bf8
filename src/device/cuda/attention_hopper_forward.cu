/* Attention's forward pass on sm_90a.
 *
 * A tile is 128 queries of one head, which stay in registers. It steps through their keys 128 at a
 * time, from the diagonal back to the start. A step starts its own scores and the weighted values
 * of the step before, and takes its softmax while the second product runs. That goes on from one
 * tile into the next. (After Shah et al., "FlashAttention-3", 2024.) */
#include "device/cuda/attention_hopper.cuh"

namespace attention
{
namespace
{

using namespace hopper;

constexpr int STEP_KEYS = TILE_ROWS;
constexpr unsigned KEY_STAGES = 2;

struct forward_work {
    ragged_map queries;
    ragged_map keys;
    ragged_map values;
    ragged_map output;
    tile_queue *queue;
    float *log_sums;
    size_t token_count;
    int group_size;
};

template <int HEAD_SIZE> struct forward_storage {
    swizzled_tile<TILE_ROWS, HEAD_SIZE> queries;
    swizzled_tile<STEP_KEYS, HEAD_SIZE> keys[KEY_STAGES];
    swizzled_tile<STEP_KEYS, HEAD_SIZE> values[KEY_STAGES];
    swizzled_tile<WARP_ROWS, HEAD_SIZE> outputs[PRODUCT_WARPS];
    tile_mailbox mailbox;
    ring<1> query_ring;
    ring<KEY_STAGES> key_ring;
    ring<KEY_STAGES> value_ring;
};

/* One thread. */
template <int HEAD_SIZE> struct forward_loader {
    const forward_work &work;
    forward_storage<HEAD_SIZE> &shared;
    unsigned tile_turn = 0;
    unsigned step_turn = 0;

    template <typename Tile, unsigned COUNT>
    __device__ static void load(Tile *tiles, ring<COUNT> &ring, unsigned turn,
                                const ragged_map &map, tile_place place)
    {
        ring.await_room(turn);
        ring.filled(turn).arrive_expecting(sizeof(Tile));
        start_tile_load(&tiles[turn % COUNT], map, place, ring.filled(turn));
    }

    __device__ queued_tile draw_tile()
    {
        queued_tile tile = work.queue->draw();
        shared.mailbox.post(tile_turn, tile);
        if (!tile.is_end()) {
            load(&shared.queries, shared.query_ring, tile_turn, work.queries,
                 tile.place(tile.first_row, tile.head * HEAD_SIZE));
        }
        tile_turn++;
        return tile;
    }

    /* The next tile is drawn as late as leaves time to load its queries. */
    __device__ void run()
    {
        for (queued_tile next = draw_tile(); !next.is_end();) {
            const queued_tile tile = next;
            int column = tile.head / work.group_size * HEAD_SIZE;
            for (int key = tile.first_row; key >= 0; key -= STEP_KEYS, step_turn++) {
                tile_place place = tile.place(key, column);
                load(shared.keys, shared.key_ring, step_turn, work.keys, place);
                load(shared.values, shared.value_ring, step_turn, work.values, place);
                if (key == min(tile.first_row, STEP_KEYS)) {
                    next = draw_tile();
                }
            }
        }
    }
};

/* The softmax of a lane's two rows, over the keys so far. Weights are relative to a peak, which
 * moves only when a score passes it by far: so the output seldom needs scaling. */
template <int HEAD_SIZE> struct lagging_softmax {
    static constexpr float TO_LOG2 = SCORE_SCALE<HEAD_SIZE> * LOG2_E;
    static constexpr float MOST_LAG = 8;

    float peaks[2] = {-INFINITY, -INFINITY}; /* scaled scores, times log2(e) */
    float sums[2] = {0, 0};                  /* of this lane's weights */
    float decays[2];                         /* what the last step did to earlier weights */

    /* Turns scores into weights. */
    __device__ void weigh(sum_rows<STEP_KEYS> &scores)
    {
        float largest[2][2];
        scores.for_each([&](float score, int half, int column) {
            float &kept = largest[half][column % 2];
            kept = column < 2 ? score : fmaxf(kept, score);
        });
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float top = lanes_max<4>(fmaxf(largest[half][0], largest[half][1])) * TO_LOG2;
            float peak = top > peaks[half] + MOST_LAG ? top : peaks[half];
            decays[half] = fast_exp2(peaks[half] - peak);
            peaks[half] = peak;
            sums[half] *= decays[half];
        }
        scores.for_each([&](float &score, int half, int) {
            score = fast_exp2(fmaf(score, TO_LOG2, -peaks[half]));
            sums[half] += score;
        });
        finish_first(sums[0] + sums[1]);
    }

    __device__ void decay(sum_rows<HEAD_SIZE> &output) const
    {
        if (__any_sync(WHOLE_WARP, decays[0] != 1 || decays[1] != 1)) {
            output.for_each([&](float &cell, int half, int) { cell *= decays[half]; });
        }
    }
};

/* One of the warps that multiply. */
template <int HEAD_SIZE> struct forward_warp {
    const forward_work &work;
    forward_storage<HEAD_SIZE> &shared;
    int warp;
    product_turns turns = {warp / GROUP_WARPS};
    unsigned tile_turn = 0;
    unsigned step_turn = 0; /* of the scores; the values are one behind */
    packed_rows<HEAD_SIZE> queries;
    packed_rows<STEP_KEYS> weights;
    sum_rows<HEAD_SIZE> output;

    __device__ void take_queries()
    {
        shared.query_ring.await_filled(tile_turn);
        queries = shared.queries.load(warp * WARP_ROWS);
    }

    __device__ void start_scores(sum_rows<STEP_KEYS> &scores)
    {
        shared.key_ring.await_filled(step_turn);
        turns.await();
        start_product<HEAD_SIZE>(scores, onto::NOTHING, queries,
                                 shared.keys[step_turn % KEY_STAGES].along());
    }

    template <int PENDING> __device__ void finish_scores(sum_rows<STEP_KEYS> &scores)
    {
        turns.yield();
        await_products<PENDING>(scores);
        shared.key_ring.emptied(step_turn).arrive();
    }

    __device__ void start_values()
    {
        shared.value_ring.await_filled(step_turn - 1);
        start_product<STEP_KEYS>(output, onto::SUM, weights,
                                 shared.values[(step_turn - 1) % KEY_STAGES].down());
    }

    __device__ void finish_values()
    {
        await_products<0>(output);
        shared.value_ring.emptied(step_turn - 1).arrive();
    }

    /* The first step of a tile, whose queries have been used and so have surely been read. */
    __device__ lagging_softmax<HEAD_SIZE> weigh_diagonal(sum_rows<STEP_KEYS> &scores)
    {
        shared.query_ring.emptied(tile_turn++).arrive();
        int last_seen = warp * WARP_ROWS + lane_row() - lane_column();
        scores.for_each([&](float &score, int half, int column) {
            score = column - 8 * half <= last_seen ? score : -INFINITY;
        });
        lagging_softmax<HEAD_SIZE> softmax;
        softmax.weigh(scores);
        return softmax;
    }

    __device__ void end_step(const sum_rows<STEP_KEYS> &scores)
    {
        weights = scores.pack();
        step_turn++;
    }

    __device__ void step_below_diagonal(lagging_softmax<HEAD_SIZE> &softmax)
    {
        sum_rows<STEP_KEYS> scores;
        start_scores(scores);
        start_values();
        finish_scores<1>(scores);
        softmax.weigh(scores);
        finish_values();
        softmax.decay(output);
        end_step(scores);
    }

    __device__ void store_results(const queued_tile &tile,
                                  const lagging_softmax<HEAD_SIZE> &softmax)
    {
        int first_row = tile.first_row + warp * WARP_ROWS;
        float *log_sums = work.log_sums + tile.head * work.token_count + tile.sequence.start;
        float reciprocals[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float sum = lanes_sum<4>(softmax.sums[half]);
            reciprocals[half] = __fdividef(1, sum);
            int query = first_row + lane_row() + 8 * half;
            if (query < tile.sequence.length && lane_column() == 0) {
                log_sums[query] = (softmax.peaks[half] + __log2f(sum)) * LN_2;
            }
        }
        output.for_each([&](float &cell, int half, int) { cell *= reciprocals[half]; });
        await_stores_read();
        __syncwarp();
        shared.outputs[warp].store(output.pack(), 0);
        publish_shared_writes();
        __syncwarp();
        if (is_elected()) {
            start_tile_store(work.output, tile.place(first_row, tile.head * HEAD_SIZE),
                             &shared.outputs[warp]);
        }
        __syncwarp();
    }

    __device__ void run()
    {
        queued_tile tile = shared.mailbox.collect(tile_turn);
        if (tile.is_end()) {
            return;
        }
        turns.open();
        sum_rows<STEP_KEYS> first_scores;
        take_queries();
        start_scores(first_scores);
        finish_scores<0>(first_scores);
        lagging_softmax<HEAD_SIZE> softmax = weigh_diagonal(first_scores);
        end_step(first_scores);
        while (true) {
            output.clear();
            for (int key = tile.first_row; key > 0; key -= STEP_KEYS) {
                step_below_diagonal(softmax);
            }
            const queued_tile next = shared.mailbox.collect(tile_turn);
            if (next.is_end()) {
                break;
            }
            sum_rows<STEP_KEYS> scores;
            take_queries();
            start_scores(scores);
            start_values();
            finish_scores<1>(scores);
            const lagging_softmax<HEAD_SIZE> next_softmax = weigh_diagonal(scores);
            finish_values();
            end_step(scores);
            store_results(tile, softmax);
            tile = next;
            softmax = next_softmax;
        }
        turns.close();
        start_values();
        finish_values();
        store_results(tile, softmax);
        await_stores_read();
    }
};

template <int HEAD_SIZE>
__global__ void __launch_bounds__(BLOCK_THREADS, 1)
    hopper_forward_kernel(const __grid_constant__ forward_work work)
{
    if constexpr (IS_TARGET) {
        auto &shared = hopper::shared_storage<forward_storage<HEAD_SIZE>>();
        if (threadIdx.x == 0) {
            shared.mailbox.ring.create(1, PRODUCT_THREADS);
            shared.query_ring.create(1, PRODUCT_THREADS);
            shared.key_ring.create(1, PRODUCT_THREADS);
            shared.value_ring.create(1, PRODUCT_THREADS);
            publish_shared_writes();
        }
        __syncthreads();
        await_earlier_kernels();
        int warp = uniform(threadIdx.x / WARP_THREADS);
        if (warp < GROUP_WARPS) {
            shrink_registers<40>();
            if (warp == 0 && is_elected()) {
                forward_loader<HEAD_SIZE>{work, shared}.run();
            }
        } else {
            grow_registers<232>();
            forward_warp<HEAD_SIZE>{work, shared, warp - GROUP_WARPS}.run();
        }
    } else {
        __trap();
    }
}

template <int HEAD_SIZE>
status launch_forward(cuda_stream *stream, const attention_forward_args &args, error *error)
{
    const attention_shape &shape = args.shape;
    forward_work work;
    work.queue = &workspace_of<hopper_workspace>(&stream->base)->queue;
    work.log_sums = args.log_sums;
    work.token_count = args.token_count;
    work.group_size = static_cast<int>(shape.query_heads / shape.key_heads);
    TRY(map_heads(args, args.queries, shape.query_heads, TILE_ROWS, HEAD_SIZE, &work.queries,
                  error));
    TRY(map_heads(args, args.keys, shape.key_heads, STEP_KEYS, HEAD_SIZE, &work.keys, error));
    TRY(map_heads(args, args.values, shape.key_heads, STEP_KEYS, HEAD_SIZE, &work.values, error));
    TRY(map_heads(args, args.output, shape.query_heads, WARP_ROWS, HEAD_SIZE, &work.output, error));
    TRY(queue_tiles(stream, args, side::QUERIES, error));
    return launch_on_each_multiprocessor<forward_storage<HEAD_SIZE>>(
        hopper_forward_kernel<HEAD_SIZE>, stream, work, error);
}

} // namespace
} // namespace attention

status cuda_attention_hopper_forward(cuda_stream *stream, const attention_forward_args *args,
                                     error *error)
{
    return args->shape.head_size == 64 ? attention::launch_forward<64>(stream, *args, error)
                                       : attention::launch_forward<128>(stream, *args, error);
}
