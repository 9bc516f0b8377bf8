/* The one kernel of the operations that treat each element by itself.
 *
 * Such an operation is a struct with:
 *   PACK, TURNS              the elements in a pack, and the packs that a thread takes;
 *   read<Count>(index)       loads what `Count` elements from `index` need, and uses none of it;
 *   write<Count>(index, in)  computes and stores them.
 * A thread reads for all its turns before it writes, since the compiler cannot move a load above a
 * store that may alias it. An H100 is saturated by about 64 bytes of loads a thread.
 *
 * There is a block for each piece of work and no loop, so faster multiprocessors take more. Loose
 * elements get a thread each, in blocks that follow those of the packs. */
#pragma once

#include "device/cuda/chain.cuh"

constexpr unsigned SWEEP_THREADS = 256;

template <typename Operation>
__device__ void sweep_packs(const Operation &operation, division<Operation::PACK> parts)
{
    constexpr unsigned PACK = Operation::PACK;
    constexpr unsigned TURNS = Operation::TURNS;
    size_t first = static_cast<size_t>(blockIdx.x) * TURNS * SWEEP_THREADS + threadIdx.x;
    decltype(operation.template read<PACK>(0)) inputs[TURNS] = {};
#pragma unroll
    for (unsigned turn = 0; turn < TURNS; turn++) {
        size_t pack = first + turn * SWEEP_THREADS;
        if (pack < parts.pack_count) {
            inputs[turn] = operation.template read<PACK>(parts.index_of_pack(pack));
        }
    }
#pragma unroll
    for (unsigned turn = 0; turn < TURNS; turn++) {
        size_t pack = first + turn * SWEEP_THREADS;
        if (pack < parts.pack_count) {
            operation.template write<PACK>(parts.index_of_pack(pack), inputs[turn]);
        }
    }
}

template <typename Operation>
__global__ void __launch_bounds__(SWEEP_THREADS)
    sweep_kernel(Operation operation, division<Operation::PACK> parts, unsigned pack_blocks)
{
    take_turn_in_chain();
    if (blockIdx.x < pack_blocks) {
        sweep_packs(operation, parts);
        return;
    }
    size_t loose = static_cast<size_t>(blockIdx.x - pack_blocks) * SWEEP_THREADS + threadIdx.x;
    if (loose < parts.loose_count) {
        size_t index = parts.index_of_loose(loose);
        operation.template write<1>(index, operation.template read<1>(index));
    }
}

/* The loose elements that come before the packs of several arrays. If the arrays disagree on where
 * packs start, that is all `count` of them. Any but the first may be NULL. */
template <unsigned Count, typename First, typename... Others>
size_t shared_head(size_t count, const First *first, const Others *...others)
{
    size_t head = elements_before_pack<Count>(first);
    bool do_agree = (... && (others == nullptr || elements_before_pack<Count>(others) == head));
    return do_agree ? head : count;
}

template <typename Operation>
status sweep(const Operation &operation, size_t count, size_t head, stream *stream, error *error)
{
    auto parts = divide<Operation::PACK>(count, head);
    unsigned pack_blocks = divide_up(parts.pack_count, Operation::TURNS * SWEEP_THREADS);
    unsigned loose_blocks = divide_up(parts.loose_count, SWEEP_THREADS);
    return launch_chained(sweep_kernel<Operation>, {pack_blocks + loose_blocks, SWEEP_THREADS, 0},
                          stream, error, operation, parts, pack_blocks);
}
