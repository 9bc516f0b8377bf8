#include "trace/steadiness.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trace/figures.h"

#define ROUNDING 1e-6 /* of a bin, or of a score */

enum {
    REQUESTS,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    QUANTITY_COUNT,
    MOST_TRIED_LENGTHS = 16,
};

/* Over all the bins before one, so that any stretch is scored by a subtraction. Squares pass 2^53,
 * where a double would lose a quiet hour's variance in a busy month's sum. */
struct running_sums {
    uint64_t values[QUANTITY_COUNT];
    long double squares[QUANTITY_COUNT];
};

static struct running_sums *sum_bins(const struct steadiness_search *search, double width_s,
                                     size_t bin_count)
{
    struct running_sums *sums = memory_allocate(bin_count + 1, sizeof *sums);
    for (size_t index = 0; index < search->arrival_count; index++) {
        const struct arrival *arrival = &search->arrivals[index];
        double place = (arrival->time_s - search->from_s) / width_s;
        if (place >= 0 && place < (double)bin_count) {
            uint64_t *values = sums[(size_t)place + 1].values;
            values[REQUESTS]++;
            values[INPUT_TOKENS] += arrival->input_tokens;
            values[OUTPUT_TOKENS] += arrival->output_tokens;
        }
    }
    for (size_t bin = 1; bin <= bin_count; bin++) {
        for (size_t kind = 0; kind < QUANTITY_COUNT; kind++) {
            long double value = sums[bin].values[kind];
            sums[bin].squares[kind] = sums[bin - 1].squares[kind] + value * value;
            sums[bin].values[kind] += sums[bin - 1].values[kind];
        }
    }
    return sums;
}

static struct steady_stretch score(const struct running_sums *first, size_t length)
{
    const struct running_sums *end = first + length;
    struct steady_stretch stretch = {.score = INFINITY};
    if (end->values[REQUESTS] == first->values[REQUESTS]) {
        return stretch;
    }
    for (size_t kind = 0; kind < QUANTITY_COUNT; kind++) {
        double sum = (double)(end->values[kind] - first->values[kind]);
        double squares = (double)(end->squares[kind] - first->squares[kind]);
        stretch.variation +=
            sqrt(fmax((double)length * squares / (sum * sum) - 1, 0)) / QUANTITY_COUNT;
    }
    const struct running_sums *early_end = first + length / 2;
    const struct running_sums *late_start = end - length / 2;
    double early = (double)(early_end->values[REQUESTS] - first->values[REQUESTS]);
    double late = (double)(end->values[REQUESTS] - late_start->values[REQUESTS]);
    stretch.drift = fabs(late - early) / fmax(late + early, 1);
    stretch.score = stretch.variation + stretch.drift;
    return stretch;
}

struct steady_stretch steadiness_find(const struct steadiness_search *search)
{
    struct steady_stretch best = {.score = INFINITY};
    double width_s = search->least_length_s / STEADINESS_BINS;
    double span = fmin((search->to_s - search->from_s) / width_s + ROUNDING, STEADINESS_MOST_BINS);
    if (!(span >= STEADINESS_BINS)) {
        return best;
    }
    size_t bin_count = (size_t)span;
    size_t most_extra =
        (size_t)fmin(search->most_length_s / width_s + ROUNDING, span) - STEADINESS_BINS;
    size_t step_count = most_extra < MOST_TRIED_LENGTHS ? most_extra : MOST_TRIED_LENGTHS - 1;
    struct running_sums *sums = sum_bins(search, width_s, bin_count);
    for (size_t step = step_count + 1; step-- > 0;) {
        size_t length = STEADINESS_BINS + (step > 0 ? most_extra * step / step_count : 0);
        for (size_t first = 0; first + length <= bin_count; first++) {
            bool has_room =
                first >= STEADINESS_BINS || first + length + STEADINESS_BINS <= bin_count;
            struct steady_stretch stretch = score(sums + first, length);
            if (stretch.score < best.score - ROUNDING && (has_room || !search->leaves_room)) {
                double end_s = search->from_s + (double)(first + length) * width_s;
                best = stretch;
                best.start_s = trace_round_time(search->from_s + (double)first * width_s);
                best.end_s = trace_round_time(fmin(end_s, search->to_s));
            }
        }
    }
    free(sums);
    return best;
}
