/* cuBLASLt, loaded at run time: the functions in use, and a handle for one device. */
#pragma once

#include <cublasLt.h>

#include "base/error.h"

struct cublas {
    cublasLtHandle_t handle;
    __typeof__(cublasLtCreate) *create;
    __typeof__(cublasLtDestroy) *destroy;
    __typeof__(cublasLtGetVersion) *get_version;
    __typeof__(cublasLtGetStatusString) *status_string;
    __typeof__(cublasLtMatmulDescInit_internal) *operation_init;
    __typeof__(cublasLtMatmulDescSetAttribute) *operation_set;
    __typeof__(cublasLtMatrixLayoutInit_internal) *layout_init;
    __typeof__(cublasLtMatrixLayoutSetAttribute) *layout_set;
    __typeof__(cublasLtMatmulPreferenceInit_internal) *preference_init;
    __typeof__(cublasLtMatmulPreferenceSetAttribute) *preference_set;
    __typeof__(cublasLtMatmulAlgoGetHeuristic) *heuristic;
    __typeof__(cublasLtMatmul) *matmul;
};

/* Finds the functions, and makes no handle. Fails with STATUS_MISSING, naming the library. */
enum status cublas_load(struct cublas *cublas, struct error *error);

/* For the current device. */
enum status cublas_create(struct cublas **cublas, struct error *error);

/* NULL is allowed. */
void cublas_destroy(struct cublas *cublas);

/* Needs no device. */
enum status cublas_version(size_t *version, struct error *error);

enum status cublas_check(const struct cublas *cublas, cublasStatus_t outcome, struct error *error);
