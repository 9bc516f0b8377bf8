/* Each of the scheduler's rules, on a case that is small enough to work by hand. */
#include "support/testing.h"

#include "sched/scheduler.h"

/* Blocks are of four tokens. */
static struct scheduler *create(size_t block_count, size_t most_sequences, size_t most_step_tokens)
{
    return scheduler_create(
        &(struct scheduler_settings){4, block_count, most_sequences, most_step_tokens});
}

/* Each character of `hashes` is a block's. */
static struct sequence *add(struct scheduler *scheduler, const char *name, size_t prompt_length,
                            size_t output_length, const char *hashes)
{
    struct scheduler_request request = {prompt_length, prompt_length + output_length,
                                        .owner = (void *)name};
    struct sequence *sequence = scheduler_add(scheduler, &request);
    for (; *hashes != '\0'; hashes++) {
        scheduler_add_hashes(scheduler, sequence, &(uint64_t){(uint64_t)*hashes}, 1);
    }
    return sequence;
}

/* "a4-9" is sequence a's tokens from 4 up to 9. A plus marks a new token, and a stop the last. */
static const struct plan *assert_plan(struct scheduler *scheduler, const char *expected)
{
    const struct plan *plan = scheduler_plan(scheduler);
    struct text shares = {0};
    for (size_t index = 0; plan != NULL && index < plan->share_count; index++) {
        const struct share *share = &plan->shares[index];
        const char *mark = share->yields ? "+" : "";
        text_separate(&shares, " ");
        text_format(&shares, "%s%zu-%zu%s", (const char *)share->owner, share->first,
                    share->first + share->token_count, share->ends ? "." : mark);
    }
    assert_string_equal(text_string(&shares), expected);
    text_destroy(&shares);
    return plan;
}

/* Bars part the steps. Nothing may be left after them. */
static void assert_steps(struct scheduler *scheduler, const char *expected)
{
    struct strings steps = {0};
    strings_split(&steps, expected, "|");
    for (size_t index = 0; index < steps.count; index++) {
        assert_plan(scheduler, steps.items[index]);
        scheduler_commit(scheduler);
    }
    strings_destroy(&steps);
    assert_plan(scheduler, "");
    assert_int_equal(scheduler_counts(scheduler).used_blocks, 0);
}

TEST(a_long_prompt_is_taken_in_chunks_behind_the_decodes)
{
    struct scheduler *scheduler = create(20, 4, 6);
    add(scheduler, "a", 2, 4, "");
    add(scheduler, "b", 13, 2, "");
    add(scheduler, "c", 3, 1, "");
    assert_steps(scheduler, "a0-2+ b0-4 | a2-3+ b4-9 | a3-4+ b9-13+ c0-1 | a4-5. b13-14. c1-3.");
    scheduler_destroy(scheduler);
}

TEST(no_more_run_at_once_than_the_limit)
{
    struct scheduler *scheduler = create(20, 2, 100);
    add(scheduler, "a", 1, 1, "");
    add(scheduler, "b", 1, 2, "");
    add(scheduler, "c", 1, 1, "");
    assert_steps(scheduler, "a0-1. b0-1+ | b1-2. c0-1.");
    scheduler_destroy(scheduler);
}

TEST(a_prompt_waits_until_all_of_it_fits_and_none_overtakes_it)
{
    struct scheduler *scheduler = create(4, 4, 8);
    add(scheduler, "a", 5, 2, "");
    add(scheduler, "b", 9, 1, "");
    add(scheduler, "c", 1, 1, "");
    assert_steps(scheduler, "a0-5+ | a5-6. | b0-8 | b8-9. c0-1.");
    scheduler_destroy(scheduler);
}

TEST(a_hit_is_whole_blocks_even_of_the_same_step_and_leaves_a_token)
{
    struct scheduler *scheduler = create(20, 4, 100);
    add(scheduler, "a", 9, 1, "xy");
    add(scheduler, "b", 9, 1, "xy");
    add(scheduler, "c", 8, 1, "xy");
    add(scheduler, "d", 9, 1, "zy");
    assert_steps(scheduler, "a0-9. b8-9. c4-8. d0-9.");
    assert_int_equal(scheduler_counts(scheduler).prompt_tokens, 35);
    assert_int_equal(scheduler_counts(scheduler).cached_tokens, 12);

    scheduler_forget(scheduler);
    add(scheduler, "e", 9, 1, "xy");
    assert_steps(scheduler, "e0-9.");
    scheduler_destroy(scheduler);
}

