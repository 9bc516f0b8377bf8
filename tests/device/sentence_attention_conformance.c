/* Attention as an encoder-decoder has it: both ways, across two runs of tokens, with dropout, and
 * in fp16. */
#include "device/rig_attention_case.h"

static const struct batch sentences = {"lengths 1 60 17 0 33 16 2 48 31 5",
                                       {1, 60, 17, 0, 33, 16, 2, 48, 31, 5, END},
                                       1,
                                       SCORES_PLAIN};
static const struct batch sources = {
    "keys 23 1 60 0 32 47 15 9 33 4", {23, 1, 60, 0, 32, 47, 15, 9, 33, 4, END}, 1, SCORES_PLAIN};
static const struct batch phrases = {
    "lengths 3 1 9 6 12, 16 times", {3, 1, 9, 6, 12, END}, 16, SCORES_PLAIN};
static const struct batch phrase_sources = {
    "keys 5 8 2 13 1, 16 times", {5, 8, 2, 13, 1, END}, 16, SCORES_PLAIN};
static const struct batch steps = {
    "lengths 1 1 1 1 1 1, 6 times", {1, 1, 1, 1, 1, 1, END}, 6, SCORES_PLAIN};
static const struct batch caches = {
    "keys 1 2 17 60 33 64, 6 times", {1, 2, 17, 60, 33, 64, END}, 6, SCORES_PLAIN};
static const struct batch beams = {"lengths 4 4 0 5 1", {4, 4, 0, 5, 1, END}, 1, SCORES_PLAIN};
static const struct batch long_caches = {
    "keys 30 65 12 201 129", {30, 65, 12, 201, 129, END}, 1, SCORES_PLAIN};
static const struct batch gaps = {
    "lengths 0 5 70 0 0 3 0 200", {0, 5, 70, 0, 0, 3, 0, 200, END}, 1, SCORES_PLAIN};
static const struct batch key_gaps = {
    "keys 9 0 0 70 0 4 200 0", {9, 0, 0, 70, 0, 4, 200, 0, END}, 1, SCORES_PLAIN};
static const struct batch edges = {"lengths 63 64 65", {63, 64, 65, END}, 1, SCORES_PLAIN};
static const struct batch key_edges = {"keys 65 63 64", {65, 63, 64, END}, 1, SCORES_PLAIN};
static const struct batch paragraphs = {"lengths 200 129 3", {200, 129, 3, END}, 1, SCORES_PLAIN};
static const struct batch paragraph_sources = {
    "keys 70 260 97", {70, 260, 97, END}, 1, SCORES_PLAIN};
static const struct batch large = {"large scores, lengths 50 9", {50, 9, END}, 1, SCORES_LARGE};
static const struct batch negative = {
    "negative scores, lengths 3 70", {3, 70, END}, 1, SCORES_NEGATIVE};
static const struct batch rising = {"rising scores, lengths 5 40", {5, 40, END}, 1, SCORES_RISING};
static const struct batch faint = {"faint values, lengths 20 7", {20, 7, END}, 1, SCORES_FAINT};
static const struct batch pair_sources = {"keys 21 210", {21, 210, END}, 1, SCORES_PLAIN};
static const struct batch crowd = {"lengths 5 11, 260 times", {5, 11, END}, 260, SCORES_PLAIN};
static const struct batch crowd_sources = {"keys 9 4, 260 times", {9, 4, END}, 260, SCORES_PLAIN};
static const struct batch spoiled = {"lengths 7 40 3", {7, 40, 3, END}, 1, SCORES_PLAIN};
static const struct batch spoiled_sources = {"keys 9 20 5", {9, 20, 5, END}, 1, SCORES_PLAIN};
static const struct batch lone_source = {"keys 9 1 5", {9, 1, 5, END}, 1, SCORES_PLAIN};

static const struct batch short_gaps = {
    "lengths 0 5 18 0 0 3 32", {0, 5, 18, 0, 0, 3, 32, END}, 1, SCORES_PLAIN};
static const struct batch short_key_gaps = {
    "keys 9 0 0 20 0 4 17", {9, 0, 0, 20, 0, 4, 17, END}, 1, SCORES_PLAIN};
static const struct batch short_negative = {
    "negative scores, lengths 3 21", {3, 21, END}, 1, SCORES_NEGATIVE};

static const struct scenario {
    const struct batch *batch;
    const struct batch *key_batch;
    size_t query_heads;
    size_t key_heads;
    bool sees_ahead;
    float dropout;
} scenarios[] = {
    /* An encoder's. */
    {&sentences, NULL, 2, 2, true, 0},
    {&sentences, NULL, 3, 3, true, 0.1F},
    {&phrases, NULL, 2, 2, true, 0.3F},
    {&edges, NULL, 2, 1, true, 0},
    {&paragraphs, NULL, 1, 1, true, 0.3F},
    {&large, NULL, 1, 1, true, 0},
    {&negative, NULL, 1, 1, true, 0},
    {&short_negative, NULL, 1, 1, true, 0},
    {&faint, NULL, 2, 2, true, 0},
    /* A decoder's, to itself. */
    {&sentences, NULL, 2, 2, false, 0},
    {&sentences, NULL, 4, 2, false, 0.3F},
    {&paragraphs, NULL, 1, 1, false, 0},
    {&paragraphs, NULL, 1, 1, false, 0.1F},
    {&large, NULL, 1, 1, false, 0.1F},
    {&short_gaps, NULL, 2, 2, false, 0.3F},
    {&rising, NULL, 1, 1, false, 0},
    /* To the source, or to a cache. */
    {&sentences, &sources, 2, 2, true, 0},
    {&sentences, &sources, 4, 2, true, 0.3F},
    {&phrases, &phrase_sources, 2, 2, true, 0.1F},
    {&steps, &caches, 2, 2, true, 0},
    {&beams, &long_caches, 2, 2, true, 0},
    {&gaps, &key_gaps, 2, 2, true, 0},
    {&gaps, &key_gaps, 2, 1, true, 0.3F},
    {&short_gaps, &short_key_gaps, 2, 2, true, 0.3F},
    {&edges, &key_edges, 1, 1, true, 0.1F},
    {&paragraphs, &paragraph_sources, 2, 1, true, 0.1F},
    {&negative, &pair_sources, 1, 1, true, 0},
    {&rising, &pair_sources, 1, 1, true, 0.3F},
};

