#include "device/rig_attention_case.h"

#include <math.h>
#include <stdlib.h>

#include "device/rig_attention.h"

DEFINE_LAUNCH(attention, forward)
DEFINE_LAUNCH(attention, backward)

enum {
    MOST_SEQUENCES = 520,
};

/* Queries, keys and values, or their gradients. */
struct trio {
    struct matrix *queries;
    struct matrix *keys;
    struct matrix *values;
};

struct attention_case {
    struct trial trial;
    struct attention_forward_args args;
    const struct attention_setting *setting;
    size_t offsets[MOST_SEQUENCES + 1];
    size_t key_offsets[MOST_SEQUENCES + 1];
    struct reference_dropout dropout;
    struct trio inputs;
    struct matrix *output;
    struct matrix *log_sums;
    struct matrix *output_gradient; /* NULL for the forward pass */
};

/* Returns the number of sequences. */
static size_t sum_lengths(const struct batch *batch, size_t *offsets)
{
    size_t count = 0;
    for (int repeat = 0; repeat < batch->repeats; repeat++) {
        for (const int *length = batch->lengths; *length != END; length++) {
            offsets[count + 1] = offsets[count] + (size_t)*length;
            count++;
        }
    }
    return count;
}

static const int32_t *store_offsets(struct trial *trial, const char *name, const size_t *offsets,
                                    size_t count)
{
    struct matrix *stored = matrix_create(trial, name, ELEMENT_INT32, 1, count + 1);
    for (size_t index = 0; index <= count; index++) {
        matrix_set(stored, 0, index, (double)offsets[index]);
    }
    return stored->device;
}

static void lay_out_sequences(struct attention_case *test)
{
    const struct batch *batch = test->setting->batch;
    const struct batch *key_batch = test->setting->key_batch;
    size_t count = sum_lengths(batch, test->offsets);
    assert_int_equal(sum_lengths(key_batch != NULL ? key_batch : batch, test->key_offsets), count);
    for (size_t index = 0; test->setting->tells_longest && index < 2 * count; index++) {
        const size_t *start = (index % 2 == 0 ? test->offsets : test->key_offsets) + index / 2;
        size_t length = start[1] - start[0];
        test->args.longest = length > test->args.longest ? length : test->args.longest;
    }
    test->args.sequence_count = count;
    test->args.token_count = test->offsets[count];
    test->args.offsets = store_offsets(&test->trial, "offsets", test->offsets, count);
    if (key_batch != NULL) {
        test->args.key_count = test->key_offsets[count];
        test->args.key_offsets =
            store_offsets(&test->trial, "key_offsets", test->key_offsets, count);
    }
}

/* Of the queries. */
static struct matrix *create_heads(struct attention_case *test, const char *name, size_t gap)
{
    const struct attention_shape *shape = &test->args.shape;
    return matrix_with_gap(&test->trial, name, shape->type, test->args.token_count,
                           shape->query_heads * shape->head_size, gap);
}

/* Apart, each has another stride. */
static struct trio create_trio(struct attention_case *test, const char *const names[3], size_t gap)
{
    struct trial *trial = &test->trial;
    const struct attention_shape *shape = &test->args.shape;
    size_t key_count = test->key_offsets[test->args.sequence_count];
    size_t key_width = shape->key_heads * shape->head_size;
    struct trio trio;
    if (!test->setting->is_fused) {
        trio.queries = create_heads(test, names[0], gap);
        trio.keys = matrix_with_gap(trial, names[1], shape->type, key_count, key_width, gap + 8);
        trio.values = matrix_with_gap(trial, names[2], shape->type, key_count, key_width, gap + 16);
        return trio;
    }
    bool is_cross = test->setting->key_batch != NULL;
    size_t query_width = is_cross ? 0 : shape->query_heads * shape->head_size;
    struct matrix *whole = matrix_with_gap(trial, "the fused matrix", shape->type, key_count,
                                           query_width + 2 * key_width, gap);
    trio.queries = is_cross ? create_heads(test, names[0], gap)
                            : matrix_part(trial, names[0], whole, 0, query_width);
    trio.keys = matrix_part(trial, names[1], whole, query_width, key_width);
    trio.values = matrix_part(trial, names[2], whole, query_width + key_width, key_width);
    return trio;
}

