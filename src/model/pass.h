/* One pass of a decoder over a packed batch. Everything here only enqueues.
 *
 * The stages are apart so that a workload can put its own embeddings into the stream before
 * pass_forward, and take their gradient from the stream's after pass_backward. Only those
 * two talk to other ranks; the stream and the supervised rows are those of this rank's run. */
#pragma once

#include "model/activations.h"
#include "model/batch.h"

/* Called round each block, in both directions. Either may be NULL. A failure ends the pass. */
struct block_hooks {
    enum status (*before)(void *context, size_t layer, bool is_backward, struct error *error);
    enum status (*after)(void *context, size_t layer, bool is_backward, struct error *error);
    void *context;
};

struct pass {
    const struct decoder *decoder;
    const struct activations *activations;
    const struct batch *batch; /* uploaded */
    struct compute *compute;
    bool accumulates; /* an earlier pass of this step has set the gradients */
    struct block_hooks hooks;
};

/* From the batch's ids to the stream. */
enum status pass_embed(const struct pass *pass, struct error *error);

/* From the stream through every block and the last norm, to the supervised rows alone. */
enum status pass_forward(const struct pass *pass, struct error *error);

/* The logits of `row_count` supervised rows, at most a chunk, into the activations' `logits`. */
enum status pass_logits(const struct pass *pass, size_t first_row, size_t row_count,
                        struct error *error);

/* The batch's losses, a chunk of logits at a time. With `trains`, each chunk is taken back through
 * the head at once, so the logits never exist whole. */
enum status pass_loss(const struct pass *pass, bool trains, struct error *error);

/* From there to the stream's gradient. */
enum status pass_backward(const struct pass *pass, struct error *error);

enum status pass_embed_backward(const struct pass *pass, struct error *error);

/* All the stages, in order; without `trains`, only as far as the losses. */
enum status pass_run(const struct pass *pass, bool trains, struct error *error);
