/* Pairs of sentences to learn from: a split of a data folder, or random ones. */
#pragma once

#include "tasks/fairseq/data_folder.h"

struct pairs {
    size_t count;
    struct data_split split; /* empty for random pairs, which have the rest */
    size_t random_length;
    size_t random_vocabulary_size;
    uint64_t seed;
};

/* A split that lacks a side, or has no sentence, is an error. Close the pairs even then. */
enum status pairs_open(struct pairs *pairs, const struct data_folder *folder, const char *name,
                       struct error *error);
void pairs_close(struct pairs *pairs);

/* With the end of sentence. */
size_t pairs_length(const struct pairs *pairs, size_t pair, enum side side);
void pairs_read(const struct pairs *pairs, size_t pair, enum side side, int32_t *ids);
