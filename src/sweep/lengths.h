/* The lengths of a job's samples, and the band of them that a sweep draws on.
 *
 * A step's time follows its tokens, so batches can be compared only on samples that are alike. */
#pragma once

#include <stdint.h>

#include "base/text.h"

struct sample {
    uint32_t id;     /* the job's own */
    uint32_t length; /* what a band is set in */
    uint32_t tokens; /* what a step's cost follows */
};

/* One reading of a job's data. */
struct lengths {
    struct sample *samples; /* at least one */
    size_t count;
    const char *unit;  /* of `length`, in the plural */
    bool is_synthetic; /* its one sample stands for any number */
    uint64_t dropped_count;
    uint64_t truncated_count;

    size_t most_tokens; /* of any sample that a run must make room for, held-out ones included */
    size_t row_tokens;  /* the capacity of a packed row, where there are rows */
    const void *source; /* the job's own */
};

/* The functions below need them sorted, which is by length. */
void lengths_sort(struct lengths *lengths);

/* The lower of two middle ones, so it is always the length of a sample. */
uint32_t lengths_median(const struct lengths *lengths);

enum {
    MOST_MODES = 8,
    MOST_BINS = 8,
};

/* Finds the lengths round which the samples cluster, and returns how many there are. */
size_t lengths_find_modes(const struct lengths *lengths, uint32_t modes[MOST_MODES]);

struct bin {
    uint32_t low;
    uint32_t high;
    size_t count;
};

/* The bins widen by a constant factor. Returns their number. */
size_t lengths_make_histogram(const struct lengths *lengths, struct bin bins[MOST_BINS]);

enum band_choice {
    BAND_TYPICAL, /* the median, give or take 15% */
    BAND_GIVEN,
    BAND_ALL,
};

struct band_request {
    enum band_choice choice;
    uint64_t low; /* of BAND_GIVEN; both ends are inside */
    uint64_t high;
};

struct band {
    const struct lengths *lengths;
    struct sample *samples; /* at least one, by rising tokens */
    size_t count;
    uint32_t low;
    uint32_t high;
    bool is_widened;

    /* Steps take what band_draw gives. Otherwise they take what a run's own steps would. */
    bool is_drawn;
};

/* It is widened until it can fill `largest_batch`, or holds a quarter of the data. */
struct band band_create(const struct lengths *lengths, struct band_request request,
                        size_t largest_batch);
void band_destroy(struct band *band);

double band_mean_tokens(const struct band *band);
size_t band_longest_tokens(const struct band *band);

/* The most tokens that so many of its samples can have together. */
size_t band_most_tokens(const struct band *band, size_t sample_count);

/* The sample at a place in an endless order, which is made for steps of `batch` samples: each step,
 * and any number of first steps, have nearly the band's own mix of lengths. */
const struct sample *band_draw(const struct band *band, size_t batch, size_t place);
