#include "trace/contract.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/file.h"

enum {
    STATED = TRIED_SIZE_COUNT - 1,
};

static uint64_t tried_size(const struct contract_evidence *evidence, size_t index)
{
    return index == STATED ? evidence->stated_size : UINT64_C(1) << index;
}

static bool holds(struct size_range range, uint64_t size)
{
    return size >= range.least && size <= range.most;
}

/* A bit for each tried size in the range. The bit of a power of two is that number itself. */
static unsigned sizes_in(const struct contract_evidence *evidence, struct size_range range)
{
    unsigned from_least = range.least > 1 ? ~0U << (64 - __builtin_clzll(range.least - 1)) : ~0U;
    unsigned to_most = range.most > 0 ? ~0U >> __builtin_clz((unsigned)range.most) : 0;
    return (from_least & to_most & ((1U << STATED) - 1)) |
           (unsigned)holds(range, evidence->stated_size) << STATED;
}

static void add_range(struct contract_evidence *evidence, enum last_block kind,
                      struct size_range allowed, const struct trace_row *row, size_t hit_blocks)
{
    struct size_range *range = &evidence->ranges[kind];
    *range = evidence->row_count == 0 ? allowed : *range;
    range->least = allowed.least > range->least ? allowed.least : range->least;
    range->most = allowed.most < range->most ? allowed.most : range->most;
    unsigned fitting = sizes_in(evidence, allowed);
    for (unsigned rest = fitting; rest != 0; rest &= rest - 1) {
        size_t index = (size_t)__builtin_ctz(rest);
        uint64_t reach = hit_blocks * tried_size(evidence, index);
        reach = reach < (uint64_t)row->input_tokens ? reach : (uint64_t)row->input_tokens - 1;
        evidence->tried[index].fit_counts[kind]++;
        evidence->tried[index].reusable_tokens[kind] += reach - reach % REUSE_BLOCK_SIZE;
    }
    unsigned newly_broken = ~fitting & ~evidence->broken[kind] & ((1U << TRIED_SIZE_COUNT) - 1);
    for (unsigned rest = newly_broken; rest != 0; rest &= rest - 1) {
        evidence->tried[__builtin_ctz(rest)].first_misfits[kind] = trace_row_place(row);
    }
    evidence->broken[kind] |= newly_broken;
}

void contract_add(struct contract_evidence *evidence, const struct trace_row *row,
                  size_t hit_blocks)
{
    uint32_t length = (uint32_t)row->input_tokens;
    uint32_t count = (uint32_t)row->hash_count;
    if (count == 0) {
        return;
    }
    if (evidence->stated_size == 0 && evidence->row_count == 0) {
        evidence->stated_size = row->block_size;
    }
    /* The sizes for which length / size, rounded up or down, is the count. */
    struct size_range rounded_up = {(length + count - 1) / count,
                                    count > 1 ? (length - 1) / (count - 1) : LONGEST_TRACE_LENGTH};
    struct size_range rounded_down = {length / (count + 1) + 1, length / count};
    add_range(evidence, LAST_BLOCK_HASHED, rounded_up, row, hit_blocks);
    add_range(evidence, LAST_BLOCK_UNHASHED, rounded_down, row, hit_blocks);
    evidence->row_count++;
}

static enum last_block likelier_kind(const struct tried_size *tried)
{
    bool is_hashed = tried->fit_counts[LAST_BLOCK_HASHED] >= tried->fit_counts[LAST_BLOCK_UNHASHED];
    return is_hashed ? LAST_BLOCK_HASHED : LAST_BLOCK_UNHASHED;
}

static struct row_faults misfits_of(const struct contract_evidence *evidence, size_t index)
{
    const struct tried_size *tried = &evidence->tried[index];
    enum last_block kind = likelier_kind(tried);
    return (struct row_faults){evidence->row_count - tried->fit_counts[kind],
                               tried->first_misfits[kind]};
}

static void adopt(const struct contract_evidence *evidence, size_t index, struct contract *contract)
{
    const struct tried_size *tried = &evidence->tried[index];
    contract->block_size = (uint32_t)tried_size(evidence, index);
    contract->last_block = likelier_kind(tried);
    contract->is_last_block_known =
        tried->fit_counts[LAST_BLOCK_HASHED] != tried->fit_counts[LAST_BLOCK_UNHASHED];
    contract->reusable_tokens = (double)tried->reusable_tokens[contract->last_block];
}

static void blame(const struct contract_evidence *evidence, size_t index, const char *opening,
                  struct contract *contract)
{
    struct row_faults misfits = misfits_of(evidence, index);
    contract->misfit_count = misfits.count;
    snprintf(contract->account, sizeof contract->account,
             "%s%" PRIu64 " of %" PRIu64 " rows do not fit blocks of %" PRIu64
             ", the first at %.200s:%zu",
             opening, misfits.count, evidence->row_count, tried_size(evidence, index),
             path_name(misfits.first.path), misfits.first.line);
}

/* The least and the greatest size that fit every row in either way; `least` is above if none do. */
static struct size_range fitting_sizes(const struct contract_evidence *evidence)
{
    struct size_range sizes = {UINT64_MAX, 0};
    for (size_t kind = 0; kind < LAST_BLOCK_COUNT; kind++) {
        struct size_range range = evidence->ranges[kind];
        if (range.least <= range.most) {
            sizes.least = range.least < sizes.least ? range.least : sizes.least;
            sizes.most = range.most > sizes.most ? range.most : sizes.most;
        }
    }
    return sizes;
}

static void infer(const struct contract_evidence *evidence, struct contract *contract)
{
    struct size_range sizes = fitting_sizes(evidence);
    size_t best = 0;
    size_t fitting_count = 0;
    for (size_t index = 0; index < STATED; index++) {
        uint64_t count = misfits_of(evidence, index).count;
        best = count < misfits_of(evidence, best).count ? index : best;
        fitting_count += count == 0;
    }
    if (sizes.least > sizes.most) {
        blame(evidence, best, "no block size fits every row: ", contract);
        return;
    }
    if (fitting_count == 1) {
        adopt(evidence, best, contract);
    } else if (sizes.least == sizes.most) {
        bool is_hashed = holds(evidence->ranges[LAST_BLOCK_HASHED], sizes.least);
        contract->block_size = (uint32_t)sizes.least;
        contract->last_block = is_hashed ? LAST_BLOCK_HASHED : LAST_BLOCK_UNHASHED;
        contract->is_last_block_known =
            is_hashed != holds(evidence->ranges[LAST_BLOCK_UNHASHED], sizes.least);
    }
    if (sizes.least == sizes.most) {
        snprintf(contract->account, sizeof contract->account, "the only size that fits every row");
    } else {
        snprintf(contract->account, sizeof contract->account,
                 "%s the sizes from %" PRIu64 " to %" PRIu64 ", which all fit",
                 fitting_count == 1 ? "the one power of two among" : "too few rows to choose among",
                 sizes.least, sizes.most);
    }
}

struct contract contract_settle(const struct contract_evidence *evidence)
{
    struct contract contract = {.reusable_tokens = NAN, .account = "the trace has no hashes"};
    if (evidence->row_count == 0) {
        return contract;
    }
    if (evidence->stated_size == 0) {
        infer(evidence, &contract);
        return contract;
    }
    adopt(evidence, STATED, &contract);
    if (misfits_of(evidence, STATED).count > 0) {
        blame(evidence, STATED, "", &contract);
    } else {
        snprintf(contract.account, sizeof contract.account, "as stated, and it fits every row");
    }
    return contract;
}
