/* The tokens of one pass: sequences end to end, with no padding between them.
 *
 * A batch is filled on the host and goes to the device in one copy. Its tail is then filled up to a
 * bucket with one more sequence that has no targets, whose gradient is therefore exactly zero.
 *
 * Ranks that split a pass (split.h) all fill the same batch. Uploading narrows its arrays to this
 * rank's run of the rows, but for `positions` and `offsets`, which attention needs whole. */
#pragma once

#include <stdint.h>

#include "model/compute.h"

#define NO_TARGET (-1)

struct batch_arrays {
    /* For each token. */
    int32_t *ids;
    int32_t *positions;
    int32_t *places; /* its row among the supervised ones, or -1 */
    int32_t *order;  /* the tokens whose embeddings learn, sorted by id */

    /* For each supervised token. */
    int32_t *rows;
    int32_t *targets;
    float *weights;
    float *losses;

    int32_t *offsets; /* of each sequence, and of the end */
};

struct batch {
    size_t capacity; /* in tokens; from batch_rows */
    struct batch_arrays host;
    struct batch_arrays device;

    size_t token_count; /* these four count what is real, in the whole batch */
    size_t sequence_count;
    size_t supervised_count;
    double pair_count; /* of a token and one that it attends to */

    /* Set by batch_upload, for this rank's run. */
    size_t row_count;
    size_t supervised_row_count;
    size_t loss_count; /* the real ones among those */
    size_t order_count;
};

/* The rows of a pass with this many tokens: a whole bucket, in equal runs for the ranks. */
size_t batch_rows(const struct compute *compute, size_t token_count);

void batch_lay_out(struct batch *batch, size_t capacity, struct arena *arena);

/* These two get and give back the host's arrays, once the batch is laid out. */
enum status batch_open(struct batch *batch, struct compute *compute, struct error *error);
void batch_close(struct batch *batch, struct compute *compute);

void batch_reset(struct batch *batch);

/* targets[i] is what ids[i] should predict, or NO_TARGET. The sequence must fit. */
void batch_add(struct batch *batch, const int32_t *ids, const int32_t *targets, size_t length,
               float weight);

/* Lists the tokens other than padding by rising id, as scatter needs them, and counts them. */
size_t batch_order_by_id(const int32_t *ids, size_t token_count, int32_t padding_id,
                         int32_t *order);

/* `padding_id` is a token whose embedding does not learn, or -1. The batch may be empty. One that
 * ranks split is uploaded only once. */
enum status batch_upload(struct batch *batch, struct compute *compute, int32_t padding_id,
                         struct error *error);

/* Waits for the pass, and gives the plain sum of the losses in this rank's run. */
enum status batch_sum_losses(struct batch *batch, struct compute *compute, double *sum,
                             struct error *error);
