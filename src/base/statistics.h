/* Summaries of samples. With no samples, or a NaN among them, every figure is NaN. */
#pragma once

#include <stddef.h>

struct summary {
    double minimum;
    double median;
    double maximum;
};

struct summary statistics_summarize(const double *samples, size_t count);

/* Into ascending order. None may be NaN. */
void statistics_sort(double *samples, size_t count);

/* Trials that need not be independent of each other, such as the turns of one game. */
struct trial_cluster {
    double sum;
    double count;
};

/* A value and its 95% confidence interval. */
struct estimate {
    double value;
    double low;
    double high;
};

/* The mean of all trials, with the standard error of a ratio over independent clusters (Cochran,
 * Sampling Techniques, 3.12). The interval is a normal one, and NaN for a single cluster. */
struct estimate statistics_estimate_mean(const struct trial_cluster *clusters, size_t count);

/* The same for trials of 0 or 1, with Wilson's interval, which holds near either end too. It is
 * taken at the number of independent trials that would have that standard error. */
struct estimate statistics_estimate_rate(const struct trial_cluster *clusters, size_t count);
