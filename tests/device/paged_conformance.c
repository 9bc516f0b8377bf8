/* The paged cache and attention over it. Blocks lie in no order, and every slot that holds no token
 * is poison. */
#include <stdlib.h>

#include "device/rig_attention.h"
#include "device/rig_trial.h"

DEFINE_LAUNCH(inference, store)
DEFINE_LAUNCH(inference, attend)

enum {
    MOST_LISTED = 8,
    INERT_TOKENS = 3,
};

struct chunk {
    int32_t cached; /* tokens before its queries */
    int32_t query_count;
};

struct step {
    const char *name;
    size_t chunk_count;
    struct chunk chunks[MOST_LISTED];
    size_t repeats;
    double key_deviation;
};

struct paged_case {
    struct trial trial;
    struct paged_attention_args args;
    struct paged_sequence *sequences;
    int32_t *blocks;
    size_t block_count;
    struct matrix *keys; /* a row for each head of each slot, like the next */
    struct matrix *values;
    struct matrix *queries;
    struct matrix *output;
};

static bool begin(struct trial *trial, struct rig *rig, const struct paged_cache *cache,
                  const char *name)
{
    const struct attention_shape *shape = &cache->shape;
    struct error error;
    return trial_begin(trial, rig, "paged %s, %s, %zu/%zu heads of %zu, blocks of %zu", name,
                       type_name(shape->type), shape->query_heads, shape->key_heads,
                       shape->head_size, cache->block_size) &&
           trial_is_offered(trial, rig->backend->inference->check(rig->device, cache, &error),
                            shape->head_size % 32 == 0, &error);
}

static int32_t *shuffled_numbers(struct trial *trial, size_t count)
{
    int32_t *numbers = memory_allocate(count, sizeof *numbers);
    for (size_t index = 0; index < count; index++) {
        size_t other = trial_pick(trial, index + 1);
        numbers[index] = numbers[other];
        numbers[other] = (int32_t)index;
    }
    return numbers;
}

static const void *upload_words(struct trial *trial, const char *name, const void *words,
                                size_t size_bytes)
{
    struct matrix *matrix =
        matrix_create(trial, name, ELEMENT_INT32, 1, size_bytes / sizeof(int32_t));
    matrix_set_bytes(matrix, words);
    return matrix->device;
}

static struct matrix *create_part(struct trial *trial, const char *name,
                                  const struct paged_cache *cache, size_t block_count)
{
    return matrix_create(trial, name, cache->shape.type,
                         block_count * cache->shape.key_heads * cache->block_size,
                         cache->shape.head_size);
}

static size_t row_in_part(const struct paged_cache *cache, size_t slot, size_t key_head)
{
    return (slot / cache->block_size * cache->shape.key_heads + key_head) * cache->block_size +
           slot % cache->block_size;
}

static void expect_stored(const struct paged_cache *cache, const int32_t *slots,
                          const struct matrix *source, struct matrix *part)
{
    size_t size = cache->shape.head_size;
    for (size_t token = 0; token < source->rows; token++) {
        for (size_t column = 0; column < source->columns && slots[token] >= 0; column++) {
            matrix_expect(part, row_in_part(cache, (size_t)slots[token], column / size),
                          column % size, matrix_row(source, token)[column], 0);
        }
    }
}

static void check_store(struct rig *rig, struct paged_cache cache, size_t token_count)
{
    struct trial trial;
    if (!begin(&trial, rig, &cache, "store")) {
        return;
    }
    size_t block_count = token_count / cache.block_size + 2;
    size_t width = cache.shape.key_heads * cache.shape.head_size;
    int32_t *slots = shuffled_numbers(&trial, block_count * cache.block_size);
    for (size_t token = 3; token < token_count; token += 5) {
        slots[token] = -1;
    }
    struct matrix *keys = matrix_random(&trial, "keys", cache.shape.type, token_count, width);
    struct matrix *values = matrix_fill(
        &trial, matrix_with_gap(&trial, "values", cache.shape.type, token_count, width, 24), 0, 1);
    struct matrix *cached_keys = create_part(&trial, "cached keys", &cache, block_count);
    struct matrix *cached_values = create_part(&trial, "cached values", &cache, block_count);
    expect_stored(&cache, slots, keys, cached_keys);
    expect_stored(&cache, slots, values, cached_values);
    cache.keys = cached_keys->device;
    cache.values = cached_values->device;
    struct paged_store_args args = {
        .cache = cache,
        .token_count = token_count,
        .slots = upload_words(&trial, "slots", slots, token_count * sizeof *slots),
        .keys = {keys->device, keys->stride},
        .values = {values->device, values->stride},
    };
    free(slots);
    trial_run(&trial, launch_store, &args);
}

