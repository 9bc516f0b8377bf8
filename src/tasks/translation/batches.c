#include "tasks/translation/batches.h"

#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "tasks/translation/twister.h"

static size_t width_of(const struct pairs *pairs, size_t pair)
{
    return most_of(pairs_length(pairs, pair, SIDE_SOURCE), pairs_length(pairs, pair, SIDE_TARGET));
}

static bool fits(const struct pairs *pairs, size_t pair, const struct batch_limits *limits)
{
    return pairs_length(pairs, pair, SIDE_SOURCE) <= limits->lengths[SIDE_SOURCE] &&
           pairs_length(pairs, pair, SIDE_TARGET) <= limits->lengths[SIDE_TARGET] &&
           (limits->tokens == 0 || width_of(pairs, pair) <= limits->tokens);
}

static void keep_fitting(struct batches *batches, const struct pairs *pairs,
                         const struct batch_limits *limits)
{
    for (size_t index = 0; index < pairs->count; index++) {
        uint32_t pair = batches->order[index];
        if (!fits(pairs, pair, limits)) {
            continue;
        }
        batches->order[batches->pair_count++] = pair;
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            batches->longest[side] =
                most_of(batches->longest[side], pairs_length(pairs, pair, side));
        }
    }
}

/* A counting sort, which is stable. */
static void sort_by_length(struct batches *batches, const struct pairs *pairs, enum side side)
{
    size_t *places = memory_allocate(batches->longest[side] + 2, sizeof *places);
    uint32_t *sorted = memory_allocate(batches->pair_count + 1, sizeof *sorted);
    for (size_t index = 0; index < batches->pair_count; index++) {
        places[pairs_length(pairs, batches->order[index], side) + 1]++;
    }
    for (size_t length = 1; length <= batches->longest[side]; length++) {
        places[length] += places[length - 1];
    }
    for (size_t index = 0; index < batches->pair_count; index++) {
        uint32_t pair = batches->order[index];
        sorted[places[pairs_length(pairs, pair, side)]++] = pair;
    }
    free(places);
    free(batches->order);
    batches->order = sorted;
}

/* As many as the limits allow, rounded down to the multiple. */
static size_t count_from(const struct batches *batches, size_t start, const struct pairs *pairs,
                         const struct batch_limits *limits)
{
    size_t count = 0;
    size_t width = 0;
    while (start + count < batches->pair_count &&
           (limits->sentences == 0 || count < limits->sentences)) {
        width = most_of(width, width_of(pairs, batches->order[start + count]));
        if (limits->tokens > 0 && (count + 1) * width > limits->tokens) {
            break;
        }
        count++;
    }
    bool is_rounded = limits->multiple > 1 && count > limits->multiple;
    return is_rounded ? count - count % limits->multiple : count;
}

static void add_batch(struct batches *batches, const struct pairs *pairs, size_t start,
                      size_t count)
{
    batches->starts[++batches->count] = (uint32_t)(start + count);
    batches->most_sentences = most_of(batches->most_sentences, count);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        size_t tokens = 0;
        for (size_t index = start; index < start + count; index++) {
            tokens += pairs_length(pairs, batches->order[index], side);
        }
        batches->tokens[side] += tokens;
        batches->most_tokens[side] = most_of(batches->most_tokens[side], tokens);
    }
}

struct batches batches_form(const struct pairs *pairs, const struct batch_limits *limits,
                            uint32_t seed)
{
    struct batches batches = {.order = twister_permutation(seed, pairs->count)};
    keep_fitting(&batches, pairs, limits);
    sort_by_length(&batches, pairs, SIDE_TARGET);
    sort_by_length(&batches, pairs, SIDE_SOURCE);
    batches.starts = memory_allocate(batches.pair_count + 1, sizeof *batches.starts);
    for (size_t start = 0; start < batches.pair_count; start = batches.starts[batches.count]) {
        add_batch(&batches, pairs, start, count_from(&batches, start, pairs, limits));
    }
    return batches;
}

void batches_destroy(struct batches *batches)
{
    free(batches->order);
    free(batches->starts);
    *batches = (struct batches){0};
}

uint32_t *batches_shuffle(const struct batches *batches, uint32_t seed, uint64_t epoch)
{
    return twister_permutation((uint32_t)(seed + epoch + 1), batches->count);
}
