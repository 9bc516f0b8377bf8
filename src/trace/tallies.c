#include "trace/tallies.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define FIRST_WIDTH_S (60.0 / 64) /* doubling leads to whole minutes */

static void make_room(struct length_tally *tally, size_t longest)
{
    if (longest >= tally->size) {
        uint64_t *counts = memory_allocate(2 * longest + 1, sizeof *counts);
        if (tally->counts != NULL) {
            memcpy(counts, tally->counts, (tally->longest + 1) * sizeof *counts);
        }
        free(tally->counts);
        tally->counts = counts;
        tally->size = 2 * longest + 1;
    }
    tally->longest = longest > tally->longest ? longest : tally->longest;
}

void length_tally_settle(struct length_tally *tally)
{
    size_t count = tally->waiting_count;
    uint32_t longest = 0;
    uint64_t sum = 0;
    for (size_t index = 0; index < count; index++) {
        longest = tally->waiting[index] > longest ? tally->waiting[index] : longest;
        sum += tally->waiting[index];
    }
    make_room(tally, longest);
    for (size_t index = 0; index < count; index++) {
        tally->counts[tally->waiting[index]]++;
    }
    tally->count += count;
    tally->sum += sum;
    tally->waiting_count = 0;
}

size_t length_tally_quantile(const struct length_tally *tally, double share)
{
    uint64_t count = 0;
    for (size_t length = 0; length < tally->longest; length++) {
        count += tally->counts[length];
        if (count > 0 && (double)count / (double)tally->count >= share) {
            return length;
        }
    }
    return tally->longest;
}

struct length_total length_tally_within(const struct length_tally *tally, uint64_t most)
{
    struct length_total total = {0};
    for (size_t length = 1; length <= most && length <= tally->longest; length++) {
        total.count += tally->counts[length];
        total.sum += tally->counts[length] * length;
    }
    return total;
}

void length_tally_destroy(struct length_tally *tally)
{
    free(tally->counts);
    *tally = (struct length_tally){0};
}

static void add_to_bin(struct rate_bin *bin, struct rate_bin added)
{
    bin->requests += added.requests;
    bin->input_tokens += added.input_tokens;
    bin->output_tokens += added.output_tokens;
}

/* The bins so far become the first half, or for an earlier time the second. */
static void widen(struct rate_tally *tally, double time_s)
{
    const struct rate_tally old = *tally;
    size_t shift = time_s < old.start_s ? RATE_BIN_COUNT : 0;
    *tally = (struct rate_tally){.start_s = old.start_s - (double)shift * old.width_s,
                                 .width_s = 2 * old.width_s};
    for (size_t index = 0; index < RATE_BIN_COUNT; index++) {
        add_to_bin(&tally->bins[(shift + index) / 2], old.bins[index]);
    }
}

size_t rate_tally_find_bin(struct rate_tally *tally, double time_s)
{
    if (tally->width_s == 0) {
        tally->start_s = time_s;
        tally->width_s = FIRST_WIDTH_S;
    }
    double place = (time_s - tally->start_s) / tally->width_s;
    while (place < 0 || place >= RATE_BIN_COUNT) {
        widen(tally, time_s);
        place = (time_s - tally->start_s) / tally->width_s;
    }
    return (size_t)place;
}
