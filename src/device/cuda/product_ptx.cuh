/* What product.cuh needs of sm_90a beyond the hopper_ headers: clusters of two blocks, copies by
 * plain tensor maps, and products of 192 columns. */
#pragma once

#include "device/cuda/hopper_product.cuh"

namespace product
{

using hopper::barrier;

/* Of an element of a matrix, as it is stored. */
struct corner {
    unsigned column;
    unsigned row;
};

/* Between the creation of barriers and the cluster's first meeting. */
__device__ inline void publish_barriers()
{
    asm volatile("fence.mbarrier_init.release.cluster;" : : : "memory");
}

__device__ inline void meet_cluster()
{
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" : : : "memory");
}

/* At the barrier that lies in the same place of any block of the cluster. */
__device__ inline void arrive_in_block(barrier &own, unsigned rank)
{
    asm volatile("{ .reg .b32 far; mapa.shared::cluster.u32 far, %0, %1;"
                 "  mbarrier.arrive.shared::cluster.b64 _, [far]; }"
                 :
                 : "r"(shared_address(&own)), "r"(rank)
                 : "memory");
}

/* Which lines leave the second-level cache first: what createpolicy gives for a fraction of 1. */
constexpr uint64_t EVICT_NORMAL = 0x1000000000000000;
constexpr uint64_t EVICT_FIRST = 0x12f0000000000000;

__device__ inline void start_box_load(void *target, const CUtensorMap &map, corner at,
                                      barrier &loaded, uint64_t policy)
{
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".L2::cache_hint [%0], [%1, {%2, %3}], [%4], %5;"
                 :
                 : "r"(shared_address(target)), "l"(&map), "r"(at.column), "r"(at.row),
                   "r"(shared_address(&loaded)), "l"(policy)
                 : "memory");
}

/* To the same place, and the same barrier, in both blocks. */
__device__ inline void start_box_load_for_pair(void *target, const CUtensorMap &map, corner at,
                                               barrier &loaded)
{
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                 :
                 : "r"(shared_address(target)), "l"(&map), "r"(at.column), "r"(at.row),
                   "r"(shared_address(&loaded)), "h"(uint16_t{0b11})
                 : "memory");
}

/* What lies outside the matrix is dropped. The lines are the first to leave the cache. */
__device__ inline void start_box_store(const CUtensorMap &map, corner at, const void *source)
{
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint"
                 " [%0, {%1, %2}], [%3], %4;"
                 :
                 : "l"(&map), "r"(at.column), "r"(at.row), "r"(shared_address(source)),
                   "l"(EVICT_FIRST)
                 : "memory");
}

__device__ inline void commit_stores()
{
    asm volatile("cp.async.bulk.commit_group;" : : : "memory");
}

/* Until all but the warp's last `Pending` commits of stores have read their sources. */
template <unsigned Pending> __device__ void await_warps_stores()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(Pending) : "memory");
    __syncwarp();
}

/* Orders the warp's own reads and writes of shared memory before its next copies. */
__device__ inline void hand_over_to_copies()
{
    hopper::publish_shared_writes();
    __syncwarp();
}

/* In a cluster, an address has the block's rank in its high bits, and a descriptor has no room for
 * that. */
template <int Rows, bool IsDown>
__device__ uint64_t descriptor_of(hopper::shared_operand<Rows, IsDown> operand, int depth)
{
    constexpr uint32_t WITHIN_BLOCK = 0x3fff;
    operand.start_units &= WITHIN_BLOCK;
    return operand.descriptor(depth);
}

#define TWO_CELLS(first) "+f"(sum.cells[first]), "+f"(sum.cells[first + 1])
#define SIX_CELLS(first) TWO_CELLS(first), TWO_CELLS(first + 2), TWO_CELLS(first + 4)
#define QUARTER_OF_CELLS(first)                                                                    \
    SIX_CELLS(first), SIX_CELLS(first + 6), SIX_CELLS(first + 12), SIX_CELLS(first + 18)

/* As hopper::multiply_slice. */
template <int LeftRows, int Rows, bool IsDown>
__device__ void multiply_slice(hopper::sum_rows<192> &sum,
                               hopper::shared_operand<LeftRows, false> left,
                               hopper::shared_operand<Rows, IsDown> right, int depth, bool adds)
{
    asm volatile(
        "{ .reg .pred adds; setp.ne.u32 adds, %98, 0;"
        "  wgmma.mma_async.sync.aligned.m64n192k16.f32.bf16.bf16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
        "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
        "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
        "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, "
        "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, "
        "%87, %88, %89, %90, %91, %92, %93, %94, %95 "
        "}, %96, %97, adds, 1, 1, 0, %99; }"
        : QUARTER_OF_CELLS(0), QUARTER_OF_CELLS(24), QUARTER_OF_CELLS(48), QUARTER_OF_CELLS(72)
        : "l"(descriptor_of(left, depth)), "l"(descriptor_of(right, depth)), "r"(int{adds}),
          "n"(int{IsDown}));
}

#undef TWO_CELLS
#undef SIX_CELLS
#undef QUARTER_OF_CELLS

} // namespace product
