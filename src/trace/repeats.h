/* Whether any of millions of 64-bit words comes twice. The answer is exact.
 *
 * A set of them all would outgrow the cache, and clearing its pages would cost as much as reading
 * the trace. So a Bloom filter of two to four bytes a word picks out the few that may have come
 * before, and a second walk counts just those. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct word_source {
    size_t count;

    /* Gives the words from `first` on, whose bits must be well mixed. */
    void (*fill)(const void *context, size_t first, size_t count, uint64_t *words);
    const void *context;
};

bool repeats_exist(const struct word_source *source);
