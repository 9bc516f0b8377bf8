/* The distinct prefixes of a trace's prompts. A block is known by its hash and by the block before
 * it, so hashes that each stand for one block alone, as Bailian's do, come out chained.
 *
 * Blocks are numbered as they are first seen. All that a prompt adds is therefore one run of
 * consecutive numbers. A run points at the first that branches from it, which is a session's next
 * turn, and only the others need a hash table. A block takes 8 bytes, or none where the run's
 * hashes are consecutive too, as in a trace that was made anonymous. */
#pragma once

#include "trace/formats/values.h"

/* Small, since a row's one miss of the cache here is a good part of its time. */
struct run_slot {
    uint32_t tag;
    uint32_t successor; /* the run's index plus one, so that zeroed memory is empty */
};

/* Start it as `{0}`. */
struct block_tree {
    size_t block_count;
    struct block_run *runs;
    size_t run_count;
    size_t run_capacity;
    struct hash_list stored; /* the hashes of the runs that need them */

    /* From a block, and the hash after it, to the run that starts there. */
    struct run_slot *slots;
    size_t slot_count;
    size_t listed_count;
    struct run_slot waiting; /* to be listed at the next prompt */

    /* The highest so far: anything above it is new. */
    uint32_t highest_scope;
    uint64_t highest_hash;
    bool may_repeat; /* some block's hash was not above it */
};

/* Returns how many of the prompt's first blocks were there already. `blocks`, unless it is NULL,
 * gets the number of each; the caller sees to it that they fit in 32 bits. */
size_t block_tree_add(struct block_tree *tree, uint32_t scope, const uint64_t *hashes, size_t count,
                      uint32_t *blocks);

/* Starts to fetch what adding this prompt, of one block or more, will need, if that is worth a
 * wait. It says whether it is, and changes nothing. */
bool block_tree_expect(const struct block_tree *tree, uint32_t scope, const uint64_t *hashes,
                       size_t count);

/* Whether every hash has had the same blocks before it, wherever it stood. */
bool block_tree_is_chained(const struct block_tree *tree);

void block_tree_destroy(struct block_tree *tree);