static void lay_out_sequences(struct paged_case *test, const struct step *step)
{
    size_t block_size = test->args.cache.block_size;
    test->args.sequence_count = step->chunk_count * step->repeats;
    test->sequences = memory_allocate(test->args.sequence_count, sizeof *test->sequences);
    for (size_t index = 0; index < test->args.sequence_count; index++) {
        struct chunk chunk = step->chunks[index % step->chunk_count];
        int32_t length = chunk.cached + chunk.query_count;
        test->sequences[index] = (struct paged_sequence){
            (int32_t)test->args.token_count, chunk.query_count, length, (int32_t)test->block_count};
        test->args.token_count += (size_t)chunk.query_count;
        test->block_count += ((size_t)length + block_size - 1) / block_size;
    }
    test->args.token_count += INERT_TOKENS;
    test->blocks = shuffled_numbers(&test->trial, ++test->block_count);
}

/* Fills one head of a sequence in one part of the cache, and returns its rows in order. */
static double *fill_head(struct paged_case *test, const struct paged_sequence *sequence,
                         size_t key_head, struct matrix *part, double deviation)
{
    const struct paged_cache *cache = &test->args.cache;
    double *rows = memory_allocate((size_t)sequence->length * part->columns, sizeof *rows);
    for (size_t token = 0; token < (size_t)sequence->length; token++) {
        size_t block = (size_t)(test->blocks + sequence->first_block)[token / cache->block_size];
        size_t slot = block * cache->block_size + token % cache->block_size;
        size_t row = row_in_part(cache, slot, key_head);
        for (size_t column = 0; column < part->columns; column++) {
            matrix_set(part, row, column, deviation * trial_random(&test->trial));
            rows[token * part->columns + column] = matrix_row(part, row)[column];
        }
    }
    return rows;
}

static void expect_query(struct paged_case *test, size_t token, size_t head,
                         struct reference_attention attention)
{
    size_t size = attention.head_size;
    double *results = memory_allocate(2 * size, sizeof *results);
    double log_sum[2];
    attention.queries = (struct reference_rows){matrix_row(test->queries, token) + head * size, 0};
    attention.output = (struct bounded_rows){results, results + size, 0};
    attention.log_sums = (struct bounded_rows){log_sum, log_sum + 1, 0};
    reference_attend(&attention);
    for (size_t column = 0; column < size; column++) {
        matrix_expect(test->output, token, head * size + column, results[column],
                      results[size + column]);
    }
    free(results);
}

static void expect_group(struct paged_case *test, const struct paged_sequence *sequence,
                         size_t key_head, double key_deviation)
{
    const struct attention_shape *shape = &test->args.cache.shape;
    double *keys = fill_head(test, sequence, key_head, test->keys, key_deviation);
    double *values = fill_head(test, sequence, key_head, test->values, 1);
    struct reference_attention attention = {
        .type = shape->type,
        .length = 1,
        .key_length = (size_t)(sequence->length - sequence->query_count),
        .sees_ahead = true,
        .head_size = shape->head_size,
        .group_size = shape->query_heads / shape->key_heads,
        .keys = {keys, shape->head_size},
        .values = {values, shape->head_size},
    };
    for (size_t query = 0; query < (size_t)sequence->query_count; query++) {
        attention.key_length++;
        for (size_t member = 0; member < attention.group_size; member++) {
            expect_query(test, (size_t)sequence->first_token + query,
                         key_head * attention.group_size + member, attention);
        }
    }
    free(keys);
    free(values);
}

static void check_attend(struct rig *rig, struct paged_cache cache, const struct step *step)
{
    struct paged_case test = {.args.cache = cache};
    struct trial *trial = &test.trial;
    struct paged_attention_args *args = &test.args;
    if (!begin(trial, rig, &cache, step->name)) {
        return;
    }
    lay_out_sequences(&test, step);
    enum element_type type = cache.shape.type;
    size_t width = cache.shape.query_heads * cache.shape.head_size;
    test.keys = create_part(trial, "keys", &cache, test.block_count);
    test.values = create_part(trial, "values", &cache, test.block_count);
    test.queries = matrix_with_gap(trial, "queries", type, args->token_count, width, 40);
    test.output = matrix_with_gap(trial, "output", type, args->token_count, width, 8);
    matrix_fill(trial, test.queries, 0, 1);
    for (size_t index = 0; index < args->sequence_count; index++) {
        for (size_t key_head = 0; key_head < cache.shape.key_heads; key_head++) {
            expect_group(&test, &test.sequences[index], key_head, step->key_deviation);
        }
    }
    args->cache.keys = test.keys->device;
    args->cache.values = test.values->device;
    args->sequences = upload_words(trial, "sequences", test.sequences,
                                   args->sequence_count * sizeof *test.sequences);
    args->blocks =
        upload_words(trial, "blocks", test.blocks, test.block_count * sizeof *test.blocks);
    args->queries = (struct heads){test.queries->device, test.queries->stride};
    args->output = (struct heads){test.output->device, test.output->stride};
    free(test.sequences);
    free(test.blocks);
    trial_run(trial, launch_attend, args);
}

