/* Embeddings, ReLU and GELU. Each result is a few products of a sum of two terms, and so errs by a
 * few roundings of those terms' magnitudes. */
#include <math.h>

#include "device/rig_sublayer.h"

DEFINE_LAUNCH(sublayer, embed_forward)
DEFINE_LAUNCH(sublayer, embed_backward)
DEFINE_LAUNCH(sublayer, relu_forward)
DEFINE_LAUNCH(sublayer, sum_columns)
DEFINE_LAUNCH(sublayer, gelu_forward)
DEFINE_LAUNCH(sublayer, gelu_backward)

/* Of the normal distribution function, as sublayer_ops.h promises it. */
#define NORMAL_ERROR 0x1p-20

enum {
    TABLE_ROWS = 11,
    POSITION_COUNT = 7,
};

static const float embedding_scale = 22.627417F; /* the root of 512 */

struct row_case {
    struct trial trial;
    struct reference_dropout dropout;
};

/* The form's lowest bit turns dropout off. */
static bool case_begin(struct row_case *test, struct rig *rig, const char *operation,
                       enum element_type type, struct extent extent, unsigned form)
{
    float probability = (form & 1) != 0 ? 0 : 0.3F;
    if (!trial_begin(&test->trial, rig, "%s %s, %zu rows of %zu, dropout %g, %s", operation,
                     type_name(type), extent.rows, extent.width, probability, texture_name(form)) ||
        !trial_takes_width(&test->trial, extent.width)) {
        return false;
    }
    test->dropout = dropout_create(&test->trial, probability);
    return true;
}

/* Rows drawn from `table`. */
static struct matrix *create_choices(struct trial *trial, const char *name, size_t count,
                                     const struct matrix *table)
{
    struct matrix *choices = matrix_create(trial, name, ELEMENT_INT32, count, 1);
    for (size_t row = 0; row < count; row++) {
        matrix_set(choices, row, 0, (double)trial_pick(trial, table->rows));
    }
    return choices;
}

static void check_embed_forward(struct rig *rig, enum element_type type, struct extent extent,
                                unsigned form)
{
    enum element_type table_type = (form & 2) != 0 ? type : ELEMENT_FP32;
    const char *name = table_type == type ? "embed_forward" : "embed_forward from fp32 to";
    struct row_case test;
    struct trial *trial = &test.trial;
    if (!case_begin(&test, rig, name, type, extent, form)) {
        return;
    }
    size_t width = extent.width;
    struct matrix *table =
        rows_create(trial, "table", table_type, (struct extent){TABLE_ROWS, width}, form);
    struct matrix *position_table =
        rows_create(trial, "position_table", ELEMENT_FP32, (struct extent){POSITION_COUNT, width},
                    form & FORM_EXTREME);
    struct matrix *ids = create_choices(trial, "ids", extent.rows, table);
    struct matrix *positions = create_choices(trial, "positions", extent.rows, position_table);
    struct matrix *stream = matrix_create(trial, "stream", ELEMENT_FP32, extent.rows, width);
    struct matrix *output = matrix_create(trial, "output", type, extent.rows, width);
    for (size_t row = 0; row < extent.rows; row++) {
        const double *token = matrix_row(table, (size_t)*matrix_row(ids, row));
        const double *position = matrix_row(position_table, (size_t)*matrix_row(positions, row));
        for (size_t column = 0; column < width; column++) {
            double factor = reference_factor(&test.dropout, row * width + column);
            double scaled = embedding_scale * token[column];
            double value = factor * (scaled + position[column]);
            double error = 4 * ROUNDING * factor * (fabs(scaled) + fabs(position[column]));
            matrix_expect(stream, row, column, value, error);
            matrix_expect(output, row, column, value, error);
        }
    }
    trial_run(trial, launch_embed_forward,
              &(struct embed_forward_args){type, extent.rows, width, embedding_scale,
                                           test.dropout.device, table->device, table_type,
                                           ids->device, position_table->device, positions->device,
                                           stream->device, output->device});
}

static void an_embedding_is_scaled_placed_and_dropped(void **state)
{
    trials_over_sentences(*state, 4, check_embed_forward);
}

static void check_embed_backward(struct rig *rig, enum element_type type, struct extent extent,
                                 unsigned form)
{
    struct row_case test;
    struct trial *trial = &test.trial;
    if (!case_begin(&test, rig, "embed_backward", type, extent, form)) {
        return;
    }
    struct matrix *stream =
        rows_create(trial, "stream_gradient", ELEMENT_FP32, extent, form & FORM_EXTREME);
    struct matrix *output = rows_create(trial, "output_gradient", type, extent, form);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < extent.width; column++) {
            double factor =
                embedding_scale * reference_factor(&test.dropout, row * extent.width + column);
            double earlier = matrix_row(stream, row)[column];
            double incoming = matrix_row(output, row)[column];
            matrix_expect(stream, row, column, factor * (earlier + incoming),
                          4 * ROUNDING * factor * (fabs(earlier) + fabs(incoming)));
        }
    }
    trial_run(trial, launch_embed_backward,
              &(struct embed_backward_args){type, extent.rows, extent.width, embedding_scale,
                                            test.dropout.device, stream->device, output->device});
}

