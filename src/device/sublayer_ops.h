/* The sublayer family: what the original, post-norm Transformer does between its products. See
 * tensor_ops.h for the rules, and layer_ops.h for the stream, the backward operations and widths.
 *
 * The index of an element for dropout is row x width + column. */
#pragma once

#include "device/dropout.h"
#include "device/tensor_ops.h"

/* stream = dropout(scale x table[ids[row]] + position_table[positions[row]]), and `output` is the
 * same in `type`. */
struct embed_forward_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    float scale;
    struct dropout dropout;
    const void *table;
    enum element_type table_type; /* fp32, or `type` */
    const int32_t *ids;
    const float *position_table;
    const int32_t *positions;
    float *stream;
    void *output;
};

/* stream_gradient = (stream_gradient + output_gradient) x the dropout's factor x scale: the
 * gradient of each row's embedding, ready to scatter. */
struct embed_backward_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    float scale;
    struct dropout dropout;
    float *stream_gradient;
    const void *output_gradient;
};

/* With sum = stream + dropout(branch), and scale = 1 / sqrt(variance(sum) + epsilon):
 * normalised = (sum - mean(sum)) x scale, and the stream becomes normalised x weight + bias.
 * `output` is the same in `type`. */
struct layer_norm_forward_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    float epsilon;
    struct dropout dropout;
    const float *weight;
    const float *bias;
    float *stream;
    const void *branch; /* may be NULL, for nothing to add */
    void *normalised;   /* these two are for the backward pass, and may both be NULL */
    float *scales;      /* one a row */
    void *output;       /* may be `branch` */
};

/* A vector's gradient is a sum down columns. An operation that has the terms in hand leaves it in
 * parts: it sets a matrix of [part_count][width], whose rows add up to the gradient. Those of many
 * operations are then added up at once, by `sum_columns`, and none waits for its own. On a GPU,
 * give a part to each multiprocessor. */

/* The gradient that arrives is stream_gradient + output_gradient. The stream's gradient becomes
 * that of `sum`, and the branch's is that times the dropout's factor. */
struct layer_norm_backward_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    struct dropout dropout;
    const float *weight;
    const void *normalised;
    const float *scales;
    float *stream_gradient;
    bool is_first;               /* stream_gradient holds nothing yet, and counts as zero */
    const void *output_gradient; /* may be NULL, unless `is_first` */
    void *branch_gradient;       /* may be `output_gradient` */
    size_t part_count;
    float *weight_parts;
    float *bias_parts;
    float *branch_parts; /* of the sum of the branch gradient's rows, for a bias in the branch */
};

/* Forward, activations = dropout(max(activations, 0)), where a NaN stays one. Backward, `gradient`
 * becomes that of the input: zero where the activation is, and else over 1 - probability. */
struct relu_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    struct dropout dropout;
    void *activations;

    /* Backward only. The parts are of the sum of the new gradient's rows. */
    void *gradient;
    size_t part_count;
    float *parts;
};

enum {
    MOST_COLUMN_SUMS = 96,
};

/* For each item, vector = the sum of the matrix's rows; or with `accumulates`, vector += that.
 * Their types and shapes may differ, and no two share a vector. */
struct sum_columns_args {
    size_t count;
    bool accumulates;
    struct bias_args items[MOST_COLUMN_SUMS];
};

/* GELU(x) = x P(x), where P is the normal distribution function, here right to within 2^-20.
 * Forward, output = GELU(input), and the two may be the same. Backward, `output` holds its own
 * gradient, and becomes that of the input. */
struct gelu_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    const void *input;
    void *output;
};

enum {
    BEST_LOGITS_MOST = 128,
};

/* For a beam search: each row's `count` largest logits, from the largest down and ties by rising
 * id, as log-probabilities in fp32. A NaN logit counts as -infinity. `width`, the vocabulary, may
 * be any number from `count` up. */
struct best_logits_args {
    enum element_type type;
    size_t row_count;
    size_t width;
    const void *logits;
    size_t count;
    int32_t extra_id;         /* its log-probability is wanted whatever its rank */
    int32_t *ids;             /* [row_count][count] */
    float *log_probabilities; /* [row_count][count + 1], with the extra one last */
};

struct sublayer_ops {
    enum status (*embed_forward)(struct stream *stream, const struct embed_forward_args *args,
                                 struct error *error);
    enum status (*embed_backward)(struct stream *stream, const struct embed_backward_args *args,
                                  struct error *error);
    enum status (*layer_norm_forward)(struct stream *stream,
                                      const struct layer_norm_forward_args *args,
                                      struct error *error);
    enum status (*layer_norm_backward)(struct stream *stream,
                                       const struct layer_norm_backward_args *args,
                                       struct error *error);
    enum status (*relu_forward)(struct stream *stream, const struct relu_args *args,
                                struct error *error);
    enum status (*relu_backward)(struct stream *stream, const struct relu_args *args,
                                 struct error *error);
    enum status (*sum_columns)(struct stream *stream, const struct sum_columns_args *args,
                               struct error *error);
    enum status (*gelu_forward)(struct stream *stream, const struct gelu_args *args,
                                struct error *error);
    enum status (*gelu_backward)(struct stream *stream, const struct gelu_args *args,
                                 struct error *error);
    enum status (*best_logits)(struct stream *stream, const struct best_logits_args *args,
                               struct error *error);
};
