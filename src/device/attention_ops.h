/* The attention family: attention within each sequence of a packed run of tokens, in memory
 * linear in its length. See tensor_ops.h for the rules. */
#pragma once

#include "device/dropout.h"
#include "device/tensor_ops.h"

struct attention_shape {
    enum element_type type;
    size_t query_heads;
    size_t key_heads; /* query head h reads key head h / (query_heads / key_heads) */
    size_t head_size; /* scores are scaled by 1 / sqrt(head_size) */
};

/* A row for each token, of heads side by side. `stride` is the elements from one row to the next,
 * so queries, keys and values can lie in one matrix. Every row starts on a multiple of 16 bytes. */
struct heads {
    void *elements;
    size_t stride;
};

/* Sequence s is tokens offsets[s] to offsets[s + 1], and may be empty. The first offset is 0 and
 * the last `token_count`. The host need not know the others, so a graph can be replayed. */
struct attention_forward_args {
    struct attention_shape shape;
    size_t token_count;
    size_t sequence_count;
    const int32_t *offsets;
    struct heads queries;
    struct heads keys;
    struct heads values;
    struct heads output;
    float *log_sums; /* [query_heads][token_count]: the natural log of each softmax's sum */

    bool sees_ahead; /* a query sees every key of its sequence, and not only those up to its own */

    /* Cross attention, which must see ahead: the keys and values are another run of tokens, in as
     * many sequences. Queries with no key give zeros, and a log sum of -infinity. */
    size_t key_count;
    const int32_t *key_offsets; /* NULL for self attention */

    struct dropout dropout; /* of the probabilities, after the softmax */

    size_t longest; /* no sequence of either side is longer; 0 if that is not known */
};

/* The index for dropout of a probability. `token` is the query's place in the whole run, and
 * `key_position` the key's place in its sequence. */
HOST_AND_DEVICE static inline uint64_t attention_dropout_index(uint64_t token, uint64_t query_head,
                                                               uint64_t key_position)
{
    return token << 32 | query_head << 22 | key_position;
}

/* The three gradients are set, not added to. */
struct attention_backward_args {
    struct attention_forward_args forward; /* as it was run, and only read */
    struct heads output_gradient;
    struct heads query_gradient;
    struct heads key_gradient;
    struct heads value_gradient;
    float *scratch; /* as large as `log_sums` */

    /* More scratch: a float for each element of the queries, aligned to 16 bytes. It may be NULL,
     * but some kernels are faster with it. */
    float *query_sums;
};

struct attention_ops {
    /* STATUS_UNSUPPORTED, and the reason, for a shape that has no kernel here. */
    enum status (*check)(const struct device *device, const struct attention_shape *shape,
                         struct error *error);
    enum status (*forward)(struct stream *stream, const struct attention_forward_args *args,
                           struct error *error);
    enum status (*backward)(struct stream *stream, const struct attention_backward_args *args,
                            struct error *error);
};
