/* What the files of the CUDA module share. The CUDA runtime is linked in statically; the driver
 * and cuBLASLt are loaded when first needed, so the module itself always loads. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "device/backend.h"

struct cuda_stream {
    struct stream base;
    cudaStream_t handle;
    void *workspace; /* for cuBLASLt and partial sums; one a stream, as streams run side by side */
    unsigned *tickets;   /* counters for grid_sum.cuh, which are zero between kernels */
    bool chains_kernels; /* see chain.cuh */
};

#define CUDA_WORKSPACE_BYTES ((size_t)64 << 20)
#define CUDA_TICKET_COUNT ((size_t)4096)

/* `device->state`. */
struct cuda_device {
    struct cublas *cublas; /* NULL until the first plan */
};

/* Turns a CUDA error into a status, with `action` as its context. */
enum status cuda_check(cudaError_t outcome, const char *action, struct error *error);

/* Makes the device current on this thread. Every operation starts with it. */
enum status cuda_select(const struct device *device, struct error *error);

extern const struct runtime_ops cuda_runtime_ops;
extern const struct matmul_ops cuda_matmul_ops;
extern const struct diagnostic_ops cuda_diagnostic_ops;
extern const struct collective_ops cuda_collective_ops;
extern const struct tensor_ops cuda_tensor_ops;
extern const struct layer_ops cuda_layer_ops;
extern const struct attention_ops cuda_attention_ops;
extern const struct optimizer_ops cuda_optimizer_ops;
extern const struct elementary_ops cuda_elementary_ops;
extern const struct sublayer_ops cuda_sublayer_ops;
extern const struct inference_ops cuda_inference_ops;

enum status cuda_describe(const struct device_request *request, struct device_facts *facts,
                          struct error *error);

#ifdef __cplusplus
}
#endif
