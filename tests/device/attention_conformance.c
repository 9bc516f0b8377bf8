/* Causal attention, as a decoder-only model has it. */
#include <string.h>

#include "device/rig_attention.h"
#include "device/rig_attention_case.h"

static const struct batch one_token = {"one token", {1, END}, 1, SCORES_PLAIN};
static const struct batch round_16 = {
    "lengths 0 15 1 0 0 16 17 2 33 0", {0, 15, 1, 0, 0, 16, 17, 2, 33, 0, END}, 1, SCORES_PLAIN};
static const struct batch round_64 = {"lengths 63 64 65", {63, 64, 65, END}, 1, SCORES_PLAIN};
static const struct batch round_128 = {
    "lengths 129 128 127", {129, 128, 127, END}, 1, SCORES_PLAIN};
static const struct batch round_192 = {
    "lengths 193 0 256 97", {193, 0, 256, 97, END}, 1, SCORES_PLAIN};
static const struct batch long_one = {"lengths 5 701 30", {5, 701, 30, END}, 1, SCORES_PLAIN};
static const struct batch many_short = {
    "lengths 1 7 0 3 8 2, 50 times", {1, 7, 0, 3, 8, 2, END}, 50, SCORES_PLAIN};
static const struct batch crowd = {"lengths 5 11, 260 times", {5, 11, END}, 260, SCORES_PLAIN};
static const struct batch large = {"large scores, lengths 150 9", {150, 9, END}, 1, SCORES_LARGE};
static const struct batch negative = {
    "negative scores, lengths 3 70", {3, 70, END}, 1, SCORES_NEGATIVE};
static const struct batch rising = {"rising scores, length 270", {270, END}, 1, SCORES_RISING};
static const struct batch lost = {
    "lengths 131 40 70, the second NaN", {131, 40, 70, END}, 1, SCORES_LOST};
static const struct batch stairs = {
    "lengths 63 449 257 1 385", {63, 449, 257, 1, 385, END}, 1, SCORES_PLAIN};
static const struct batch queue = {
    "lengths 130 5 0 64, 9 times", {130, 5, 0, 64, END}, 9, SCORES_PLAIN};

struct scenario {
    const struct batch *batch;
    size_t query_heads;
    size_t key_heads;
};

/* At each head size that every back end takes. */
static const struct scenario scenarios[] = {
    {&one_token, 1, 1}, {&one_token, 6, 2},  {&round_16, 2, 2},  {&round_16, 14, 2},
    {&round_64, 9, 3},  {&round_64, 7, 1},   {&round_128, 4, 2}, {&round_192, 1, 1},
    {&long_one, 2, 1},  {&many_short, 3, 1}, {&large, 2, 1},     {&negative, 2, 2},
    {&rising, 1, 1},    {&lost, 2, 1},
};

/* At others. */
static const struct scenario odd_scenarios[] = {{&round_16, 4, 2}, {&rising, 2, 1}};

static void check_scenario(struct rig *rig, enum pass pass, enum element_type type,
                           const struct scenario *scenario, size_t head_size, bool is_fused)
{
    check_attention(rig, pass,
                    &(struct attention_setting){
                        .shape = {type, scenario->query_heads, scenario->key_heads, head_size},
                        .batch = scenario->batch,
                        .is_fused = is_fused});
}

static void check_scenarios(struct rig *rig, enum pass pass, enum element_type type)
{
    const size_t sizes[] = {32, 64, 128};
    const size_t odd_sizes[] = {2, 22, 80, 256};
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        for (size_t index = 0; index < COUNT_OF(scenarios); index++) {
            check_scenario(rig, pass, type, &scenarios[index], sizes[size],
                           (index + size) % 2 == 0);
        }
    }
    for (size_t size = 0; size < COUNT_OF(odd_sizes); size++) {
        for (size_t index = 0; index < COUNT_OF(odd_scenarios); index++) {
            check_scenario(rig, pass, type, &odd_scenarios[index], odd_sizes[size], index == 0);
        }
    }
    trials_conclude(rig);
}

static void fp32_queries_attend_to_their_own_sequences_past(void **state)
{
    check_scenarios(*state, PASS_FORWARD, ELEMENT_FP32);
}

static void bf16_queries_attend_to_their_own_sequences_past(void **state)
{
    check_scenarios(*state, PASS_FORWARD, ELEMENT_BF16);
}

static void fp32_gradients_are_set_and_summed_over_each_group(void **state)
{
    check_scenarios(*state, PASS_BACKWARD, ELEMENT_FP32);
}

static void bf16_gradients_are_set_and_summed_over_each_group(void **state)
{
    check_scenarios(*state, PASS_BACKWARD, ELEMENT_BF16);
}

static void a_gpu_takes_more_heads_than_it_runs_abreast(void **state)
{
    trials_require_gpu(*state);
    const struct scenario scenario = {&crowd, 64, 32};
    check_scenario(*state, PASS_FORWARD, ELEMENT_BF16, &scenario, 32, true);
    check_scenario(*state, PASS_BACKWARD, ELEMENT_BF16, &scenario, 32, true);
    trials_conclude(*state);
}

/* On sm_90, sums of dQ pass from tile to tile, as do those of dK and dV where a long sequence's
 * group of heads is shared out. And a block takes one tile after another. */
