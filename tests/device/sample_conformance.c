/* Sampling, against a reference that sorts. */
#include <math.h>
#include <stdlib.h>

#include "device/rig_trial.h"

DEFINE_LAUNCH(inference, sample)
DEFINE_LAUNCH(inference, feed)

enum {
    BANNED_PER_ROW = 3,
    TOKEN_WORDS = sizeof(struct sampled_token) / sizeof(float),
};

enum row_kind {
    ROW_PLAIN,
    ROW_FLAT,       /* so that the limits keep thousands */
    ROW_FEW_VALUES, /* so that ties cross the limits; both zeros are among them */
    ROW_FAR_BELOW_ZERO,
    ROW_MOSTLY_MASKED,
    ROW_CLUSTERED, /* the best are 8192 apart, where one thread of a GPU meets them all */
    ROW_NANS,
    ROW_KIND_COUNT,
};

static const struct sample_rule rules[] = {
    {.temperature = 1, .top_p = 1, .alternative_count = SAMPLE_MOST_ALTERNATIVES},
    {.temperature = 0.6F, .top_k = 20, .top_p = 0.8F},
    {.temperature = 1.5F, .top_p = 0.3F, .banned_count = 1},
    {.temperature = 0},
    {.temperature = 4, .top_k = 3, .top_p = 1, .banned_count = BANNED_PER_ROW},
    {.temperature = 0, .top_p = 1, .alternative_count = 5, .banned_count = 2},
    {.temperature = 2, .top_k = 1, .top_p = 1},
    {.temperature = 0.01F, .top_p = 0.95F, .alternative_count = 1},
    {.temperature = 3, .top_k = 5000, .top_p = 0.5F},
    {.temperature = 1, .top_p = 0},
    {.temperature = 0.8F, .top_p = 1},
    {.temperature = 5, .top_p = 1},
};

static double draw_logit(struct trial *trial, enum row_kind kind, size_t column)
{
    double random = trial_random(trial);
    switch (kind) {
    case ROW_FLAT:
        return 0.3 * random;
    case ROW_FEW_VALUES:
        return rint(random / 4);
    case ROW_FAR_BELOW_ZERO:
        return 3 * random - 150;
    case ROW_MOSTLY_MASKED:
        return column < 5 ? random : -INFINITY;
    case ROW_CLUSTERED:
        return column % 8192 < 2 ? 9 + random : random;
    case ROW_NANS:
        return column % 3 == 2 && column > 4 ? copysign(NAN, random) : random;
    default:
        return 3 * random;
    }
}

struct ranked {
    double logit;
    int32_t id;
};

static int likelier_first(const void *left, const void *right)
{
    const struct ranked *first = left;
    const struct ranked *second = right;
    if (first->logit != second->logit) {
        return first->logit < second->logit ? 1 : -1;
    }
    return first->id - second->id;
}

/* How many of the tokens stay under a top-p of `share`. */
static size_t count_staying(const struct ranked *tokens, size_t count, double temperature,
                            double share)
{
    double total = 0;
    for (size_t place = 0; place < count; place++) {
        total += exp((tokens[place].logit - tokens[0].logit) / temperature);
    }
    double likelier = 0;
    for (size_t place = 0; place < count; place++) {
        if (place > 0 && tokens[place].logit < tokens[place - 1].logit &&
            likelier >= share * total) {
            return place;
        }
        likelier += exp((tokens[place].logit - tokens[0].logit) / temperature);
    }
    return count;
}

