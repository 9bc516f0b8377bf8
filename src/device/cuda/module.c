/* The module's one entry symbol, and the versions of what it runs on. */
#include <stdio.h>

#include "device/cuda/cublas.h"
#include "device/cuda/fp8_kernels.h"
#include "device/cuda/nccl.h"
#include "device/cuda/product_kernels.h"

static struct backend_library cuda_component(const char *name, cudaError_t (*ask)(int *version))
{
    struct backend_library library = {.name = name};
    int version = 0;
    if (ask(&version) == cudaSuccess && version > 0) {
        snprintf(library.version, sizeof library.version, "%d.%d", version / 1000,
                 version % 1000 / 10);
    } else {
        snprintf(library.problem, sizeof library.problem, "no usable NVIDIA driver");
    }
    return library;
}

/* cuBLASLt and NCCL both write 2.27.3 as 22703. */
static struct backend_library packed_version(const char *name, enum status status, size_t version,
                                             const struct error *error)
{
    struct backend_library library = {.name = name};
    if (status == STATUS_OK) {
        snprintf(library.version, sizeof library.version, "%d.%d.%d", (int)(version / 10000),
                 (int)(version / 100 % 100), (int)(version % 100));
    } else {
        snprintf(library.problem, sizeof library.problem, "%.500s", error->message);
    }
    return library;
}

static enum status nccl_version(size_t *version, struct error *error)
{
    struct nccl nccl;
    int code = 0;
    TRY(nccl_load(&nccl, error));
    TRY(nccl_check(&nccl, nccl.get_version(&code), "state its version", error));
    /* Before 2.9 it wrote 2.8.4 as 2804. */
    *version = (size_t)(code < 10000 ? code / 1000 * 10000 + code % 1000 : code);
    return STATUS_OK;
}

static size_t libraries(struct backend_library found[BACKEND_MOST_LIBRARIES])
{
    struct error error;
    size_t version = 0;
    found[0] = cuda_component("cuda_driver", cudaDriverGetVersion);
    found[1] = cuda_component("cuda_runtime", cudaRuntimeGetVersion);
    enum status status = cublas_version(&version, &error);
    found[2] = packed_version("cublaslt", status, version, &error);
    status = nccl_version(&version, &error);
    found[3] = packed_version("nccl", status, version, &error);
    return 4;
}

__attribute__((visibility("default"))) backend_entry assay_backend;

const struct backend *assay_backend(void)
{
    static const struct backend backend = {
        .version = BACKEND_VERSION,
        .name = "cuda",
        .kind = "gpu",
        .libraries = libraries,
        .runtime = &cuda_runtime_ops,
        .matmul = &cuda_matmul_ops,
        .diagnostic = &cuda_diagnostic_ops,
        .collective = &cuda_collective_ops,
        .tensor = &cuda_tensor_ops,
        .layer = &cuda_layer_ops,
        .attention = &cuda_attention_ops,
        .optimizer = &cuda_optimizer_ops,
        .elementary = &cuda_elementary_ops,
        .sublayer = &cuda_sublayer_ops,
        .inference = &cuda_inference_ops,
        .fused_product = &cuda_fused_product_ops,
        .fp8 = &cuda_fp8_ops,
    };
    return &backend;
}
