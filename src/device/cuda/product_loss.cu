/* Cross-entropy as an epilogue of product.cuh, so that logits are never stored.
 *
 * A softmax may subtract any number from its logits that keeps the exponentials in range, and bf16
 * has fp32's. The target's logit is one such, and is known beforehand from a single dot product.
 * So a tile writes its terms, e^(logit - target's), and their sum over each row, with no regard for
 * other tiles. What remains is a factor for each row, which the caller applies to the narrow sides
 * of the products that follow. The target is left out of the sums, and its term is written last, as
 * minus the sum of the others: so p - 1 suffers no cancellation.
 *
 * That fails where a logit is far above the target's. A tile that finds one notes it as its row's
 * peak, and the product is then made once more, with the peaks as the references. That second
 * launch is always enqueued, and nearly always ends at once. */
#include "device/cuda/product_launch.cuh"
#include "device/logit_rank.h"

/* Named, since other architectures use no epilogue, and would warn of that. */
namespace product
{

using Element = __nv_bfloat16;

/* The factor is then at least 1e-23 of the row's weight, and leaves bf16 as much again. */
constexpr float MOST_EXCESS = 40;

constexpr unsigned ROW_THREADS = 256;
constexpr unsigned QUAD = 4; /* lanes that share a row of a piece */

/* In the stream's workspace. All but the first have an element a row. */
struct tallies {
    unsigned *has_peaks;
    float *target_logits; /* infinite for a row without a target, whose terms are thus zero */
    unsigned *peaks;      /* as ranks; 0 for none */
    float *others;        /* the sum of the terms but the target's */
    float *tile_sums;     /* the same, for each column of tiles */

    __device__ float reference_of(unsigned row) const
    {
        return peaks[row] != 0 ? logit_of_rank(peaks[row]) : target_logits[row];
    }
};

constexpr size_t tally_count(const fused_product_shape &shape)
{
    return 1 + (3 + divide_up(shape.width, TILE_COLUMNS)) * shape.row_count;
}

tallies tallies_in(stream *stream, size_t row_count)
{
    unsigned *words = workspace_of<unsigned>(stream);
    float *numbers = workspace_of<float>(stream) + 1 + row_count;
    return {words, numbers, words + 1, numbers + row_count, numbers + 2 * row_count};
}

/* A warp for each row. A target beyond the vocabulary gets a logit of NaN. */
__global__ void __launch_bounds__(ROW_THREADS) begin_kernel(loss_product_args args, tallies tallies)
{
    constexpr unsigned PACK = PACK_OF<Element>;
    size_t row = (blockIdx.x * size_t{ROW_THREADS} + threadIdx.x) / WARP_THREADS;
    size_t depth = args.shape.depth;
    if (row >= args.shape.row_count) {
        return;
    }
    int32_t target = args.targets[row];
    float logit = target < 0 ? INFINITY : NAN;
    if (target >= 0 && static_cast<size_t>(target) < args.shape.width) {
        const Element *input = static_cast<const Element *>(args.input) + row * depth;
        const Element *weight = static_cast<const Element *>(args.weight) + target * depth;
        logit = 0;
#pragma unroll 4
        for (size_t at = threadIdx.x % WARP_THREADS * PACK; at < depth; at += WARP_THREADS * PACK) {
            logit += dot(widen(load<PACK>(input + at)), widen(load<PACK>(weight + at)));
        }
        logit = lanes_sum<WARP_THREADS>(logit);
    }
    if (threadIdx.x % WARP_THREADS == 0) {
        tallies.target_logits[row] = logit;
        tallies.peaks[row] = 0;
        tallies.others[row] = 0;
    }
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        *tallies.has_peaks = 0;
    }
}

/* One of the two rows that a lane has in a slab. */
struct row_state {
    unsigned number;
    unsigned target;
    float reference;
    float largest;
    float sum;
};

struct loss_epilogue {
    static constexpr right_layout RIGHT = RIGHT_BY_COLUMNS;
    static constexpr size_t CACHED_MIB = 16;
    static constexpr unsigned ROOM_PIECES = 3;
    static constexpr unsigned ACROSS = TILE_COLUMNS / PIECE_COLUMNS;
    static_assert(ACROSS % ROOM_PIECES == 0);
    CUtensorMap terms;
    struct tallies tallies;
    const int32_t *targets;
    unsigned row_count;
    unsigned width;
    bool keeps_terms;
    bool is_repeat;

    __device__ bool is_needed() const
    {
        return !is_repeat || *tallies.has_peaks != 0;
    }

    __device__ void prepare(const share &) const
    {
    }

    /* The slots of the room are used in turn. */
    __device__ void send(slot &slot, corner at, const piece_values &values) const
    {
        await_warps_stores<ROOM_PIECES - 1>();
        put_piece(slot, narrow<Element>(values));
        hand_over_to_copies();
        if (hopper::is_elected()) {
            start_box_store(terms, at, &slot);
            commit_stores();
        }
    }

