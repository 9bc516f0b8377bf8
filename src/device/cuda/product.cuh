/* A bf16 product for Hopper whose epilogue may be long, since it runs beside the next tile's sums.
 *
 * A block stays on its multiprocessor and takes tiles of 128 x 192. One thread feeds a ring of
 * stages through the copy engine. Two warpgroups take the tiles in turn: while one has the tensor
 * cores, the other finishes its last tile, so an epilogue costs its traffic's energy and no time.
 * The tile is the largest whose sums leave a warpgroup registers to do that with. Two blocks form a
 * cluster, on tiles one above the other, and each fetches half of the right operand for both.
 *
 * Every sum runs over the depth in order, so the bits depend on neither the grid nor the card.
 *
 * An epilogue is a struct with:
 *   RIGHT              how the right operand is stored;
 *   ROOM_PIECES        the shared memory that each warp needs; what is left decides the stages;
 *   CACHED_MIB         of the left operand, which its own traffic leaves in the cache;
 *   is_needed()        false if the whole launch has nothing to do;
 *   prepare(share)     called before a tile's sums are made;
 *   finish(share, sums).
 * A warp finishes its share of a tile by itself, a piece at a time (product_pieces.cuh). */
#pragma once

#include "device/cuda/product_ptx.cuh"

namespace product
{

constexpr unsigned TILE_ROWS = 128;
constexpr unsigned TILE_COLUMNS = 192;
constexpr unsigned STEP_DEPTH = PANEL_COLUMNS;
constexpr unsigned PAIR = 2; /* blocks in a cluster */

constexpr unsigned SLAB_ROWS = hopper::GROUP_ROWS;
constexpr unsigned SLABS = TILE_ROWS / SLAB_ROWS;
constexpr unsigned PIECE_ROWS = hopper::WARP_ROWS;
constexpr unsigned PIECE_COLUMNS = 32;

constexpr unsigned SUMMING_WARPS = 2 * hopper::GROUP_WARPS;
constexpr unsigned SUMMING_THREADS = SUMMING_WARPS * WARP_THREADS;
constexpr unsigned BLOCK_THREADS = SUMMING_THREADS + hopper::GROUP_THREADS;
constexpr unsigned FEEDING_REGISTERS = 24;
constexpr unsigned SUMMING_REGISTERS = 240;
constexpr unsigned WARP_BARRIERS = 2;

enum right_layout {
    RIGHT_BY_COLUMNS, /* [width][depth] */
    RIGHT_IN_HALVES,  /* [2 x width][depth], and a tile has the same 96 columns of both halves */
    RIGHT_BY_ROWS,    /* [depth][width] */
};

__host__ __device__ constexpr unsigned tile_width(right_layout layout)
{
    return layout == RIGHT_IN_HALVES ? TILE_COLUMNS / 2 : TILE_COLUMNS;
}

/* Rows are counted in bands, of a tile for each block of a cluster. */
struct operands {
    CUtensorMap left;
    CUtensorMap right;
    unsigned width;
    unsigned band_count;
    unsigned group_bands;  /* which stay in the cache while the right operand goes by */
    unsigned column_count; /* of tiles */
    unsigned step_count;

    /* This block's tile in a round. Every other group goes backwards, and so starts in the cache.
     */
    __device__ corner locate(unsigned round, unsigned tile_width) const
    {
        unsigned pair = pair_in(round);
        unsigned group = pair / (group_bands * column_count);
        unsigned within = pair - group * group_bands * column_count;
        unsigned bands = min(group_bands, band_count - group * group_bands);
        unsigned column = within / bands;
        unsigned band = group * group_bands + within - column * bands;
        return {(group % 2 == 0 ? column : column_count - 1 - column) * tile_width,
                (band * PAIR + blockIdx.x % PAIR) * TILE_ROWS};
    }

    /* The number of this cluster's pair of tiles in a round, which may be past the last. */
    __device__ static unsigned pair_in(unsigned round)
    {
        return blockIdx.x / PAIR + round * (gridDim.x / PAIR);
    }

