/* Modes are the peaks of a Gaussian kernel density over the logarithm of length, since it is the
 * ratio of two lengths that makes one step slower than another. */
#include "sweep/lengths.h"

#include <math.h>
#include <stdlib.h>

#define NARROWEST_KERNEL 0.1 /* lengths within about a tenth of each other are one mode */
#define DEEPEST_DIP 0.5      /* two peaks are apart if the density between them falls to this */
#define SMALLEST_SHARE 0.1   /* of the samples, for a mode to count */

enum {
    MOST_QUANTILES = 1024,
    GRID_SIZE = 128,
};

static int compare_lengths(const void *left, const void *right)
{
    uint32_t first = ((const struct sample *)left)->length;
    uint32_t second = ((const struct sample *)right)->length;
    return (first > second) - (first < second);
}

void lengths_sort(struct lengths *lengths)
{
    qsort(lengths->samples, lengths->count, sizeof *lengths->samples, compare_lengths);
}

uint32_t lengths_median(const struct lengths *lengths)
{
    return lengths->samples[(lengths->count - 1) / 2].length;
}

struct density {
    double start; /* these two are logarithms of lengths */
    double step;
    double heights[GRID_SIZE];
    double total;
};

/* Silverman's rule of thumb. */
static double kernel_width(const double *values, size_t count)
{
    double mean = 0;
    double variance = 0;
    for (size_t index = 0; index < count; index++) {
        mean += values[index] / (double)count;
    }
    for (size_t index = 0; index < count; index++) {
        variance += pow(values[index] - mean, 2) / (double)count;
    }
    return fmax(0.9 * sqrt(variance) * pow((double)count, -0.2), NARROWEST_KERNEL);
}

static struct density density_of(const struct lengths *lengths)
{
    double logarithms[MOST_QUANTILES] = {0};
    size_t count = lengths->count < MOST_QUANTILES ? lengths->count : MOST_QUANTILES;
    for (size_t index = 0; index < count; index++) {
        size_t place = (2 * index + 1) * lengths->count / (2 * count);
        logarithms[index] = log(fmax(lengths->samples[place].length, 1));
    }
    double width = kernel_width(logarithms, count);
    struct density density = {.start = logarithms[0] - 2 * width};
    density.step = (logarithms[count - 1] + 2 * width - density.start) / (GRID_SIZE - 1);
    for (size_t cell = 0; cell < GRID_SIZE; cell++) {
        double place = density.start + density.step * (double)cell;
        for (size_t index = 0; index < count; index++) {
            density.heights[cell] += exp(-pow((place - logarithms[index]) / width, 2) / 2);
        }
        density.total += density.heights[cell];
    }
    return density;
}

/* Finds the peak of the hill that starts at `first`, and returns where the next hill starts. */
static size_t cross_hill(const struct density *density, size_t first, size_t *peak)
{
    const double *heights = density->heights;
    size_t valley = first;
    *peak = first;
    for (size_t cell = first; cell < GRID_SIZE; cell++) {
        if (heights[valley] < DEEPEST_DIP * fmin(heights[*peak], heights[cell])) {
            return valley;
        }
        if (heights[cell] >= heights[*peak]) {
            *peak = cell;
            valley = cell;
        } else if (heights[cell] < heights[valley]) {
            valley = cell;
        }
    }
    return GRID_SIZE;
}

size_t lengths_find_modes(const struct lengths *lengths, uint32_t modes[MOST_MODES])
{
    struct density density = density_of(lengths);
    size_t count = 0;
    for (size_t cell = 0; cell < GRID_SIZE && count < MOST_MODES;) {
        size_t peak = 0;
        double mass = 0;
        for (size_t end = cross_hill(&density, cell, &peak); cell < end; cell++) {
            mass += density.heights[cell];
        }
        if (mass >= SMALLEST_SHARE * density.total) {
            modes[count++] = (uint32_t)lround(exp(density.start + density.step * (double)peak));
        }
    }
    return count;
}

size_t lengths_make_histogram(const struct lengths *lengths, struct bin bins[MOST_BINS])
{
    uint32_t low = lengths->samples[0].length;
    double shortest = fmax(low, 1);
    double longest = lengths->samples[lengths->count - 1].length;
    size_t count = 0;
    size_t next = 0;
    for (int bin = 1; bin <= MOST_BINS && next < lengths->count; bin++) {
        double high = round(shortest * pow(longest / shortest, (double)bin / MOST_BINS));
        bins[count] = (struct bin){low, (uint32_t)fmax(high, low), 0};
        for (; next < lengths->count && lengths->samples[next].length <= bins[count].high; next++) {
            bins[count].count++;
        }
        low = bins[count++].high + 1;
    }
    return count;
}
