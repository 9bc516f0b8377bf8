#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "sweep/lengths.h"

#define TYPICAL_REACH 0.15

enum {
    FEWEST_WANTED = 16,
};

/* A stretch of the sorted samples. */
struct stretch {
    size_t first;
    size_t end;
};

static size_t count_below(const struct lengths *lengths, uint64_t length)
{
    size_t count = 0;
    while (count < lengths->count && lengths->samples[count].length < length) {
        count++;
    }
    return count;
}

static struct band_request settle_ends(const struct lengths *lengths, struct band_request request)
{
    double median = lengths_median(lengths);
    if (request.choice == BAND_TYPICAL) {
        request.low = (uint64_t)lround(median * (1 - TYPICAL_REACH));
        request.high = (uint64_t)lround(median * (1 + TYPICAL_REACH));
    } else if (request.choice == BAND_ALL) {
        request.low = lengths->samples[0].length;
        request.high = lengths->samples[lengths->count - 1].length;
    }
    return request;
}

/* Takes in whichever neighbour is nearer to the band as it was asked for, by ratio. */
static struct stretch widen(const struct lengths *lengths, struct band_request asked,
                            struct stretch stretch, size_t wanted_count)
{
    const struct sample *samples = lengths->samples;
    while (stretch.end - stretch.first < wanted_count) {
        double below =
            stretch.first > 0 ? (double)asked.low / samples[stretch.first - 1].length : INFINITY;
        double above = stretch.end < lengths->count
                           ? samples[stretch.end].length / (double)asked.high
                           : INFINITY;
        if (stretch.first > 0 && below <= above) {
            stretch.first--;
        } else {
            stretch.end++;
        }
    }
    return (struct stretch){count_below(lengths, samples[stretch.first].length),
                            count_below(lengths, (uint64_t)samples[stretch.end - 1].length + 1)};
}

static int compare_tokens(const void *left, const void *right)
{
    const struct sample *first = left;
    const struct sample *second = right;
    int order = (first->tokens > second->tokens) - (first->tokens < second->tokens);
    return order != 0 ? order : (first->id > second->id) - (first->id < second->id);
}

struct band band_create(const struct lengths *lengths, struct band_request request,
                        size_t largest_batch)
{
    struct band_request asked = settle_ends(lengths, request);
    struct stretch stretch = {count_below(lengths, asked.low),
                              count_below(lengths, asked.high + 1)};
    size_t quarter = (lengths->count + 3) / 4;
    size_t wanted_count = largest_batch > FEWEST_WANTED ? largest_batch : FEWEST_WANTED;
    wanted_count = wanted_count < quarter ? wanted_count : quarter;
    struct band band = {
        .lengths = lengths,
        .low = (uint32_t)asked.low,
        .high = (uint32_t)asked.high,
        .is_widened = stretch.end - stretch.first < wanted_count,
        .is_drawn = request.choice != BAND_ALL && !lengths->is_synthetic,
    };
    if (band.is_widened) {
        stretch = widen(lengths, asked, stretch, wanted_count);
        band.low = lengths->samples[stretch.first].length;
        band.high = lengths->samples[stretch.end - 1].length;
    }
    band.count = stretch.end - stretch.first;
    band.samples = memory_allocate(band.count, sizeof *band.samples);
    memcpy(band.samples, lengths->samples + stretch.first, band.count * sizeof *band.samples);
    qsort(band.samples, band.count, sizeof *band.samples, compare_tokens);
    return band;
}

void band_destroy(struct band *band)
{
    free(band->samples);
    *band = (struct band){0};
}

static size_t sum_longest(const struct band *band, size_t count)
{
    size_t tokens = 0;
    for (size_t index = band->count - count; index < band->count; index++) {
        tokens += band->samples[index].tokens;
    }
    return tokens;
}

double band_mean_tokens(const struct band *band)
{
    return (double)sum_longest(band, band->count) / (double)band->count;
}

size_t band_longest_tokens(const struct band *band)
{
    return band->samples[band->count - 1].tokens;
}

size_t band_most_tokens(const struct band *band, size_t sample_count)
{
    bool may_repeat = band->is_drawn || sample_count > band->count;
    return may_repeat ? sample_count * band_longest_tokens(band) : sum_longest(band, sample_count);
}

/* 1/2, 1/4, 3/4, 1/8, 5/8 and so on, from 1: van der Corput's sequence. */
static double mirror_bits(size_t number)
{
    double fraction = 0;
    for (int place = 1; number > 0; place++, number /= 2) {
        fraction += ldexp((double)(number % 2), -place);
    }
    return fraction;
}

/* The median comes first, and then pairs that lie equally far below and above it. An even batch
 * skips the median, so that no pair is split between two steps. */
const struct sample *band_draw(const struct band *band, size_t batch, size_t place)
{
    size_t turn = batch % 2 == 0 ? place + 1 : place;
    double below = turn == 0 ? 0.5 : mirror_bits((turn + 1) / 2) / 2;
    size_t rank = (size_t)(below * (double)band->count);
    return &band->samples[turn % 2 == 1 ? rank : band->count - 1 - rank];
}