    __device__ bool has_round(unsigned round) const
    {
        return pair_in(round) < band_count * column_count;
    }
};

/* A piece in shared memory, as a tensor map swizzles rows of 64 bytes. */
struct alignas(1024) slot {
    uint4 packs[PIECE_ROWS][PIECE_COLUMNS / PACK_OF<__nv_bfloat16>];
};

/* A warp's rows of a tile: 16 of each slab. */
struct share {
    corner first;
    slot *room;
    barrier *barriers; /* WARP_BARRIERS of them, each for one arrival */
};

using tile_sums = hopper::sum_rows<TILE_COLUMNS>[SLABS];

template <right_layout Layout> struct stage {
    static constexpr bool IS_BY_ROWS = Layout == RIGHT_BY_ROWS;
    hopper::swizzled_tile<TILE_ROWS, STEP_DEPTH> left;
    hopper::swizzled_tile<IS_BY_ROWS ? STEP_DEPTH : TILE_COLUMNS,
                          IS_BY_ROWS ? TILE_COLUMNS : STEP_DEPTH>
        right;

    /* Each block fetches half of the right operand's stored rows. */
    __device__ void fetch(const operands &operands, corner tile, unsigned depth, barrier &filled)
    {
        unsigned rank = blockIdx.x % PAIR;
        filled.arrive_expecting(sizeof *this);
        start_box_load(&left, operands.left, {depth, tile.row}, filled, EVICT_NORMAL);
        if constexpr (IS_BY_ROWS) {
            unsigned row = rank * STEP_DEPTH / PAIR;
#pragma unroll
            for (unsigned panel = 0; panel < TILE_COLUMNS / PANEL_COLUMNS; panel++) {
                start_box_load_for_pair(right.chunks[panel][row], operands.right,
                                        {tile.column + panel * PANEL_COLUMNS, depth + row}, filled);
            }
        } else {
            unsigned distance = Layout == RIGHT_IN_HALVES ? operands.width : TILE_COLUMNS / PAIR;
            start_box_load_for_pair(right.chunks[0][rank * TILE_COLUMNS / PAIR], operands.right,
                                    {depth, tile.column + rank * distance}, filled);
        }
    }

    __device__ auto right_operand() const
    {
        if constexpr (IS_BY_ROWS) {
            return right.down();
        } else {
            return right.along();
        }
    }

    __device__ void start_products(tile_sums &sums, bool adds) const
    {
        hopper::begin_products();
#pragma unroll
        for (unsigned depth = 0; depth < STEP_DEPTH; depth += hopper::DEPTH) {
#pragma unroll
            for (unsigned slab = 0; slab < SLABS; slab++) {
                product::multiply_slice(sums[slab], left.along(slab * SLAB_ROWS), right_operand(),
                                        depth, adds || depth > 0);
            }
        }
        hopper::commit_products();
    }
};

template <typename Epilogue> struct storage {
    static constexpr unsigned STAGES =
        (hopper::MOST_SHARED_BYTES - (SUMMING_WARPS * Epilogue::ROOM_PIECES + 1) * sizeof(slot)) /
        sizeof(stage<Epilogue::RIGHT>);
    stage<Epilogue::RIGHT> stages[STAGES];
    slot rooms[SUMMING_WARPS][Epilogue::ROOM_PIECES];
    hopper::ring<STAGES> ring; /* emptied by a warpgroup of each block, as each writes to both */
    barrier warp_barriers[SUMMING_WARPS][WARP_BARRIERS];

    __device__ void create_barriers()
    {
        ring.create(1, PAIR * hopper::GROUP_WARPS);
        for (unsigned index = 0; index < SUMMING_WARPS * WARP_BARRIERS; index++) {
            warp_barriers[index / WARP_BARRIERS][index % WARP_BARRIERS].create(1);
        }
        publish_barriers();
    }

    __device__ void release(unsigned turn)
    {
        if (threadIdx.x % WARP_THREADS < PAIR) {
            arrive_in_block(ring.emptied(turn), threadIdx.x % WARP_THREADS);
        }
    }
};

template <typename Epilogue>
__device__ void feed(const operands &operands, storage<Epilogue> &shared)
{
    unsigned turn = 0;
    for (unsigned round = 0; operands.has_round(round); round++) {
        corner tile = operands.locate(round, tile_width(Epilogue::RIGHT));
#pragma unroll 1
        for (unsigned step = 0; step < operands.step_count; step++, turn++) {
            shared.ring.await_room(turn);
            shared.stages[turn % shared.STAGES].fetch(operands, tile, step * STEP_DEPTH,
                                                      shared.ring.filled(turn));
        }
    }
}

/* Takes the tensor cores from the other warpgroup, and hands them back with its last step queued.
 */
template <typename Epilogue>
__device__ void sum_tile(tile_sums &sums, const operands &operands, storage<Epilogue> &shared,
                         unsigned round)
{
    unsigned turn = round * operands.step_count;
    if (round > 0) {
        hopper::meet_at(1 + round % 2, SUMMING_THREADS);
    }
#pragma unroll 1
    for (unsigned step = 0; step < operands.step_count; step++, turn++) {
        shared.ring.await_filled(turn);
        shared.stages[turn % shared.STAGES].start_products(sums, step > 0);
        hopper::await_products<1>();
        if (step > 0) {
            shared.release(turn - 1);
        }
    }
    if (operands.has_round(round + 1)) {
        hopper::pass_by(2 - round % 2, SUMMING_THREADS);
    }
    hopper::await_products<0>(sums[0], sums[1]);
    shared.release(turn - 1);
}

template <typename Epilogue>
__device__ void take_tiles(const operands &operands, const Epilogue &epilogue,
                           storage<Epilogue> &shared, unsigned warp)
{
    for (unsigned round = warp / hopper::GROUP_WARPS; operands.has_round(round); round += 2) {
        share share = {operands.locate(round, tile_width(Epilogue::RIGHT)), shared.rooms[warp],
                       shared.warp_barriers[warp]};
        share.first.row += warp % hopper::GROUP_WARPS * PIECE_ROWS;
        epilogue.prepare(share);
        tile_sums sums;
        sum_tile(sums, operands, shared, round);
        epilogue.finish(share, sums);
    }
    await_warps_stores<0>();
}

template <typename Epilogue>
__global__ void __launch_bounds__(BLOCK_THREADS, 1)
    kernel(const __grid_constant__ operands operands, const __grid_constant__ Epilogue epilogue)
{
    if constexpr (hopper::IS_TARGET) {
        if (!epilogue.is_needed()) {
            return;
        }
        auto &shared = hopper::shared_storage<storage<Epilogue>>();
        unsigned warp = hopper::uniform(threadIdx.x / WARP_THREADS);
        if (threadIdx.x == 0) {
            shared.create_barriers();
        }
        meet_cluster();
        if (warp < SUMMING_WARPS) {
            hopper::grow_registers<SUMMING_REGISTERS>();
            take_tiles(operands, epilogue, shared, warp);
        } else {
            hopper::shrink_registers<FEEDING_REGISTERS>();
            if (warp == SUMMING_WARPS && hopper::is_elected()) {
                feed(operands, shared);
            }
        }
        meet_cluster(); /* the other block may yet arrive at this one's barriers */
    } else {
        __trap();
    }
}

} // namespace product
