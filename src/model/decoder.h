/* A decoder-only language model: its parameters, and nothing that depends on a batch. */
#pragma once

#include "model/block.h"

struct decoder {
    const struct decoder_config *config; /* the caller's */
    struct tuning tuning;
    struct work_split split;
    struct parameters parameters;
    struct parameter *embedding;
    struct block *blocks;
    struct parameter *final_norm;
    struct parameter *head; /* the embedding itself, if they are tied */
};

/* The names of the linear layers in a block, as LoRA's targets; NULL-terminated. */
extern const char *const decoder_layer_names[];

/* It has no memory until its parameters are laid out. */
struct decoder decoder_declare(const struct decoder_config *config, const struct tuning *tuning);

/* The same, of one rank's part. The embedding, the head and the norms are whole on every rank. */
struct decoder decoder_declare_part(const struct decoder_config *config,
                                    const struct tuning *tuning, const struct mesh *mesh);

void decoder_destroy(struct decoder *decoder);

/* Whether the ranks' layout suits this shape, and the device has kernels for a rank's part. */
enum status decoder_check(const struct decoder_config *config, const struct compute *compute,
                          struct error *error);

/* The arithmetic that training needs for this many tokens, supervised tokens, and pairs of a token
 * and one that it attends to. It is that of all the ranks that split them, and nothing recomputed
 * is counted. */
double decoder_training_flops(const struct decoder *decoder, double token_count,
                              double supervised_count, double pair_count);
