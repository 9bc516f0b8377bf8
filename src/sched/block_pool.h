/* The blocks of a paged cache: who holds them, and which prefix each one is known to contain.
 *
 * A block that nobody holds is free, but keeps its hash, and can still be found, until it is taken
 * for something else. Free blocks are taken in the order in which they were let go. Every
 * operation but the last takes constant time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_BLOCK (-1)

struct block_pool {
    size_t count;
    size_t free_count;
    struct pooled_block *blocks; /* and after them the head of the ring of free ones */
    int32_t *buckets;            /* the first block of each chain of hashes */
    int bucket_bits;
};

struct block_pool block_pool_create(size_t count);
void block_pool_destroy(struct block_pool *pool);

/* Holds the block that has been free for longest, which loses its hash. One must be free. */
int32_t block_pool_take(struct block_pool *pool);

/* One more holder, and one fewer. */
void block_pool_hold(struct block_pool *pool, int32_t block);
void block_pool_release(struct block_pool *pool, int32_t block);

bool block_pool_is_free(const struct block_pool *pool, int32_t block);

/* Gives a hash to a block that has none. Several blocks may have the same. */
void block_pool_name(struct block_pool *pool, int32_t block, uint64_t hash);

/* NO_BLOCK if none has the hash. */
int32_t block_pool_find(const struct block_pool *pool, uint64_t hash);

/* Takes every block's hash away. */
void block_pool_forget(struct block_pool *pool);
