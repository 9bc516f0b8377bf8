/* What the user asks of a job's ranks. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "comm/layout.h"

/* As PyTorch waits for NCCL. A save, or a validation on one rank, must fit in it. */
#define DEFAULT_RANK_TIMEOUT_S 600.0

/* Ranks are heard from only so often, and less would condemn healthy ones. */
#define LEAST_RANK_TIMEOUT_S 1.0

struct rank_flags {
    int64_t shard;    /* --fsdp */
    int64_t tensor;   /* --tp */
    int64_t context;  /* --cp */
    double timeout_s; /* --rank-timeout; 0 for the default */
};

/* Refuses a layout that does not divide the ranks, and says which would. Whether it suits a model
 * is for the model to say. */
enum status rank_flags_lay_out(const struct rank_flags *flags, int rank_count,
                               struct layout *layout, struct error *error);
