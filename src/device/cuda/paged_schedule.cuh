/* Which block does what, in paged attention on tensor cores.
 *
 * A row is one query head of one token, so the heads of a group share the keys that a block reads.
 * A block owns a tile of one sequence's rows for one key head. Each sequence has a block for its
 * first tile, which is all that decoding needs. Later tiles go to marks, as in direct_schedule.
 *
 * When tiles are too few to fill the GPU, each one's keys are split among several blocks. */
#pragma once

#include "device/cuda/attention_tiles.cuh"
#include "device/cuda/paged.cuh"

namespace attention::paged
{

constexpr int TILE_ROWS = 64;
constexpr int STEP_KEYS = 64;
constexpr int MOST_SPLITS = 24;

/* The grid is [tiles x key heads][splits]. The marks come first and from the last down, since the
 * latest queries see the most keys. */
struct schedule {
    unsigned mark_count;
    dim3 blocks;

    schedule(const paged_attention_args &args, size_t wanted_blocks)
    {
        const attention_shape &shape = args.cache.shape;
        mark_count = (args.token_count * (shape.query_heads / shape.key_heads) - 1) / TILE_ROWS;
        size_t tile_count = (mark_count + args.sequence_count) * shape.key_heads;
        blocks = dim3(tile_count, std::clamp<size_t>(wanted_blocks / tile_count, 1, MOST_SPLITS));
    }
};

/* This block's share of the work. Rows count from the start of its tile. */
struct task {
    paged_sequence sequence;
    int group;
    int key_head;
    int first_row; /* among the sequence's */
    int row_count;
    int first_key;
    int end_key;
    int split_count; /* those that have keys, which a short context leaves fewer than the grid's */

    __device__ task(const paged_attention_args &args, unsigned mark_count)
    {
        unsigned key_heads = args.cache.shape.key_heads;
        group = group_size(args.cache.shape);
        key_head = static_cast<int>(blockIdx.x % key_heads);
        find_tile(args, blockIdx.x / key_heads, mark_count);
        int key_count = row_count > 0 ? keys_seen_by(row_count - 1) : 0;
        int span = FRAGMENT * max(STEP_KEYS / FRAGMENT,
                                  divide(key_count, FRAGMENT * static_cast<int>(gridDim.y)));
        split_count = divide(key_count, span);
        first_key = static_cast<int>(blockIdx.y) * span;
        end_key = min(first_key + span, key_count);
    }

    __device__ bool is_empty() const
    {
        return first_key >= end_key;
    }

    __device__ int keys_seen_by(int row) const
    {
        return sequence.length - sequence.query_count + (first_row + row) / group + 1;
    }

    template <typename Element, int HEAD_SIZE>
    __device__ Element *head_of(const heads &matrix, int row) const
    {
        int token = sequence.first_token + (first_row + row) / group;
        int head = key_head * group + (first_row + row) % group;
        return static_cast<Element *>(matrix.elements) + token * matrix.stride + head * HEAD_SIZE;
    }

  private:
    __device__ static int divide(int count, int size)
    {
        return (count + size - 1) / size;
    }

    __device__ void find_tile(const paged_attention_args &args, unsigned place, unsigned mark_count)
    {
        bool is_marked = place < mark_count;
        int mark = static_cast<int>(mark_count - place) * TILE_ROWS;
        sequence =
            is_marked ? sequence_holding(args, mark / group) : args.sequences[place - mark_count];
        first_row =
            is_marked ? divide(mark - sequence.first_token * group, TILE_ROWS) * TILE_ROWS : 0;
        bool is_taken = is_marked && first_row == 0; /* by the sequence's own block */
        row_count = is_taken ? 0 : min(sequence.query_count * group - first_row, TILE_ROWS);
    }
};

} // namespace attention::paged
