/* Both lists are threaded through the blocks by index and linked both ways, since a hit takes a
 * block from the middle of the free ring, and an eviction takes one from the middle of a chain. */
#include "sched/block_pool.h"

#include <stdlib.h>

#include "base/memory.h"

struct links {
    int32_t previous;
    int32_t next;
};

struct pooled_block {
    uint64_t hash;
    struct links ring;  /* while it is free */
    struct links chain; /* while it is named */
    uint32_t holder_count;
    bool is_named;
};

static int32_t ring_head(const struct block_pool *pool)
{
    return (int32_t)pool->count;
}

static void join_ring(struct block_pool *pool, int32_t block)
{
    struct links *head = &pool->blocks[ring_head(pool)].ring;
    pool->blocks[block].ring = (struct links){head->previous, ring_head(pool)};
    pool->blocks[head->previous].ring.next = block;
    head->previous = block;
    pool->free_count++;
}

static void leave_ring(struct block_pool *pool, int32_t block)
{
    struct links ring = pool->blocks[block].ring;
    pool->blocks[ring.previous].ring.next = ring.next;
    pool->blocks[ring.next].ring.previous = ring.previous;
    pool->free_count--;
}

/* Fibonacci hashing, since a trace's hashes may be small consecutive numbers. */
static int32_t *bucket_of(const struct block_pool *pool, uint64_t hash)
{
    return &pool->buckets[hash * UINT64_C(0x9e3779b97f4a7c15) >> (64 - pool->bucket_bits)];
}

static void leave_chain(struct block_pool *pool, int32_t block)
{
    struct pooled_block *own = &pool->blocks[block];
    if (own->chain.previous == NO_BLOCK) {
        *bucket_of(pool, own->hash) = own->chain.next;
    } else {
        pool->blocks[own->chain.previous].chain.next = own->chain.next;
    }
    if (own->chain.next != NO_BLOCK) {
        pool->blocks[own->chain.next].chain.previous = own->chain.previous;
    }
    own->is_named = false;
}

struct block_pool block_pool_create(size_t count)
{
    struct block_pool pool = {.count = count, .bucket_bits = 1};
    while ((size_t)1 << pool.bucket_bits < 2 * count) {
        pool.bucket_bits++;
    }
    pool.buckets = memory_allocate((size_t)1 << pool.bucket_bits, sizeof *pool.buckets);
    pool.blocks = memory_allocate(count + 1, sizeof *pool.blocks);
    pool.blocks[count].ring = (struct links){ring_head(&pool), ring_head(&pool)};
    for (size_t block = 0; block < count; block++) {
        join_ring(&pool, (int32_t)block);
    }
    block_pool_forget(&pool);
    return pool;
}

void block_pool_destroy(struct block_pool *pool)
{
    free(pool->blocks);
    free(pool->buckets);
    *pool = (struct block_pool){0};
}

int32_t block_pool_take(struct block_pool *pool)
{
    int32_t block = pool->blocks[ring_head(pool)].ring.next;
    if (pool->blocks[block].is_named) {
        leave_chain(pool, block);
    }
    block_pool_hold(pool, block);
    return block;
}

void block_pool_hold(struct block_pool *pool, int32_t block)
{
    if (pool->blocks[block].holder_count++ == 0) {
        leave_ring(pool, block);
    }
}

void block_pool_release(struct block_pool *pool, int32_t block)
{
    if (--pool->blocks[block].holder_count == 0) {
        join_ring(pool, block);
    }
}

bool block_pool_is_free(const struct block_pool *pool, int32_t block)
{
    return pool->blocks[block].holder_count == 0;
}

void block_pool_name(struct block_pool *pool, int32_t block, uint64_t hash)
{
    struct pooled_block *own = &pool->blocks[block];
    int32_t *first = bucket_of(pool, hash);
    own->hash = hash;
    own->is_named = true;
    own->chain = (struct links){NO_BLOCK, *first};
    if (*first != NO_BLOCK) {
        pool->blocks[*first].chain.previous = block;
    }
    *first = block;
}

int32_t block_pool_find(const struct block_pool *pool, uint64_t hash)
{
    int32_t block = *bucket_of(pool, hash);
    while (block != NO_BLOCK && pool->blocks[block].hash != hash) {
        block = pool->blocks[block].chain.next;
    }
    return block;
}

void block_pool_forget(struct block_pool *pool)
{
    for (size_t bucket = 0; bucket < (size_t)1 << pool->bucket_bits; bucket++) {
        pool->buckets[bucket] = NO_BLOCK;
    }
    for (size_t block = 0; block < pool->count; block++) {
        pool->blocks[block].is_named = false;
    }
}
