/* The warps of the backward kernel that move data: one loads operands, and the carriers take terms
 * to their sums. attention_hopper_backward.cu has the design. */
#pragma once

#include "device/cuda/attention_hopper_backward.cuh"

namespace attention
{

/* A whole warp. */
template <int HEAD_SIZE> struct backward_loader {
    static constexpr int LANE_QUERIES = QUERIES_A_STEP<HEAD_SIZE> / WARP_THREADS;
    const backward_work &work;
    backward_storage<HEAD_SIZE> &shared;
    unsigned tile_turn = 0;
    unsigned step_turn = 0;

    __device__ hopper::tile_place key_place(const queued_tile &tile) const
    {
        return tile.place(tile.first_row, tile.head / work.group_size * HEAD_SIZE);
    }

    __device__ queued_tile draw_tile()
    {
        if (hopper::is_elected()) {
            queued_tile tile = work.workspace->queue.draw();
            shared.mailbox.post(tile_turn, tile);
            if (!tile.is_end()) {
                prefetch_tile(work.keys, key_place(tile));
                prefetch_tile(work.values, key_place(tile));
            }
        }
        __syncwarp();
        return shared.mailbox.collect(tile_turn);
    }

    __device__ void load_keys(const queued_tile &tile)
    {
        shared.key_ring.await_room(tile_turn);
        if (hopper::is_elected()) {
            hopper::barrier &loaded = shared.key_ring.filled(tile_turn);
            loaded.arrive_expecting(sizeof shared.keys + sizeof shared.values);
            start_tile_load(&shared.keys, work.keys, key_place(tile), loaded);
            start_tile_load(&shared.values, work.values, key_place(tile), loaded);
        }
    }

    /* Queries past the end are zeros in everything, and so add nothing to any gradient. A strip's
     * first tile is the one that finds its queries outside the cache. */
    __device__ void load_step(const step_cursor<HEAD_SIZE> &step)
    {
        const span &sequence = step.tile.sequence;
        if (step.tile.first_row == 0 && hopper::is_elected()) {
            prefetch_tile(work.queries, step.place());
            prefetch_tile(work.output_gradient, step.place());
        }
        int lane = threadIdx.x % WARP_THREADS;
        size_t start = step.head * work.token_count + sequence.start;
        float log_sums[LANE_QUERIES];
        float deltas[LANE_QUERIES];
#pragma unroll
        for (int index = 0; index < LANE_QUERIES; index++) {
            int query = step.first_query + index * WARP_THREADS + lane;
            log_sums[index] = query < sequence.length ? work.log_sums[start + query] : 0;
            deltas[index] = query < sequence.length ? work.deltas[start + query] : 0;
        }

        shared.step_ring.await_room(step_turn);
        hopper::barrier &loaded = shared.step_ring.filled(step_turn);
        if (hopper::is_elected()) {
            auto &operands = shared.operands[step_turn % STEP_STAGES];
            loaded.arrive_expecting(sizeof operands);
            start_tile_load(&operands.queries, work.queries, step.place(), loaded);
            start_tile_load(&operands.output_gradient, work.output_gradient, step.place(), loaded);
        }
        auto &statistics = shared.statistics[step_turn++ % STEP_STAGES];
#pragma unroll
        for (int index = 0; index < LANE_QUERIES; index++) {
            statistics.log2_sums[index * WARP_THREADS + lane] = -log_sums[index] * LOG2_E;
            statistics.deltas[index * WARP_THREADS + lane] = -deltas[index];
        }
        loaded.arrive();
    }

    /* A step's buffer is free sooner than the keys' is. */
    __device__ void run()
    {
        for (queued_tile tile = draw_tile(); !tile.is_end(); tile = draw_tile()) {
            step_cursor<HEAD_SIZE> step = {tile};
            load_step(step);
            load_keys(tile);
            while (step.advance()) {
                load_step(step);
            }
            tile_turn++;
        }
    }
};

/* A sum in global memory, and the count of the terms that it has. */
struct ordered_sum {
    float *elements;
    unsigned *count;

