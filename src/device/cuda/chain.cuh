/* Chained launches, for kernels of a few microseconds: from sm_90 on, a kernel's blocks may start
 * while the kernels before it still run ("programmatic dependent launch"). That hides the launch,
 * and lets a kernel ask for the data that it will need while memory would otherwise be idle.
 *
 * In a chained kernel EVERY block calls await_earlier_kernels, before it writes anything, reads
 * what a kernel may have written, or leaves. So a kernel that has ended implies all before it. */
#pragma once

#include "device/cuda/launch.cuh"

__device__ inline void await_earlier_kernels()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
}

/* The next kernel may start, if it is chained, once every block has called this or ended. */
__device__ inline void admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* For a kernel that has nothing to do before its turn. */
__device__ inline void take_turn_in_chain()
{
    admit_next_kernel();
    await_earlier_kernels();
}

/* Starts to bring whole packs into the second-level cache. That is always safe, since every write
 * passes through it. Before sm_90 a kernel has no time to spare, and it does nothing. */
__device__ inline void prefetch([[maybe_unused]] const void *first,
                                [[maybe_unused]] unsigned size_bytes)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(first), "r"(size_bytes));
#endif
}

/* A grid of many waves has nothing to gain, and is launched in the plain way. */
template <typename... Parameters, typename... Arguments>
status launch_chained(void (*kernel)(Parameters...), grid grid, stream *stream, error *error,
                      const Arguments &...arguments)
{
    constexpr size_t MOST_BLOCKS_EACH = 16; /* multiprocessor */
    auto *cuda = reinterpret_cast<cuda_stream *>(stream);
    size_t block_count = static_cast<size_t>(grid.blocks.x) * grid.blocks.y;
    cudaLaunchAttribute chaining = {};
    chaining.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    chaining.val.programmaticStreamSerializationAllowed = 1;
    bool is_chained =
        cuda->chains_kernels && block_count <= MOST_BLOCKS_EACH * multiprocessor_count(stream);
    cudaLaunchConfig_t config = {grid.blocks,  grid.block_threads, grid.shared_bytes,
                                 cuda->handle, &chaining,          is_chained ? 1U : 0U};
    TRY(cuda_select(stream->device, error));
    if (grid.shared_bytes > 0) {
        TRY(cuda_check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            static_cast<int>(grid.shared_bytes)),
                       "reserve shared memory", error));
    }
    return cuda_check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel", error);
}
