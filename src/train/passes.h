/* The passes of one step or evaluation, and all that ranks exchange round them: sharded weights are
 * gathered ahead of each block, and gradients are summed behind it. workload.h shows its use.
 *
 * Between begin and end, what lies outside the blocks is whole; a sharded block is whole between
 * its hooks. For a rank on its own, all this comes down to parameters_begin_step. */
#pragma once

#include "train/buckets.h"
#include "train/workload.h"

/* Where sharded blocks take turns to be whole. A stage of 0 is none. */
struct slot {
    size_t gathered_stage;
    uint64_t gather_ticket;
    size_t scattered_stage; /* whose gradient is still on its way */
    size_t scattered_pass;
    uint64_t scatter_ticket;
};

struct passes {
    /* Set by the caller. */
    const struct workload *workload;
    size_t count;             /* on this rank; it may be 0, and may differ between data ranks */
    bool trains;              /* then each goes forward and backward, and else only forward */
    struct block_hooks outer; /* the loop's */

    /* Its own. */
    size_t round_count; /* with the passes that this rank sits through for the others' sake */
    size_t done_count;
    struct slot slots[PARAMETER_SLOTS];
    struct buckets buckets;
};

/* With `trains`, it starts the gradients anew. */
enum status passes_begin(struct passes *passes, struct error *error);

/* For each of the passes. They call the outer hooks too. */
struct block_hooks passes_hooks(struct passes *passes);

/* The gradients become the sums of all the ranks', and `work` the sum of their work. Tensor and
 * context ranks share their samples, so each gives the whole counts, and its part of the losses. */
enum status passes_end(struct passes *passes, struct work *work, struct error *error);
