/* NCCL, loaded at run time. These few declarations have not changed since NCCL 2.7, and stating
 * them here lets assay be built where NCCL is not installed. */
#pragma once

#include "device/cuda/cuda_backend.h"

enum {
    NCCL_ID_BYTES = 128,
    NCCL_SUM = 0,
    NCCL_IN_PROGRESS = 7, /* an outcome that is no error, from NCCL 2.14 */
};

enum nccl_type {
    NCCL_INT8 = 0,
    NCCL_INT32 = 2,
    NCCL_FLOAT16 = 6,
    NCCL_FLOAT32 = 7,
    NCCL_FLOAT64 = 8,
    NCCL_BFLOAT16 = 9, /* from NCCL 2.10 */
};

struct nccl_id {
    unsigned char bytes[NCCL_ID_BYTES];
};

/* Each returns 0 for success. `handle` is an ncclComm_t. */
struct nccl {
    int (*get_version)(int *version);
    const char *(*error_string)(int outcome);
    const char *(*last_error)(void *handle); /* NULL before NCCL 2.13 */
    int (*get_unique_id)(struct nccl_id *id);
    int (*init_rank)(void **handle, int rank_count, struct nccl_id id, int rank);
    int (*destroy)(void *handle);
    int (*async_error)(void *handle, int *outcome);
    int (*group_start)(void);
    int (*group_end)(void);
    int (*all_reduce)(const void *send, void *receive, size_t count, int type, int operation,
                      void *handle, cudaStream_t stream);
    int (*all_gather)(const void *send, void *receive, size_t count, int type, void *handle,
                      cudaStream_t stream);
    int (*reduce_scatter)(const void *send, void *receive, size_t count, int type, int operation,
                          void *handle, cudaStream_t stream);
    int (*broadcast)(const void *send, void *receive, size_t count, int type, int root,
                     void *handle, cudaStream_t stream);
    int (*send)(const void *send, size_t count, int type, int peer, void *handle,
                cudaStream_t stream);
    int (*receive)(void *receive, size_t count, int type, int peer, void *handle,
                   cudaStream_t stream);
};

enum status nccl_load(struct nccl *nccl, struct error *error);
enum status nccl_check(const struct nccl *nccl, int outcome, const char *action,
                       struct error *error);

/* NCCL tells of a network's errors only when it is asked. */
enum status nccl_check_links(const struct nccl *nccl, void *handle, struct error *error);
