/* The driver does not say which form of a kernel it chose, but it does state that form's bounds. */
#include "device/cuda/hopper_target.h"

#include "device/cuda/hopper_roles.cuh"

static __global__ void __launch_bounds__(hopper::IS_TARGET ? hopper::GROUP_THREADS : WARP_THREADS)
    marker_kernel()
{
}

bool cuda_runs_sm_90a(void)
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, marker_kernel) == cudaSuccess &&
           attributes.maxThreadsPerBlock == hopper::GROUP_THREADS;
}