static void an_embeddings_gradient_passes_the_same_mask(void **state)
{
    trials_over_sentences(*state, 2, check_embed_backward);
}

static void check_relu_forward(struct rig *rig, enum element_type type, struct extent extent,
                               unsigned form)
{
    struct row_case test;
    if (!case_begin(&test, rig, "relu_forward", type, extent, form)) {
        return;
    }
    struct matrix *activations = rows_create(&test.trial, "activations", type, extent, form);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < extent.width; column++) {
            double input = matrix_row(activations, row)[column];
            double factor = reference_factor(&test.dropout, row * extent.width + column);
            double value = input < 0 ? 0 : factor * input;
            matrix_expect(activations, row, column, value, factor == 1 ? 0 : 2 * ROUNDING * value);
        }
    }
    trial_run(&test.trial, launch_relu_forward,
              &(struct relu_args){type, extent.rows, extent.width, test.dropout.device,
                                  .activations = activations->device});
}

static void relu_keeps_what_is_positive_or_nan(void **state)
{
    trials_over_sentences(*state, 2, check_relu_forward);
}

struct relu_launch {
    struct relu_args relu;
    struct sum_columns_args sums;
};

static enum status launch_relu_backward(struct stream *stream, const void *args,
                                        struct error *error)
{
    const struct relu_launch *launch = args;
    TRY(stream->device->backend->sublayer->relu_backward(stream, &launch->relu, error));
    return launch_sum_columns(stream, &launch->sums, error);
}

/* The activations' zeros have nothing to do with the mask, which must not be drawn again. */
static void check_relu_backward(struct rig *rig, enum element_type type, struct extent extent,
                                unsigned form)
{
    struct row_case test;
    if (!case_begin(&test, rig, "relu_backward", type, extent, form)) {
        return;
    }
    struct matrix *activations =
        rows_create(&test.trial, "activations", type, extent, form & FORM_EXTREME);
    struct matrix *gradient = rows_create(&test.trial, "gradient", type, extent, form);
    double factor = 1 / (1.0 - test.dropout.device.probability);
    struct matrix *parts = parts_create(&test.trial, "parts", extent);
    struct matrix *totals = matrix_create(&test.trial, "totals", ELEMENT_FP32, 1, extent.width);
    for (size_t column = 0; column < extent.width; column++) {
        double sum = 0;
        double magnitude = 0;
        for (size_t row = 0; row < extent.rows; row++) {
            double activation = matrix_row(activations, row)[column];
            if (activation < 0) {
                activation = column % 2 == 0 ? 0.0 : -0.0;
                matrix_set(activations, row, column, activation);
            }
            double value = activation == 0 ? 0 : factor * matrix_row(gradient, row)[column];
            matrix_expect(gradient, row, column, value,
                          factor == 1 ? 0 : 4 * ROUNDING * fabs(value));
            sum += value;
            magnitude += fabs(value);
        }
        matrix_expect(totals, 0, column, sum, (sum_error(extent.rows) + 4 * ROUNDING) * magnitude);
    }
    struct relu_launch launch = {.relu = {type, extent.rows, extent.width, test.dropout.device,
                                          activations->device, gradient->device, parts->rows,
                                          parts->device}};
    sums_include(&launch.sums, parts, totals);
    trial_run(&test.trial, launch_relu_backward, &launch);
}

static void relus_gradient_passes_where_the_activation_did(void **state)
{
    trials_over_sentences(*state, 2, check_relu_backward);
}

/* Beside two small matrices of the other types, since a launch may mix them. */
static void check_sum_columns(struct rig *rig, enum element_type type, struct extent extent,
                              unsigned form)
{
    struct trial trial;
    struct sum_columns_args sums = {.accumulates = (form & 1) != 0};
    if (!trial_begin(&trial, rig, "sum_columns %s, %zu rows of %zu, accumulates %d, %s",
                     type_name(type), extent.rows, extent.width, sums.accumulates,
                     texture_name(form)) ||
        !trial_takes_width(&trial, extent.width)) {
        return;
    }
    const struct matrix *matrices[] = {
        matrix_random(&trial, "the first matrix", ELEMENT_FP32, 3, 40),
        rows_create(&trial, "the second matrix", type, extent, form),
        matrix_random(&trial, "the third matrix", ELEMENT_BF16, 70, 72),
    };
    for (size_t index = 0; index < COUNT_OF(matrices); index++) {
        const struct matrix *matrix = matrices[index];
        struct matrix *vector = matrix_random(&trial, "a vector", ELEMENT_FP32, 1, matrix->columns);
        for (size_t column = 0; column < matrix->columns; column++) {
            double sum = sums.accumulates ? matrix_row(vector, 0)[column] : 0;
            double magnitude = fabs(sum);
            for (size_t row = 0; row < matrix->rows; row++) {
                sum += matrix_row(matrix, row)[column];
                magnitude += fabs(matrix_row(matrix, row)[column]);
            }
            matrix_expect(vector, 0, column, sum, sum_error(matrix->rows + 1) * magnitude);
        }
        sums_include(&sums, matrix, vector);
    }
    trial_run(&trial, launch_sum_columns, &sums);
}

