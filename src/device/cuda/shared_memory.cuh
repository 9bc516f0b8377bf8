/* Shared memory as instructions name it, by a 32-bit address, and the instructions that move
 * matrices between it and a warp's registers.
 *
 * Such a matrix has 8 x 8 elements of 16 bits, and is one register in each lane: lane l has columns
 * 2 (l % 4) and 2 (l % 4) + 1 of row l / 4. (PTX ISA, "ldmatrix" and "stmatrix".) */
#pragma once

#include <stdint.h>

__device__ inline uint32_t shared_address(const void *pointer)
{
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/* These move four matrices. Lane l gives the address of row l % 8 of matrix l / 8. */
__device__ inline void load_matrices(uint32_t *matrices, uint32_t address)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(address)
                 : "memory");
}

/* Each of the four is transposed. */
__device__ inline void load_transposed_matrices(uint32_t *matrices, uint32_t address)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(address)
                 : "memory");
}

/* This one needs sm_90. */
__device__ inline void store_matrices(const uint32_t *matrices, uint32_t address)
{
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(address), "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]),
                   "r"(matrices[3])
                 : "memory");
}