static const struct paged_cache caches[] = {
    {{.query_heads = 2, .key_heads = 2, .head_size = 32}, .block_size = 16},
    {{.query_heads = 6, .key_heads = 2, .head_size = 64}, .block_size = 4},
    {{.query_heads = 2, .key_heads = 1, .head_size = 128}, .block_size = 16},
    {{.query_heads = 7, .key_heads = 1, .head_size = 32}, .block_size = 128},
    {{.query_heads = 20, .key_heads = 1, .head_size = 32}, .block_size = 1},
    {{.query_heads = 2, .key_heads = 1, .head_size = 10}, .block_size = 8},
};

static struct paged_cache cache_of_form(size_t form)
{
    struct paged_cache cache = caches[form / COUNT_OF(sublayer_types)];
    cache.shape.type = sublayer_types[form % COUNT_OF(sublayer_types)];
    return cache;
}

static void check_steps(struct rig *rig, const struct step *steps, size_t step_count)
{
    for (size_t form = 0; form < COUNT_OF(caches) * COUNT_OF(sublayer_types); form++) {
        for (size_t index = 0; index < step_count; index++) {
            check_attend(rig, cache_of_form(form), &steps[index]);
        }
    }
    trials_conclude(rig);
}

static void keys_and_values_reach_their_slots_and_no_others(void **state)
{
    for (size_t form = 0; form < COUNT_OF(caches) * COUNT_OF(sublayer_types); form++) {
        check_store(*state, cache_of_form(form), 1);
        check_store(*state, cache_of_form(form), 301);
    }
    trials_conclude(*state);
}

static void a_decoded_token_sees_its_whole_context(void **state)
{
    static const struct step steps[] = {
        {"a first token", 1, {{0, 1}}, 1, 1},
        {"one long context", 1, {{2500, 1}}, 1, 1},
        {"scores in the hundreds", 2, {{700, 1}, {40, 2}}, 1, 60},
        {"uneven contexts",
         7,
         {{15, 1}, {16, 1}, {0, 0}, {63, 1}, {64, 1}, {333, 1}, {0, 0}},
         1,
         1},
        {"many contexts", 3, {{2, 1}, {20, 1}, {1, 1}}, 100, 1},
    };
    check_steps(*state, steps, COUNT_OF(steps));
}

static void a_chunk_sees_its_prefix_and_its_own_past(void **state)
{
    static const struct step steps[] = {
        {"a whole prompt", 1, {{0, 131}}, 1, 1},
        {"a mixed step", 7, {{90, 1}, {0, 17}, {0, 0}, {200, 5}, {37, 70}, {3, 1}, {0, 64}}, 1, 1},
        {"a chunk with scores in the hundreds", 1, {{150, 33}}, 1, 60},
        {"nothing but an inert tail", 2, {{0, 0}, {0, 0}}, 1, 1},
    };
    check_steps(*state, steps, COUNT_OF(steps));
}

static void a_step_may_hold_more_than_a_gpu_runs_at_once(void **state)
{
    trials_require_gpu(*state);
    static const struct step step = {"rollouts", 4, {{140, 1}, {9, 40}, {0, 0}, {70, 1}}, 150, 1};
    for (size_t form = 0; form < 3 * COUNT_OF(sublayer_types); form += 2) {
        check_attend(*state, cache_of_form(form), &step);
    }
    trials_conclude(*state);
}

static void a_block_size_that_is_no_power_of_two_is_refused(void **state)
{
    struct rig *rig = *state;
    struct paged_cache cache = cache_of_form(0);
    struct error error;
    for (cache.block_size = 0; cache.block_size <= 24; cache.block_size += 12) {
        assert_int_equal(rig->backend->inference->check(rig->device, &cache, &error),
                         STATUS_UNSUPPORTED);
    }
}

int run_paged_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(keys_and_values_reach_their_slots_and_no_others, rig),
        cmocka_unit_test_prestate(a_decoded_token_sees_its_whole_context, rig),
        cmocka_unit_test_prestate(a_chunk_sees_its_prefix_and_its_own_past, rig),
        cmocka_unit_test_prestate(a_step_may_hold_more_than_a_gpu_runs_at_once, rig),
        cmocka_unit_test_prestate(a_block_size_that_is_no_power_of_two_is_refused, rig),
    };
    return cmocka_run_group_tests_name("paged", tests, NULL, NULL);
}