static void a_gpu_takes_long_chains_of_tiles_and_more_tiles_than_blocks(void **state)
{
    trials_require_gpu(*state);
    const struct scenario large_ones[] = {{&stairs, 6, 1}, {&queue, 8, 8}};
    for (size_t index = 0; index < 2 * COUNT_OF(large_ones); index++) {
        size_t head_size = index % 2 == 0 ? 64 : 128;
        check_scenario(*state, PASS_FORWARD, ELEMENT_BF16, &large_ones[index / 2], head_size, true);
        check_scenario(*state, PASS_BACKWARD, ELEMENT_BF16, &large_ones[index / 2], head_size,
                       true);
    }
    trials_conclude(*state);
}

static void gradients_need_no_room_for_query_sums(void **state)
{
    for (size_t head_size = 64; head_size <= 128; head_size *= 2) {
        check_attention(*state, PASS_BACKWARD,
                        &(struct attention_setting){.shape = {ELEMENT_BF16, 2, 1, head_size},
                                                    .batch = &round_192,
                                                    .lacks_query_sums = true});
    }
    trials_conclude(*state);
}

static void a_head_size_without_a_kernel_is_refused_with_the_reason(void **state)
{
    struct rig *rig = *state;
    struct error error;
    struct attention_shape shape = {ELEMENT_BF16, 4, 2, 1027};
    assert_int_equal(rig->backend->attention->check(rig->device, &shape, &error),
                     STATUS_UNSUPPORTED);
    assert_contains(error.message, "1027");
}

enum {
    PROBE_LENGTH = 5,
    PROBE_SIZE = 4,
    PROBE_COUNT = PROBE_LENGTH * PROBE_SIZE,
};

struct probe {
    bool sees_ahead;
    size_t key_length;
    float dropout;
    double inputs[4][PROBE_COUNT]; /* queries, keys, values and the output's gradient */
    double results[RESULT_COUNT][PROBE_COUNT];
};

static double probe_loss(void *context)
{
    struct probe *probe = context;
    double errors[PROBE_COUNT] = {0};
    struct bounded_rows results[RESULT_COUNT];
    memset(probe->results, 0, sizeof probe->results);
    for (size_t index = 0; index < RESULT_COUNT; index++) {
        results[index] = (struct bounded_rows){probe->results[index], errors, PROBE_SIZE};
    }
    reference_attend(
        &(struct reference_attention){.type = ELEMENT_FP64,
                                      .length = PROBE_LENGTH,
                                      .key_length = probe->key_length,
                                      .sees_ahead = probe->sees_ahead,
                                      .dropout = {.device.probability = probe->dropout, .seed = 1},
                                      .head_size = PROBE_SIZE,
                                      .group_size = 1,
                                      .queries = {probe->inputs[0], PROBE_SIZE},
                                      .keys = {probe->inputs[1], PROBE_SIZE},
                                      .values = {probe->inputs[2], PROBE_SIZE},
                                      .output_gradient = {probe->inputs[3], PROBE_SIZE},
                                      .output = results[RESULT_OUTPUT],
                                      .log_sums = results[RESULT_LOG_SUMS],
                                      .query_gradient = results[RESULT_QUERY_GRADIENT],
                                      .key_gradient = results[RESULT_KEY_GRADIENT],
                                      .value_gradient = results[RESULT_VALUE_GRADIENT]});
    return dot(probe->results[RESULT_OUTPUT], probe->inputs[3], PROBE_COUNT);
}

static void check_probe(struct probe probe)
{
    for (size_t index = 0; index < COUNT_OF(probe.inputs); index++) {
        fill_irregular(probe.inputs[index], PROBE_COUNT, (double)index + 1);
    }
    probe_loss(&probe);
    struct probe first = probe;
    for (size_t index = 0; index < 3; index++) {
        assert_gradient(probe_loss, &probe, probe.inputs[index],
                        first.results[RESULT_QUERY_GRADIENT + index], PROBE_COUNT);
    }
}

TEST(the_references_gradients_match_finite_differences)
{
    check_probe((struct probe){.key_length = PROBE_LENGTH});
    check_probe((struct probe){.key_length = PROBE_LENGTH, .dropout = 0.3F});
    check_probe((struct probe){.sees_ahead = true, .key_length = 3, .dropout = 0.3F});
}

int run_attention_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_references_gradients_match_finite_differences),
        cmocka_unit_test_prestate(a_head_size_without_a_kernel_is_refused_with_the_reason, rig),
        cmocka_unit_test_prestate(bf16_queries_attend_to_their_own_sequences_past, rig),
        cmocka_unit_test_prestate(bf16_gradients_are_set_and_summed_over_each_group, rig),
        cmocka_unit_test_prestate(a_gpu_takes_long_chains_of_tiles_and_more_tiles_than_blocks, rig),
        cmocka_unit_test_prestate(gradients_need_no_room_for_query_sums, rig),
        cmocka_unit_test_prestate(fp32_queries_attend_to_their_own_sequences_past, rig),
        cmocka_unit_test_prestate(fp32_gradients_are_set_and_summed_over_each_group, rig),
        cmocka_unit_test_prestate(a_gpu_takes_more_heads_than_it_runs_abreast, rig),
    };
    return cmocka_run_group_tests_name("attention", tests, NULL, NULL);
}
