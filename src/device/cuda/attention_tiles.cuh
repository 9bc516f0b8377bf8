/* What the tensor-core attention kernels are built from: tiles in shared memory, matrices in a
 * warp's registers, and the two products between them.
 *
 * Each warp of a block owns an equal share of the block's rows and all of their columns, so no
 * warp needs another's results, and the result of one product is already laid out as the left
 * operand of the next. Every loop here unrolls, which keeps the matrices in registers. */
#pragma once

#include <math.h>

#include "device/cuda/arithmetic.cuh"
#include "device/cuda/attention_ptx.cuh"
#include "device/cuda/attention_variants.cuh"

namespace attention
{

constexpr int QUAD_LANES = 4; /* the lanes that share a row of a warp_matrix */

constexpr int FRAGMENT = 16; /* the rows and columns that one ldmatrix loads */
constexpr int CHUNK_BYTES = 16;
constexpr int CHUNK_ELEMENTS = 8;
constexpr int LINE_CHUNKS = 8; /* the chunks that span all 32 banks */

__device__ inline unsigned lane()
{
    return threadIdx.x % WARP_THREADS;
}

__device__ inline int warp()
{
    return static_cast<int>(threadIdx.x / WARP_THREADS);
}

/* Whether any of this warp's ROWS rows is in the tile. If not, it need only help with the copies.
 */
template <typename Variant, int ROWS> __device__ bool warp_has_rows(const work_tile &tile)
{
    return !Variant::IS_GENERAL || tile.first_row + warp() * ROWS < tile.end_row;
}

/* After this, every copy that the block has started is there to read, and every tile that it has
 * been reading is free to overwrite. */
__device__ inline void finish_copies()
{
    wait_for_own_copies();
    __syncthreads();
}

/* A block that took no step has yet to wait for its first copies, which must not land on results.
 */
__device__ inline void finish_unused_copies(const work_tile &tile)
{
    if (has_empty_side(tile)) {
        finish_copies();
    }
}

/* An fp32 matrix spread over a warp as mma lays it out: a lane has one row of every 8, and two
 * adjacent columns of every 8. */
template <int ROWS, int COLUMNS> struct warp_matrix {
    static constexpr int OWN_ROWS = ROWS / 8;
    static constexpr int OWN_COLUMNS = COLUMNS / QUAD_LANES;

    float cells[OWN_ROWS][OWN_COLUMNS] = {};

    /* Calls visit(cell, own_row, own_column) for each of this lane's cells. */
    template <typename Visit> __device__ void for_each(Visit visit)
    {
#pragma unroll
        for (int own_column = 0; own_column < OWN_COLUMNS; own_column++) {
#pragma unroll
            for (int own_row = 0; own_row < OWN_ROWS; own_row++) {
                visit(cells[own_row][own_column], own_row, own_column);
            }
        }
    }

    __device__ void multiply_cells(const warp_matrix &factors)
    {
        for_each([&](float &cell, int own_row, int own_column) {
            cell *= factors.cells[own_row][own_column];
        });
    }
};

__device__ inline int matrix_row(int own_row)
{
    return own_row * 8 + static_cast<int>(lane() / QUAD_LANES);
}

__device__ inline int matrix_column(int own_column)
{
    return own_column / 2 * 8 + own_column % 2 + static_cast<int>(lane() % QUAD_LANES) * 2;
}

/* Rows of one head in shared memory, as 16-byte chunks.
 *
 * ldmatrix reads the same chunk of 8 rows at once, which in a plain layout share their banks. So
 * a chunk's place in its row is its number, exclusive-or a key that repeats every 8 rows. Then
 * those 8 chunks cover the 32 banks once, and so do any 8 that a copy writes together. */
template <typename Variant, int ROWS> struct alignas(128) shared_tile {
    using Element = typename Variant::Element;
    static constexpr int HEAD_SIZE = Variant::HEAD_SIZE;
    static constexpr int ROW_CHUNKS = HEAD_SIZE / CHUNK_ELEMENTS;
    static constexpr int ROW_BYTES = ROW_CHUNKS * CHUNK_BYTES;
    static constexpr int ROWS_IN_LINE = ROW_CHUNKS < LINE_CHUNKS ? LINE_CHUNKS / ROW_CHUNKS : 1;
    static constexpr int WARP_ROWS = ROWS / Variant::WARPS;

    unsigned char bytes[ROWS * ROW_BYTES];

    __device__ static unsigned offset(unsigned row, unsigned chunk)
    {
        return row * ROW_BYTES + (chunk ^ (row % 8 / ROWS_IN_LINE)) * CHUNK_BYTES;
    }

    /* The address of what is `down` and `across` whole fragments from `origin`, an offset in a
     * row's first fragment. All but the exclusive-or folds into the instruction that uses it. */
    __device__ uint32_t fragment_address(unsigned origin, int down, int across) const
    {
        unsigned chunk = across * (FRAGMENT / CHUNK_ELEMENTS);
        unsigned in_line = chunk % LINE_CHUNKS;
        return shared_address(bytes) + (origin ^ (in_line * CHUNK_BYTES)) +
               (down * FRAGMENT * ROW_BYTES + (chunk - in_line) * CHUNK_BYTES);
    }

    /* The whole block starts to copy the rows from `first_row` on; past their end, zeros. */
    __device__ void start_copy(const head_rows<Element> &rows, int first_row)
    {
        constexpr int PASS_ROWS = Variant::THREADS / ROW_CHUNKS;
        static_assert(ROWS % PASS_ROWS == 0);
        int row = static_cast<int>(threadIdx.x / ROW_CHUNKS);
        unsigned chunk = threadIdx.x % ROW_CHUNKS;
        const Element *source = rows.row(first_row + row) + chunk * CHUNK_ELEMENTS;
        int rows_left = rows.end - first_row - row;
#pragma unroll
        for (int down = 0; down < ROWS; down += PASS_ROWS) {
            uint32_t target = shared_address(bytes) + offset(row + down % 8, chunk);
            start_chunk_copy(target + (down - down % 8) * ROW_BYTES, source, down < rows_left);
            source += PASS_ROWS * rows.stride;
        }
    }

    /* Rounds this warp's share of the rows from `first_row` on, and stores it. It passes through
     * the warp's share of this tile, to leave in whole chunks. */
    __device__ void store_through(const warp_matrix<WARP_ROWS, HEAD_SIZE> &matrix,
                                  const head_rows<Element> &rows, int first_row)
    {
        __syncwarp();
        put_own_rows(matrix);
        __syncwarp();
        unsigned chunk = lane() % ROW_CHUNKS;
#pragma unroll
        for (int down = 0; down < WARP_ROWS; down += WARP_THREADS / ROW_CHUNKS) {
            int row = warp() * WARP_ROWS + down + static_cast<int>(lane() / ROW_CHUNKS);
            uint4 elements = *reinterpret_cast<const uint4 *>(bytes + offset(row, chunk));
            if (first_row + row < rows.end) {
                reinterpret_cast<uint4 *>(rows.row(first_row + row))[chunk] = elements;
            }
        }
    }

    __device__ void put_own_rows(const warp_matrix<WARP_ROWS, HEAD_SIZE> &matrix)
    {
#pragma unroll
        for (int own_row = 0; own_row < WARP_ROWS / 8; own_row++) {
            int row = warp() * WARP_ROWS + matrix_row(own_row);
#pragma unroll
            for (int chunk = 0; chunk < ROW_CHUNKS; chunk++) {
                const float *pair = &matrix.cells[own_row][2 * chunk];
                reinterpret_cast<uint32_t *>(bytes + offset(row, chunk))[lane() % QUAD_LANES] =
                    narrow_pair<Element>(pair[0], pair[1]);
            }
        }
    }
};

/* Adds to one fragment's width of `sum` the product of a column of left fragments and a right
 * fragment, whose matrices go along the sum first. */
template <typename Element, int ROWS, int COLUMNS>
__device__ void multiply_fragments(warp_matrix<ROWS, COLUMNS> &sum, int across,
                                   const uint32_t (&left)[ROWS / FRAGMENT][4],
                                   const uint32_t (&right)[4])
{
#pragma unroll
    for (int down = 0; down < ROWS / FRAGMENT; down++) {
        float *upper = &sum.cells[2 * down][4 * across];
        float *lower = &sum.cells[2 * down + 1][4 * across];
        tensor_core<Element>::multiply_add(upper, lower, left[down], right);
        tensor_core<Element>::multiply_add(upper + 2, lower + 2, left[down], right + 2);
    }
}

/* The dot product of each of this warp's rows of `owned` with each row of `other`. */
template <typename Variant, int OWNED_ROWS, int OTHER_ROWS>
__device__ warp_matrix<OWNED_ROWS / Variant::WARPS, OTHER_ROWS>
dot_rows(const shared_tile<Variant, OWNED_ROWS> &owned,
         const shared_tile<Variant, OTHER_ROWS> &other)
{
    constexpr int ROWS = OWNED_ROWS / Variant::WARPS;
    unsigned left_origin = owned.offset(warp() * ROWS + lane() % 16, lane() / 16);
    unsigned right_origin = other.offset(lane() / 16 * 8 + lane() % 8, lane() / 8 % 2);
    warp_matrix<ROWS, OTHER_ROWS> dots;
#pragma unroll
    for (int depth = 0; depth < Variant::HEAD_SIZE / FRAGMENT; depth++) {
        uint32_t left[ROWS / FRAGMENT][4];
#pragma unroll
        for (int down = 0; down < ROWS / FRAGMENT; down++) {
            load_matrices(left[down], owned.fragment_address(left_origin, down, depth));
        }
#pragma unroll
        for (int across = 0; across < OTHER_ROWS / FRAGMENT; across++) {
            uint32_t right[4];
            load_matrices(right, other.fragment_address(right_origin, across, depth));
            multiply_fragments<typename Variant::Element>(dots, across, left, right);
        }
    }
    return dots;
}

/* Rounds one fragment of `matrix` into a left operand. */
template <typename Element, int ROWS, int COLUMNS>
__device__ void pack_fragment(uint32_t (&left)[4], const warp_matrix<ROWS, COLUMNS> &matrix,
                              int down, int across)
{
#pragma unroll
    for (int part = 0; part < 4; part++) {
        const float *pair = &matrix.cells[2 * down + part % 2][4 * across + part / 2 * 2];
        left[part] = narrow_pair<Element>(pair[0], pair[1]);
    }
}

/* sum += weights times `other`, with the weights rounded to the element type. */
template <typename Variant, int ROWS, int OTHER_ROWS>
__device__ void add_weighted_rows(warp_matrix<ROWS, Variant::HEAD_SIZE> &sum,
                                  const warp_matrix<ROWS, OTHER_ROWS> &weights,
                                  const shared_tile<Variant, OTHER_ROWS> &other)
{
    using Element = typename Variant::Element;
    unsigned origin = other.offset(lane() % 16, lane() / 16);
#pragma unroll
    for (int depth = 0; depth < OTHER_ROWS / FRAGMENT; depth++) {
        uint32_t left[ROWS / FRAGMENT][4];
#pragma unroll
        for (int down = 0; down < ROWS / FRAGMENT; down++) {
            pack_fragment<Element>(left[down], weights, down, depth);
        }
#pragma unroll
        for (int across = 0; across < Variant::HEAD_SIZE / FRAGMENT; across++) {
            uint32_t right[4];
            load_transposed_matrices(right, other.fragment_address(origin, depth, across));
            multiply_fragments<Element>(sum, across, left, right);
        }
    }
}

/* Sets to minus infinity this warp's scores that the mask hides. Its rows are of the OWNED side,
 * and its columns the other side's from `first_other` on. Most steps hide none, and cost a test. */
template <side OWNED, int ROWS, int COLUMNS>
__device__ void mask_scores(warp_matrix<ROWS, COLUMNS> &scores, const work_tile &tile,
                            int first_other)
{
    int first_owned = tile.first_row + warp() * ROWS;
    bool sees_all = OWNED == side::QUERIES
                        ? is_visible(tile, first_owned, first_other + COLUMNS - 1)
                        : is_visible(tile, first_other, first_owned + ROWS - 1);
    if (sees_all) {
        return;
    }
    scores.for_each([&](float &score, int own_row, int own_column) {
        int owned = first_owned + matrix_row(own_row);
        int other = first_other + matrix_column(own_column);
        bool is_seen = OWNED == side::QUERIES ? is_visible(tile, owned, other)
                                              : is_visible(tile, other, owned);
        score = is_seen ? score : -INFINITY;
    });
}

/* Dropout's factor for each of this warp's scores, laid out as for mask_scores. */
template <side OWNED, int ROWS, int COLUMNS>
__device__ warp_matrix<ROWS, COLUMNS> dropout_factors(const sequence_dropout &dropout,
                                                      const work_tile &tile, int query_head,
                                                      int first_other)
{
    warp_matrix<ROWS, COLUMNS> factors;
    if (!dropout.is_on()) {
        factors.for_each([](float &factor, int, int) { factor = 1; });
        return factors;
    }
    factors.for_each([&](float &factor, int own_row, int own_column) {
        int owned = tile.first_row + warp() * ROWS + matrix_row(own_row);
        int other = first_other + matrix_column(own_column);
        if constexpr (OWNED == side::QUERIES) {
            /* Asking by the first key of this lane's pair lets the two share the arithmetic. */
            int first_of_pair = first_other + matrix_column(own_column / 2 * 2);
            factor = dropout.factor(dropout.word(query_head, owned, first_of_pair), other);
        } else {
            factor = dropout.factor(dropout.word(query_head, other, owned), owned);
        }
    });
    return factors;
}

/* exp(scale * score) / 2^log2_divisor, in two instructions. */
template <int HEAD_SIZE> __device__ float softmax_weight(float score, float log2_divisor)
{
    return fast_exp2(fmaf(score, SCORE_SCALE<HEAD_SIZE> * LOG2_E, -log2_divisor));
}

} // namespace attention
