/* What the device is told of one step, packed so that it goes there in one copy.
 *
 * Counts are rounded up to buckets, with an inert tail. Where each table lies depends only on the
 * buckets, so a graph that was captured for one step serves every other of its shape. */
#pragma once

#include "model/compute.h"

/* One sequence's part of a step. It draws one token, after its last, in the row that is its place
 * among the step's parts. */
struct step_part {
    const int32_t *ids; /* -1 - row stands for the token that the step before drew in that row */
    size_t first_position;
    size_t token_count;
    const int32_t *blocks;
    size_t block_count;
    struct sample_rule rule; /* all but `first_banned` */
    const int32_t *banned_ids;
};

struct step_shape {
    size_t token_count;
    size_t sequence_count;
    size_t drawn_count; /* rows of logits */
    bool is_decoding;   /* one token a sequence, so that all three counts are the same */
};

/* On the host or on the device. */
struct step_tables {
    struct sample_rule *rules; /* these two for each drawn row */
    int32_t *last_tokens;
    struct paged_sequence *sequences;
    int32_t *ids; /* these three for each token */
    int32_t *positions;
    int32_t *slots;
    int32_t *lists; /* of blocks and of banned ids, end to end */
};

/* A step whose tables are being filled on the host. */
struct step_draft {
    struct step_shape shape;
    struct step_tables tables;
    size_t block_size;
    size_t token_count; /* so far */
    size_t sequence_count;
    size_t list_length;
    bool wants_alternatives;
};

/* The buckets for these counts, none above compute_bucket's. */
struct step_shape step_shape_for(const struct compute *compute, size_t token_count,
                                 size_t sequence_count);

size_t step_tables_size_bytes(const struct step_shape *shape, size_t list_length);
struct step_tables step_tables_in(void *memory, const struct step_shape *shape);

void step_draft_add(struct step_draft *draft, const struct step_part *part);
void step_draft_fill_tail(struct step_draft *draft);