static double loudness(enum scores scores)
{
    return scores == SCORES_FAINT ? 1e-5 : 1;
}

static void lose_second_sequence(const struct attention_case *test, struct matrix *matrix)
{
    if (test->setting->batch->scores != SCORES_LOST) {
        return;
    }
    for (size_t row = test->offsets[1]; row < test->offsets[2]; row++) {
        for (size_t column = 0; column < matrix->columns; column++) {
            matrix_set(matrix, row, column, NAN);
        }
    }
}

static void fill_inputs(struct attention_case *test, enum scores scores)
{
    struct trial *trial = &test->trial;
    struct matrix *keys = test->inputs.keys;
    double query_mean = scores == SCORES_NEGATIVE ? 4 : scores == SCORES_RISING ? 1 : 0;
    matrix_fill(trial, test->inputs.queries, query_mean, scores == SCORES_LARGE ? 8 : 1.5);
    matrix_fill(trial, keys, scores == SCORES_NEGATIVE ? -5 : 0, scores == SCORES_LARGE ? 8 : 1);
    matrix_fill(trial, test->inputs.values, 0, loudness(scores));
    for (size_t row = 0; scores == SCORES_RISING && row < keys->rows; row++) {
        for (size_t column = 0; column < keys->columns; column++) {
            matrix_set(keys, row, column, matrix_row(keys, row)[column] + 0.005 * (double)row);
        }
    }
    lose_second_sequence(test, test->inputs.queries);
    lose_second_sequence(test, keys);
    lose_second_sequence(test, test->inputs.values);
}

static struct heads heads_of(const struct matrix *matrix)
{
    return (struct heads){matrix->device, matrix->stride};
}

static bool case_begin(struct attention_case *test, struct rig *rig, enum pass pass)
{
    const struct attention_setting *setting = test->setting;
    const struct attention_shape *shape = &setting->shape;
    const char *sight = setting->sees_ahead ? "seeing ahead" : "causal";
    size_t size = shape->head_size;
    struct error error;
    if (!trial_begin(
            &test->trial, rig,
            "attention %s %s, %zu/%zu heads of %zu, %s, %s, dropout %g, fused %d, spoiler %d%s",
            pass == PASS_FORWARD ? "forward" : "backward", type_name(shape->type),
            shape->query_heads, shape->key_heads, size, setting->batch->name,
            setting->key_batch != NULL ? setting->key_batch->name : sight, setting->dropout,
            setting->is_fused, setting->spoiler,
            setting->tells_longest ? ", told the longest" : "") ||
        !trial_is_offered(&test->trial, rig->backend->attention->check(rig->device, shape, &error),
                          size == 32 || size == 64 || size == 128, &error)) {
        return false;
    }
    test->dropout = dropout_create(&test->trial, setting->dropout);
    test->args = (struct attention_forward_args){
        .shape = *shape, .sees_ahead = setting->sees_ahead, .dropout = test->dropout.device};
    lay_out_sequences(test);
    test->inputs = create_trio(test, (const char *const[]){"queries", "keys", "values"}, 0);
    fill_inputs(test, setting->batch->scores);
    test->output = create_heads(test, "output", setting->is_fused ? 0 : 24);
    test->log_sums = matrix_create(&test->trial, "log_sums", ELEMENT_FP32, shape->query_heads,
                                   test->args.token_count);
    test->args.queries = heads_of(test->inputs.queries);
    test->args.keys = heads_of(test->inputs.keys);
    test->args.values = heads_of(test->inputs.values);
    test->args.output = heads_of(test->output);
    test->args.log_sums = test->log_sums->device;
    return true;
}

