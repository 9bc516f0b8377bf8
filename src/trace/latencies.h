/* Distributions of latencies: exact ones with a value a request, and a histogram for the gaps
 * between tokens, of which there are millions. */
#pragma once

#include "trace/outcomes.h"

/* With no values, every figure is NaN. Percentiles interpolate linearly, as NumPy's do. */
struct latency_summary {
    size_t count;
    double mean;
    double deviation; /* of the population */
    double median;
    double p90;
    double p95;
    double p99;
    double maximum;
};

/* Values in rising order. */
struct sorted_values {
    double *items; /* release it with free() */
    size_t count;
};

/* Takes over an array from memory_allocate, and leaves out its NaNs. */
struct sorted_values values_sort(double *items, size_t count);

/* `share` is from 0 to 1. NaN with no values. */
double values_quantile(const struct sorted_values *values, double share);

struct latency_summary values_summarize(const struct sorted_values *values);

/* In milliseconds, of the requests that have this latency. */
struct sorted_values latencies_of(const struct outcomes *outcomes, enum latency latency);
struct latency_summary latencies_summarize(const struct outcomes *outcomes, enum latency latency);

/* The gaps between a reply's chunks, pooled over requests: vLLM's ITL. Mean, deviation and maximum
 * are exact, and a percentile is within 0.1% of the gap at its rank. */
struct token_gaps;

struct token_gaps *token_gaps_create(void);
void token_gaps_destroy(struct token_gaps *gaps);
void token_gaps_add(struct token_gaps *gaps, double gap_s);
struct latency_summary token_gaps_summarize(const struct token_gaps *gaps); /* in milliseconds */
