#include "support/testing.h"

#include <math.h>

#include "base/statistics.h"

enum {
    MOST_TRIALS = 263,
};

static struct estimate rate_of(size_t successes, size_t count, double repeats)
{
    struct trial_cluster clusters[MOST_TRIALS];
    for (size_t index = 0; index < count; index++) {
        clusters[index] = (struct trial_cluster){index < successes ? repeats : 0, repeats};
    }
    return statistics_estimate_rate(clusters, count);
}

/* Newcombe, "Two-sided confidence intervals for the single proportion" (1998), table II. The
 * variance here has n - 1 below it, which for 263 trials moves an end by a ten-thousandth. */
TEST(independent_trials_get_wilsons_interval)
{
    assert_near(rate_of(81, 263, 1).low, 0.2553, 2e-4);
    assert_near(rate_of(81, 263, 1).high, 0.3662, 2e-4);
    assert_near(rate_of(0, 20, 1).low, 0, 1e-12);
    assert_near(rate_of(0, 20, 1).high, 0.1611, 1e-4);
}

TEST(trials_that_repeat_each_other_count_once)
{
    assert_near(rate_of(81, 263, 6).high, rate_of(81, 263, 1).high, 1e-12);
    assert_near(rate_of(20, 20, 6).low, 1 - 0.1611, 1e-4);
}

TEST(too_few_trials_give_no_figure)
{
    struct trial_cluster one[] = {{3, 2}, {0, 0}};
    assert_true(statistics_estimate_mean(one, 2).value == 1.5);
    assert_true(isnan(statistics_estimate_mean(one, 2).low));
    assert_true(isnan(rate_of(0, 5, 0).value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(independent_trials_get_wilsons_interval),
        cmocka_unit_test(trials_that_repeat_each_other_count_once),
        cmocka_unit_test(too_few_trials_give_no_figure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
