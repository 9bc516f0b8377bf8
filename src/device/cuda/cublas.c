#include "device/cuda/cublas.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/library.h"
#include "base/memory.h"

enum status cublas_load(struct cublas *cublas, struct error *error)
{
    const struct {
        const char *name;
        void *function;
    } symbols[] = {
        {"cublasLtCreate", &cublas->create},
        {"cublasLtDestroy", &cublas->destroy},
        {"cublasLtGetVersion", &cublas->get_version},
        {"cublasLtGetStatusString", &cublas->status_string},
        {"cublasLtMatmulDescInit_internal", &cublas->operation_init},
        {"cublasLtMatmulDescSetAttribute", &cublas->operation_set},
        {"cublasLtMatrixLayoutInit_internal", &cublas->layout_init},
        {"cublasLtMatrixLayoutSetAttribute", &cublas->layout_set},
        {"cublasLtMatmulPreferenceInit_internal", &cublas->preference_init},
        {"cublasLtMatmulPreferenceSetAttribute", &cublas->preference_set},
        {"cublasLtMatmulAlgoGetHeuristic", &cublas->heuristic},
        {"cublasLtMatmul", &cublas->matmul},
    };
    char soname[32];
    snprintf(soname, sizeof soname, "libcublasLt.so.%d", CUBLAS_VER_MAJOR);
    void *library = NULL;
    if (library_open_nvidia(soname, &library, error) != STATUS_OK) {
        error_prefix(error, "install cuBLAS for CUDA %d, or add its folder to LD_LIBRARY_PATH",
                     CUBLAS_VER_MAJOR);
        return STATUS_MISSING;
    }
    for (size_t index = 0; index < COUNT_OF(symbols); index++) {
        if (!library_find(library, symbols[index].name, symbols[index].function)) {
            return FAIL(error, STATUS_MISSING, "%s lacks %s", soname, symbols[index].name);
        }
    }
    return STATUS_OK;
}

enum status cublas_check(const struct cublas *cublas, cublasStatus_t outcome, struct error *error)
{
    if (outcome == CUBLAS_STATUS_SUCCESS) {
        return STATUS_OK;
    }
    return FAIL(error, outcome == CUBLAS_STATUS_NOT_SUPPORTED ? STATUS_UNSUPPORTED : STATUS_DEVICE,
                "cuBLASLt: %s", cublas->status_string(outcome));
}

enum status cublas_create(struct cublas **cublas, struct error *error)
{
    struct cublas loaded = {0};
    TRY(cublas_load(&loaded, error));
    TRY(cublas_check(&loaded, loaded.create(&loaded.handle), error));
    *cublas = memory_allocate(1, sizeof **cublas);
    **cublas = loaded;
    return STATUS_OK;
}

void cublas_destroy(struct cublas *cublas)
{
    if (cublas != NULL) {
        cublas->destroy(cublas->handle);
        free(cublas);
    }
}

enum status cublas_version(size_t *version, struct error *error)
{
    struct cublas loaded = {0};
    TRY(cublas_load(&loaded, error));
    *version = loaded.get_version();
    return STATUS_OK;
}
