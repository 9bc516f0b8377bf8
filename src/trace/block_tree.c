#include "trace/block_tree.h"

#include <stdlib.h>
#include <string.h>

#include "device/random.h"
#include "trace/large_memory.h"
#include "trace/repeats.h"

#define ROOT (UINT64_C(1) << 63) /* stands before a prompt's first block, with its scope added */

enum {
    FIRST_SLOT_COUNT = 64,
    LEAST_FETCHED_SLOTS = 1 << 16, /* fewer stay in the cache */
    EARLY_BLOCKS = 1 << 18,
};

struct block_run {
    uint64_t before; /* the block that it follows */
    uint64_t
        first; /* its first hash if they are consecutive, or else that one's place in `stored` */
    size_t first_block;
    uint32_t count;
    uint32_t scope;
    uint32_t first_branch; /* the index of the first run to follow one of its blocks, or 0 */
    bool is_consecutive;
};

static uint64_t hash_in(const struct block_tree *tree, const struct block_run *run, size_t place)
{
    return run->is_consecutive ? run->first + place : tree->stored.items[run->first + place];
}

static bool starts_at(const struct block_tree *tree, const struct block_run *run, uint64_t before,
                      uint64_t hash)
{
    return run->before == before && hash_in(tree, run, 0) == hash;
}

static uint32_t tag_of(uint64_t before, uint64_t hash)
{
    return (uint32_t)random_mix(before * RANDOM_STEP + hash);
}

static void put_slot(struct block_tree *tree, struct run_slot slot)
{
    size_t place = slot.tag & (tree->slot_count - 1);
    while (tree->slots[place].successor != 0) {
        place = (place + 1) & (tree->slot_count - 1);
    }
    tree->slots[place] = slot;
}

static void grow_slots(struct block_tree *tree)
{
    struct run_slot *old = tree->slots;
    size_t old_count = tree->slot_count;
    tree->slot_count = old_count > 0 ? 2 * old_count : FIRST_SLOT_COUNT;
    tree->slots = large_memory_allocate(tree->slot_count, sizeof *tree->slots);
    for (size_t place = 0; place < old_count; place++) {
        if (old[place].successor != 0) {
            put_slot(tree, old[place]);
        }
    }
    free(old);
}

/* Lists the run that waits, whose slot has been fetched by now, and makes room for one more. */
static void prepare(struct block_tree *tree)
{
    if (tree->waiting.successor != 0) {
        put_slot(tree, tree->waiting);
        tree->waiting.successor = 0;
        tree->listed_count++;
    }
    if (2 * tree->listed_count >= tree->slot_count) {
        grow_slots(tree);
    }
    if (tree->run_count == tree->run_capacity) {
        tree->run_capacity = 2 * tree->run_count + 1;
        tree->runs = large_memory_resize(tree->runs, tree->run_capacity, sizeof *tree->runs);
    }
}

/* `parent` is the run of the block `before`, here and below. It is NULL at a prompt's start. */
static inline struct block_run *find_run(const struct block_tree *tree,
                                         const struct block_run *parent, uint64_t before,
                                         uint64_t hash)
{
    if (parent != NULL && parent->first_branch == 0) {
        return NULL;
    }
    if (parent != NULL && starts_at(tree, &tree->runs[parent->first_branch], before, hash)) {
        return &tree->runs[parent->first_branch];
    }
    uint32_t tag = tag_of(before, hash);
    for (size_t place = tag;; place++) {
        struct run_slot slot = tree->slots[place & (tree->slot_count - 1)];
        if (slot.successor == 0) {
            return NULL;
        }
        struct block_run *run = &tree->runs[slot.successor - 1];
        if (slot.tag == tag && starts_at(tree, run, before, hash)) {
            return run;
        }
    }
}

/* Makes the run that is about to be added one that find_run finds. */
static void link_run(struct block_tree *tree, struct block_run *parent, uint64_t before,
                     uint64_t hash)
{
    if (parent != NULL && parent->first_branch == 0) {
        parent->first_branch = (uint32_t)tree->run_count;
        return;
    }
    tree->waiting = (struct run_slot){tag_of(before, hash), (uint32_t)tree->run_count + 1};
    __builtin_prefetch(&tree->slots[tree->waiting.tag & (tree->slot_count - 1)]);
}

static bool is_above_all(const struct block_tree *tree, uint32_t scope, uint64_t hash)
{
    return tree->block_count == 0 || scope > tree->highest_scope ||
           (scope == tree->highest_scope && hash > tree->highest_hash);
}

static bool are_consecutive(const uint64_t *hashes, size_t count)
{
    if (hashes[count - 1] - hashes[0] != count - 1) {
        return false;
    }
    uint64_t differences = 0;
    for (size_t place = 1; place < count; place++) {
        differences |= hashes[place] ^ (hashes[0] + place);
    }
    return differences == 0;
}

static uint64_t highest_of(const uint64_t *hashes, size_t count)
{
    uint64_t highest = hashes[0];
    for (size_t place = 1; place < count; place++) {
        highest = hashes[place] > highest ? hashes[place] : highest;
    }
    return highest;
}

