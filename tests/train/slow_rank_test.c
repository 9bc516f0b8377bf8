#include "support/testing.h"

#include <stdio.h>

#include "result/judge.h"
#include "train/rank_report.h"

enum {
    RANK_COUNT = 3,
};

/* Every rank's steps take 20 s in all, and they differ only in how much of that is waiting. */
TEST(the_rank_that_waits_least_is_named_as_slow)
{
    static const double exposed_s[RANK_COUNT] = {8, 1, 9};
    struct error error;
    struct post posts[RANK_COUNT] = {0};
    struct rank_figures figures[RANK_COUNT];
    struct record *record = record_create();
    record_add_subject(record, &(struct subject){JOB_SUBJECT, "job", NULL, NULL});
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        snprintf(posts[rank].subject, sizeof posts[rank].subject, "node1/cpu%d", rank);
        record_add_subject(record, &(struct subject){posts[rank].subject, "cpu", NULL, NULL});
        figures[rank] = (struct rank_figures){.step_count = 10, .duration_s = 20};
        figures[rank].traffic.host_s = 1.5;
        figures[rank].traffic.flows[AXIS_REPLICA][COLLECTIVE_ALL_REDUCE] =
            (struct flow){10, 1e6, 12, exposed_s[rank]};
    }
    rank_report(figures, &(struct roster){.posts = posts, .count = RANK_COUNT}, record);

    struct spec *spec = NULL;
    assert_ok(spec_load(NULL, &spec, &error));
    record_judge(record, spec, scratch_folder().text);
    assert_int_equal(record->gate_count, RANK_COUNT);
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        assert_string_equal(record->gates[rank].subject, posts[rank].subject);
        assert_int_equal(record->gates[rank].verdict, rank == 1 ? VERDICT_WARN : VERDICT_PASS);
    }
    assert_near(record->gates[1].value, 75, 1e-9); /* 17.5 s, against 10.5 and 9.5 */
    spec_destroy(spec);
    record_destroy(record);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rank_that_waits_least_is_named_as_slow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
