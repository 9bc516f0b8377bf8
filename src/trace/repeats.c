#include "trace/repeats.h"

#include <stdlib.h>

#include "base/memory.h"
#include "trace/key_map.h"
#include "trace/large_memory.h"

enum {
    BATCH_WORDS = 2048,
    LOOKAHEAD = 32, /* words, so that misses of the cache overlap */
    WORDS_A_CELL = 4,
    WORDS_A_SUSPECT =
        64, /* mere chance makes fewer suspects than this, so more are tried at once */
};

/* A word sets three bits of one cell. Its low bits choose the cell, and its high ones the three. */
struct filter {
    uint64_t *cells;
    size_t mask;
};

static struct filter filter_create(size_t least_cells)
{
    size_t size = 1;
    while (size < least_cells) {
        size *= 2;
    }
    return (struct filter){large_memory_allocate(size, sizeof(uint64_t)), size - 1};
}

static uint64_t bits_of(uint64_t word)
{
    const uint64_t one = 1;
    return one << (word >> 58) | one << (word >> 52 & 63) | one << (word >> 46 & 63);
}

static bool may_hold(struct filter filter, uint64_t word)
{
    return (~filter.cells[word & filter.mask] & bits_of(word)) == 0;
}

static void add(struct filter filter, uint64_t word)
{
    filter.cells[word & filter.mask] |= bits_of(word);
}

static size_t take_batch(const struct word_source *source, size_t first, size_t end,
                         uint64_t *words)
{
    size_t count = end - first < BATCH_WORDS ? end - first : BATCH_WORDS;
    source->fill(source->context, first, count, words);
    return count;
}

/* Whether a suspect comes twice among the words before `end`. */
static bool is_any_guilty(const struct word_source *source, size_t end, const uint64_t *suspects,
                          size_t suspect_count)
{
    struct filter filter = filter_create(suspect_count / 2);
    for (size_t index = 0; index < suspect_count; index++) {
        add(filter, suspects[index]);
    }
    struct key_map places = {0};
    bool is_guilty = false;
    for (size_t first = 0; first < end && !is_guilty; first += BATCH_WORDS) {
        uint64_t words[BATCH_WORDS];
        size_t count = take_batch(source, first, end, words);
        for (size_t index = 0; index < count; index++) {
            if (may_hold(filter, words[index])) {
                is_guilty |= key_map_add(&places, 0, words[index], first + index) != first + index;
            }
        }
    }
    key_map_destroy(&places);
    free(filter.cells);
    return is_guilty;
}

bool repeats_exist(const struct word_source *source)
{
    struct filter seen = filter_create(source->count / WORDS_A_CELL);
    size_t most_suspects = source->count / WORDS_A_SUSPECT;
    uint64_t *suspects = memory_allocate(most_suspects + BATCH_WORDS, sizeof *suspects);
    size_t suspect_count = 0;
    bool exists = false;
    for (size_t end = 0; end < source->count && !exists;) {
        uint64_t words[BATCH_WORDS + LOOKAHEAD] = {0};
        size_t count = take_batch(source, end, source->count, words);
        for (size_t index = 0; index < count; index++) {
            __builtin_prefetch(&seen.cells[words[index + LOOKAHEAD] & seen.mask]);
            if (may_hold(seen, words[index])) {
                suspects[suspect_count++] = words[index];
            }
            add(seen, words[index]);
        }
        end += count;
        if (suspect_count > most_suspects || (end == source->count && suspect_count > 0)) {
            exists = is_any_guilty(source, end, suspects, suspect_count);
            suspect_count = 0;
        }
    }
    free(suspects);
    free(seen.cells);
    return exists;
}