static struct reference_rows rows_from(const struct matrix *matrix, size_t row, size_t column)
{
    if (matrix == NULL) {
        return (struct reference_rows){0};
    }
    return (struct reference_rows){matrix_row(matrix, row) + column, matrix->stride};
}

static struct bounded_rows results_from(struct bounded_rows rows, size_t row, size_t column)
{
    size_t start = row * rows.stride + column;
    return (struct bounded_rows){rows.values + start, rows.errors + start, rows.stride};
}

static void attend_head(const struct attention_case *test, size_t sequence, size_t head,
                        const struct bounded_rows results[RESULT_COUNT])
{
    const struct attention_shape *shape = &test->args.shape;
    size_t group_size = shape->query_heads / shape->key_heads;
    size_t start = test->offsets[sequence];
    size_t key_start = test->key_offsets[sequence];
    size_t query_column = head * shape->head_size;
    size_t key_column = head / group_size * shape->head_size;
    struct bounded_rows log_sums = results_from(results[RESULT_LOG_SUMS], head, start);
    log_sums.stride = 1;
    reference_attend(&(struct reference_attention){
        .type = shape->type,
        .length = test->offsets[sequence + 1] - start,
        .key_length = test->key_offsets[sequence + 1] - key_start,
        .sees_ahead = test->args.sees_ahead,
        .dropout = test->dropout,
        .first_token = start,
        .head = head,
        .head_size = shape->head_size,
        .group_size = group_size,
        .queries = rows_from(test->inputs.queries, start, query_column),
        .keys = rows_from(test->inputs.keys, key_start, key_column),
        .values = rows_from(test->inputs.values, key_start, key_column),
        .output_gradient = rows_from(test->output_gradient, start, query_column),
        .output = results_from(results[RESULT_OUTPUT], start, query_column),
        .log_sums = log_sums,
        .query_gradient = results_from(results[RESULT_QUERY_GRADIENT], start, query_column),
        .key_gradient = results_from(results[RESULT_KEY_GRADIENT], key_start, key_column),
        .value_gradient = results_from(results[RESULT_VALUE_GRADIENT], key_start, key_column)});
}

static void hand_over(struct bounded_rows result, struct matrix *matrix, bool is_input)
{
    for (size_t row = 0; row < matrix->rows; row++) {
        for (size_t column = 0; column < matrix->columns; column++) {
            size_t index = row * result.stride + column;
            if (is_input) {
                matrix_set(matrix, row, column, result.values[index]);
            } else {
                matrix_expect(matrix, row, column, result.values[index], result.errors[index]);
            }
        }
    }
}

/* With gradients, expects them and sets the forward results; without, expects those. */
static void apply_reference(struct attention_case *test, const struct trio *gradients)
{
    const struct trio *like = gradients != NULL ? gradients : &test->inputs;
    struct matrix *matrices[] = {test->output, test->log_sums, like->queries, like->keys,
                                 like->values};
    struct bounded_rows results[RESULT_COUNT];
    for (size_t index = 0; index < RESULT_COUNT; index++) {
        size_t count = matrices[index]->rows * matrices[index]->columns;
        results[index] =
            (struct bounded_rows){memory_allocate(count, sizeof(double)),
                                  memory_allocate(count, sizeof(double)), matrices[index]->columns};
    }
    for (size_t sequence = 0; sequence < test->args.sequence_count; sequence++) {
        for (size_t head = 0; head < test->args.shape.query_heads; head++) {
            attend_head(test, sequence, head, results);
        }
    }
    for (size_t index = 0; index < RESULT_COUNT; index++) {
        if (index <= RESULT_LOG_SUMS || gradients != NULL) {
            hand_over(results[index], matrices[index],
                      index <= RESULT_LOG_SUMS && gradients != NULL);
        }
        free(results[index].values);
        free(results[index].errors);
    }
}

