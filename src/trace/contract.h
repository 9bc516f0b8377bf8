/* The hash contract of a trace: how many tokens a hash stands for, and whether a prompt's last,
 * partial block has one. Few files say, but each row's length and count of hashes allow only a
 * range of sizes, and the ranges soon leave one. */
#pragma once

#include "trace/reader.h"

enum {
    TRIED_SIZE_COUNT = 14, /* the powers of two to 4096, and a size that was stated */
    REUSE_BLOCK_SIZE = 16, /* of the engine that `reusable_tokens` is for */
};

enum last_block {
    LAST_BLOCK_HASHED,
    LAST_BLOCK_UNHASHED,
    LAST_BLOCK_COUNT,
};

/* Start it as `{0}`, but for `stated_size` if the user gave one. */
struct contract_evidence {
    uint32_t stated_size;
    uint64_t row_count; /* with hashes */
    struct size_range {
        uint64_t least;
        uint64_t most;
    } ranges[LAST_BLOCK_COUNT];
    struct tried_size {
        uint64_t fit_counts[LAST_BLOCK_COUNT];
        struct row_place first_misfits[LAST_BLOCK_COUNT];
        uint64_t reusable_tokens[LAST_BLOCK_COUNT]; /* of the rows that fit */
    } tried[TRIED_SIZE_COUNT];
    unsigned broken[LAST_BLOCK_COUNT]; /* a bit for each tried size that some row did not fit */
};

struct contract {
    uint32_t block_size; /* 0 if there are no hashes, or no one size fits them */
    enum last_block last_block;
    bool is_last_block_known; /* it is not, if no prompt ends inside a block */
    uint64_t misfit_count;    /* under the stated size, or else the one that fits most rows */
    double reusable_tokens;   /* NaN unless the size is a power of two, or was stated */
    char account[512];        /* how the size was found, or why none was */
};

/* `hit_blocks` are those of the row's first blocks that earlier rows had. */
void contract_add(struct contract_evidence *evidence, const struct trace_row *row,
                  size_t hit_blocks);

struct contract contract_settle(const struct contract_evidence *evidence);
