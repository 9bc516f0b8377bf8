/* The instructions of the attention kernels, one function each; all need sm_80. Operands are made
 * of the matrices of shared_memory.cuh. (PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating
 * point type".) */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

#include "device/cuda/arithmetic.cuh"
#include "device/cuda/shared_memory.cuh"

namespace attention
{

/* Starts to copy 16 bytes to shared memory. Unless `is_inside`, reads nothing and writes zeros. */
__device__ inline void start_chunk_copy(uint32_t target, const void *source, bool is_inside)
{
    asm volatile("{ .reg .pred ignore; setp.eq.u32 ignore, %2, 0;"
                 "  cp.async.cg.shared.global [%0], [%1], 16, ignore; }"
                 :
                 : "r"(target), "l"(source), "r"(static_cast<uint32_t>(is_inside))
                 : "memory");
}

/* The same, and its line is the first to leave the cache. */
__device__ inline void start_streaming_copy(uint32_t target, const void *source, bool is_inside)
{
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;"
                 :
                 : "r"(target), "l"(source), "r"(is_inside ? 16 : 0), "l"(policy)
                 : "memory");
}

/* As start_chunk_copy, for one float. */
__device__ inline void start_float_copy(uint32_t target, const float *source, bool is_inside)
{
    asm volatile("{ .reg .pred ignore; setp.eq.u32 ignore, %2, 0;"
                 "  cp.async.ca.shared.global [%0], [%1], 4, ignore; }"
                 :
                 : "r"(target), "l"(source), "r"(static_cast<uint32_t>(is_inside))
                 : "memory");
}

__device__ inline void wait_for_own_copies()
{
    asm volatile("cp.async.wait_all;" : : : "memory");
}

/* The copies that this thread has started since the last call become a group, which may be empty.
 */
__device__ inline void close_copy_group()
{
    asm volatile("cp.async.commit_group;" : : : "memory");
}

/* Waits for all of this thread's groups but the latest PENDING. */
template <int PENDING> __device__ void wait_for_copy_groups()
{
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}

/* The one instruction that names the element type. */
template <typename Element> struct tensor_core;

template <> struct tensor_core<__nv_bfloat16> {
    /* A 16 x 8 sum += left (16 x 16) times the transpose of right (8 x 16). `upper` and `lower`
     * are this lane's two columns of the sum's first and last 8 rows. The matrices of `left` go
     * down, then across. */
    __device__ static void multiply_add(float *upper, float *lower, const uint32_t (&left)[4],
                                        const uint32_t *right)
    {
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
                     : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]),
                       "r"(right[1]));
    }
};

template <> struct tensor_core<__half> {
    __device__ static void multiply_add(float *upper, float *lower, const uint32_t (&left)[4],
                                        const uint32_t *right)
    {
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
                     : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]),
                       "r"(right[1]));
    }
};

} // namespace attention