/* It starts as zeros, since poison would pass for NaN. */
static void excuse(struct trial *trial, struct matrix *matrix)
{
    matrix_fill(trial, matrix, 0, 0);
    for (size_t row = 0; row < matrix->rows; row++) {
        matrix_allow_anything(matrix, row);
    }
}

/* The last column of the second sequence's first key, or of its last query. */
static void spoil_forward(struct attention_case *test)
{
    const struct trio *inputs = &test->inputs;
    size_t query = test->offsets[2] - 1;
    size_t key = test->key_offsets[1];
    if (test->setting->spoiler == SPOILER_NAN_QUERY) {
        matrix_set(inputs->queries, query, inputs->queries->columns - 1, NAN);
    } else if (test->setting->spoiler == SPOILER_NAN_KEY) {
        matrix_set(inputs->keys, key, inputs->keys->columns - 1, NAN);
    } else {
        matrix_set(inputs->values, key, inputs->values->columns - 1, INFINITY);
    }
    excuse(&test->trial, test->output);
    excuse(&test->trial, test->log_sums);
    matrix_expect_not_finite(test->output, query, test->output->columns - 1);
}

static void spoil_backward(struct attention_case *test, const struct trio *gradients)
{
    size_t query = test->offsets[2] - 1;
    size_t key = test->key_offsets[1];
    size_t column = test->output->columns - 1;
    size_t key_column = gradients->keys->columns - 1;
    excuse(&test->trial, gradients->queries);
    excuse(&test->trial, gradients->keys);
    excuse(&test->trial, gradients->values);
    matrix_expect_not_finite(gradients->values, key, key_column);
    if (test->setting->spoiler == SPOILER_LOUD_GRADIENTS) {
        for (size_t row = test->offsets[1]; row <= query; row++) {
            matrix_set(test->output_gradient, row, column, 2e4);
        }
        return;
    }
    matrix_set(test->output_gradient, query, column, INFINITY);
    matrix_expect_not_finite(gradients->queries, query, column);
    matrix_expect_not_finite(gradients->keys, key, key_column);
}

static void run_forward(struct attention_case *test)
{
    if (test->setting->spoiler == SPOILER_NONE) {
        apply_reference(test, NULL);
    } else {
        spoil_forward(test);
    }
    trial_run(&test->trial, launch_forward, &test->args);
}

static void run_backward(struct attention_case *test)
{
    struct trial *trial = &test->trial;
    size_t head_count = test->args.shape.query_heads;
    test->output_gradient = create_heads(test, "output_gradient", test->setting->is_fused ? 0 : 8);
    matrix_fill(trial, test->output_gradient, 0, loudness(test->setting->batch->scores));
    lose_second_sequence(test, test->output_gradient);
    struct trio gradients = create_trio(
        test, (const char *const[]){"query_gradient", "key_gradient", "value_gradient"}, 32);
    struct matrix *scratch =
        matrix_create(trial, "scratch", ELEMENT_FP32, 1, head_count * test->args.token_count);
    matrix_allow_anything(scratch, 0);
    size_t sum_count = scratch->columns * test->args.shape.head_size;
    struct matrix *query_sums =
        test->setting->lacks_query_sums
            ? NULL
            : matrix_create(trial, "query_sums", ELEMENT_FP32, 1, sum_count);
    matrix_allow_anything(query_sums, 0);
    apply_reference(test, &gradients);
    if (test->setting->spoiler != SPOILER_NONE) {
        spoil_backward(test, &gradients);
    }
    trial_run(trial, launch_backward,
              &(struct attention_backward_args){
                  test->args, heads_of(test->output_gradient), heads_of(gradients.queries),
                  heads_of(gradients.keys), heads_of(gradients.values), scratch->device,
                  matrix_device(query_sums)});
}

void check_attention(struct rig *rig, enum pass pass, const struct attention_setting *setting)
{
    struct attention_case test = {.setting = setting};
    if (!case_begin(&test, rig, pass)) {
        return;
    }
    if (pass == PASS_FORWARD) {
        run_forward(&test);
    } else {
        run_backward(&test);
    }
}
