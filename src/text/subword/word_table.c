/* Open addressing with linear probing, at most half full. A slot keeps its word's hash, so a probe
 * seldom reads a spelling in vain, and growing reads none. */
#include "text/subword/word_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    FIRST_SLOT_COUNT = 64,
};

struct word_slot {
    uint32_t hash;
    int32_t successor; /* the word's number plus one, so that a zeroed slot is empty */
};

/* FNV-1a, folded so that the low bits depend on all the others. */
static uint32_t hash_of(const unsigned char *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t index = 0; index < size; index++) {
        hash = (hash ^ bytes[index]) * 0x100000001b3U;
    }
    return (uint32_t)(hash ^ (hash >> 32));
}

/* The slot that holds the word, or the empty one where it belongs. */
static struct word_slot *find_slot(const struct word_table *table, uint32_t hash, const void *bytes,
                                   size_t size)
{
    for (size_t place = hash;; place++) {
        struct word_slot *slot = &table->slots[place & (table->slot_count - 1)];
        if (slot->successor == 0) {
            return slot;
        }
        const struct word *word = &table->words[slot->successor - 1];
        if (slot->hash == hash && word->size == size &&
            memcmp(table->spellings.data + word->offset, bytes, size) == 0) {
            return slot;
        }
    }
}

static void grow(struct word_table *table)
{
    size_t count = table->slot_count > 0 ? 2 * table->slot_count : FIRST_SLOT_COUNT;
    struct word_slot *slots = memory_allocate(count, sizeof *slots);
    for (size_t index = 0; index < table->slot_count; index++) {
        if (table->slots[index].successor == 0) {
            continue;
        }
        size_t place = table->slots[index].hash & (count - 1);
        while (slots[place].successor != 0) {
            place = (place + 1) & (count - 1);
        }
        slots[place] = table->slots[index];
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

int32_t word_table_add(struct word_table *table, const void *bytes, size_t size)
{
    size_t count = (size_t)table->word_count;
    if (2 * count >= table->slot_count) {
        grow(table);
    }
    uint32_t hash = hash_of(bytes, size);
    struct word_slot *slot = find_slot(table, hash, bytes, size);
    if (slot->successor == 0) {
        if (count == INT32_MAX) {
            memory_give_up();
        }
        APPEND(table->words, count, ((struct word){table->spellings.length, size, 0}));
        text_append_bytes(&table->spellings, bytes, size);
        text_append_bytes(&table->spellings, "", 1);
        table->word_count = (int32_t)count;
        *slot = (struct word_slot){hash, table->word_count};
    }
    return slot->successor - 1;
}

int32_t word_table_find(const struct word_table *table, const void *bytes, size_t size)
{
    if (table->slot_count == 0) {
        return WORD_ABSENT;
    }
    return find_slot(table, hash_of(bytes, size), bytes, size)->successor - 1;
}

const char *word_table_spelling(const struct word_table *table, int32_t number)
{
    return table->spellings.data + table->words[number].offset;
}

void word_table_destroy(struct word_table *table)
{
    free(table->words);
    free(table->slots);
    text_destroy(&table->spellings);
    *table = (struct word_table){0};
}
