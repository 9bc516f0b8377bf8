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
constexpr int BLOCK_THREADS = 3 * hopper::GROUP_THREADS;

/* Tiles are cut from the start of their sequence. One of length 0 ends the queue. */
struct alignas(16) queued_tile {
    span sequence;
    int first_row;
    int head; /* a query head or a key head, by the side that the kernel owns */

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

/* In the stream's workspace. Of one head of one sequence, a heavier tile is always drawn first. */
struct tile_queue {
    struct counts {
        unsigned drawn;
        unsigned listed;
    } * count;
    queued_tile *tiles;

    __device__ queued_tile draw() const
    {
        unsigned listed = __ldcg(&count->listed);
        unsigned place = atomicAdd(&count->drawn, 1);
        return place < listed ? tiles[place] : queued_tile{};
    }
};

/* The queue has sections of about `section_tiles`, whose tiles share operands in the cache. */
struct queue_order {
    side owned;
    int section_tiles;
    int last_section_tiles;
};

/* Queues the kernel that fills the queue. */
status queue_tiles(cuda_stream *stream, const attention_forward_args &args, queue_order order,
                   tile_queue *queue, error *error);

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

    /* By each reading warp. */
    __device__ queued_tile collect(unsigned turn)
    {
        using hopper::uniform;
        ring.await_filled(turn);
        queued_tile tile = tiles[turn % 2];
        tile = {{uniform(tile.sequence.start), uniform(tile.sequence.length)},
                uniform(tile.first_row),
                uniform(tile.head)};
        ring.emptied(turn).arrive_as_warp();
        return tile;
    }
};

inline status map_heads(const attention_forward_args &args, heads matrix, size_t head_count,
                        unsigned tile_rows, ragged_map *map, error *error)
{
    size_t size = args.shape.head_size;
    const tiled_matrix tiled = {matrix.elements,   matrix.stride, args.token_count,
                                head_count * size, tile_rows,     static_cast<unsigned>(size)};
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
