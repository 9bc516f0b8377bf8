/* What an audit counts in memory that does not grow with the rows: lengths, and traffic over time.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    LENGTH_BATCH = 256,
    RATE_BIN_COUNT = 256,
};

/* How many requests have each length, so that every percentile is exact. Start it as `{0}`. */
struct length_tally {
    uint64_t *counts;
    size_t size;
    uint64_t count;
    uint64_t sum;
    size_t longest;

    /* Counted a batch at a time, so that their misses of the cache overlap. */
    uint32_t waiting[LENGTH_BATCH];
    size_t waiting_count;
};

/* Call it after the last length, before anything is read. */
void length_tally_settle(struct length_tally *tally);

static inline void length_tally_add(struct length_tally *tally, size_t length)
{
    tally->waiting[tally->waiting_count++] = (uint32_t)length;
    if (tally->waiting_count == LENGTH_BATCH) {
        length_tally_settle(tally);
    }
}

/* The least length that at least this share of the requests are within: the nearest rank. */
size_t length_tally_quantile(const struct length_tally *tally, double share);

struct length_total {
    uint64_t count;
    uint64_t sum;
};

/* Of the requests with at most this length. */
struct length_total length_tally_within(const struct length_tally *tally, uint64_t most);

void length_tally_destroy(struct length_tally *tally);

/* A fixed number of bins, which double in width whenever a time falls outside them. Start it as
 * `{0}`. */
struct rate_tally {
    double start_s;
    double width_s;
    size_t last_bin; /* that was added to, and is tried first */
    struct rate_bin {
        uint64_t requests;
        uint64_t input_tokens;
        uint64_t output_tokens;
    } bins[RATE_BIN_COUNT];
};

/* Widens the bins until one holds this time, and returns it. */
size_t rate_tally_find_bin(struct rate_tally *tally, double time_s);

static inline void rate_tally_add(struct rate_tally *tally, double time_s, uint64_t input_tokens,
                                  uint64_t output_tokens)
{
    double into_s = time_s - tally->start_s - (double)tally->last_bin * tally->width_s;
    if (into_s < 0 || into_s >= tally->width_s) {
        tally->last_bin = rate_tally_find_bin(tally, time_s);
    }
    struct rate_bin *bin = &tally->bins[tally->last_bin];
    bin->requests++;
    bin->input_tokens += input_tokens;
    bin->output_tokens += output_tokens;
}
