/* The search for a trace's steadiest stretch.
 *
 * Time is cut into bins, STEADINESS_BINS to the shortest stretch that is allowed. A stretch's score
 * is the mean of three coefficients of variation over its bins (of requests, input tokens and
 * output tokens) plus its drift: the difference between the requests of its two halves, over their
 * sum. Zero is perfectly steady. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STEADINESS_BINS = 60,
    STEADINESS_MOST_BINS = 1 << 22, /* of one search */
};

struct arrival {
    double time_s;
    uint32_t input_tokens;
    uint32_t output_tokens;
};

struct steadiness_search {
    const struct arrival *arrivals; /* in any order */
    size_t arrival_count;
    double from_s;
    double to_s;
    double least_length_s;
    double most_length_s;
    bool leaves_room; /* for another stretch of the least length, before it or after */
};

/* From `start_s` up to, and not including, `end_s`. Both are whole microseconds. */
struct steady_stretch {
    double start_s;
    double end_s;
    double score; /* infinite if no stretch fits that holds a request */
    double variation;
    double drift;
};

/* Of equal scores it takes the longest, and then the earliest. */
struct steady_stretch steadiness_find(const struct steadiness_search *search);
