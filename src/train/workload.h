/* What the training loop needs of a job: a model, its data and its loss.
 *
 * A workload runs on any number of ranks if it lays its parameters out with
 * parameters_lay_out_among, and its two functions, which every rank calls, go like this:
 *
 *     struct share share = share_deal(mesh, loads, count, capacity);     (train/share.h)
 *     struct passes passes = {.workload = workload, .count = share.pass_count,
 *                             .trains = true, .outer = hooks};           (train/passes.h)
 *     TRY(passes_begin(&passes, error));
 *     ... run each pass with passes_hooks(&passes), and add it to `work` ...
 *     TRY(passes_end(&passes, work, error));
 *
 * The cursor and the loads are those of the whole step, the same on every rank. A workload whose
 * ranks make their own samples needs no deal: each only says how many passes it has.
 *
 * Gradients and work are summed over the ranks, and never averaged. So a token's weight, and its
 * term of `loss`, are over the tokens of the whole step: mesh_sum counts those, where the ranks do
 * not know each other's. The loop and the optimizer do the rest. */
#pragma once

#include "model/pass.h"

/* Where the data stands. It is the same however the work is split. */
struct cursor {
    uint64_t epoch;
    uint64_t position; /* in the epoch, in the workload's own unit */
};

/* What a step or an evaluation covered. Only real tokens count. */
struct work {
    uint64_t samples;
    uint64_t tokens;
    uint64_t supervised_tokens;
    double flops;
    double loss;       /* the mean over supervised tokens, in nats */
    double plain_loss; /* the same without label smoothing, where a workload has that */

    /* The gradients are those of `loss` times this, as when losses are summed or scaled; 0 for 1.
     */
    double gradient_gain;
};

/* Each workload starts with this. */
struct workload {
    struct compute *compute;
    struct parameters *parameters;

    /* Sets the gradients from the step at the cursor, and moves the cursor on. It changes no
     * weight, so a step that a hook ends can be taken again. */
    enum status (*differentiate)(struct workload *workload, struct cursor *cursor,
                                 struct block_hooks hooks, struct work *work, struct error *error);

    /* NULL without held-out data. */
    enum status (*evaluate)(struct workload *workload, struct block_hooks hooks, struct work *work,
                            struct error *error);
};
