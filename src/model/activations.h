/* The buffers of a decoder's passes over packed batches, and what is kept between the two. */
#pragma once

#include "model/decoder.h"

/* In every mode the outputs of the norms and of SwiGLU are rebuilt by their backward operations.
 * All modes give the same bits. */
enum recompute {
    RECOMPUTE_NONE,      /* no product is done twice */
    RECOMPUTE_SELECTIVE, /* the MLP's first product is, whose output is half of what is kept */
    RECOMPUTE_FULL,      /* only each block's input is kept */
};

/* As --recompute spells them; NULL-terminated. */
extern const char *const recompute_names[];

struct activation_plan {
    size_t token_capacity; /* of a pass, over the ranks that split it; from batch_rows */
    size_t longest;        /* sequence */
    enum recompute recompute;
    bool has_backward;
};

/* Start it as `{0}`. */
struct activations {
    struct activation_plan plan;
    struct block_buffers *blocks;
    struct block_scratch scratch;
    struct norm_buffers final_norm;
    void *adapter_scratch;
    void *all_rows;         /* only among tensor ranks */
    struct ulysses ulysses; /* only among context ranks */
    float *angles;

    /* The output head takes this many supervised rows at a time. */
    size_t chunk_rows;
    void *logits;
    float *factors; /* one for each of those rows; see loss_product_args */
};

/* The rows of logits that exist at a time, in passes of at most this many. */
size_t activations_chunk_rows(const struct compute *compute, size_t token_capacity);

void activations_lay_out(struct activations *activations, const struct decoder *decoder,
                         const struct compute *compute, const struct activation_plan *plan,
                         struct arena *arena);

/* Fills the table of angles, and gets what the exchange needs on the host. */
enum status activations_prepare(struct activations *activations, const struct decoder *decoder,
                                struct compute *compute, struct error *error);

void activations_destroy(struct activations *activations);
