/* The requests that two runs both completed, side by side. */
#pragma once

#include "trace/latencies.h"

enum side {
    SIDE_SIMULATED,
    SIDE_REAL,
    SIDE_COUNT,
};

/* Start it as `{0}`. */
struct matching {
    struct outcomes sides[SIDE_COUNT]; /* with the same request at the same place */
    size_t unmatched_count;            /* that one run lacks, or that failed in either */
};

/* Both must be in order of id. It is bad input if a request's lengths differ between them. */
enum status matching_make(const struct outcomes *simulated, const struct outcomes *real,
                          struct matching *matching, struct error *error);

void matching_destroy(struct matching *matching);

/* In percent of the real value, and above zero if the simulated one is greater. NaN if the real one
 * is not above zero. */
double error_percent(double simulated, double real);

/* Of the request at a place. */
double matching_error(const struct matching *matching, size_t place, enum latency latency);

/* Of the sizes of the requests' errors. */
struct latency_summary matching_summarize(const struct matching *matching, enum latency latency);
