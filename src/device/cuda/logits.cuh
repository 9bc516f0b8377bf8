/* What kernels share in which a block reads a row of logits. */
#pragma once

#include <cfloat>

#include "device/cuda/launch.cuh"
#include "device/logit_rank.h"

constexpr unsigned BATCH_PACKS = 4; /* that a thread has in flight */

/* A logit above its inverted id: the better of two is the larger, and no two are equal. */
using standing = uint64_t;

__device__ inline standing standing_of(float logit, unsigned id)
{
    return static_cast<standing>(logit_rank(logit)) << 32 | ~id;
}

__device__ inline float value_of(standing entry)
{
    return logit_of_rank(entry >> 32);
}

__device__ inline unsigned id_of(standing entry)
{
    return ~static_cast<unsigned>(entry);
}

template <typename Element, unsigned Count>
__device__ floats<Count> without_nan(const packed<Element, Count> &pack)
{
    floats<Count> logits = widen(pack);
    return tabulate<Count>(
        [&](unsigned index) { return isnan(logits.at[index]) ? -INFINITY : logits.at[index]; });
}

/* sum = the sum of exp(logit - maximum). The maximum starts finite, so that logits of -infinity
 * add zero. fmaxf passes over a NaN, but the sum takes it up, as it does infinity - infinity. */
template <typename Element> struct normaliser {
    float maximum = -FLT_MAX;
    float sum = 0;

    template <unsigned Count> __device__ floats<Count> terms(const floats<Count> &logits) const
    {
        return tabulate<Count>(
            [&](unsigned index) { return exponential<Element>(logits.at[index] - maximum); });
    }

    __device__ void raise_maximum(float raised)
    {
        sum *= exponential<Element>(maximum - raised);
        maximum = raised;
    }

    template <unsigned Count> __device__ void add(const floats<Count> &logits)
    {
        raise_maximum(fmaxf(maximum, largest_of(logits)));
        sum += sum_of(terms(logits));
    }

    /* -log softmax. */
    __device__ float loss(float logit) const
    {
        return logf(sum) + (maximum - logit);
    }

    __device__ void merge_block()
    {
        auto larger = [](float left, float right) { return fmaxf(left, right); };
        raise_maximum(block_reduce(maximum, -FLT_MAX, larger));
        sum = block_sum(sum);
    }
};

/* Calls `use(offset, read(offset))` for this thread's packs from element `begin` up to `end`, a
 * batch of reads at a time. Over the same range a pack always falls to the same thread. */
template <typename Element, unsigned Count = PACK_OF<Element>, typename Read, typename Use>
__device__ void for_each_pack(size_t begin, size_t end, Read read, Use use)
{
    unsigned step = blockDim.x * Count;
#pragma unroll 1
    for (size_t first = begin + threadIdx.x * Count; first < end; first += BATCH_PACKS * step) {
        packed<Element, Count> packs[BATCH_PACKS] = {};
#pragma unroll
        for (unsigned turn = 0; turn < BATCH_PACKS; turn++) {
            if (first + turn * step < end) {
                packs[turn] = read(first + turn * step);
            }
        }
#pragma unroll
        for (unsigned turn = 0; turn < BATCH_PACKS; turn++) {
            if (first + turn * step < end) {
                use(first + turn * step, packs[turn]);
            }
        }
    }
}
