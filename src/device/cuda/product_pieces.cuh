/* What the epilogues of product.cuh work on. A piece is 16 x 32 of a warp's share of a tile, and
 * each lane has 16 of its elements. It moves to and from memory as a box of the copy engine,
 * through the warp's own room, so warps never wait for each other. */
#pragma once

#include "device/cuda/product.cuh"

namespace product
{

constexpr unsigned LANE_ELEMENTS = PIECE_ROWS * PIECE_COLUMNS / WARP_THREADS;

using piece_values = floats<LANE_ELEMENTS>;
using piece = packed<__nv_bfloat16, LANE_ELEMENTS>;

/* Where a lane's element lies in its piece. */
__device__ inline corner place_of(unsigned element)
{
    unsigned lane = threadIdx.x % WARP_THREADS;
    return {element / 4 * 8 + lane % 4 * 2 + element % 2, lane / 4 + element / 2 % 2 * 8};
}

__device__ inline corner corner_of(const share &share, unsigned slab, unsigned across)
{
    return {share.first.column + across * PIECE_COLUMNS, share.first.row + slab * SLAB_ROWS};
}

__device__ inline piece_values values_of(const tile_sums &sums, unsigned slab, unsigned across)
{
    return tabulate<LANE_ELEMENTS>(
        [&](unsigned element) { return sums[slab].cells[across * LANE_ELEMENTS + element]; });
}

/* The row that this lane names, in the piece's left or right half. */
__device__ inline uint32_t named_row(slot &slot, unsigned half)
{
    unsigned lane = threadIdx.x % WARP_THREADS;
    unsigned row = lane % PIECE_ROWS;
    return shared_address(&slot.packs[row][(2 * half + lane / PIECE_ROWS) ^ row / 2 % 4]);
}

__device__ inline void put_piece(slot &slot, const piece &piece)
{
#pragma unroll
    for (unsigned half = 0; half < 2; half++) {
        uint4 words = piece.bits.halves[half];
        const uint32_t matrices[] = {words.x, words.y, words.z, words.w};
        store_matrices(matrices, named_row(slot, half));
    }
}

__device__ inline piece get_piece(slot &slot)
{
    piece piece;
#pragma unroll
    for (unsigned half = 0; half < 2; half++) {
        uint32_t matrices[4];
        load_matrices(matrices, named_row(slot, half));
        piece.bits.halves[half] = {matrices[0], matrices[1], matrices[2], matrices[3]};
    }
    return piece;
}

} // namespace product
