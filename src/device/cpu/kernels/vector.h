/* A register of floats, as wide as the instruction set that this folder is being compiled for.
 *
 * The build compiles the folder once for each set (cmake/CpuKernels.cmake), and VARIANT keeps the
 * copies' symbols apart. `target_clones` would not do: a register tile's shape depends on the set.
 * The operators are the compiler's own, and never fuse: only vector_multiply_add does. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES ((size_t)16)
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES ((size_t)8)
#else
#define LANES ((size_t)4)
#endif

#define VARIANT_JOIN(name, set) name##_##set
#define VARIANT_EXPAND(name, set) VARIANT_JOIN(name, set)
#define VARIANT(name) VARIANT_EXPAND(name, INSTRUCTION_SET)

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t vector_bits __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef int32_t vector_mask __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef uint16_t vector_halves __attribute__((vector_size(LANES * sizeof(uint16_t))));

ALWAYS_INLINE vector vector_of(float value)
{
    return value - (vector){0};
}

ALWAYS_INLINE vector vector_load(const float *elements)
{
    vector value;
    memcpy(&value, elements, sizeof value);
    return value;
}

ALWAYS_INLINE void vector_store(float *elements, vector value)
{
    memcpy(elements, &value, sizeof value);
}

/* first, first + 1, and so on. */
ALWAYS_INLINE vector vector_count_from(float first)
{
    static const float steps[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return first + vector_load(steps);
}

ALWAYS_INLINE vector vector_multiply_add(vector left, vector right, vector addend)
{
#if defined(__AVX512F__)
    return _mm512_fmadd_ps(left, right, addend);
#elif defined(__AVX2__)
    return _mm256_fmadd_ps(left, right, addend);
#elif defined(__aarch64__)
    return (vector){fmaf(left[0], right[0], addend[0]), fmaf(left[1], right[1], addend[1]),
                    fmaf(left[2], right[2], addend[2]), fmaf(left[3], right[3], addend[3])};
#else
    return left * right + addend;
#endif
}

ALWAYS_INLINE vector vector_select(vector_mask condition, vector if_true, vector if_false)
{
    return (vector)((condition & (vector_mask)if_true) | (~condition & (vector_mask)if_false));
}

ALWAYS_INLINE bool vector_any(vector_mask condition)
{
    uint64_t pairs[LANES / 2];
    memcpy(pairs, &condition, sizeof pairs);
    uint64_t any = 0;
    for (size_t pair = 0; pair < LANES / 2; pair++) {
        any |= pairs[pair];
    }
    return any != 0;
}

/* Bit i is set where the condition holds in lane i. */
ALWAYS_INLINE uint64_t vector_lanes_where(vector_mask condition)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    return (uint64_t)_mm256_movemask_ps((__m256)condition);
#else
    uint64_t bits = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        bits |= (uint64_t)(condition[lane] != 0) << lane;
    }
    return bits;
#endif
}

/* Where either is NaN, the second. */
ALWAYS_INLINE vector vector_max(vector first, vector second)
{
#if defined(__AVX512F__)
    return _mm512_max_ps(first, second);
#elif defined(__AVX2__)
    return _mm256_max_ps(first, second);
#else
    return vector_select(first > second, first, second);
#endif
}

ALWAYS_INLINE vector vector_sqrt(vector value)
{
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(value);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(value);
#else
    return (vector){sqrtf(value[0]), sqrtf(value[1]), sqrtf(value[2]), sqrtf(value[3])};
#endif
}

ALWAYS_INLINE float vector_sum(vector value)
{
    float sum = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        sum += value[lane];
    }
    return sum;
}

/* e^x for x up to 88, within about one unit in the last place. It is zero below -87, near where
 * floats turn subnormal, and NaN for NaN.
 *
 * With x = n ln 2 + r and |r| <= ln 2 / 2, e^x = 2^n e^r, and Taylor's series for e^r is within
 * 2^-27 after r^7. The first part of ln 2 has so few bits that its product with n is exact. */
