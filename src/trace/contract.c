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

void contract_add(struct contract_evidence *evidence, const struct trace_row *row,
                  size_t hit_blocks)
{
    uint64_t length = (uint64_t)row->input_tokens;
    uint64_t count = row->hash_count;
    if (count == 0) {
        return;
    }
    if (evidence->stated_size == 0) {
        evidence->stated_size = evidence->row_count == 0 ? row->block_size : 0;
    }
    /* The sizes for which length / size, rounded up or down, is the count. */
    const struct size_range allowed[LAST_BLOCK_COUNT] = {
        {(length + count - 1) / count, count > 1 ? (length - 1) / (count - 1) : UINT32_MAX},
        {length / (count + 1) + 1, length / count},
    };
    for (size_t kind = 0; kind < LAST_BLOCK_COUNT; kind++) {
        struct size_range *range = &evidence->ranges[kind];
        *range = evidence->row_count == 0 ? allowed[kind] : *range;
        range->least = allowed[kind].least > range->least ? allowed[kind].least : range->least;
        range->most = allowed[kind].most < range->most ? allowed[kind].most : range->most;
    }
    evidence->row_count++;
    for (size_t index = 0; index < TRIED_SIZE_COUNT; index++) {
        struct tried_size *tried = &evidence->tried[index];
        uint64_t size = tried_size(evidence, index);
        uint64_t reach = hit_blocks * size < length ? hit_blocks * size : length - 1;
        tried->reusable_tokens += reach / REUSE_BLOCK_SIZE * REUSE_BLOCK_SIZE;
        for (size_t kind = 0; kind < LAST_BLOCK_COUNT; kind++) {
            if (!holds(allowed[kind], size)) {
                row_faults_add(&tried->misfits[kind], trace_row_place(row), 1);
            }
        }
    }
}

static const struct row_faults *fewer_misfits(const struct tried_size *tried)
{
    return &tried->misfits[tried->misfits[LAST_BLOCK_UNHASHED].count <
                           tried->misfits[LAST_BLOCK_HASHED].count];
}

static void adopt(const struct contract_evidence *evidence, size_t index, struct contract *contract)
{
    const struct tried_size *tried = &evidence->tried[index];
    contract->block_size = (uint32_t)tried_size(evidence, index);
    contract->last_block = (enum last_block)(fewer_misfits(tried) - tried->misfits);
    contract->is_last_block_known =
        tried->misfits[LAST_BLOCK_HASHED].count != tried->misfits[LAST_BLOCK_UNHASHED].count;
    contract->reusable_tokens = (double)tried->reusable_tokens;
}

static void blame(const struct contract_evidence *evidence, size_t index, const char *opening,
                  struct contract *contract)
{
    const struct row_faults *misfits = fewer_misfits(&evidence->tried[index]);
    contract->misfit_count = misfits->count;
    snprintf(contract->account, sizeof contract->account,
             "%s%" PRIu64 " of %" PRIu64 " rows do not fit blocks of %" PRIu64
             ", the first at %.200s:%zu",
             opening, misfits->count, evidence->row_count, tried_size(evidence, index),
             path_name(misfits->first.path), misfits->first.line);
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
        uint64_t count = fewer_misfits(&evidence->tried[index])->count;
        best = count < fewer_misfits(&evidence->tried[best])->count ? index : best;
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
    if (fewer_misfits(&evidence->tried[STATED])->count > 0) {
        blame(evidence, STATED, "", &contract);
    } else {
        snprintf(contract.account, sizeof contract.account, "as stated, and it fits every row");
    }
    return contract;
}
