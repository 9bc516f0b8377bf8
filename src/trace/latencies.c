/* The bits of a positive float rise with its value, so its exponent and the first 9 bits of its
 * fraction number a bucket that is at most 2^-9 of its values wide. The bucket's middle is then
 * within 2^-10 of any of them. */
#include "trace/latencies.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/statistics.h"

enum {
    DROPPED_BITS = 23 - 9,
    BUCKET_COUNT = 1 << (31 - DROPPED_BITS),
};

struct token_gaps {
    size_t count;
    double sum_s;
    double sum_of_squares;
    double longest_s;
    uint64_t buckets[BUCKET_COUNT];
};

struct sorted_values values_sort(double *items, size_t count)
{
    struct sorted_values values = {items, 0};
    for (size_t index = 0; index < count; index++) {
        if (!isnan(items[index])) {
            items[values.count++] = items[index];
        }
    }
    statistics_sort(items, values.count);
    return values;
}

double values_quantile(const struct sorted_values *values, double share)
{
    if (values->count == 0) {
        return NAN;
    }
    double rank = share * (double)(values->count - 1);
    double below = values->items[(size_t)floor(rank)];
    double above = values->items[(size_t)ceil(rank)];
    return below + (above - below) * (rank - floor(rank));
}

struct latency_summary values_summarize(const struct sorted_values *values)
{
    double count = values->count > 0 ? (double)values->count : NAN;
    double sum = 0;
    double squares = 0;
    for (size_t index = 0; index < values->count; index++) {
        sum += values->items[index];
    }
    for (size_t index = 0; index < values->count; index++) {
        squares += pow(values->items[index] - sum / count, 2);
    }
    return (struct latency_summary){
        .count = values->count,
        .mean = sum / count,
        .deviation = sqrt(squares / count),
        .median = values_quantile(values, 0.5),
        .p90 = values_quantile(values, 0.9),
        .p95 = values_quantile(values, 0.95),
        .p99 = values_quantile(values, 0.99),
        .maximum = values_quantile(values, 1),
    };
}

struct sorted_values latencies_of(const struct outcomes *outcomes, enum latency latency)
{
    double *items = memory_allocate(outcomes->count, sizeof *items);
    for (size_t index = 0; index < outcomes->count; index++) {
        items[index] = outcome_latency_ms(&outcomes->items[index], latency);
    }
    return values_sort(items, outcomes->count);
}

struct latency_summary latencies_summarize(const struct outcomes *outcomes, enum latency latency)
{
    struct sorted_values values = latencies_of(outcomes, latency);
    struct latency_summary summary = values_summarize(&values);
    free(values.items);
    return summary;
}

struct token_gaps *token_gaps_create(void)
{
    return memory_allocate(1, sizeof(struct token_gaps));
}

void token_gaps_destroy(struct token_gaps *gaps)
{
    free(gaps);
}

void token_gaps_add(struct token_gaps *gaps, double gap_s)
{
    float value = gap_s > 0 ? (float)gap_s : 0;
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    gaps->buckets[bits >> DROPPED_BITS]++;
    gaps->count++;
    gaps->sum_s += gap_s;
    gaps->sum_of_squares += gap_s * gap_s;
    gaps->longest_s = gap_s > gaps->longest_s ? gap_s : gaps->longest_s;
}

static double gap_at_ms(const struct token_gaps *gaps, double share)
{
    uint64_t rank = (uint64_t)llround(share * (double)(gaps->count - 1));
    uint32_t bucket = 0;
    for (uint64_t seen = gaps->buckets[0]; seen <= rank; seen += gaps->buckets[bucket]) {
        bucket++;
    }
    uint32_t bits = bucket << DROPPED_BITS | 1U << (DROPPED_BITS - 1);
    float middle_s = 0;
    memcpy(&middle_s, &bits, sizeof middle_s);
    return bucket == 0 ? 0 : 1e3 * fmin(middle_s, gaps->longest_s);
}

struct latency_summary token_gaps_summarize(const struct token_gaps *gaps)
{
    if (gaps->count == 0) {
        return values_summarize(&(struct sorted_values){0});
    }
    double mean_s = gaps->sum_s / (double)gaps->count;
    double variance = gaps->sum_of_squares / (double)gaps->count - mean_s * mean_s;
    return (struct latency_summary){
        .count = gaps->count,
        .mean = 1e3 * mean_s,
        .deviation = 1e3 * sqrt(fmax(variance, 0)),
        .median = gap_at_ms(gaps, 0.5),
        .p90 = gap_at_ms(gaps, 0.9),
        .p95 = gap_at_ms(gaps, 0.95),
        .p99 = gap_at_ms(gaps, 0.99),
        .maximum = 1e3 * gaps->longest_s,
    };
}
