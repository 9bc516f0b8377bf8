/* Summing a row from each of many blocks, within the kernel that made the rows.
 *
 * Each takes a ticket once its row is written, and the one that gets the last adds up the rows.
 * Which block does that varies from run to run, but the order of the terms does not. No block ever
 * waits for another. */
#pragma once

#include "device/cuda/launch.cuh"

/* The sum of `count` packs that lie `step` elements apart, with `Batch` loads in flight. */
template <unsigned Count, unsigned Batch, typename Element>
__device__ floats<Count> sum_packs(const Element *first, size_t step, unsigned count)
{
    floats<Count> sum = {};
#pragma unroll 1
    for (unsigned done = 0; done < count; done += Batch) {
        packed<Element, Count> packs[Batch] = {};
#pragma unroll
        for (unsigned turn = 0; turn < Batch; turn++) {
            if (done + turn < count) {
                packs[turn] = load<Count>(first);
            }
            first += step;
        }
#pragma unroll
        for (unsigned turn = 0; turn < Batch; turn++) {
            sum = sum + widen(packs[turn]);
        }
    }
    return sum;
}

/* True in the last of `block_count` blocks to call it, which then sees what all of them wrote. The
 * counter wraps round to zero for the next kernel. The barriers extend one thread's fences to its
 * whole block. */
__device__ inline bool arrives_last(unsigned *ticket, unsigned block_count)
{
    __syncthreads();
    if (block_count == 1) {
        return true;
    }
    bool is_last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        is_last = atomicInc(ticket, block_count - 1) == block_count - 1;
        __threadfence();
    }
    return __syncthreads_count(is_last) > 0;
}

inline unsigned *tickets_of(stream *stream)
{
    return reinterpret_cast<cuda_stream *>(stream)->tickets;
}
