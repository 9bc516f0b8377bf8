#include "base/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define NORMAL_QUANTILE 1.959963984540054 /* at 97.5% */

static int compare_numbers(const void *left, const void *right)
{
    double first = *(const double *)left;
    double second = *(const double *)right;
    return (first > second) - (first < second);
}

void statistics_sort(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_numbers);
}

struct summary statistics_summarize(const double *samples, size_t count)
{
    struct summary summary = {NAN, NAN, NAN};
    if (count == 0) {
        return summary;
    }
    for (size_t index = 0; index < count; index++) {
        if (isnan(samples[index])) {
            return summary;
        }
    }
    double *sorted =
        memcpy(memory_allocate(count, sizeof *sorted), samples, count * sizeof *sorted);
    statistics_sort(sorted, count);
    summary.minimum = sorted[0];
    summary.median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
    summary.maximum = sorted[count - 1];
    free(sorted);
    return summary;
}

struct ratio {
    double value;
    double variance;
    double trial_count;
    double cluster_count; /* of those that have trials */
};

static struct ratio ratio_of(const struct trial_cluster *clusters, size_t count)
{
    struct ratio ratio = {0};
    for (size_t index = 0; index < count; index++) {
        ratio.value += clusters[index].sum;
        ratio.trial_count += clusters[index].count;
        ratio.cluster_count += clusters[index].count > 0;
    }
    ratio.value /= ratio.trial_count;
    for (size_t index = 0; index < count; index++) {
        double residual = clusters[index].sum - ratio.value * clusters[index].count;
        ratio.variance += residual * residual;
    }
    ratio.variance /= ratio.trial_count * ratio.trial_count;
    ratio.variance *=
        ratio.cluster_count > 1 ? ratio.cluster_count / (ratio.cluster_count - 1) : NAN;
    return ratio;
}

struct estimate statistics_estimate_mean(const struct trial_cluster *clusters, size_t count)
{
    struct ratio mean = ratio_of(clusters, count);
    double reach = NORMAL_QUANTILE * sqrt(mean.variance);
    return (struct estimate){mean.value, mean.value - reach, mean.value + reach};
}

struct estimate statistics_estimate_rate(const struct trial_cluster *clusters, size_t count)
{
    struct ratio rate = ratio_of(clusters, count);
    if (rate.trial_count == 0) {
        return (struct estimate){NAN, NAN, NAN};
    }
    double spread = rate.value * (1 - rate.value);

    /* Where all trials agree, nothing shows that those of a cluster are independent. */
    double trials =
        rate.variance > 0 ? fmin(spread / rate.variance, rate.trial_count) : rate.cluster_count;
    double weight = NORMAL_QUANTILE * NORMAL_QUANTILE / trials;
    double middle = (rate.value + weight / 2) / (1 + weight);
    double reach = sqrt(weight * (spread + weight / 4)) / (1 + weight);
    return (struct estimate){rate.value, fmax(middle - reach, 0), fmin(middle + reach, 1)};
}
