#include "support/testing.h"
#include "sweep/pace.h"

enum {
    ROUND_COUNT = 3,
    POINT_COUNT = 4,
};

struct bench {
    struct sweep_settings settings;
    struct band band;
    struct timed_step steps[POINT_COUNT][ROUND_COUNT];
    struct point points[POINT_COUNT];
    struct sweep sweep;
};

/* Batches of 1, 2, 4 and 8, with one step a round, at these samples a second. */
static void set_up(struct bench *bench, const double rates[POINT_COUNT][ROUND_COUNT])
{
    *bench = (struct bench){.band.is_drawn = true};
    for (size_t index = 0; index < POINT_COUNT; index++) {
        size_t batch = (size_t)1 << index;
        for (size_t round = 0; round < ROUND_COUNT; round++) {
            bench->steps[index][round] = (struct timed_step){
                .round = round,
                .metrics = {.work.samples = batch,
                            .duration_s = (double)batch / rates[index][round]},
            };
        }
        bench->points[index] = (struct point){.band = &bench->band,
                                              .batch = batch,
                                              .steps = bench->steps[index],
                                              .step_count = ROUND_COUNT};
    }
    bench->sweep = (struct sweep){
        .settings = &bench->settings, .points = bench->points, .point_count = POINT_COUNT};
}

static bool tie(const struct bench *bench, size_t one, size_t other)
{
    struct pace first = pace_of(&bench->sweep, &bench->points[one]);
    struct pace second = pace_of(&bench->sweep, &bench->points[other]);
    return paces_tie(&first, &second);
}

static void the_smallest_batch_within_three_percent_is_recommended(void **state)
{
    (void)state;
    static const double rates[POINT_COUNT][ROUND_COUNT] = {
        {96.9, 96.9, 96.9}, {97.1, 97.1, 97.1}, {100, 100, 100}, {99, 99, 99}};
    struct bench bench;
    set_up(&bench, rates);
    assert_ptr_equal(sweep_best(&bench.sweep), &bench.points[2]);
    assert_ptr_equal(sweep_recommend(&bench.sweep), &bench.points[1]);
    bench.points[2].obstacle = "does not fit";
    assert_ptr_equal(sweep_recommend(&bench.sweep), &bench.points[0]);
}

static void noise_does_not_choose_among_the_settings_of_one_batch(void **state)
{
    (void)state;
    static const double rates[POINT_COUNT][ROUND_COUNT] = {
        {80, 95, 110}, {98, 98, 98}, {98.5, 99.5, 100.5}, {99.9, 100, 100.1}};
    struct bench bench;
    set_up(&bench, rates);
    for (size_t index = 0; index < POINT_COUNT; index++) {
        for (size_t round = 0; round < ROUND_COUNT; round++) {
            bench.steps[index][round].metrics =
                (struct step_metrics){.work.samples = 1, .duration_s = 1 / rates[index][round]};
        }
    }
    assert_ptr_equal(sweep_recommend(&bench.sweep), &bench.points[2]);
}

/* With a deviation of 1 in three rounds each, Student's test parts means that differ by 2.27. */
static void a_difference_inside_the_noise_is_a_tie(void **state)
{
    (void)state;
    static const double rates[POINT_COUNT][ROUND_COUNT] = {
        {99, 100, 101}, {101, 102, 103}, {101.5, 102.5, 103.5}, {95, 105, 115}};
    struct bench bench;
    set_up(&bench, rates);
    assert_true(tie(&bench, 0, 1));
    assert_false(tie(&bench, 0, 2));
    assert_true(tie(&bench, 0, 3));
    bench.points[1].step_count = 1;
    assert_false(tie(&bench, 0, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_smallest_batch_within_three_percent_is_recommended),
        cmocka_unit_test(noise_does_not_choose_among_the_settings_of_one_batch),
        cmocka_unit_test(a_difference_inside_the_noise_is_a_tie),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
