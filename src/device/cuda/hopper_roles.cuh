/* How the warps of a block on sm_90a take different roles, and hand shared memory to each other.
 * (PTX ISA, "mbarrier" and "setmaxnreg".)
 *
 * The hopper_ headers compile for every architecture, but only code under
 * `if constexpr (hopper::IS_TARGET)` may call them. */
#pragma once

#include <stdint.h>

#include "device/cuda/arithmetic.cuh"
#include "device/cuda/shared_memory.cuh"

namespace hopper
{

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool IS_TARGET = true;
#else
constexpr bool IS_TARGET = false;
#endif

/* A warpgroup is four warps, from one whose number is a multiple of four. */
constexpr int GROUP_WARPS = 4;
constexpr int GROUP_THREADS = 128;
constexpr size_t MOST_SHARED_BYTES = 227 << 10;

/* The block's dynamic shared memory as a struct, aligned for swizzled tiles. */
template <typename Storage> __device__ Storage &shared_storage()
{
    static_assert(sizeof(Storage) <= MOST_SHARED_BYTES);
    extern __shared__ __align__(1024) unsigned char hopper_shared_bytes[];
    return *reinterpret_cast<Storage *>(hopper_shared_bytes);
}

/* The same value, which the compiler then knows to be one for the whole warp. */
__device__ inline int uniform(int value)
{
    return __shfl_sync(WHOLE_WARP, value, 0);
}

/* True in one lane, and always the same one, of a warp that calls it together. */
__device__ inline bool is_elected()
{
    uint32_t is_chosen;
    asm volatile(
        "{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff; selp.u32 %0, 1, 0, chosen; }"
        : "=r"(is_chosen));
    return is_chosen != 0;
}

/* A whole warpgroup changes its registers a thread, to a multiple of 8. */
template <int COUNT> __device__ void shrink_registers()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(COUNT));
}

template <int COUNT> __device__ void grow_registers()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(COUNT));
}

/* Orders this thread's plain accesses to shared memory before later copies and products. */
__device__ inline void publish_shared_writes()
{
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
}

/* A phase ends when its arrivals have come, and all the bytes that they announced. */
struct barrier {
    uint64_t state;

    /* One thread creates them all and publishes its writes, and then the block synchronises. */
    __device__ void create(int arrivals)
    {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                     :
                     : "r"(shared_address(this)), "r"(arrivals)
                     : "memory");
    }

    __device__ void arrive()
    {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                     :
                     : "r"(shared_address(this))
                     : "memory");
    }

    __device__ void arrive_expecting(uint32_t size_bytes)
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :
                     : "r"(shared_address(this)), "r"(size_bytes)
                     : "memory");
    }

    /* Waits for the end of that phase, which must be the present one or the one before. */
    __device__ void await(unsigned phase)
    {
        uint32_t has_ended;
        do {
            asm volatile("{ .reg .pred ended;"
                         "  mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;"
                         "  selp.u32 %0, 1, 0, ended; }"
                         : "=r"(has_ended)
                         : "r"(shared_address(this)), "r"(phase % 2)
                         : "memory");
        } while (has_ended == 0);
    }
};

/* Buffers that go round between a producer and its consumers. Each side counts its own turns from
 * zero. The producer arrives at `filled`, and the consumers at `emptied`. */
template <unsigned STAGES> struct ring {
    barrier filled_barriers[STAGES];
    barrier emptied_barriers[STAGES];

    __device__ void create(int producers, int consumers)
    {
        for (unsigned stage = 0; stage < STAGES; stage++) {
            filled_barriers[stage].create(producers);
            emptied_barriers[stage].create(consumers);
        }
    }

    __device__ barrier &filled(unsigned turn)
    {
        return filled_barriers[turn % STAGES];
    }

    __device__ barrier &emptied(unsigned turn)
    {
        return emptied_barriers[turn % STAGES];
    }

    __device__ void await_filled(unsigned turn)
    {
        filled(turn).await(turn / STAGES);
    }

    __device__ void await_emptied(unsigned turn)
    {
        emptied(turn).await(turn / STAGES);
    }

    /* Waits until the buffer's previous turn is over. A new barrier lets the first pass. */
    __device__ void await_room(unsigned turn)
    {
        emptied(turn).await(turn / STAGES + 1);
    }
};

/* Barriers 1 to 15 of the block, for `threads` threads that either wait or only arrive. */
__device__ inline void meet_at(int name, int threads)
{
    asm volatile("bar.sync %0, %1;" : : "r"(name), "r"(threads) : "memory");
}

__device__ inline void pass_by(int name, int threads)
{
    asm volatile("bar.arrive %0, %1;" : : "r"(name), "r"(threads) : "memory");
}

} // namespace hopper