static struct attention_setting setting_for(const struct scenario *scenario, enum element_type type,
                                            size_t head_size)
{
    return (struct attention_setting){
        .shape = {type, scenario->query_heads, scenario->key_heads, head_size},
        .batch = scenario->batch,
        .key_batch = scenario->key_batch,
        .sees_ahead = scenario->sees_ahead,
        .dropout = scenario->dropout,
        .is_fused = true};
}

/* A GPU has other kernels for sequences that it is told are short. */
static void check_told_and_not(struct rig *rig, enum pass pass, struct attention_setting setting)
{
    bool is_short = string_equal(rig->backend->kind, "gpu") && setting.shape.type != ELEMENT_FP32 &&
                    setting.shape.query_heads == setting.shape.key_heads;
    check_attention(rig, pass, &setting);
    setting.tells_longest = true;
    if (is_short) {
        check_attention(rig, pass, &setting);
    }
}

/* A GPU has a kernel for each type and head size. The CPU's one serves them all, so there each
 * scenario takes each type and each size once. */
static void check_scenarios(struct rig *rig, enum pass pass)
{
    const size_t sizes[] = {32, 64, 128};
    bool is_gpu = string_equal(rig->backend->kind, "gpu");
    for (size_t index = 0; index < COUNT_OF(scenarios); index++) {
        for (size_t pair = 0; pair < 9; pair++) {
            struct attention_setting setting =
                setting_for(&scenarios[index], sublayer_types[pair / 3], sizes[pair % 3]);
            setting.is_fused = (index + pair) % 2 == 0;
            if (is_gpu || (index + pair / 3) % 3 == pair % 3) {
                check_told_and_not(rig, pass, setting);
            }
        }
    }
    const struct scenario odd = {&sentences, &sources, 4, 2, true, 0.3F};
    struct attention_setting setting = setting_for(&odd, ELEMENT_FP16, 22);
    check_attention(rig, pass, &setting);
    trials_conclude(rig);
}

static void queries_attend_to_the_keys_of_their_own_sentence(void **state)
{
    check_scenarios(*state, PASS_FORWARD);
}

static void gradients_pass_the_same_mask_and_are_zero_where_nothing_meets(void **state)
{
    check_scenarios(*state, PASS_BACKWARD);
}

static void fp16_passes_on_nans_infinities_and_overflows(void **state)
{
    const struct scenario kinds[] = {{&spoiled, NULL, 2, 2, false, 0},
                                     {&spoiled, NULL, 2, 2, true, 0},
                                     {&spoiled, &spoiled_sources, 2, 2, true, 0},
                                     {&spoiled, &lone_source, 2, 2, true, 0}};
    for (size_t index = 0; index < 3 * COUNT_OF(kinds); index++) {
        struct attention_setting setting =
            setting_for(&kinds[index / 3], ELEMENT_FP16, (size_t)32 << index % 3);
        int last =
            setting.key_batch == &lone_source ? SPOILER_LOUD_GRADIENTS : SPOILER_INFINITE_GRADIENT;
        for (int spoiler = SPOILER_NAN_QUERY; spoiler <= last; spoiler++) {
            setting.spoiler = (enum spoiler)spoiler;
            check_told_and_not(*state,
                               spoiler < SPOILER_INFINITE_GRADIENT ? PASS_FORWARD : PASS_BACKWARD,
                               setting);
        }
    }
    trials_conclude(*state);
}

static void a_gpu_takes_a_whole_batch_of_sentences(void **state)
{
    trials_require_gpu(*state);
    const struct scenario scenario = {&crowd, &crowd_sources, 8, 8, true, 0.1F};
    struct attention_setting setting = setting_for(&scenario, ELEMENT_FP16, 64);
    check_told_and_not(*state, PASS_FORWARD, setting);
    check_told_and_not(*state, PASS_BACKWARD, setting);
    trials_conclude(*state);
}

int run_sentence_attention_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(queries_attend_to_the_keys_of_their_own_sentence, rig),
        cmocka_unit_test_prestate(gradients_pass_the_same_mask_and_are_zero_where_nothing_meets,
                                  rig),
        cmocka_unit_test_prestate(fp16_passes_on_nans_infinities_and_overflows, rig),
        cmocka_unit_test_prestate(a_gpu_takes_a_whole_batch_of_sentences, rig),
    };
    return cmocka_run_group_tests_name("sentence_attention", tests, NULL, NULL);
}
