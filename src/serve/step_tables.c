#include "serve/step_tables.h"

#include <string.h>

#include "base/counts.h"

enum {
    FINEST_STRIDE = 16,
    BUCKETS_PER_DOUBLING = 4,
};

/* 1, 2, 4, 8, 16, 32, 48, ... 128, 160, 192, ..., until compute_bucket's are finer. A step of few
 * rows is bound by reading the weights, and has products of its own. */
static size_t bucket_of(const struct compute *compute, size_t row_count)
{
    size_t power = 1;
    while (power < row_count) {
        power *= 2;
    }
    if (power <= FINEST_STRIDE) {
        return power;
    }
    size_t stride = most_of(power / 2 / BUCKETS_PER_DOUBLING, FINEST_STRIDE);
    size_t bucket = round_up(row_count, stride);
    return least_of(bucket, compute_bucket(compute, row_count));
}

struct step_shape step_shape_for(const struct compute *compute, size_t token_count,
                                 size_t sequence_count)
{
    bool is_decoding = token_count == sequence_count;
    size_t drawn_count = bucket_of(compute, sequence_count);
    return (struct step_shape){
        .token_count = bucket_of(compute, token_count),
        .sequence_count = is_decoding ? drawn_count : sequence_count,
        .drawn_count = drawn_count,
        .is_decoding = is_decoding,
    };
}

size_t step_tables_size_bytes(const struct step_shape *shape, size_t list_length)
{
    return shape->drawn_count * sizeof(struct sample_rule) +
           shape->sequence_count * sizeof(struct paged_sequence) +
           (shape->drawn_count + 3 * shape->token_count + list_length) * sizeof(int32_t);
}

/* In falling order of alignment: a kernel may load a sequence as one vector. */
struct step_tables step_tables_in(void *memory, const struct step_shape *shape)
{
    struct step_tables tables = {.sequences = memory};
    tables.rules = arena_within(memory, shape->sequence_count * sizeof *tables.sequences);
    tables.ids = arena_within(tables.rules, shape->drawn_count * sizeof *tables.rules);
    tables.positions = tables.ids + shape->token_count;
    tables.slots = tables.positions + shape->token_count;
    tables.last_tokens = tables.slots + shape->token_count;
    tables.lists = tables.last_tokens + shape->drawn_count;
    return tables;
}

/* Returns where the list starts. */
static int32_t add_list(struct step_draft *draft, const int32_t *items, size_t count)
{
    size_t first = draft->list_length;
    if (count > 0) {
        memcpy(draft->tables.lists + first, items, count * sizeof *items);
    }
    draft->list_length += count;
    return (int32_t)first;
}

void step_draft_add(struct step_draft *draft, const struct step_part *part)
{
    const struct step_tables *tables = &draft->tables;
    size_t row = draft->sequence_count++;
    tables->sequences[row] = (struct paged_sequence){
        .first_token = (int32_t)draft->token_count,
        .query_count = (int32_t)part->token_count,
        .length = (int32_t)(part->first_position + part->token_count),
        .first_block = add_list(draft, part->blocks, part->block_count),
    };
    int32_t block_size = (int32_t)draft->block_size;
    for (size_t index = 0; index < part->token_count; index++) {
        size_t token = draft->token_count++;
        int32_t position = (int32_t)(part->first_position + index);
        tables->ids[token] = part->ids[index];
        tables->positions[token] = position;
        tables->slots[token] =
            part->blocks[position / block_size] * block_size + position % block_size;
    }
    tables->last_tokens[row] = (int32_t)draft->token_count - 1;
    tables->rules[row] = part->rule;
    tables->rules[row].first_banned =
        add_list(draft, part->banned_ids, (size_t)part->rule.banned_count);
    draft->wants_alternatives |= part->rule.alternative_count > 0;
}

void step_draft_fill_tail(struct step_draft *draft)
{
    const struct step_tables *tables = &draft->tables;
    for (size_t token = draft->token_count; token < draft->shape.token_count; token++) {
        tables->ids[token] = 0;
        tables->positions[token] = 0;
        tables->slots[token] = -1;
    }
    for (size_t row = draft->sequence_count; row < draft->shape.sequence_count; row++) {
        tables->sequences[row] =
            (struct paged_sequence){.first_token = (int32_t)draft->token_count};
    }
    for (size_t row = draft->sequence_count; row < draft->shape.drawn_count; row++) {
        tables->last_tokens[row] = -1;
        tables->rules[row] = (struct sample_rule){0};
    }
}
