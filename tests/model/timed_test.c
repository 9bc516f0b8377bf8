/* The timeline, and the tables that feed it. A sleep can only run long, so times have floors. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "device/cpu/cpu.h"
#include "model/timed.h"
#include "support/testing.h"

#define PAUSE_S 0.002

static int open_compute(void **state)
{
    struct error error;
    struct device *device = NULL;
    struct compute *compute = memory_allocate(1, sizeof *compute);
    assert_ok(device_open(cpu_backend(), &(struct device_request){0}, &device, &error));
    assert_ok(compute_open(compute, device, PRECISION_FP32, &error));
    *state = compute;
    return 0;
}

static int close_compute(void **state)
{
    struct compute *compute = *state;
    struct device *device = compute->device;
    compute_close(compute);
    device_close(device);
    free(compute);
    return 0;
}

static void gaps_are_measured_and_the_one_before_a_feed_is_a_wait_for_data(void **state)
{
    struct compute *compute = *state;
    struct timeline timeline = {0};
    struct error error;
    char bytes[2] = {0};
    assert_ok(timeline_start(&timeline, compute->stream, "step", &error));
    timeline_begin(compute->stream, (struct activity){.name = "outer"});
    assert_ok(compute_copy(compute, bytes, bytes + 1, 1, &error));
    clock_sleep_s(PAUSE_S);
    timeline_end(compute->stream);
    clock_sleep_s(2 * PAUSE_S);
    assert_ok(compute_copy(compute, bytes, bytes + 1, 1, &error));
    clock_sleep_s(3 * PAUSE_S);
    assert_ok(compute_feed(compute, bytes, bytes + 1, 1, &error));
    clock_sleep_s(4 * PAUSE_S);
    assert_ok(timeline_stop(&timeline, &error));
    assert_ok(compute_copy(compute, bytes, bytes + 1, 1, &error));

    assert_int_equal(timeline.span_count, 3);
    assert_string_equal(timeline.spans[0].activity.name, "outer");
    assert_true(timeline.spans[0].duration_s >= PAUSE_S);
    assert_true(timeline.spans[1].gap_s >= 2 * PAUSE_S && !timeline.spans[1].awaits_data);
    assert_true(timeline.spans[2].gap_s >= 3 * PAUSE_S && timeline.spans[2].awaits_data);
    assert_true(timeline.last_gap_s >= 4 * PAUSE_S);
    timeline_destroy(&timeline);
}

/* A table is nothing but pointers to functions. */
static size_t count_unchanged(const void *table, const void *original, size_t size_bytes)
{
    size_t count = 0;
    for (size_t offset = 0; offset < size_bytes; offset += sizeof(void (*)(void))) {
        count += memcmp((const char *)table + offset, (const char *)original + offset,
                        sizeof(void (*)(void))) == 0;
    }
    return count;
}

#define UNCHANGED(compute, family)                                                                 \
    count_unchanged((compute)->family, (compute)->device->backend->family,                         \
                    sizeof *(compute)->family)

/* One that is not would pass for idle time. Give it a row in model/timed.c. */
static void every_operation_is_timed_but_those_that_only_check_a_shape(void **state)
{
    struct compute *compute = *state;
    timed_tables_install(compute);
    assert_int_equal(UNCHANGED(compute, tensor), 0);
    assert_int_equal(UNCHANGED(compute, layer), 1);
    assert_int_equal(UNCHANGED(compute, sublayer), 0);
    assert_int_equal(UNCHANGED(compute, attention), 1);
    assert_int_equal(UNCHANGED(compute, optimizer), 0);
    assert_int_equal(UNCHANGED(compute, inference), 1);
    timed_tables_remove(compute);
    assert_ptr_equal(compute->layer, compute->device->backend->layer);
}

static void a_list_of_operators_leaves_the_others_plain(void **state)
{
    struct compute *compute = *state;
    struct error error;
    assert_ok(fusion_apply(compute, "none", &error));
    assert_int_equal(UNCHANGED(compute, layer), 1);
    assert_ok(fusion_apply(compute, "norm+adamw,swiglu", &error));
    assert_int_equal(UNCHANGED(compute, layer), 1 + 4);
    assert_int_equal(UNCHANGED(compute, optimizer), 2);
    assert_ok(fusion_apply(compute, "no-adamw", &error));
    assert_int_equal(UNCHANGED(compute, layer), 1 + 7);
    assert_int_equal(UNCHANGED(compute, optimizer), 1);
}

#define WITH_COMPUTE(test) cmocka_unit_test_setup_teardown(test, open_compute, close_compute)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_COMPUTE(gaps_are_measured_and_the_one_before_a_feed_is_a_wait_for_data),
        WITH_COMPUTE(every_operation_is_timed_but_those_that_only_check_a_shape),
        WITH_COMPUTE(a_list_of_operators_leaves_the_others_plain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