    __device__ row_state open_row(unsigned number) const
    {
        unsigned row = min(number, row_count - 1);
        return {number, static_cast<unsigned>(targets[row]),
                is_repeat ? tallies.reference_of(row) : tallies.target_logits[row], -INFINITY, 0};
    }

    __device__ void close_row(const row_state &row, unsigned first_column) const
    {
        float sum = lanes_sum<QUAD>(row.sum);
        if (row.number >= row_count) {
            return;
        }
        if (threadIdx.x % QUAD == 0) {
            tallies.tile_sums[first_column / TILE_COLUMNS * row_count + row.number] = sum;
        }
        if (!is_repeat && row.largest - row.reference > MOST_EXCESS) {
            atomicMax(&tallies.peaks[row.number], logit_rank(row.largest));
            atomicOr(tallies.has_peaks, 1);
        }
    }

    /* Few pieces hold a target, or lie beyond the vocabulary. */
    __device__ piece_values mask(piece_values logits, unsigned first_column,
                                 const row_state (&rows)[2]) const
    {
        if (first_column >= width || rows[0].target - first_column < PIECE_COLUMNS ||
            rows[1].target - first_column < PIECE_COLUMNS) {
            return tabulate<LANE_ELEMENTS>([&](unsigned element) {
                unsigned column = first_column + place_of(element).column;
                bool is_left_out = column >= width || column == rows[element / 2 % 2].target;
                return is_left_out ? -INFINITY : logits.at[element];
            });
        }
        return logits;
    }

    __device__ void finish(const share &share, const tile_sums &sums) const
    {
#pragma unroll
        for (unsigned slab = 0; slab < SLABS; slab++) {
            unsigned first_row = corner_of(share, slab, 0).row;
            row_state rows[] = {open_row(first_row + place_of(0).row),
                                open_row(first_row + place_of(2).row)};
#pragma unroll
            for (unsigned across = 0; across < ACROSS; across++) {
                corner at = corner_of(share, slab, across);
                piece_values logits = mask(values_of(sums, slab, across), at.column, rows);
                piece_values made = tabulate<LANE_ELEMENTS>([&](unsigned element) {
                    row_state &row = rows[element / 2 % 2];
                    float term = exponential<Element>(logits.at[element] - row.reference);
                    row.largest = fmaxf(row.largest, logits.at[element]);
                    row.sum += term;
                    return term;
                });
                if (keeps_terms) {
                    send(share.room[across % ROOM_PIECES], at, made);
                }
            }
            close_row(rows[0], share.first.column);
            close_row(rows[1], share.first.column);
        }
    }
};

__global__ void __launch_bounds__(ROW_THREADS) end_kernel(loss_product_args args, tallies tallies)
{
    size_t row = blockIdx.x * size_t{ROW_THREADS} + threadIdx.x;
    if (row >= args.shape.row_count) {
        return;
    }
    int32_t target = args.targets[row];
    float excess = tallies.reference_of(row) - tallies.target_logits[row];
    float others = tallies.others[row];
    float sum = others + expf(-excess);
    args.losses[row] = target < 0 ? 0 : excess == 0 ? log1pf(others) : excess + logf(sum);
    if (args.weights == nullptr) {
        return;
    }
    args.factors[row] = target < 0 ? 0 : args.weights[row] / sum;
    if (target >= 0 && static_cast<size_t>(target) < args.shape.width) {
        store(static_cast<Element *>(args.terms) + row * args.shape.width + target,
              floats<1>{{-others}});
    }
}

} // namespace product

using namespace product;

bool cuda_has_room_for_loss(const fused_product_shape *shape)
{
    return tally_count(*shape) * sizeof(float) <= CUDA_WORKSPACE_BYTES;
}

status cuda_loss_product(stream *stream, const loss_product_args *args, error *error)
{
    const fused_product_shape &shape = args->shape;
    loss_epilogue epilogue = {};
    epilogue.tallies = tallies_in(stream, shape.row_count);
    epilogue.targets = args->targets;
    epilogue.row_count = shape.row_count;
    epilogue.width = shape.width;
    epilogue.keeps_terms = args->weights != nullptr;
    const tallies &tallies = epilogue.tallies;
    unsigned blocks = divide_up(shape.row_count * WARP_THREADS, ROW_THREADS);
    TRY(launch(begin_kernel, {blocks, ROW_THREADS, 0}, stream, error, *args, tallies));
    if (epilogue.keeps_terms) {
        TRY(map_pieces(&epilogue.terms, args->terms, shape.row_count, shape.width, error));
    }
    for (bool is_repeat : {false, true}) {
        epilogue.is_repeat = is_repeat;
        TRY(multiply(stream, shape, args->input, args->weight, epilogue, error));
    }
    TRY(cuda_add_partial_sums(stream, tallies.others, tallies.tile_sums,
                              divide_up(shape.width, TILE_COLUMNS), shape.row_count, error));
    blocks = divide_up(shape.row_count, ROW_THREADS);
    return launch(end_kernel, {blocks, ROW_THREADS, 0}, stream, error, *args, tallies);
}
