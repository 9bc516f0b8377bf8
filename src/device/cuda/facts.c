/* What a card says of itself, and the arithmetic rates of its architecture. */
#include <stdio.h>

#include "base/memory.h"
#include "device/cuda/cuda_backend.h"

/* Dense operations a multiprocessor can do in a cycle: each architecture's published peak over its
 * multiprocessor count and boost clock. They are upper bounds: GeForce and export-limited cards
 * have the same compute capability and do less. tf32 is half of fp16, and fp8 twice. */
static const struct architecture {
    int capability;
    double fp32;
    double fp16;
    double int8;
    bool has_fp8;
    bool has_fp64_tensor_cores; /* which double the rate */
} architectures[] = {
    {80, 128, 2048, 4096, false, true},   /* A100 */
    {86, 256, 1024, 2048, false, false},  /* A40 */
    {87, 256, 2048, 4096, false, false},  /* Orin */
    {89, 256, 1024, 2048, true, false},   /* L40S */
    {90, 256, 4096, 8192, true, true},    /* H100 */
    {100, 256, 8192, 16384, true, false}, /* B200 */
    {103, 256, 8192, 512, true, false},   /* B300, which has a thirtieth of the B200's int8 */
    {120, 256, 1024, 2048, true, false},  /* RTX PRO 6000 */
    {121, 256, 1024, 2048, true, false},  /* GB10 */
};

static void describe_arithmetic(int capability, int fp32_to_fp64_ratio, double *rates)
{
    for (size_t index = 0; index < COUNT_OF(architectures); index++) {
        const struct architecture *row = &architectures[index];
        if (row->capability != capability) {
            continue;
        }
        bool doubles_fp64 = row->has_fp64_tensor_cores && fp32_to_fp64_ratio == 2;
        if (fp32_to_fp64_ratio > 0) {
            rates[PRECISION_FP64] = row->fp32 / fp32_to_fp64_ratio * (doubles_fp64 ? 2 : 1);
        }
        rates[PRECISION_FP32] = row->fp32;
        rates[PRECISION_TF32] = row->fp16 / 2;
        rates[PRECISION_FP16] = row->fp16;
        rates[PRECISION_BF16] = row->fp16;
        rates[PRECISION_FP8] = row->has_fp8 ? 2 * row->fp16 : 0;
        rates[PRECISION_INT8] = row->int8;
    }
}

/* Zero where the driver does not say. */
static int attribute(enum cudaDeviceAttr which, int ordinal)
{
    int value = 0;
    if (cudaDeviceGetAttribute(&value, which, ordinal) != cudaSuccess) {
        cudaGetLastError();
        return 0;
    }
    return value;
}

enum status cuda_describe(const struct device_request *request, struct device_facts *facts,
                          struct error *error)
{
    int ordinal = request->ordinal;
    struct cudaDeviceProp properties;
    TRY(cuda_check(cudaGetDeviceProperties(&properties, ordinal), "describe the GPU", error));
    int capability = 10 * properties.major + properties.minor;
    if (capability < architectures[0].capability) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "%s is sm_%d, and assay needs Ampere (sm_80) or later", properties.name,
                    capability);
    }
    *facts = (struct device_facts){0};
    snprintf(facts->name, sizeof facts->name, "%.127s", properties.name);
    snprintf(facts->architecture, sizeof facts->architecture, "sm_%d", capability);
    snprintf(facts->pci_address, sizeof facts->pci_address, "%04x:%02x:%02x.0",
             (unsigned)properties.pciDomainID, (unsigned)properties.pciBusID,
             (unsigned)properties.pciDeviceID);
    facts->memory_bytes = properties.totalGlobalMem;
    facts->unit_count = properties.multiProcessorCount;
    facts->clock_hz = 1e3 * attribute(cudaDevAttrClockRate, ordinal);
    double transfers_per_s = 2 * 1e3 * attribute(cudaDevAttrMemoryClockRate, ordinal);
    facts->memory_bytes_per_s = transfers_per_s * properties.memoryBusWidth / 8;
    describe_arithmetic(capability, attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio, ordinal),
                        facts->operations_per_cycle);
    return STATUS_OK;
}
