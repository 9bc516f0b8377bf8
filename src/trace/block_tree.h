/* The distinct prefixes of a trace's prompts. A block is known by its hash and by the block before
 * it, so hashes that each stand for one block alone, as Bailian's do, come out chained.
 *
 * Blocks are numbered as they are first seen. All that a prompt adds is therefore one run of
 * consecutive numbers, and only the start of a run needs a hash table. Matching and adding walk
 * memory in order, and a block takes 8 bytes. */
#pragma once

#include <stdbool.h>

#include "trace/formats/values.h"
#include "trace/key_map.h"

/* Start it as `{0}`. */
struct block_tree {
    struct hash_list hashes; /* of each block */
    struct block_run *runs;
    size_t run_count;
    struct key_map branches; /* from a block and a hash to the run that starts there */
};

/* Returns how many of the prompt's first blocks were there already. `blocks`, unless it is NULL,
 * gets the number of each; the caller sees to it that they fit in 32 bits. */
size_t block_tree_add(struct block_tree *tree, uint32_t scope, const uint64_t *hashes, size_t count,
                      uint32_t *blocks);

/* Whether every hash has had the same blocks before it, wherever it stood. */
bool block_tree_is_chained(const struct block_tree *tree);

void block_tree_destroy(struct block_tree *tree);