/* The place of the draw among the first `count`, or SIZE_MAX if rounding could decide it. */
static size_t find_winner(const struct ranked *tokens, size_t count, const struct sample_rule *rule)
{
    size_t winner = 0;
    double best = -INFINITY;
    double second = -INFINITY;
    for (size_t place = 0; place < count; place++) {
        double uniform =
            sample_uniform(random_word(rule->seed, rule->position), (uint32_t)tokens[place].id);
        double score =
            (tokens[place].logit - tokens[0].logit) / rule->temperature - log(-log1p(-uniform));
        second = fmax(second, fmin(best, score));
        winner = score > best ? place : winner;
        best = fmax(best, score);
    }
    const double largest_score = 32; /* in size, of one that can win */
    return best - second > 2 * exp_error(largest_score) ? winner : SIZE_MAX;
}

static size_t reference_draw(const struct ranked *tokens, size_t count,
                             const struct sample_rule *rule)
{
    if (rule->temperature == 0 || rule->top_k == 1) {
        return 0;
    }
    size_t top_k = (size_t)rule->top_k;
    while (top_k > 0 && top_k < count && tokens[count - 1].logit < tokens[top_k - 1].logit) {
        count--;
    }
    if (rule->top_p == 1) {
        return find_winner(tokens, count, rule);
    }
    double doubt = 2 * (sum_error(count) + exp_error(32));
    size_t fewest = count_staying(tokens, count, rule->temperature, rule->top_p * (1 - doubt));
    size_t most = count_staying(tokens, count, rule->temperature, rule->top_p * (1 + doubt));
    size_t winner = find_winner(tokens, most, rule);
    return winner < fewest ? winner : SIZE_MAX;
}

struct sample_case {
    struct trial trial;
    struct sample_rule *rules;
    int32_t *banned_ids;
    struct ranked *ranked;
    struct matrix *logits;
    struct matrix *tokens;
    struct matrix *alternatives;
    size_t undecided_count;
};

/* A sampled_token is held as two floats: an id has the bits of a subnormal. */
static double id_as_float(int32_t id)
{
    return ldexp(id, -149);
}

/* The errors are those of a loss in cross_entropy_conformance.c. */
static void expect_token(struct matrix *matrix, size_t row, size_t place, struct ranked token,
                         double log_sum, size_t width)
{
    double error = sum_error(width) + exp_error(2 * (fabs(log_sum) + log((double)width))) +
                   2 * ROUNDING * fabs(token.logit);
    matrix_expect(matrix, row, place * TOKEN_WORDS, id_as_float(token.id), 0);
    matrix_expect(matrix, row, place * TOKEN_WORDS + 1, token.logit - log_sum,
                  isfinite(error) ? error : 0);
}

/* Sorts the row, and returns the log of its softmax's sum. */
static double rank_row(struct sample_case *test, size_t row)
{
    double sum = 0;
    for (size_t id = 0; id < test->logits->columns; id++) {
        double logit = matrix_row(test->logits, row)[id];
        test->ranked[id] = (struct ranked){isnan(logit) ? -INFINITY : logit, (int32_t)id};
        sum += exp(logit);
    }
    qsort(test->ranked, test->logits->columns, sizeof *test->ranked, likelier_first);
    return log(sum);
}

/* The ids that a row bans are its likeliest. */
static void expect_row(struct sample_case *test, size_t row)
{
    size_t width = test->logits->columns;
    const struct sample_rule *rule = &test->rules[row];
    double log_sum = rank_row(test, row);
    for (size_t place = 0; place < (size_t)rule->alternative_count; place++) {
        expect_token(test->alternatives, row, place, test->ranked[place], log_sum, width);
    }
    for (int32_t place = 0; place < rule->banned_count; place++) {
        test->banned_ids[rule->first_banned + place] = test->ranked[place].id;
        matrix_expect(test->logits, row, (size_t)test->ranked[place].id, -INFINITY, 0);
    }
    const struct ranked *allowed = test->ranked + rule->banned_count;
    size_t winner = reference_draw(allowed, width - (size_t)rule->banned_count, rule);
    if (winner == SIZE_MAX) {
        matrix_allow_anything(test->tokens, row);
        test->undecided_count++;
    } else {
        expect_token(test->tokens, row, 0, allowed[winner], log_sum, width);
    }
}