static void the_columns_of_several_matrices_are_summed_at_once(void **state)
{
    trials_over_sentences(*state, 2, check_sum_columns);
}

static double normal_below(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_slope(double x)
{
    return normal_below(x) + x * exp(-x * x / 2) / sqrt(2 * M_PI);
}

static bool gelu_begin(struct trial *trial, struct rig *rig, const char *operation,
                       enum element_type type, struct extent extent, unsigned form)
{
    return trial_begin(trial, rig, "%s %s, %zu rows of %zu, %s", operation, type_name(type),
                       extent.rows, extent.width, texture_name(form)) &&
           trial_takes_width(trial, extent.width);
}

static void check_gelu_forward(struct rig *rig, enum element_type type, struct extent extent,
                               unsigned form)
{
    bool is_in_place = (form & 1) != 0;
    struct trial trial;
    if (!gelu_begin(&trial, rig, is_in_place ? "gelu_forward in place" : "gelu_forward", type,
                    extent, form)) {
        return;
    }
    struct matrix *input = rows_create(&trial, "input", type, extent, form);
    struct matrix *output =
        is_in_place ? input : matrix_create(&trial, "output", type, extent.rows, extent.width);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < extent.width; column++) {
            double x = matrix_row(input, row)[column];
            matrix_expect(output, row, column, x * normal_below(x),
                          (NORMAL_ERROR + ROUNDING) * fabs(x) + UNDERFLOW);
        }
    }
    trial_run(&trial, launch_gelu_forward,
              &(struct gelu_args){type, extent.rows, extent.width, input->device, output->device});
}

static void gelu_weighs_each_value_by_the_normal_distribution(void **state)
{
    trials_over_sentences(*state, 2, check_gelu_forward);
}

/* The slope's second term is below a quarter, and is the density times x. */
static void check_gelu_backward(struct rig *rig, enum element_type type, struct extent extent,
                                unsigned form)
{
    struct trial trial;
    if (!gelu_begin(&trial, rig, "gelu_backward", type, extent, form)) {
        return;
    }
    struct matrix *input = rows_create(&trial, "input", type, extent, form);
    struct matrix *gradient = rows_create(&trial, "gradient", type, extent, 0);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < extent.width; column++) {
            double incoming = matrix_row(gradient, row)[column];
            matrix_expect(gradient, row, column,
                          incoming * gelu_slope(matrix_row(input, row)[column]),
                          (NORMAL_ERROR + 8 * ROUNDING) * fabs(incoming) + UNDERFLOW);
        }
    }
    trial_run(
        &trial, launch_gelu_backward,
        &(struct gelu_args){type, extent.rows, extent.width, input->device, gradient->device});
}

static void gelus_gradient_follows_its_slope(void **state)
{
    trials_over_sentences(*state, 1, check_gelu_backward);
}

static double gelu_at(void *context)
{
    const double *x = context;
    return *x * normal_below(*x);
}

static void the_references_slope_is_that_of_gelu(void **state)
{
    (void)state;
    double points[9];
    fill_irregular(points, COUNT_OF(points), 1);
    for (size_t index = 0; index < COUNT_OF(points); index++) {
        double slope = gelu_slope(points[index]);
        assert_gradient(gelu_at, &points[index], &points[index], &slope, 1);
    }
}

int run_sublayer_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(an_embedding_is_scaled_placed_and_dropped, rig),
        cmocka_unit_test_prestate(an_embeddings_gradient_passes_the_same_mask, rig),
        cmocka_unit_test_prestate(relu_keeps_what_is_positive_or_nan, rig),
        cmocka_unit_test_prestate(relus_gradient_passes_where_the_activation_did, rig),
        cmocka_unit_test_prestate(the_columns_of_several_matrices_are_summed_at_once, rig),
        cmocka_unit_test_prestate(gelu_weighs_each_value_by_the_normal_distribution, rig),
        cmocka_unit_test_prestate(gelus_gradient_follows_its_slope, rig),
        cmocka_unit_test(the_references_slope_is_that_of_gelu),
    };
    return cmocka_run_group_tests_name("sublayer", tests, NULL, NULL);
}
