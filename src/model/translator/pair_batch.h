/* The sentence pairs of one pass, packed. It is filled on the host, and goes to the device in one
 * copy, which must have been waited for before the batch is filled again. */
#pragma once

#include "model/translator/sentences.h"
#include "model/translator/translator.h"

struct pair_arrays {
    uint64_t *dropout_key;

    /* For each of the target's rows. */
    int32_t *targets;
    float *weights;
    float *losses;
    float *smoothed_losses;
};

struct pair_batch {
    struct sentences source;
    struct sentences target; /* the decoder's input: each target, with its EOS moved to the front */
    struct pair_arrays host;
    struct pair_arrays device;
    struct translator_counts counts;
    size_t size_bytes;
    bool is_sealed;
};

/* Sums over the real target tokens, in nats, with no weight. */
struct pair_losses {
    double nll;
    double smoothed;
};

/* The capacities are in real tokens, and are rounded up to buckets. */
void pair_batch_lay_out(struct pair_batch *batch, const struct compute *compute,
                        size_t source_capacity, size_t target_capacity, struct arena *arena);

/* These two get and give back the host's arrays, once the batch is laid out. */
enum status pair_batch_open(struct pair_batch *batch, struct compute *compute, struct error *error);
void pair_batch_close(struct pair_batch *batch, struct compute *compute);

void pair_batch_reset(struct pair_batch *batch);

/* Both sentences end in EOS, hold only ids of their vocabularies, are no longer than the model's
 * most positions, and fit. */
void pair_batch_add(struct pair_batch *batch, const int32_t *source, size_t source_length,
                    const int32_t *target, size_t target_length);

/* The host's work on a batch of one pair or more, after which none is added. An upload does it if
 * that was not done ahead. */
void pair_batch_seal(struct pair_batch *batch, const struct compute *compute);

/* The gradient will be that of `weight` x the sum of the smoothed losses, so
 * the weight carries any loss scale. In fp16 keep it near fairseq's, which is the scale itself, and
 * divide by the tokens in the optimizer: a small weight loses the smoothing to underflow. */
enum status pair_batch_upload(struct pair_batch *batch, struct compute *compute, float weight,
                              uint64_t dropout_key, struct error *error);

/* Enqueues the copy of the losses to the host, and marks it. */
enum status pair_batch_fetch_losses(const struct pair_batch *batch, struct compute *compute,
                                    struct error *error);

/* Waits for that copy, and not for a backward pass that follows it. The batch may then be filled
 * again. */
enum status pair_batch_sum_losses(struct pair_batch *batch, struct compute *compute,
                                  struct pair_losses *sums, struct error *error);
