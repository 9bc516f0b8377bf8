/* What the attention kernels for sm_90a share. They are causal, in bf16, and without dropout.
 *
 * Each multiprocessor runs one block to the end. Its first warpgroup only copies, and gives most of
 * its registers to the other two, which multiply: each has 64 rows of a tile. A block draws its
 * tiles from a queue, and their operands are loaded while the tile before is finished. */
#pragma once

#include "device/cuda/attention_ptx.cuh"
#include "device/cuda/attention_sequence.cuh"
#include "device/cuda/chain.cuh"
#include "device/cuda/hopper_copy.cuh"
#include "device/cuda/hopper_product.cuh"

namespace attention
{

constexpr int TILE_ROWS = 128;
constexpr int PRODUCT_WARPS = 2 * hopper::GROUP_WARPS;
constexpr int PRODUCT_THREADS = 2 * hopper::GROUP_THREADS;
constexpr int BLOCK_THREADS = 3 * hopper::GROUP_THREADS;

/* Tiles are cut from the start of their sequence. One of length 0 ends the queue. */
struct alignas(16) queued_tile {
    span sequence;
    int first_row;
    int head;       /* the first of its query heads */
    int head_count; /* 1 for a tile of queries; for keys, their whole group or an equal share */
    int sum_slot;   /* where the shares of a tile of keys meet */

    __device__ bool is_end() const
    {
        return sequence.length == 0;
    }

    /* Whether a row of the other side, at or after this tile's first, is on the diagonal. */
    __device__ bool reaches(int row) const
    {
        return row < first_row + TILE_ROWS;
    }

    __device__ hopper::tile_place place(int row, int column) const
    {
        return {sequence.start, sequence.length, row, column};
    }
};

/* Of one head of one sequence, a heavier tile is always drawn first, and of the shares of one tile,
 * that of the earlier heads. */
struct tile_queue {
    static constexpr size_t CAPACITY = 3 << 17;
    unsigned drawn;
    unsigned listed;
    queued_tile tiles[CAPACITY];

    __device__ queued_tile draw()
    {
        unsigned end = __ldcg(&listed);
        unsigned place = atomicAdd(&drawn, 1);
        return place < end ? tiles[place] : queued_tile{};
    }
};

/* The backward pass sums over tiles in terms of this many floats: 64 x 64 for each warpgroup. */
constexpr int TERM_ELEMENTS = TILE_ROWS * PANEL_COLUMNS;
constexpr int SUM_SLOTS = 384;
constexpr int SLOT_SUMS = 4; /* the panels of dK and of dV */

/* The stream's workspace. A count says how many terms its sum has. */
struct hopper_workspace {
    float key_sums[SUM_SLOTS * SLOT_SUMS][TERM_ELEMENTS];
    unsigned key_counts[SUM_SLOTS * SLOT_SUMS];
    unsigned query_counts[2 * tile_queue::CAPACITY];
    tile_queue queue;
};
static_assert(sizeof(hopper_workspace) <= CUDA_WORKSPACE_BYTES);

/* These queue the kernels that prepare the workspace. The second one also fills `scratch`. */
status queue_tiles(cuda_stream *stream, const attention_forward_args &args, side owned,
                   error *error);
status prepare_sums(cuda_stream *stream, const attention_backward_args &args, error *error);

/* Hands the tiles that a block draws to its other warps. */
struct tile_mailbox {
    queued_tile tiles[2];
    hopper::ring<2> ring;

    /* By one thread. */
    __device__ void post(unsigned turn, const queued_tile &tile)
    {
        ring.await_room(turn);
        tiles[turn % 2] = tile;
        ring.filled(turn).arrive();
    }

    /* By all threads of each reading warp. */
    __device__ queued_tile collect(unsigned turn)
    {
        using hopper::uniform;
        ring.await_filled(turn);
        queued_tile tile = tiles[turn % 2];
        tile = {{uniform(tile.sequence.start), uniform(tile.sequence.length)},
                uniform(tile.first_row),
                uniform(tile.head),
                uniform(tile.head_count),
                uniform(tile.sum_slot)};
        ring.emptied(turn).arrive();
        return tile;
    }
};

/* The two warpgroups that multiply take turns to start their products, so that the arithmetic of
 * one falls in the products of the other. Both take equally many. */
struct product_turns {
    int group;

    __device__ void open() const
    {
        if (group == 1) {
            yield();
        }
    }

    __device__ void await() const
    {
        hopper::meet_at(1 + group, PRODUCT_THREADS);
    }

    __device__ void yield() const
    {
        hopper::pass_by(2 - group, PRODUCT_THREADS);
    }

    __device__ void close() const
    {
        if (group == 0) {
            await();
        }
    }
};

inline status map_heads(const attention_forward_args &args, heads matrix, size_t head_count,
                        unsigned tile_rows, unsigned tile_columns, ragged_map *map, error *error)
{
    const tiled_matrix tiled = {matrix.elements,  matrix.stride,
                                args.token_count, head_count * args.shape.head_size,
                                tile_rows,        tile_columns};
    return ragged_map_create(&tiled, map, error);
}

template <typename Storage, typename Work>
status launch_on_each_multiprocessor(void (*kernel)(Work), cuda_stream *stream, const Work &work,
                                     error *error)
{
    grid blocks = {static_cast<unsigned>(multiprocessor_count(&stream->base)), BLOCK_THREADS,
                   sizeof(Storage)};
    return launch_chained(kernel, blocks, &stream->base, error, work);
}

} // namespace attention