    __device__ void await_terms(unsigned terms) const
    {
        unsigned seen;
        do {
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(seen)
                         : "l"(count)
                         : "memory");
        } while (seen != terms);
        hopper::order_global_copies();
    }

    __device__ void announce_terms(unsigned terms) const
    {
        hopper::await_stores_written();
        hopper::order_global_copies();
        asm volatile("st.release.gpu.global.u32 [%0], %1;" : : "l"(count), "r"(terms) : "memory");
    }
};

/* A warp, of which one thread takes one of the parcels to global memory, time after time. */
template <int HEAD_SIZE> struct carrier {
    const backward_work &work;
    backward_storage<HEAD_SIZE> &shared;
    unsigned number;
    unsigned turn = 0;

    __device__ void add_term(ordered_sum sum, int earlier_terms)
    {
        parcel *own = &shared.parcels[number];
        shared.parcel_ring.filled(turn).arrive();
        if (earlier_terms == 0) {
            shared.parcel_ring.await_emptied(turn);
            hopper::start_store(sum.elements, own, sizeof *own);
        } else {
            sum.await_terms(earlier_terms);
            shared.parcel_ring.await_emptied(turn);
            hopper::start_addition(sum.elements, own, sizeof *own);
        }
        sum.announce_terms(earlier_terms + 1);
    }

    /* The parcel is offered with the earlier terms in it, and comes back finished. */
    __device__ void finish_sum(ordered_sum sum, int earlier_terms, const ragged_map &map,
                               hopper::tile_place place)
    {
        parcel *own = &shared.parcels[number];
        hopper::barrier &offered = shared.parcel_ring.filled(turn);
        if (earlier_terms == 0) {
            offered.arrive();
        } else {
            sum.await_terms(earlier_terms);
            offered.arrive_expecting(sizeof *own);
            start_load(own, sum.elements, sizeof *own, offered);
        }
        shared.parcel_ring.await_emptied(turn);
        start_tile_store(map, place, own);
        hopper::await_stores_read();
    }

    __device__ void carry(ordered_sum sum, term_order order, const ragged_map &map,
                          hopper::tile_place place)
    {
        if (turn % CARRIERS == number && hopper::is_elected()) {
            if (order.is_last) {
                finish_sum(sum, order.earlier_terms, map, place);
            } else {
                add_term(sum, order.earlier_terms);
            }
        }
        __syncwarp();
        turn++;
    }

    /* A sequence's first 128 queries have one term and need no sum, which leaves room for its last
     * sum to be a whole one. */
    __device__ void carry_query_term(const step_cursor<HEAD_SIZE> &step)
    {
        int row = (step.tile.sequence.start + step.first_query) / QUERIES_A_STEP<HEAD_SIZE>;
        int index = max(row - 1, 0) * work.query_heads + step.head;
        ordered_sum sum = {work.query_sums + static_cast<size_t>(index) * TERM_ELEMENTS,
                           &work.workspace->query_counts[index]};
        carry(sum, order_of_query_term(step.tile, step.first_query), work.query_gradient,
              step.place());
    }

    __device__ void carry_key_terms(const queued_tile &tile)
    {
        constexpr int PANELS = HEAD_SIZE / PANEL_COLUMNS;
#pragma unroll 1
        for (int term = 0; term < 2 * PANELS; term++) {
            int index = tile.sum_slot * SLOT_SUMS + term;
            int column = tile.head / work.group_size * HEAD_SIZE + term % PANELS * PANEL_COLUMNS;
            carry({work.workspace->key_sums[index], &work.workspace->key_counts[index]},
                  order_of_key_terms(work, tile),
                  term < PANELS ? work.value_gradient : work.key_gradient,
                  tile.place(tile.first_row, column));
        }
    }

    __device__ void run()
    {
        for (unsigned tile_turn = 0;; tile_turn++) {
            const queued_tile tile = shared.mailbox.collect(tile_turn);
            if (tile.is_end()) {
                return;
            }
            step_cursor<HEAD_SIZE> step = {tile};
            do {
                carry_query_term(step);
            } while (step.advance());
            carry_key_terms(tile);
        }
    }
};

} // namespace attention
