/* One block of a decoder: attention and a SwiGLU MLP, each behind an RMSNorm.
 *
 * A block leaves its MLP's output in `branch`, not yet added to the residual stream: the next norm
 * adds it, and so reads and writes the stream once. The caller supplies every buffer and the
 * attention step, so the one forward pass serves training, recomputing and inference.
 *
 * Context ranks exchange rows for heads before rotary, and not just round the attention step. So
 * what is kept of the queries, keys and values is kept once, and never sent again. */
#pragma once

#include "model/config.h"
#include "model/linear.h"
#include "model/ulysses.h"

struct block {
    size_t index;
    struct work_split split;
    size_t query_heads; /* that this rank attends with, like the next */
    size_t key_heads;
    struct parameter *attention_norm;
    struct linear attention_input; /* queries, keys and values */
    struct parameter *query_norm;  /* NULL in a model without them, like the next */
    struct parameter *key_norm;
    struct linear attention_output;
    struct parameter *mlp_norm;
    struct linear mlp_input; /* gates and values */
    struct linear mlp_output;
};

/* Each buffer has a row for every token, in the model's type unless it is declared as float. Among
 * several ranks, split.h says which rows and columns are this one's. */
struct norm_buffers {
    void *normalised; /* NULL, like `scales`, where no backward pass follows */
    float *scales;
    void *output;

    /* In FP8, what may take the place of `output`, and of the scratch's `branch_gradient`. */
    const struct fp8_matrix *fp8_output;
    const struct fp8_matrix *fp8_branch_gradient;
};

/* What one block's backward pass reads. Blocks share those that are recomputed. */
struct block_buffers {
    float *input;
    struct norm_buffers attention_norm;
    void *projected;
    void *rotated; /* queries and keys. Without head norms they are rotated in `projected` */
    void *attended;
    void *attended_by_rows; /* only among context ranks */
    float *log_sums;
    struct norm_buffers mlp_norm;
    void *gated;
};

/* What all blocks use in turn. */
struct block_scratch {
    float *stream;
    void *branch;
    void *normed;
    void *activated; /* of the MLP's width; also its gradient */

    /* For the backward pass. */
    float *stream_gradient;
    void *branch_gradient; /* the same, in the model's type */
    void *input_gradient;  /* of a linear layer's input */
    void *projected_gradient;
    float *attention;
    float *query_sums; /* NULL on a CPU */
};

struct block_pass;

/* The arguments come with the shape and the buffers, and nothing about sequences. */
struct attention_step {
    enum status (*forward)(const struct block_pass *pass, size_t layer,
                           struct attention_forward_args *args, struct error *error);
    enum status (*backward)(const struct block_pass *pass, size_t layer,
                            struct attention_backward_args *args, struct error *error);
    const void *context;
};

struct block_pass {
    const struct decoder_config *config;
    struct linear_pass linear;
    const int32_t *positions; /* of every rank's rows */
    const float *angles;
    const struct block_scratch *scratch;
    struct attention_step attention;
    const struct ulysses *ulysses; /* read only among context ranks */
};

struct block block_declare(struct parameters *parameters, const struct decoder_config *config,
                           const struct tuning *tuning, const struct work_split *split,
                           size_t index);

/* Declares a norm's weight, which starts as ones. */
struct parameter *norm_declare(struct parameters *parameters, const struct tuning *tuning,
                               size_t width, const char *prefix, const char *name);

/* `branch` and `sum` may be NULL. */
enum status norm_forward(const struct parameter *weight, const struct block_pass *pass,
                         const float *residual, const void *branch, float *sum,
                         const struct norm_buffers *buffers, struct error *error);

/* From the scratch's `input_gradient` to its stream and branch gradients; rebuilds `normed`. */
enum status norm_backward(const struct parameter *weight, const struct block_pass *pass,
                          const struct norm_buffers *buffers, bool is_first, struct error *error);

/* The first block has no branch before it. */
enum status block_forward(const struct block *block, const struct block_pass *pass,
                          const struct block_buffers *buffers, struct error *error);

/* These make again what was not kept: `gated` from the MLP norm's output, or all from `input`. */
enum status block_recompute_mlp(const struct block *block, const struct block_pass *pass,
                                const struct block_buffers *buffers, struct error *error);
enum status block_recompute(const struct block *block, const struct block_pass *pass,
                            const struct block_buffers *buffers, struct error *error);

/* Takes the scratch's stream and branch gradients from the block's output to its input. */
enum status block_backward(const struct block *block, const struct block_pass *pass,
                           const struct block_buffers *buffers, struct error *error);
