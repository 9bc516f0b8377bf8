#include "trace/block_tree.h"

#include <stdlib.h>
#include <string.h>

#include "device/random.h"

/* Stands before a prompt's first block, with its scope added. */
#define ROOT (UINT64_C(1) << 63)

struct block_run {
    size_t first;
    size_t count;
    uint32_t scope;
};

static void number_blocks(uint32_t *blocks, size_t start, size_t first, size_t count)
{
    for (size_t index = 0; blocks != NULL && index < count; index++) {
        blocks[start + index] = (uint32_t)(first + index);
    }
}

size_t block_tree_add(struct block_tree *tree, uint32_t scope, const uint64_t *hashes, size_t count,
                      uint32_t *blocks)
{
    uint64_t before = ROOT + scope;
    size_t matched = 0;
    while (matched < count) {
        size_t found = key_map_add(&tree->branches, before, hashes[matched], tree->run_count);
        if (found == tree->run_count) {
            struct block_run added = {tree->hashes.count, count - matched, scope};
            APPEND(tree->runs, tree->run_count, added);
            hash_list_reserve(&tree->hashes, added.count);
            memcpy(tree->hashes.items + added.first, hashes + matched,
                   added.count * sizeof *hashes);
            tree->hashes.count += added.count;
            number_blocks(blocks, matched, added.first, added.count);
            break;
        }
        const struct block_run *run = &tree->runs[found];
        const uint64_t *known = tree->hashes.items + run->first;
        size_t most = run->count < count - matched ? run->count : count - matched;
        size_t same = 1;
        while (same < most && known[same] == hashes[matched + same]) {
            same++;
        }
        number_blocks(blocks, matched, run->first, same);
        matched += same;
        before = run->first + same - 1;
    }
    return matched;
}

/* As in a trace that numbers its chained hashes in order of appearance. */
static bool is_ascending(const struct block_tree *tree)
{
    const uint64_t *hashes = tree->hashes.items;
    for (size_t index = 0; index < tree->run_count; index++) {
        const struct block_run *run = &tree->runs[index];
        if (index > 0 && run->scope < run[-1].scope) {
            return false;
        }
        bool starts_scope = index == 0 || run->scope > run[-1].scope;
        for (size_t block = run->first + starts_scope; block < run->first + run->count; block++) {
            if (hashes[block] <= hashes[block - 1]) {
                return false;
            }
        }
    }
    return true;
}

/* Returns false if the word is in the set already. The set's size is a power of two. */
static bool add_word(uint64_t *set, size_t size, uint64_t word)
{
    for (size_t place = word;; place++) {
        uint64_t *slot = &set[place & (size - 1)];
        if (*slot == 0 || *slot == word) {
            bool is_new = *slot == 0;
            *slot = word;
            return is_new;
        }
    }
}

/* Of the first `limit` blocks or so. */
static bool are_distinct(const struct block_tree *tree, size_t limit)
{
    size_t run_count = 0;
    size_t block_count = 0;
    while (run_count < tree->run_count && block_count < limit) {
        block_count += tree->runs[run_count++].count;
    }
    size_t size = 1;
    while (3 * size <= 4 * block_count) {
        size *= 2;
    }
    uint64_t *set = memory_allocate(size, sizeof *set);
    bool is_distinct = true;
    for (size_t index = 0; is_distinct && index < run_count; index++) {
        const struct block_run *run = &tree->runs[index];
        for (size_t block = run->first; is_distinct && block < run->first + run->count; block++) {
            is_distinct = add_word(set, size, random_word(run->scope, tree->hashes.items[block]));
        }
    }
    free(set);
    return is_distinct;
}

/* Hashes that are not chained nearly always show it early, which spares a set of them all. */
bool block_tree_is_chained(const struct block_tree *tree)
{
    const size_t early = (size_t)1 << 18;
    return is_ascending(tree) || (are_distinct(tree, early) && are_distinct(tree, SIZE_MAX));
}

void block_tree_destroy(struct block_tree *tree)
{
    free(tree->hashes.items);
    free(tree->runs);
    key_map_destroy(&tree->branches);
    *tree = (struct block_tree){0};
}
