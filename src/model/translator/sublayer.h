/* One sublayer of a post-norm Transformer: stream = LayerNorm(stream + dropout(branch(stream))).
 *
 * The branch is a linear layer, then attention or ReLU, then another linear layer. The caller
 * supplies every buffer and says which keys each query sees, so the one forward pass serves
 * training and decoding. */
#pragma once

#include "model/linear_batch.h"
#include "model/translator/config.h"

enum sublayer_kind {
    SUBLAYER_SELF_ATTENTION,
    SUBLAYER_CROSS_ATTENTION,
    SUBLAYER_FFN,
};

struct sublayer {
    enum sublayer_kind kind;
    size_t head_count;
    struct linear input;  /* queries, keys and values; the queries alone; or fc1 */
    struct linear memory; /* cross attention's keys and values, from the encoder's output */
    struct linear output;
    struct parameter *norm_weight;
    struct parameter *norm_bias;
    size_t block; /* its number in the whole model */
};

/* What the backward pass leaves for the gradients of the parameters. */
struct sublayer_gradients {
    /* Those of the linear layers' outputs. */
    void *branch;
    void *projected;
    void *keys_and_values;

    /* Those of vectors, in sublayer_part_count parts (see sublayer_ops.h). */
    float *norm_weight;
    float *norm_bias;
    float *output_bias;
    float *input_bias; /* only an FFN's */
};

/* Each has a row for every token, in the model's type unless it is declared as float. */
struct sublayer_buffers {
    void *projected;       /* the first linear layer's output, on which ReLU works in place */
    void *keys_and_values; /* a row for every key; NULL where they lie in `projected` */
    void *attended;
    float *log_sums;
    void *normalised; /* NULL, like `scales`, where no backward pass follows */
    float *scales;
    void *output; /* may be the input, where no backward pass follows */
    struct sublayer_gradients gradients;
};

/* What all the sublayers of a stack use in turn. */
struct sublayer_scratch {
    float *stream; /* in the backward pass, its gradient */

    /* For the backward pass. */
    void *gradient; /* of an `output`. With the stream's, it makes the whole */
    void *attended_gradient;
    float *attention;
};

/* Which keys each query sees, as attention_ops.h describes it. */
struct sight {
    size_t sequence_count;
    const int32_t *offsets;
    bool sees_ahead;
    size_t key_count;
    const int32_t *key_offsets;
    size_t longest;
};

struct sublayer_pass {
    const struct translator_config *config;
    struct linear_pass linear;
    const struct sublayer_scratch *scratch;
    const uint64_t *dropout_key; /* NULL for no dropout */
};

/* What arrives at a sublayer's output in the backward pass. */
enum arrival {
    ARRIVES_IN_BOTH,
    ARRIVES_IN_STREAM,   /* the scratch's `gradient` holds nothing yet */
    ARRIVES_IN_GRADIENT, /* its stream holds nothing yet */
};

/* `prefix` is the block's: "decoder.layers.0". */
struct sublayer sublayer_declare(struct parameters *parameters,
                                 const struct translator_config *config,
                                 const struct stack_config *stack, enum sublayer_kind kind,
                                 const char *prefix, bool trains);

/* The dropout of the embeddings that enter this block. */
struct dropout sublayer_embedding_dropout(const struct sublayer_pass *pass, size_t block);

/* The forward pass has two halves, between which a decoder adds the new keys to its cache. */
enum status sublayer_project(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                             const void *input, const struct sublayer_buffers *buffers,
                             struct error *error);
enum status sublayer_finish(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                            const struct sight *sight, const struct sublayer_buffers *buffers,
                            struct error *error);

/* What the second linear layer reads. */
const void *sublayer_inside(const struct sublayer *sublayer,
                            const struct sublayer_buffers *buffers);

/* It never falls as the rows grow. */
size_t sublayer_part_count(const struct compute *compute, size_t row_count);

/* Takes the scratch's stream and gradient from the sublayer's output to its input. The caller takes
 * the gradients that it leaves in `buffers` to the parameters, and that of cross attention's keys
 * and values through `memory`. */
enum status sublayer_backward(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                              const struct sight *sight, const struct sublayer_buffers *buffers,
                              enum arrival arrival, struct error *error);

enum {
    SUBLAYER_MOST_VECTORS = 5,
};

/* Adds to `sums` those that give the gradients of its biases and its norm, once it has gone
 * backward. `key_count` is the rows of cross attention's keys. */
void sublayer_list_vectors(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                           const struct sublayer_buffers *buffers, size_t key_count,
                           struct sum_columns_args *sums);