static void make_row(struct sample_case *test, size_t row, size_t form)
{
    size_t width = test->logits->columns;
    struct sample_rule *rule = &test->rules[row];
    *rule = rules[form % COUNT_OF(rules)];
    rule->first_banned = (int32_t)(row * BANNED_PER_ROW);
    rule->seed = UINT64_MAX - trial_pick(&test->trial, 1000);
    rule->position = trial_pick(&test->trial, 1000);
    if ((size_t)rule->alternative_count > width) {
        rule->alternative_count = (int32_t)width;
    }
    for (size_t column = 0; column < width; column++) {
        matrix_set(test->logits, row, column,
                   draw_logit(&test->trial, (enum row_kind)(form % ROW_KIND_COUNT), column));
    }
}

static void check_sample(struct rig *rig, enum element_type type, struct extent extent)
{
    struct sample_case test = {0};
    struct trial *trial = &test.trial;
    if (!trial_begin(trial, rig, "sample %s, %zu rows of %zu", type_name(type), extent.rows,
                     extent.width)) {
        return;
    }
    test.rules = memory_allocate(extent.rows, sizeof *test.rules);
    test.banned_ids = memory_allocate(extent.rows * BANNED_PER_ROW, sizeof *test.banned_ids);
    test.ranked = memory_allocate(extent.width, sizeof *test.ranked);
    test.logits = matrix_create(trial, "logits", type, extent.rows, extent.width);
    test.tokens = matrix_create(trial, "tokens", ELEMENT_FP32, extent.rows, TOKEN_WORDS);
    test.alternatives = matrix_create(trial, "alternatives", ELEMENT_FP32, extent.rows,
                                      (size_t)SAMPLE_MOST_ALTERNATIVES * TOKEN_WORDS);
    size_t first_form = trial_pick(trial, COUNT_OF(rules) * ROW_KIND_COUNT);
    for (size_t row = 0; row < extent.rows; row++) {
        make_row(&test, row, first_form + row);
        expect_row(&test, row);
    }
    assert_true(test.undecided_count <= 1 + extent.rows / 100);
    struct matrix *rule_words = matrix_create(trial, "rules", ELEMENT_INT32, extent.rows,
                                              sizeof *test.rules / sizeof(int32_t));
    struct matrix *banned =
        matrix_create(trial, "bans", ELEMENT_INT32, extent.rows, BANNED_PER_ROW);
    matrix_set_bytes(rule_words, test.rules);
    matrix_set_bytes(banned, test.banned_ids);
    free(test.rules);
    free(test.banned_ids);
    free(test.ranked);
    trial_run(trial, launch_sample,
              &(struct sample_args){type, extent.rows, extent.width, test.logits->device,
                                    rule_words->device, banned->device, test.tokens->device,
                                    test.alternatives->device});
}

static void each_row_draws_by_its_own_rule(void **state)
{
    static const struct extent extents[] = {
        {84, 5}, {840, 100}, {168, 264}, {84, 1001}, {42, 8200}, {24, 12301}, {12, 151936},
    };
    for (size_t index = 0; index < COUNT_OF(extents) * COUNT_OF(sublayer_types); index++) {
        check_sample(*state, sublayer_types[index % COUNT_OF(sublayer_types)],
                     extents[index / COUNT_OF(sublayer_types)]);
    }
    trials_conclude(*state);
}

enum {
    DRAW_COUNT = 20000,
    OUTCOME_COUNT = 6,
};

