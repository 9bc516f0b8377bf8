/* The instructions of the attention kernels, one function each; all need sm_80.
 * Shared memory is named by its 32-bit address, as the instructions take it.
 *
 * Operands are made of 8 x 8 matrices of 16-bit elements. Such a matrix is one register in each
 * lane of a warp: lane l has columns 2 (l % 4) and 2 (l % 4) + 1 of row l / 4. (PTX ISA, "Matrix
 * Fragments for mma.m16n8k16 with floating point type", and "ldmatrix".) */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

namespace attention
{

__device__ inline uint32_t shared_address(const void *pointer)
{
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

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

/* Loads four matrices. Lane l gives the address of row l % 8 of matrix l / 8. */
__device__ inline void load_matrices(uint32_t (&matrices)[4], uint32_t address)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(address)
                 : "memory");
}

/* The same, and each of the four is transposed. */
__device__ inline void load_transposed_matrices(uint32_t (&matrices)[4], uint32_t address)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(address)
                 : "memory");
}

constexpr float LOG2_E = 1.44269504088896341F;
constexpr float LN_2 = 0.69314718055994531F;

/* 2 to the power, within 2 ulp. Minus infinity gives 0. */
__device__ inline float fast_exp2(float exponent)
{
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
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
