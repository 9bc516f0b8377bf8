/* One pass of an encoder-decoder over a batch of pairs, and its buffers. It only enqueues.
 *
 * A step is parameters_begin_step, and then for each batch: pair_batch_upload, pair_pass_run and
 * pair_batch_sum_losses. */
#pragma once

#include "model/pass.h"
#include "model/replay.h"
#include "model/translator/pair_batch.h"
#include "model/translator/stack.h"

/* Start it as `{0}`. */
struct pair_activations {
    struct stack_buffers encoder;
    struct stack_buffers decoder;

    /* The output head takes this many rows at a time. */
    size_t chunk_rows;
    void *logits;
};

/* For any batch that fits `batch`, which is laid out first. They serve a backward pass if the
 * translator trains. */
void pair_activations_lay_out(struct pair_activations *activations,
                              const struct translator *translator, const struct compute *compute,
                              const struct pair_batch *batch, struct arena *arena);
void pair_activations_destroy(struct pair_activations *activations);

struct pair_pass {
    const struct translator *translator;
    const struct pair_activations *activations;
    const struct pair_batch *batch; /* uploaded */
    struct compute *compute;

    /* The loss is (1 - smoothing) x nll + smoothing x the mean nll of all V symbols, as in fairseq
     * 0.9 and 0.10. For the epsilon of fairseq 0.12, it is epsilon x V / (V - 1). */
    float smoothing;
    bool trains; /* else it goes only as far as the losses */
    bool has_dropout;
    bool accumulates;         /* an earlier pass of this step has set the gradients */
    struct block_hooks hooks; /* the decoder's blocks are numbered on from the encoder's */

    /* May be NULL. With them a pass on a rank of its own may be replayed from graphs, and then
     * calls only the hook before the first block. They serve one `smoothing`, and one set of
     * buffers. */
    struct replays *replays;
};

enum status pair_pass_run(const struct pair_pass *pass, struct error *error);

/* Whether passes are replayed here, given `replays`. */
bool pair_pass_can_replay(const struct compute *compute);

/* Where they are, captures this one's graphs and runs nothing. Its batch need only be sealed. */
enum status pair_pass_prepare(const struct pair_pass *pass, struct error *error);
