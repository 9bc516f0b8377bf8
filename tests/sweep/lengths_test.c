#include <math.h>

#include "device/random.h"
#include "support/testing.h"
#include "sweep/lengths.h"

enum {
    SAMPLE_COUNT = 600,
};

/* A sum of twelve uniform numbers, less its mean, is nearly a standard normal one. */
static double normal(uint64_t seed)
{
    double sum = -6;
    for (uint64_t term = 0; term < 12; term++) {
        sum += (double)(random_word(seed, term) % 1000) / 1000;
    }
    return sum;
}

/* Log-normal lengths round each of three centres in turn. */
static struct lengths draw_lengths(struct sample *samples, const double centres[3], double spread)
{
    for (uint32_t id = 0; id < SAMPLE_COUNT; id++) {
        uint32_t length = (uint32_t)ceil(centres[id % 3] * exp(spread * normal(id)));
        samples[id] = (struct sample){id, length, length};
    }
    struct lengths lengths = {.samples = samples, .count = SAMPLE_COUNT};
    lengths_sort(&lengths);
    return lengths;
}

static void modes_are_found_where_they_are_and_a_long_tail_is_none(void **state)
{
    (void)state;
    struct sample samples[SAMPLE_COUNT];
    uint32_t modes[MOST_MODES];
    struct lengths lengths = draw_lengths(samples, (double[]){94, 94, 1022}, 0.15);
    assert_int_equal(lengths_find_modes(&lengths, modes), 2);
    assert_in_range(modes[0], 85, 104);
    assert_in_range(modes[1], 920, 1125);

    lengths = draw_lengths(samples, (double[]){20, 200, 2000}, 0.1);
    assert_int_equal(lengths_find_modes(&lengths, modes), 3);
    lengths = draw_lengths(samples, (double[]){300, 300, 300}, 1);
    assert_int_equal(lengths_find_modes(&lengths, modes), 1);
    lengths = draw_lengths(samples, (double[]){64, 64, 64}, 0);
    assert_int_equal(lengths_find_modes(&lengths, modes), 1);
}

static void a_few_steps_of_any_batch_have_the_mean_of_the_band(void **state)
{
    (void)state;
    struct sample samples[SAMPLE_COUNT];
    struct lengths lengths = draw_lengths(samples, (double[]){500, 500, 500}, 0.5);
    struct band band = band_create(&lengths, (struct band_request){.choice = BAND_TYPICAL}, 32);
    for (size_t batch = 1; batch <= 32; batch++) {
        double tokens = 0;
        for (size_t place = 0; place < 3 * batch; place++) {
            tokens += band_draw(&band, batch, place)->tokens;
        }
        assert_true(fabs(tokens / (3 * (double)batch) / band_mean_tokens(&band) - 1) < 0.01);
    }
    band_destroy(&band);
}

static void a_band_beside_all_the_data_takes_the_nearest(void **state)
{
    (void)state;
    struct sample samples[SAMPLE_COUNT];
    struct lengths lengths = draw_lengths(samples, (double[]){30, 60, 90}, 0);
    struct band below = band_create(&lengths, (struct band_request){BAND_GIVEN, 0, 5}, 1);
    struct band above = band_create(&lengths, (struct band_request){BAND_GIVEN, 500, 600}, 1);
    assert_true(below.is_widened && below.high == 30 && below.count == SAMPLE_COUNT / 3);
    assert_true(above.is_widened && above.low == 90 && above.count == SAMPLE_COUNT / 3);
    band_destroy(&below);
    band_destroy(&above);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modes_are_found_where_they_are_and_a_long_tail_is_none),
        cmocka_unit_test(a_few_steps_of_any_batch_have_the_mean_of_the_band),
        cmocka_unit_test(a_band_beside_all_the_data_takes_the_nearest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