TEST(a_prefix_is_evicted_from_its_end)
{
    struct scheduler *scheduler = create(4, 4, 100);
    add(scheduler, "a", 12, 1, "xyz");
    assert_steps(scheduler, "a0-12.");
    add(scheduler, "b", 8, 1, "");
    assert_steps(scheduler, "b0-8.");
    add(scheduler, "c", 13, 1, "xyz");
    assert_steps(scheduler, "c8-13.");
    scheduler_destroy(scheduler);
}

TEST(the_youngest_is_preempted_keeps_its_output_and_hits_its_own_blocks)
{
    struct scheduler *scheduler = create(4, 4, 100);
    add(scheduler, "a", 8, 3, "");
    add(scheduler, "b", 8, 2, "xy");
    add(scheduler, "c", 1, 1, "");
    assert_steps(scheduler, "a0-8+ b0-8+ | a8-9+ | a9-10. | b4-9. c0-1.");
    assert_int_equal(scheduler_counts(scheduler).preemptions, 1);
    assert_int_equal(scheduler_counts(scheduler).cached_tokens, 0);
    scheduler_destroy(scheduler);
}

/* b would fit again at once, on a's copies of its blocks. */
TEST(nobody_is_admitted_in_a_step_that_preempts)
{
    struct scheduler *scheduler = create(4, 4, 100);
    struct sequence *first = add(scheduler, "a", 8, 4, "");
    add(scheduler, "b", 8, 2, "xy");
    assert_plan(scheduler, "a0-8+ b0-8+");
    scheduler_commit(scheduler);
    scheduler_add_hashes(scheduler, first, (uint64_t[]){'x', 'y'}, 2);
    assert_steps(scheduler, "a8-9+ | a9-10+ b8-9. | a10-11.");
    scheduler_destroy(scheduler);
}

TEST(a_refused_prompt_is_admitted_once_a_running_one_has_filled_its_prefix)
{
    struct scheduler *scheduler = create(3, 4, 100);
    struct sequence *first = add(scheduler, "a", 7, 3, "x");
    add(scheduler, "b", 9, 1, "xy");
    assert_plan(scheduler, "a0-7+");
    scheduler_commit(scheduler);
    scheduler_add_hashes(scheduler, first, &(uint64_t){'y'}, 1);
    assert_steps(scheduler, "a7-8+ b8-9. | a8-9.");
    scheduler_destroy(scheduler);
}

TEST(a_second_plan_follows_at_once_but_not_past_the_end)
{
    struct scheduler *scheduler = create(20, 4, 100);
    add(scheduler, "a", 3, 1, "");
    struct sequence *second = add(scheduler, "b", 3, 9, "");
    assert_plan(scheduler, "a0-3. b0-3+");
    const struct plan *ahead = assert_plan(scheduler, "b3-4+");
    assert_plan(scheduler, "");
    scheduler_cancel(scheduler, second);
    assert_null(ahead->shares[0].owner);
    assert_int_equal(scheduler_counts(scheduler).used_blocks, 1);
    scheduler_commit(scheduler);
    scheduler_commit(scheduler);
    assert_steps(scheduler, "");
    scheduler_destroy(scheduler);
}

TEST(a_prefilled_prompt_takes_its_blocks_and_computes_only_its_last_token)
{
    struct scheduler *scheduler = create(20, 4, 2);
    scheduler_add(scheduler, &(struct scheduler_request){10, 12, "a", .is_prefilled = true});
    assert_plan(scheduler, "a9-10+");
    assert_int_equal(scheduler_counts(scheduler).used_blocks, 3);
    scheduler_destroy(scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_prompt_is_taken_in_chunks_behind_the_decodes),
        cmocka_unit_test(no_more_run_at_once_than_the_limit),
        cmocka_unit_test(a_prompt_waits_until_all_of_it_fits_and_none_overtakes_it),
        cmocka_unit_test(a_hit_is_whole_blocks_even_of_the_same_step_and_leaves_a_token),
        cmocka_unit_test(a_prefix_is_evicted_from_its_end),
        cmocka_unit_test(the_youngest_is_preempted_keeps_its_output_and_hits_its_own_blocks),
        cmocka_unit_test(nobody_is_admitted_in_a_step_that_preempts),
        cmocka_unit_test(a_refused_prompt_is_admitted_once_a_running_one_has_filled_its_prefix),
        cmocka_unit_test(a_second_plan_follows_at_once_but_not_past_the_end),
        cmocka_unit_test(a_prefilled_prompt_takes_its_blocks_and_computes_only_its_last_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