/* Draws from the same logits at one position after another, for a few neighbouring seeds. */
static void count_draws(struct rig *rig, const double *probabilities, struct sample_rule rule,
                        double *counts)
{
    struct buffer logits = buffer_create(rig, sizeof(float[DRAW_COUNT][OUTCOME_COUNT]));
    struct buffer row_rules = buffer_create(rig, DRAW_COUNT * sizeof rule);
    struct buffer tokens = buffer_create(rig, DRAW_COUNT * sizeof(struct sampled_token));
    for (size_t row = 0; row < DRAW_COUNT; row++) {
        for (size_t id = 0; id < OUTCOME_COUNT; id++) {
            ((float *)logits.host)[row * OUTCOME_COUNT + id] =
                (float)(rule.temperature * log(probabilities[id]));
        }
        rule.seed = row % 8;
        rule.position = row / 8;
        ((struct sample_rule *)row_rules.host)[row] = rule;
    }
    buffer_upload(rig, &logits);
    buffer_upload(rig, &row_rules);
    struct error error;
    struct sample_args args = {ELEMENT_FP32,  DRAW_COUNT,       OUTCOME_COUNT,
                               logits.device, row_rules.device, .tokens = tokens.device};
    assert_int_equal(launch_sample(rig->stream, &args, &error), STATUS_OK);
    buffer_download(rig, &tokens);
    for (size_t row = 0; row < DRAW_COUNT; row++) {
        int32_t id = ((struct sampled_token *)tokens.host)[row].id;
        assert_in_range(id, 0, OUTCOME_COUNT - 1);
        counts[id]++;
    }
    buffer_destroy(rig, &logits);
    buffer_destroy(rig, &row_rules);
    buffer_destroy(rig, &tokens);
}

static void draws_come_as_often_as_their_probabilities(void **state)
{
    static const double probabilities[OUTCOME_COUNT] = {0.1, 0.4, 0.01, 0.3, 0.04, 0.15};
    static const struct {
        struct sample_rule rule;
        double shares[OUTCOME_COUNT];
    } cases[] = {
        {{.temperature = 0.7F, .top_p = 1}, {0.1, 0.4, 0.01, 0.3, 0.04, 0.15}},
        {{.temperature = 1, .top_p = 0.8F}, {0, 0.4 / 0.85, 0, 0.3 / 0.85, 0, 0.15 / 0.85}},
        {{.temperature = 2, .top_k = 3, .top_p = 0.8F}, {0, 0.4 / 0.7, 0, 0.3 / 0.7, 0, 0}},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        double counts[OUTCOME_COUNT] = {0};
        count_draws(*state, probabilities, cases[index].rule, counts);
        for (size_t id = 0; id < OUTCOME_COUNT; id++) {
            double share = cases[index].shares[id];
            double deviation = sqrt(DRAW_COUNT * share * (1 - share));
            assert_true(fabs(counts[id] - DRAW_COUNT * share) <= 4 * deviation);
        }
    }
}

static void sampled_tokens_replace_the_ids_that_name_them(void **state)
{
    const size_t count = 1000;
    struct trial trial;
    if (trial_begin(&trial, *state, "feed")) {
        struct matrix *ids = matrix_create(&trial, "ids", ELEMENT_INT32, count, 1);
        struct matrix *tokens = matrix_create(&trial, "tokens", ELEMENT_INT32, count, TOKEN_WORDS);
        for (size_t row = 0; row < count; row++) {
            size_t source = trial_pick(&trial, count);
            matrix_set(tokens, row, 0, (double)(7 * row));
            matrix_set(ids, row, 0, row % 3 == 0 ? (double)row : -1 - (double)source);
            matrix_expect(ids, row, 0, (double)(row % 3 == 0 ? row : 7 * source), 0);
        }
        trial_run(&trial, launch_feed, &(struct feed_args){ids->device, count, tokens->device});
    }
    trials_conclude(*state);
}

int run_sample_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(each_row_draws_by_its_own_rule, rig),
        cmocka_unit_test_prestate(draws_come_as_often_as_their_probabilities, rig),
        cmocka_unit_test_prestate(sampled_tokens_replace_the_ids_that_name_them, rig),
    };
    return cmocka_run_group_tests_name("sample", tests, NULL, NULL);
}