ALWAYS_INLINE vector vector_exp(vector x)
{
    /* Adding this rounds to an integer, and leaves n plus the exponent's bias in the low bits. */
    const float shifter = 0x1.8p23F + 127;
    vector shifted = vector_multiply_add(x, vector_of((float)M_LOG2E), vector_of(shifter));
    vector n = shifted - shifter;
    const float short_log = 0x1.62ep-1F;
    vector r = vector_multiply_add(n, vector_of(-short_log), x);
    r = vector_multiply_add(n, vector_of((float)(short_log - M_LN2)), r);

    /* In pairs (Estrin's scheme), since loops over e^x wait on the length of this chain. */
    vector square = r * r;
    vector high = vector_multiply_add(vector_of(1.0F / 5040), r, vector_of(1.0F / 720));
    vector middle = vector_multiply_add(vector_of(1.0F / 120), r, vector_of(1.0F / 24));
    vector low = vector_multiply_add(vector_of(1.0F / 6), r, vector_of(1.0F / 2));
    vector rest = vector_multiply_add(vector_multiply_add(high, square, middle), square, low);
    vector series = 1 + vector_multiply_add(rest, square, r);
    vector power = (vector)((vector_bits)shifted << 23);
    return vector_select(x < -87, vector_of(0), series * power);
}

/* The exponent is never positive, so nothing overflows. */
ALWAYS_INLINE vector vector_sigmoid(vector x)
{
    vector small = vector_exp(-vector_max(x, -x));
    return vector_select(x < 0, small, vector_of(1)) / (1 + small);
}

ALWAYS_INLINE vector_bits vector_bits_of_halves(vector_halves halves)
{
#if defined(__AVX512F__)
    return (vector_bits)_mm512_cvtepu16_epi32((__m256i)halves);
#elif defined(__AVX2__)
    return (vector_bits)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, vector_bits);
#endif
}

ALWAYS_INLINE vector vector_from_bf16(vector_halves halves)
{
    return (vector)(vector_bits_of_halves(halves) << 16);
}

/* Rounds to nearest, ties to even. A NaN is replaced first, as the carry could make it a number. */
ALWAYS_INLINE vector_halves vector_to_bf16(vector value)
{
    vector_bits bits = (vector_bits)vector_select(value <= INFINITY, value, vector_of(NAN));
    bits += 0x7fff + (bits >> 16 & 1);
    return __builtin_convertvector(bits >> 16, vector_halves);
}

ALWAYS_INLINE vector vector_from_fp16(vector_halves halves)
{
#if defined(__AVX512F__)
    return _mm512_cvtph_ps((__m256i)halves);
#elif defined(__AVX2__)
    return _mm256_cvtph_ps((__m128i)halves);
#else
    vector_bits bits = (vector_bits)vector_from_bf16(halves);
    vector_bits sign = bits & 0x80000000U;
    vector_bits moved = (bits ^ sign) >> 3;
    vector finite = (vector)moved * 0x1p112F; /* the difference of the exponents' biases */
    vector special = (vector)(moved | 0x7f800000U);
    return (vector)((vector_bits)vector_select(finite < 0x1p16F, finite, special) | sign);
#endif
}

/* Rounds to nearest, ties to even, and overflows to infinity. */
ALWAYS_INLINE vector_halves vector_to_fp16(vector value)
{
#if defined(__AVX512F__)
    /* Unoptimised, gcc's form without a mask trips -Wsign-conversion. */
    return (vector_halves)_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
    return (vector_halves)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
#else
    vector_bits sign = (vector_bits)value & 0x80000000U;
    vector_bits bits = (vector_bits)value ^ sign;
    vector size = (vector)bits;
    vector_bits normal = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* Floats just above a half are as far apart as fp16's subnormals. */
    vector_bits subnormal = (vector_bits)(size + 0.5F) - (vector_bits)vector_of(0.5F);
    vector_bits special = 0x7c00 | (~(vector_bits)(size <= INFINITY) & 0x200);
    vector finite = vector_select(size < 0x1p-14F, (vector)subnormal, (vector)normal);
    vector_bits code = (vector_bits)vector_select(size < 0x1p16F, finite, (vector)special);
    return __builtin_convertvector(code | sign >> 16, vector_halves);
#endif
}
