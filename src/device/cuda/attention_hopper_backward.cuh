/* What the roles of the backward kernel agree on: its memory, and the order of a tile's steps and
 * terms. attention_hopper_backward.cu has the design. */
#pragma once

#include "device/cuda/attention_hopper.cuh"

namespace attention
{

/* A step's dQ is one term: two squares, side by side or one above the other. */
template <int HEAD_SIZE> constexpr int QUERIES_A_STEP = TERM_ELEMENTS / HEAD_SIZE;

constexpr unsigned STEP_STAGES = 2;
constexpr unsigned CARRIERS = 2;

struct backward_work {
    ragged_map queries;
    ragged_map keys;
    ragged_map values;
    ragged_map output_gradient;
    ragged_map query_gradient;
    ragged_map key_gradient; /* these two by the panel */
    ragged_map value_gradient;
    hopper_workspace *workspace;
    const float *log_sums;
    const float *deltas;
    float *query_sums;
    size_t token_count;
    int query_heads;
    int group_size;
};

/* A term on its way to global memory. It lies as the lanes hold it, and so that each warp's part
 * covers that warp's rows of the finished sum. */
union parcel {
    float4 term[2][PRODUCT_WARPS][4][WARP_THREADS];
    hopper::swizzled_tile<TILE_ROWS, PANEL_COLUMNS> finished;
};

/* A term's place in its sum. */
struct term_order {
    int earlier_terms;
    bool is_last;
};

__device__ inline term_order order_of_query_term(const queued_tile &tile, int first_query)
{
    return {tile.first_row / TILE_ROWS, tile.reaches(first_query)};
}

__device__ inline term_order order_of_key_terms(const backward_work &work, const queued_tile &tile)
{
    int earlier_heads = tile.head % work.group_size;
    return {earlier_heads / tile.head_count, earlier_heads + tile.head_count == work.group_size};
}

template <int HEAD_SIZE> struct backward_storage {
    static constexpr int STEP_QUERIES = QUERIES_A_STEP<HEAD_SIZE>;

    struct step_operands {
        hopper::swizzled_tile<STEP_QUERIES, HEAD_SIZE> queries;
        hopper::swizzled_tile<STEP_QUERIES, HEAD_SIZE> output_gradient;
    };

    /* Both are negated. */
    struct alignas(16) step_statistics {
        float log2_sums[STEP_QUERIES];
        float deltas[STEP_QUERIES];
    };

    hopper::swizzled_tile<TILE_ROWS, HEAD_SIZE> keys;
    hopper::swizzled_tile<TILE_ROWS, HEAD_SIZE> values;
    step_operands operands[STEP_STAGES];
    hopper::swizzled_tile<TILE_ROWS, STEP_QUERIES> score_gradients[2];
    parcel parcels[CARRIERS];
    step_statistics statistics[STEP_STAGES];
    tile_mailbox mailbox;
    hopper::ring<1> key_ring;
    hopper::ring<STEP_STAGES> step_ring;
    hopper::ring<CARRIERS> parcel_ring; /* filled when a carrier offers one, emptied when packed */
    hopper::barrier score_gradients_stored[2];
};

/* Goes through a tile's steps, from the end of the sequence back to the diagonal. */
template <int HEAD_SIZE> struct step_cursor {
    static constexpr int STEP_QUERIES = QUERIES_A_STEP<HEAD_SIZE>;
    const queued_tile &tile;
    int first_query = (tile.sequence.length - 1) / STEP_QUERIES * STEP_QUERIES;
    int head = tile.head;

    /* False after the last. */
    __device__ bool advance()
    {
        if (++head == tile.head + tile.head_count) {
            head = tile.head;
            first_query -= STEP_QUERIES;
        }
        return first_query >= tile.first_row;
    }

    __device__ hopper::tile_place place() const
    {
        return tile.place(first_query, head * HEAD_SIZE);
    }
};

} // namespace attention
