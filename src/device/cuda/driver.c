/* The runtime that is linked in takes any driver of its major version. Cards newer than Hopper run
 * the kernels from PTX, which only a driver as new as the toolkit, minor version too, can compile.
 */
#include "device/cuda/driver.h"

#include "base/memory.h"

enum {
    TOOLKIT_MAJOR = CUDART_VERSION / 1000,
    TOOLKIT_MINOR = CUDART_VERSION % 1000 / 10,
};

/* From NVIDIA's "Minor Version Compatibility". */
static const struct {
    int major;
    int first_driver;
} releases[] = {{12, 525}, {13, 580}};

static const struct {
    cudaError_t outcome;
    const char *advice;
} remedies[] = {
    {cudaErrorStubLibrary,
     "libcuda.so.1 is the toolkit's stub; take its stubs folder out of LD_LIBRARY_PATH"},
    {cudaErrorSystemDriverMismatch,
     "libcuda.so.1 does not match the kernel module; reboot if the driver was updated, or take an "
     "older cuda-compat folder out of the library path"},
    {cudaErrorCompatNotSupportedOnDevice,
     "cuda-compat's libcuda.so.1 serves only data-centre cards; take it out of the library path"},
    {cudaErrorSystemNotReady,
     "on a node with NVSwitch, start nvidia-fabricmanager, in the driver's own version"},
    {cudaErrorJitCompilerNotFound,
     "this card compiles the kernels from PTX; install the driver's libnvidia-ptxjitcompiler.so.1"},
    {cudaErrorJitCompilationDisabled,
     "this card compiles the kernels from PTX; unset CUDA_DISABLE_PTX_JIT"},
    {cudaErrorNoKernelImageForDevice,
     "this assay holds no kernels for the card; update the driver, or build assay with a toolkit "
     "that knows the card"},
    {cudaErrorDevicesUnavailable,
     "another process may hold the GPU; see its compute mode in nvidia-smi"},
};

static void advise_update(int needed_minor, struct text *advice)
{
    int driver = 0;
    cudaDriverGetVersion(&driver);
    text_format(advice,
                "the NVIDIA driver is too old: it supports CUDA %d.%d, and this assay needs %d.%d",
                driver / 1000, driver % 1000 / 10, TOOLKIT_MAJOR, needed_minor);
    for (size_t index = 0; index < COUNT_OF(releases); index++) {
        if (releases[index].major == TOOLKIT_MAJOR && needed_minor == 0) {
            text_format(advice, " (driver %d or later)", releases[index].first_driver);
        }
    }
    text_append(advice, "; update the driver");
    if (driver / 1000 >= releases[0].major) {
        text_format(advice, ", or build assay with CUDA %d.%d", driver / 1000, driver % 1000 / 10);
    }
}

void cuda_driver_advise(cudaError_t outcome, struct text *advice)
{
    if (outcome == cudaErrorInsufficientDriver) {
        advise_update(0, advice);
    }
    if (outcome == cudaErrorUnsupportedPtxVersion || outcome == cudaErrorCallRequiresNewerDriver) {
        advise_update(TOOLKIT_MINOR, advice);
    }
    for (size_t index = 0; index < COUNT_OF(remedies); index++) {
        if (remedies[index].outcome == outcome) {
            text_append(advice, remedies[index].advice);
        }
    }
}
