#include "support/testing.h"

#include <math.h>

#include "comm/mishap.h"

enum {
    RANK_COUNT = 4,
};

/* At the time 1000, every rank has just been heard, and has not moved for 700 s. */
struct scene {
    struct vitals ranks[RANK_COUNT];
    struct moment moment;
};

static struct scene scene_of(struct pulse pulse)
{
    struct scene scene = {.moment = {1000, 600, NAN}};
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        scene.ranks[rank] = (struct vitals){rank < 2 ? "a" : "b", pulse, 1000, 300, 0};
    }
    return scene;
}

static bool is_sound(const struct scene *scene)
{
    struct mishap mishap;
    return !mishap_find(scene->ranks, RANK_COUNT, scene->moment, &mishap);
}

static void assert_mishap(const struct scene *scene, enum mishap_kind kind, const char *start)
{
    struct mishap mishap;
    assert_true(mishap_find(scene->ranks, RANK_COUNT, scene->moment, &mishap));
    assert_int_equal(mishap.kind, kind);
    assert_contains(mishap.reason.message, start);
    assert_true(string_starts_with(mishap.reason.message, start));
}

TEST(ranks_that_all_work_for_long_are_left_alone)
{
    struct scene scene = scene_of((struct pulse){.host_calls = 5});
    assert_true(is_sound(&scene));
}

TEST(the_rank_that_the_others_wait_for_has_hung)
{
    struct scene scene = scene_of((struct pulse){.is_inside = true, .latest = "all_reduce"});
    scene.ranks[2].pulse.is_inside = false;
    assert_mishap(&scene, MISHAP_HUNG, "rank 2 on b: hung");
    scene.ranks[0].moved_s = 500;
    assert_true(is_sound(&scene));
}

TEST(among_gpus_it_is_the_one_that_has_enqueued_least)
{
    struct scene scene = scene_of((struct pulse){.device_calls = 9, .has_enqueued = true});
    assert_mishap(&scene, MISHAP_HUNG, "every rank has waited 600 s");
    scene.ranks[1].pulse.device_calls = 8;
    assert_mishap(&scene, MISHAP_HUNG, "rank 1 on a: hung");
}

TEST(a_rank_that_froze_during_a_wait_is_named_and_not_the_link)
{
    struct scene scene = scene_of((struct pulse){.is_inside = true});
    scene.moment.timeout_s = 30;
    scene.ranks[1].heard_s = 971;
    assert_mishap(&scene, MISHAP_SILENT, "rank 1 on a: died, froze");
}

TEST(the_ranks_of_a_lost_node_are_named_together)
{
    struct scene scene = scene_of((struct pulse){0});
    scene.ranks[2].heard_s = 940.1;
    scene.ranks[3].heard_s = 940.1;
    assert_true(is_sound(&scene));
    scene.ranks[3].heard_s = 939.9;
    assert_mishap(&scene, MISHAP_SILENT, "rank 2 on b, rank 3 on b: died");
}

TEST(a_signal_condemns_only_a_rank_that_was_silent_before_it)
{
    struct scene scene = scene_of((struct pulse){0});
    scene.moment.signalled_s = 990;
    scene.ranks[1].heard_s = 990;
    assert_true(is_sound(&scene));
    scene.ranks[1].heard_s = 989;
    assert_mishap(&scene, MISHAP_SILENT, "rank 1 on a: died");
}

TEST(the_first_failure_ends_the_job_unless_a_dead_rank_caused_it)
{
    struct scene scene = scene_of((struct pulse){0});
    scene.ranks[3].pulse = (struct pulse){.status = STATUS_DEVICE, .failure = {"ECC error"}};
    scene.ranks[3].failed_s = 999;
    assert_true(is_sound(&scene));
    scene.ranks[0].pulse = (struct pulse){.status = STATUS_DEVICE, .failure = {"NCCL failed"}};
    scene.ranks[0].failed_s = 994.5;
    scene.ranks[3].failed_s = 994;
    assert_mishap(&scene, MISHAP_FAILED, "rank 3 on b: ECC error");
    scene.ranks[1].heard_s = 994;
    assert_mishap(&scene, MISHAP_SILENT, "rank 1 on a: died");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_that_all_work_for_long_are_left_alone),
        cmocka_unit_test(the_rank_that_the_others_wait_for_has_hung),
        cmocka_unit_test(among_gpus_it_is_the_one_that_has_enqueued_least),
        cmocka_unit_test(a_rank_that_froze_during_a_wait_is_named_and_not_the_link),
        cmocka_unit_test(the_ranks_of_a_lost_node_are_named_together),
        cmocka_unit_test(a_signal_condemns_only_a_rank_that_was_silent_before_it),
        cmocka_unit_test(the_first_failure_ends_the_job_unless_a_dead_rank_caused_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