static void add_run(struct block_tree *tree, uint32_t scope, uint64_t before,
                    const uint64_t *hashes, size_t count)
{
    bool is_consecutive = are_consecutive(hashes, count);
    bool is_rising = is_consecutive && hashes[0] <= hashes[count - 1]; /* or else they wrap */
    uint64_t highest = is_rising ? hashes[count - 1] : highest_of(hashes, count);
    tree->runs[tree->run_count++] = (struct block_run){
        .before = before,
        .first = is_consecutive ? hashes[0] : tree->stored.count,
        .first_block = tree->block_count,
        .count = (uint32_t)count,
        .scope = scope,
        .is_consecutive = is_consecutive,
    };
    if (!is_consecutive) {
        hash_list_reserve(&tree->stored, count);
        memcpy(tree->stored.items + tree->stored.count, hashes, count * sizeof *hashes);
        tree->stored.count += count;
    }
    tree->may_repeat |= !is_consecutive || !is_above_all(tree, scope, hashes[0]);
    if (is_above_all(tree, scope, highest)) {
        tree->highest_scope = scope;
        tree->highest_hash = highest;
    }
    tree->block_count += count;
}

static void number_blocks(uint32_t *blocks, size_t start, size_t first, size_t count)
{
    for (size_t index = 0; blocks != NULL && index < count; index++) {
        blocks[start + index] = (uint32_t)(first + index);
    }
}

/* How many of the hashes the run starts with, given that it has the first. */
static size_t match_run(const struct block_tree *tree, const struct block_run *run,
                        const uint64_t *hashes, size_t count)
{
    size_t most = run->count < count ? run->count : count;
    size_t same = 1;
    while (same < most && hash_in(tree, run, same) == hashes[same]) {
        same++;
    }
    return same;
}

/* Prompts part where their common start ends, and that is the one slot which is seldom cached.
 * Hashes that only ever rise are known to be new without it. */
bool block_tree_expect(const struct block_tree *tree, uint32_t scope, const uint64_t *hashes,
                       size_t count)
{
    if (!tree->may_repeat || tree->slot_count < LEAST_FETCHED_SLOTS) {
        return false;
    }
    const struct block_run *run = find_run(tree, NULL, ROOT + scope, hashes[0]);
    size_t same = run != NULL ? match_run(tree, run, hashes, count) : 0;
    if (same < count) {
        uint64_t before = run != NULL ? run->first_block + same - 1 : ROOT + scope;
        __builtin_prefetch(&tree->slots[tag_of(before, hashes[same]) & (tree->slot_count - 1)]);
    }
    return same < count;
}

size_t block_tree_add(struct block_tree *tree, uint32_t scope, const uint64_t *hashes, size_t count,
                      uint32_t *blocks)
{
    uint64_t before = ROOT + scope;
    size_t matched = 0;
    struct block_run *parent = NULL;
    prepare(tree);
    while (matched < count) {
        struct block_run *run = is_above_all(tree, scope, hashes[matched])
                                    ? NULL
                                    : find_run(tree, parent, before, hashes[matched]);
        if (run == NULL) {
            number_blocks(blocks, matched, tree->block_count, count - matched);
            link_run(tree, parent, before, hashes[matched]);
            add_run(tree, scope, before, hashes + matched, count - matched);
            break;
        }
        size_t same = match_run(tree, run, hashes + matched, count - matched);
        number_blocks(blocks, matched, run->first_block, same);
        matched += same;
        before = run->first_block + same - 1;
        parent = run;
    }
    return matched;
}

static const struct block_run *run_of_block(const struct block_tree *tree, size_t block)
{
    size_t low = 0;
    for (size_t high = tree->run_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (tree->runs[middle].first_block <= block) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return &tree->runs[low];
}

/* One to one, and mixed just enough for a filter: random_mix would be most of a pass's time. */
static uint64_t word_of(uint64_t salt, uint64_t hash)
{
    uint64_t word = salt + hash;
    word = (word ^ word >> 32) * RANDOM_STEP;
    return word ^ word >> 32;
}

/* A block's word stands for its scope and its hash. */
static void fill_words(const void *context, size_t first, size_t count, uint64_t *words)
{
    const struct block_tree *tree = context;
    const struct block_run *next = run_of_block(tree, first);
    size_t place = first - next->first_block;
    for (const uint64_t *end = words + count; words < end; place = 0) {
        const struct block_run run = *next++;
        uint64_t salt = random_word(0, run.scope);
        size_t room = (size_t)(end - words);
        size_t taken = run.count - place < room ? run.count - place : room;
        for (size_t index = 0; index < taken; index++) {
            words[index] = word_of(salt, hash_in(tree, &run, place + index));
        }
        words += taken;
    }
}

/* Among the hashes of the first `limit` blocks. */
static bool has_repeat(const struct block_tree *tree, size_t limit)
{
    return repeats_exist(&(struct word_source){limit, fill_words, tree});
}

/* Hashes that are not chained nearly always show it early, which spares a walk over them all. */
bool block_tree_is_chained(const struct block_tree *tree)
{
    if (!tree->may_repeat) {
        return true;
    }
    if (tree->block_count > EARLY_BLOCKS && has_repeat(tree, EARLY_BLOCKS)) {
        return false;
    }
    return !has_repeat(tree, tree->block_count);
}

void block_tree_destroy(struct block_tree *tree)
{
    free(tree->runs);
    free(tree->stored.items);
    free(tree->slots);
    *tree = (struct block_tree){0};
}
