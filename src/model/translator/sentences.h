/* One side of a batch: sentences end to end, and then a tail that fills them up to a bucket. The
 * tail is one more sequence, which no real token sees. */
#pragma once

#include <stdint.h>

#include "model/compute.h"

struct sentence_arrays {
    int32_t *ids;
    int32_t *positions;
    int32_t *order;   /* the tokens whose embeddings learn, sorted by id */
    int32_t *offsets; /* of each sentence, of the tail, and of the end */
};

struct sentences {
    size_t capacity; /* in tokens; a whole bucket */
    struct sentence_arrays host;
    struct sentence_arrays device;
    size_t count; /* these two count only what is real */
    size_t token_count;
    size_t row_count; /* with the tail */
    size_t order_count;
    size_t sequence_count; /* with the tail's */
    size_t longest;        /* no sequence is longer; 0 if that is not known */
};

/* The owner cuts `host` and `device` alike, beside its own arrays, and copies them together. */
void sentences_cut(struct sentences *sentences, enum memory_place place, struct arena *arena);

void sentences_reset(struct sentences *sentences);

/* Adds a sentence, which must fit, and returns the place for its ids. */
int32_t *sentences_add(struct sentences *sentences, size_t length);

/* Adds the tail, and sorts `order`. */
void sentences_seal(struct sentences *sentences, const struct compute *compute);

/* Once they are sealed, it cuts the tail into short sequences, and adds empty ones up to a number
 * that depends only on `count`, and that many counts share. It rounds `longest` up too. So
 * attention treats many batches alike, and a tail never makes short sentences pass for long ones.
 */
void sentences_round(struct sentences *sentences);
