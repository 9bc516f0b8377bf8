/* Attention for sentences, forward and backward, in one kernel each; attention.c has the formulas.
 *
 * Here the cost is memory and not arithmetic. So a block is one warp, which takes one head of one
 * sequence, fetches all of it at once, and works through it in strips of 16 rows with no barrier.
 * The backward pass reads each tensor once, and the output not at all: delta is also
 * rowsum(P * F * (dO V^T)), which costs a second look at the scores. */
#include "device/cuda/attention_short.h"
#include "device/cuda/attention_softmax.cuh"
#include "device/cuda/chain.cuh"

namespace attention
{
namespace
{

constexpr int LONGEST = 64;
constexpr int MOST_SHARED_BYTES = 48 * 1024;

template <typename ElementType, int SIZE> struct lone_warp {
    using Element = ElementType;
    static constexpr int HEAD_SIZE = SIZE;
    static constexpr int WARPS = 1;
    static constexpr int THREADS = WARP_THREADS;
};

template <typename Variant> using strip = shared_tile<Variant, FRAGMENT>;
template <typename Variant> using strip_sum = warp_matrix<FRAGMENT, Variant::HEAD_SIZE>;
using strip_scores = warp_matrix<FRAGMENT, FRAGMENT>;

/* The block's head of its sequence. */
template <typename Variant> struct sentence {
    work_tile whole;
    int head;

    __device__ explicit sentence(const attention_forward_args &args)
    {
        unsigned head_count = args.shape.query_heads;
        unsigned number = blockIdx.x / head_count;
        auto span_in = [&](const int32_t *offsets) {
            return span{offsets[number], offsets[number + 1] - offsets[number]};
        };
        span queries = span_in(args.offsets);
        span keys = span_in(args.key_offsets != nullptr ? args.key_offsets : args.offsets);
        whole = {queries, keys, args.sees_ahead, 0, 0};
        head = static_cast<int>(blockIdx.x % head_count);
    }

    __device__ work_tile strip_at(span side, int first_row) const
    {
        work_tile tile = whole;
        tile.first_row = first_row;
        tile.end_row = min(first_row + FRAGMENT, side.length);
        return tile;
    }

    __device__ auto rows(const heads &matrix, span side) const
    {
        return rows_of<typename Variant::Element, Variant::HEAD_SIZE>(matrix, side, head,
                                                                      side.length);
    }

    __device__ void start_copy(strip<Variant> *strips, const heads &matrix, span side) const
    {
        for (int first = 0; first < side.length; first += FRAGMENT) {
            strips[first / FRAGMENT].start_copy(rows(matrix, side), first);
        }
    }
};

/* The block's shared memory. The forward pass has only the first three. */
template <typename Variant> struct room {
    strip<Variant> *queries;
    strip<Variant> *keys;
    strip<Variant> *values;
    strip<Variant> *output_gradient;
    strip<Variant> *spare;
    float *log2_sums;
    float *deltas;

    __device__ explicit room(int strip_count)
        : queries(&shared_storage<strip<Variant>>()), keys(queries + strip_count),
          values(keys + strip_count), output_gradient(values + strip_count),
          spare(output_gradient + strip_count), log2_sums(reinterpret_cast<float *>(spare + 1)),
          deltas(log2_sums + strip_count * FRAGMENT)
    {
    }

    __device__ void start_copies(const attention_forward_args &args,
                                 const sentence<Variant> &own) const
    {
        own.start_copy(queries, args.queries, own.whole.queries);
        own.start_copy(keys, args.keys, own.whole.keys);
        own.start_copy(values, args.values, own.whole.keys);
    }
};

size_t forward_bytes(const attention_forward_args &args)
{
    return 3 * divide_up(args.longest, FRAGMENT) * FRAGMENT * args.shape.head_size * sizeof(__half);
}

size_t backward_bytes(const attention_forward_args &args)
{
    size_t rows = divide_up(args.longest, FRAGMENT) * FRAGMENT;
    return (4 * rows + FRAGMENT) * args.shape.head_size * sizeof(__half) + 2 * rows * sizeof(float);
}

template <typename Variant>
__global__ void __launch_bounds__(WARP_THREADS)
    forward_kernel(attention_forward_args args, int strip_count)
{
    take_turn_in_chain();
    const sentence<Variant> own(args);
    const room<Variant> shared(strip_count);
    const span queries = own.whole.queries;
    shared.start_copies(args, own);
    const sequence_dropout dropout(args.dropout, own.whole);
    finish_copies();
    for (int first = 0; first < queries.length; first += FRAGMENT) {
        const work_tile tile = own.strip_at(queries, first);
        strip<Variant> &owned = shared.queries[first / FRAGMENT];
        running_softmax<FRAGMENT, Variant::HEAD_SIZE> softmax;
        for (int key = 0; key < key_end(tile, tile.end_row - 1); key += FRAGMENT) {
            strip_scores scores = dot_rows(owned, shared.keys[key / FRAGMENT]);
            mask_scores<side::QUERIES>(scores, tile, key);
            softmax.weigh(scores);
            scores.multiply_cells(
                dropout_factors<side::QUERIES, FRAGMENT, FRAGMENT>(dropout, tile, own.head, key));
            add_weighted_rows(softmax.output, scores, shared.values[key / FRAGMENT]);
        }
        softmax.finish(tile, args.log_sums + statistics_start(args, tile, own.head));
        owned.store_through(softmax.output, own.rows(args.output, queries), first);
    }
}

/* Where a strip of one side meets a strip of the other. Its rows are of the OWNED side. */
template <typename Variant, side OWNED> struct meeting {
    strip_scores weights;         /* P */
    strip_scores factors;         /* F */
    strip_scores weight_gradient; /* F * (dO V^T) */
    int first_query;

    __device__ meeting(const room<Variant> &shared, const sequence_dropout &dropout,
                       const work_tile &tile, int head, int first_other)
        : first_query(OWNED == side::QUERIES ? tile.first_row : first_other)
    {
        int query = first_query / FRAGMENT;
        int key = (OWNED == side::QUERIES ? first_other : tile.first_row) / FRAGMENT;
        if constexpr (OWNED == side::QUERIES) {
            weights = dot_rows(shared.queries[query], shared.keys[key]);
            weight_gradient = dot_rows(shared.output_gradient[query], shared.values[key]);
        } else {
            weights = dot_rows(shared.keys[key], shared.queries[query]);
            weight_gradient = dot_rows(shared.values[key], shared.output_gradient[query]);
        }
        mask_scores<OWNED>(weights, tile, first_other);
        weights.for_each([&](float &score, int own_row, int own_column) {
            float log2_sum = shared.log2_sums[query_at(own_row, own_column)];
            score = softmax_weight<Variant::HEAD_SIZE>(score, log2_sum);
        });
        factors = dropout_factors<OWNED, FRAGMENT, FRAGMENT>(dropout, tile, head, first_other);
        weight_gradient.multiply_cells(factors);
    }

    __device__ int query_at(int own_row, int own_column) const
    {
        return first_query +
               (OWNED == side::QUERIES ? matrix_row(own_row) : matrix_column(own_column));
    }

    __device__ strip_scores score_gradient(const float *deltas) const
    {
        strip_scores gradient = weight_gradient;
        gradient.for_each([&](float &cell, int own_row, int own_column) {
            cell =
                (cell - deltas[query_at(own_row, own_column)]) * weights.cells[own_row][own_column];
        });
        return gradient;
    }
};

template <typename Variant> __device__ void apply_scale(strip_sum<Variant> &gradient)
{
    gradient.for_each([](float &cell, int, int) { cell *= SCORE_SCALE<Variant::HEAD_SIZE>; });
}

/* It leaves the strip's deltas in shared memory. The last meeting serves both looks.
 *
 * A delta is divided by its weights' total, which misses 1 by the rounding of a large log sum. That
 * error would be all that is left of a gradient that nearly cancels. */
template <typename Variant>
__device__ strip_sum<Variant> query_gradient(const room<Variant> &shared,
                                             const sequence_dropout &dropout, const work_tile &tile,
                                             int head)
{
    strip_sum<Variant> gradient;
    int key_count = key_end(tile, tile.end_row - 1);
    if (key_count == 0) {
        return gradient;
    }
    int last_key = (key_count - 1) / FRAGMENT * FRAGMENT;
    float sums[strip_scores::OWN_ROWS] = {};
    float totals[strip_scores::OWN_ROWS] = {};
    auto add_terms = [&](meeting<Variant, side::QUERIES> met) {
        met.weights.for_each([&](float weight, int own_row, int own_column) {
            sums[own_row] += weight * met.weight_gradient.cells[own_row][own_column];
            totals[own_row] += weight;
        });
    };
    for (int key = 0; key < last_key; key += FRAGMENT) {
        add_terms({shared, dropout, tile, head, key});
    }
    meeting<Variant, side::QUERIES> met(shared, dropout, tile, head, last_key);
    add_terms(met);
#pragma unroll
    for (int own_row = 0; own_row < strip_scores::OWN_ROWS; own_row++) {
        float sum = lanes_sum<QUAD_LANES>(sums[own_row]);
        float total = lanes_sum<QUAD_LANES>(totals[own_row]);
        if (lane() % QUAD_LANES == 0) {
            shared.deltas[tile.first_row + matrix_row(own_row)] = total > 0 ? sum / total : sum;
        }
    }
    __syncwarp();
    for (int key = last_key; key >= 0; key -= FRAGMENT) {
        if (key < last_key) {
            met = {shared, dropout, tile, head, key};
        }
        add_weighted_rows(gradient, met.score_gradient(shared.deltas), shared.keys[key / FRAGMENT]);
    }
    apply_scale<Variant>(gradient);
    return gradient;
}

/* They leave through the strip's own keys and values, which nothing reads again. */
template <typename Variant>
__device__ void store_key_gradients(const attention_backward_args &args,
                                    const room<Variant> &shared, const sequence_dropout &dropout,
                                    const sentence<Variant> &own, int first)
{
    const span keys = own.whole.keys;
    const work_tile tile = own.strip_at(keys, first);
    strip_sum<Variant> of_keys;
    strip_sum<Variant> of_values;
    for (int query = first_query(tile, first); query < tile.queries.length; query += FRAGMENT) {
        meeting<Variant, side::KEYS> met(shared, dropout, tile, own.head, query);
        add_weighted_rows(of_keys, met.score_gradient(shared.deltas),
                          shared.queries[query / FRAGMENT]);
        met.weights.multiply_cells(met.factors);
        add_weighted_rows(of_values, met.weights, shared.output_gradient[query / FRAGMENT]);
    }
    apply_scale<Variant>(of_keys);
    shared.keys[first / FRAGMENT].store_through(of_keys, own.rows(args.key_gradient, keys), first);
    shared.values[first / FRAGMENT].store_through(of_values, own.rows(args.value_gradient, keys),
                                                  first);
}

/* The rows that fill a last strip have an infinite sum, and so weights of zero. */
template <typename Variant>
__global__ void __launch_bounds__(WARP_THREADS)
    backward_kernel(attention_backward_args args, int strip_count)
{
    take_turn_in_chain();
    const sentence<Variant> own(args.forward);
    const room<Variant> shared(strip_count);
    const span queries = own.whole.queries;
    shared.start_copies(args.forward, own);
    own.start_copy(shared.output_gradient, args.output_gradient, queries);
    const float *log_sums =
        args.forward.log_sums + statistics_start(args.forward, own.whole, own.head);
    for (int query = lane(); query < strip_count * FRAGMENT; query += WARP_THREADS) {
        shared.log2_sums[query] = query < queries.length ? log_sums[query] * LOG2_E : INFINITY;
    }
    const sequence_dropout dropout(args.forward.dropout, own.whole);
    finish_copies();
    for (int first = 0; first < queries.length; first += FRAGMENT) {
        auto gradient = query_gradient(shared, dropout, own.strip_at(queries, first), own.head);
        shared.spare->store_through(gradient, own.rows(args.query_gradient, queries), first);
    }
    for (int first = 0; first < own.whole.keys.length; first += FRAGMENT) {
        store_key_gradients(args, shared, dropout, own, first);
    }
}

template <typename Launch>
status launch_over_sentences(const attention_forward_args &args, size_t shared_bytes, Launch launch)
{
    grid grid = {dim3(args.sequence_count * args.shape.query_heads), WARP_THREADS, shared_bytes};
    int strip_count = static_cast<int>(divide_up(args.longest, FRAGMENT));
    return with_head_size(args.shape, [&](auto size) {
        constexpr int HEAD_SIZE = decltype(size)::value;
        return args.shape.type == ELEMENT_FP16
                   ? launch(lone_warp<__half, HEAD_SIZE>(), grid, strip_count)
                   : launch(lone_warp<__nv_bfloat16, HEAD_SIZE>(), grid, strip_count);
    });
}

} // namespace
} // namespace attention

bool cuda_attention_is_short(const attention_forward_args *args)
{
    return args->longest > 0 && args->longest <= attention::LONGEST &&
           args->shape.type != ELEMENT_FP32 && args->shape.query_heads == args->shape.key_heads &&
           attention::backward_bytes(*args) <= attention::MOST_SHARED_BYTES;
}

status cuda_attention_short_forward(stream *stream, const attention_forward_args *args,
                                    error *error)
{
    using namespace attention;
    return launch_over_sentences(*args, forward_bytes(*args),
                                 [&](auto variant, grid grid, int strips) {
                                     return launch_chained(forward_kernel<decltype(variant)>, grid,
                                                           stream, error, *args, strips);
                                 });
}

status cuda_attention_short_backward(stream *stream, const attention_backward_args *args,
                                     error *error)
{
    using namespace attention;
    const attention_forward_args &forward = args->forward;
    return launch_over_sentences(forward, backward_bytes(forward),
                                 [&](auto variant, grid grid, int strips) {
                                     return launch_chained(backward_kernel<decltype(variant)>, grid,
                                                           stream, error, *args, strips);
                                 });
}
