#include "model/translator/sentences.h"

#include "base/counts.h"
#include "model/batch.h"
#include "model/translator/config.h"

enum {
    TAIL_PIECES = 8,
    LENGTH_STEP = 16,
};

void sentences_cut(struct sentences *sentences, enum memory_place place, struct arena *arena)
{
    struct sentence_arrays *arrays = place == MEMORY_HOST ? &sentences->host : &sentences->device;
    arrays->ids = arena_take(arena, ARENA_SCRATCH, sentences->capacity, sizeof(int32_t));
    arrays->positions = arena_take(arena, ARENA_SCRATCH, sentences->capacity, sizeof(int32_t));
    arrays->order = arena_take(arena, ARENA_SCRATCH, sentences->capacity, sizeof(int32_t));
    arrays->offsets =
        arena_take(arena, ARENA_SCRATCH, 2 * sentences->capacity + TAIL_PIECES, sizeof(int32_t));
}

void sentences_reset(struct sentences *sentences)
{
    sentences->count = 0;
    sentences->token_count = 0;
    sentences->host.offsets[0] = 0;
}

int32_t *sentences_add(struct sentences *sentences, size_t length)
{
    size_t first = sentences->token_count;
    for (size_t index = 0; index < length; index++) {
        sentences->host.positions[first + index] = (int32_t)(TRANSLATOR_FIRST_POSITION + index);
    }
    sentences->token_count += length;
    sentences->host.offsets[++sentences->count] = (int32_t)sentences->token_count;
    return sentences->host.ids + first;
}

void sentences_seal(struct sentences *sentences, const struct compute *compute)
{
    struct sentence_arrays *host = &sentences->host;
    sentences->row_count = compute_bucket(compute, sentences->token_count);
    for (size_t row = sentences->token_count; row < sentences->row_count; row++) {
        host->ids[row] = TRANSLATOR_PAD_ID;
        host->positions[row] = 0;
    }
    host->offsets[sentences->count + 1] = (int32_t)sentences->row_count;
    sentences->sequence_count = sentences->count + 1;
    sentences->longest = 0;
    sentences->order_count =
        batch_order_by_id(host->ids, sentences->token_count, TRANSLATOR_PAD_ID, host->order);
}

void sentences_round(struct sentences *sentences)
{
    int32_t *offsets = sentences->host.offsets;
    size_t piece_length = divide_up(sentences->row_count - sentences->token_count, TAIL_PIECES);
    size_t power = TAIL_PIECES;
    while (power < sentences->count) {
        power *= 2;
    }
    sentences->sequence_count = power + TAIL_PIECES;
    size_t longest = 0;
    for (size_t index = 0; index < sentences->sequence_count; index++) {
        if (index >= sentences->count) {
            offsets[index + 1] =
                (int32_t)least_of((size_t)offsets[index] + piece_length, sentences->row_count);
        }
        size_t length = (size_t)(offsets[index + 1] - offsets[index]);
        longest = most_of(length, longest);
    }
    sentences->longest = round_up(longest, LENGTH_STEP);
}
