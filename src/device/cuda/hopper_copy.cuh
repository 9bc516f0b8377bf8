/* The copy engine ("TMA"). One thread starts a copy. A load announces its end to a barrier, and a
 * store is awaited by the thread that started it. (PTX ISA, "cp.async.bulk".) */
#pragma once

#include "device/cuda/hopper_roles.cuh"
#include "device/cuda/tensor_map.h"

namespace hopper
{

/* Where a tile lies in a ragged map: `row` counts from the start of a run of rows. */
struct tile_place {
    int run_start;
    int run_length;
    int row;
    int column;

    __device__ int window_row(const ragged_map &map) const
    {
        return map.rows - run_length + row;
    }

    __device__ int panel() const
    {
        return static_cast<unsigned>(column) / PANEL_COLUMNS;
    }

    __device__ int run_end() const
    {
        return run_start + run_length;
    }
};

/* A map must be part of a `__grid_constant__` parameter. The barrier must expect the whole tile,
 * even where some of it is zeros. */
__device__ inline void start_tile_load(void *tile, const ragged_map &map, tile_place place,
                                       barrier &loaded)
{
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {0, %2, %3, %4}], [%5];"
                 :
                 : "r"(shared_address(tile)), "l"(&map.map), "r"(place.window_row(map)),
                   "r"(place.panel()), "r"(place.run_end()), "r"(shared_address(&loaded))
                 : "memory");
}

/* Into the second-level cache. */
__device__ inline void prefetch_tile(const ragged_map &map, tile_place place)
{
    asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {0, %1, %2, %3}];"
                 :
                 : "l"(&map.map), "r"(place.window_row(map)), "r"(place.panel()),
                   "r"(place.run_end()));
}

__device__ inline void start_tile_store(const ragged_map &map, tile_place place, const void *tile)
{
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
                 " [%0, {0, %1, %2, %3}], [%4]; cp.async.bulk.commit_group;"
                 :
                 : "l"(&map.map), "r"(place.window_row(map)), "r"(place.panel()),
                   "r"(place.run_end()), "r"(shared_address(tile))
                 : "memory");
}

/* These three move bytes as they lie, in multiples of 16. */
__device__ inline void start_load(void *target, const void *source, uint32_t size_bytes,
                                  barrier &loaded)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(target)), "l"(source), "r"(size_bytes),
                   "r"(shared_address(&loaded))
                 : "memory");
}

__device__ inline void start_store(void *target, const void *source, uint32_t size_bytes)
{
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 "cp.async.bulk.commit_group;"
                 :
                 : "l"(target), "r"(shared_address(source)), "r"(size_bytes)
                 : "memory");
}

__device__ inline void start_addition(float *target, const void *source, uint32_t size_bytes)
{
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;"
                 "cp.async.bulk.commit_group;"
                 :
                 : "l"(target), "r"(shared_address(source)), "r"(size_bytes)
                 : "memory");
}

/* Until this thread's stores have read their shared memory. A block must not end before. */
__device__ inline void await_stores_read()
{
    asm volatile("cp.async.bulk.wait_group.read 0;" : : : "memory");
}

__device__ inline void await_stores_written()
{
    asm volatile("cp.async.bulk.wait_group 0;" : : : "memory");
}

/* Orders this thread's copies with its plain accesses to global memory, such as to a flag. */
__device__ inline void order_global_copies()
{
    asm volatile("fence.proxy.async.global;" : : : "memory");
}

} // namespace hopper
