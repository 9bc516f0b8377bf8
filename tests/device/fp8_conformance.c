/* The FP8 family, and the products of its matrices. */
#include <math.h>
#include <stdlib.h>

#include "device/fp8_ops.h"
#include "device/rig_norm.h"
#include "device/rig_swiglu.h"
#include "device/rig_trial.h"

DEFINE_LAUNCH(fp8, fp8_cast)
DEFINE_LAUNCH(fp8, fp8_norm_forward)
DEFINE_LAUNCH(fp8, fp8_norm_backward)
DEFINE_LAUNCH(fp8, fp8_swiglu_forward)
DEFINE_LAUNCH(fp8, fp8_swiglu_backward)

#define E4M3 ELEMENT_FP8_E4M3
#define E5M2 ELEMENT_FP8_E5M2

/* What is in the scale's place beforehand. */
enum guess {
    GUESS_RIGHT,
    GUESS_POISON,
    GUESS_LOW, /* so that the first codes saturate */
    GUESS_HIGH,
    GUESS_COUNT,
};

static const char *const guess_names[] = {"right", "poison", "low", "high"};

/* A case's number decides its guess, and which layouts it asks for. */
struct form {
    enum guess guess;
    bool has_rows;
    bool has_columns;
    bool is_odd; /* for each operation to use as it likes */
};

/* An FP8 matrix under trial, with the values that it should hold and their errors. */
struct coded {
    enum element_type type;
    struct extent extent;
    double *values;
    double *errors;
};

static struct coded coded_create(enum element_type type, size_t rows, size_t width)
{
    return (struct coded){type,
                          {rows, width},
                          memory_allocate(rows * width, sizeof(double)),
                          memory_allocate(rows * width, sizeof(double))};
}

static void coded_set(struct coded *coded, size_t row, size_t column, double value, double error)
{
    coded->values[row * coded->extent.width + column] = value;
    coded->errors[row * coded->extent.width + column] = error;
}

static double reference_scale(const struct coded *coded)
{
    double scale = 0x1p-96;
    for (size_t index = 0; index < coded->extent.rows * coded->extent.width; index++) {
        if (!isfinite(coded->values[index])) {
            return NAN;
        }
        while (fabs(coded->values[index]) > scale * (coded->type == E4M3 ? 448 : 57344)) {
            scale *= coded->type == E4M3 ? 2 : 256;
        }
    }
    return scale;
}

/* Makes the matrices, says what is expected of them, and frees the values. */
static struct fp8_matrix coded_expect(struct trial *trial, struct coded *coded, struct form form)
{
    struct extent extent = coded->extent;
    double scale = reference_scale(coded);
    const double guesses[GUESS_COUNT] = {scale, NAN, scale / 256, scale * 256};
    struct matrix *stored_scale = matrix_create(trial, "scale", ELEMENT_FP32, 1, 1);
    struct matrix *by_rows =
        form.has_rows ? matrix_create(trial, "rows", coded->type, extent.rows, extent.width) : NULL;
    struct matrix *by_columns =
        form.has_columns ? matrix_create(trial, "columns", coded->type, extent.width, extent.rows)
                         : NULL;
    matrix_set(stored_scale, 0, 0, guesses[form.guess]);
    matrix_expect(stored_scale, 0, 0, scale, 0);
    for (size_t index = 0; index < extent.rows * extent.width; index++) {
        size_t row = index / extent.width;
        size_t column = index % extent.width;
        double code = coded->values[index] / scale;
        double error = coded->errors[index] / scale;
        matrix_expect(by_rows, row, column, code, error);
        matrix_expect(by_columns, column, row, code, error);
    }
    free(coded->values);
    free(coded->errors);
    return (struct fp8_matrix){coded->type, matrix_device(by_rows), matrix_device(by_columns),
                               stored_scale->device};
}

typedef void check_case(struct trial *trial, struct extent extent, struct form form);

static void run_extents(struct rig *rig, const char *name, check_case *check,
                        const struct extent *extents, size_t extent_count, unsigned form_count)
{
    for (unsigned number = 0; number < extent_count * form_count; number++) {
        struct extent extent = extents[number / form_count];
        struct form form = {number % GUESS_COUNT, number % 5 != 3, number % 5 != 4,
                            number % 3 == 1};
        struct trial trial;
        if (trial_begin(&trial, rig, "%s, %zu rows of %zu, guess %s, rows %d, columns %d, odd %d",
                        name, extent.rows, extent.width, guess_names[form.guess], form.has_rows,
                        form.has_columns, form.is_odd)) {
            check(&trial, extent, form);
        }
    }
}

/* Sides that end within a GPU's tiles and bands. Only a GPU has other paths for more of both than
 * it takes at once, and for a row too wide for a band. */
static void run_cases(struct rig *rig, const char *name, check_case *check)
{
    static const struct extent small[] = {{16, 16}, {48, 144}, {144, 48}};
    static const struct extent large[] = {{32, 576},  {272, 1536}, {80, 2048},
                                          {48, 4096}, {16, 4112},  {70000, 16}};
    bool is_gpu = rig->device->facts.thread_count == 0;
    run_extents(rig, name, check, small, COUNT_OF(small), (is_gpu ? 2 : 1) * GUESS_COUNT);
    if (is_gpu) {
        run_extents(rig, name, check, large, COUNT_OF(large), 2);
    }
    trials_conclude(rig);
}

/* Rows differ so much that some of their codes are subnormal, and some zero. */
static struct matrix *create_uneven(struct trial *trial, const char *name, enum element_type type,
                                    struct extent extent, double level)
{
    const double levels[] = {1, 1e-4, 30, 0, 1e-7, 0.1, 1e-9};
    struct matrix *matrix = matrix_create(trial, name, type, extent.rows, extent.width);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < extent.width; column++) {
            matrix_set(matrix, row, column,
                       level * levels[row % COUNT_OF(levels)] * trial_random(trial));
        }
    }
    return matrix;
}

static void run_cast(struct trial *trial, const struct matrix *source, struct form form)
{
    struct coded coded = coded_create(form.is_odd ? E5M2 : E4M3, source->rows, source->columns);
    for (size_t row = 0; row < source->rows; row++) {
        for (size_t column = 0; column < source->columns; column++) {
            coded_set(&coded, row, column, matrix_row(source, row)[column], 0);
        }
    }
    trial_run(trial, launch_fp8_cast,
              &(struct fp8_cast_args){source->rows, source->columns, source->device,
                                      coded_expect(trial, &coded, form)});
}

static void check_cast(struct trial *trial, struct extent extent, struct form form)
{
    double level = ldexp(1, (int)trial_pick(trial, 60) - 40);
    run_cast(trial, create_uneven(trial, "source", ELEMENT_BF16, extent, level), form);
}

static void a_cast_gives_the_nearest_codes_whatever_scale_was_in_place(void **state)
{
    run_cases(*state, "fp8_cast", check_cast);
}

static void one_value_decides_the_scale_and_one_that_is_not_finite_spoils_it(void **state)
{
    const double extremes[] = {0, 448, -450, 57344, 57600, 3e38, 1e-36, INFINITY, -INFINITY, NAN};
    for (unsigned number = 0; number < 2 * COUNT_OF(extremes); number++) {
        struct form form = {GUESS_POISON, true, true, number % 2 == 1};
        struct trial trial;
        if (trial_begin(&trial, *state, "fp8_cast of zeros and %g, wide %d", extremes[number / 2],
                        form.is_odd)) {
            struct matrix *source = matrix_create(&trial, "source", ELEMENT_BF16, 144, 32);
            matrix_fill(&trial, source, 0, 0);
            matrix_set(source, trial_pick(&trial, 144), trial_pick(&trial, 32),
                       extremes[number / 2]);
            run_cast(&trial, source, form);
        }
    }
    trials_conclude(*state);
}

static void check_norm_forward(struct trial *trial, struct extent extent, struct form form)
{
    const float epsilon = 1e-5F;
    size_t width = extent.width;
    double error = norm_error(width);
    struct matrix *weight = matrix_random(trial, "weight", ELEMENT_FP32, 1, width);
    struct matrix *residual = create_uneven(trial, "residual", ELEMENT_FP32, extent, 1);
    struct matrix *branch =
        form.is_odd ? NULL : create_uneven(trial, "branch", ELEMENT_BF16, extent, 1);
    struct matrix *sum = form.is_odd ? NULL : matrix_part(trial, "sum", residual, 0, width);
    struct matrix *normalised =
        matrix_create(trial, "normalised", ELEMENT_BF16, extent.rows, width);
    struct matrix *scales = matrix_create(trial, "scales", ELEMENT_FP32, extent.rows, 1);
    struct matrix *scratch = matrix_create(trial, "scratch", ELEMENT_BF16, extent.rows, width);
    struct coded output = coded_create(E4M3, extent.rows, width);
    for (size_t row = 0; row < extent.rows; row++) {
        double *values = output.values + row * width;
        for (size_t column = 0; column < width; column++) {
            values[column] = matrix_row(residual, row)[column] +
                             (branch != NULL ? matrix_row(branch, row)[column] : 0);
            matrix_expect(sum, row, column, values[column], 0);
        }
        double scale = reference_norm(values, width, epsilon, values);
        matrix_expect(scales, row, 0, scale, error * scale);
        matrix_allow_anything(scratch, row);
        for (size_t column = 0; column < width; column++) {
            double value = values[column] * matrix_row(weight, 0)[column];
            matrix_expect(normalised, row, column, values[column], error * fabs(values[column]));
            coded_set(&output, row, column, value,
                      (error + reference_epsilon(ELEMENT_BF16) / 2) * fabs(value));
        }
    }
    struct norm_forward_args norm = {ELEMENT_BF16,
                                     extent.rows,
                                     width,
                                     epsilon,
                                     weight->device,
                                     residual->device,
                                     .branch = matrix_device(branch),
                                     .sum = matrix_device(sum),
                                     .normalised = normalised->device,
                                     .scales = scales->device,
                                     .output = scratch->device};
    trial_run(trial, launch_fp8_norm_forward,
              &(struct fp8_norm_forward_args){norm, coded_expect(trial, &output, form)});
}

static void a_norm_adds_the_branch_once_and_writes_its_output_as_codes(void **state)
{
    run_cases(*state, "fp8_norm_forward", check_norm_forward);
}

static void check_norm_backward(struct trial *trial, struct extent extent, struct form form)
{
    size_t width = extent.width;
    struct matrix *weight = matrix_random(trial, "weight", ELEMENT_FP32, 1, width);
    struct matrix *normalised =
        matrix_random(trial, "normalised", ELEMENT_BF16, extent.rows, width);
    struct matrix *scales =
        matrix_fill(trial, matrix_create(trial, "scales", ELEMENT_FP32, extent.rows, 1), 2, 0.5);
    struct matrix *incoming = create_uneven(trial, "incoming", ELEMENT_BF16, extent, 1e-3);
    struct matrix *residual =
        form.is_odd ? matrix_create(trial, "residual", ELEMENT_FP32, extent.rows, width)
                    : create_uneven(trial, "residual", ELEMENT_FP32, extent, 1e-3);
    struct matrix *weight_gradient = matrix_random(trial, "weight's", ELEMENT_FP32, 1, width);
    struct coded branch = coded_create(E5M2, extent.rows, width);
    for (size_t row = 0; row < extent.rows; row++) {
        struct norm_gradient gradient = {width,
                                         matrix_row(weight, 0),
                                         matrix_row(normalised, row),
                                         *matrix_row(scales, row),
                                         .incoming = matrix_row(incoming, row),
                                         .magnitudes = matrix_row(incoming, row),
                                         .result = branch.values + row * width,
                                         .result_magnitudes = branch.errors + row * width};
        reference_norm_backward(&gradient);
        for (size_t column = 0; column < width; column++) {
            double earlier = form.is_odd ? 0 : matrix_row(residual, row)[column];
            double sum = earlier + gradient.result[column];
            double bound = (sum_error(width) + 8 * ROUNDING) * gradient.result_magnitudes[column] +
                           2 * ROUNDING * fabs(earlier);
            matrix_expect(residual, row, column, sum, bound);
            coded_set(&branch, row, column, sum, bound);
        }
    }
    expect_norm_weight_gradient(weight_gradient, incoming, normalised);
    struct norm_backward_args norm = {ELEMENT_BF16,
                                      extent.rows,
                                      width,
                                      weight->device,
                                      normalised->device,
                                      scales->device,
                                      .output_gradient = incoming->device,
                                      .residual_gradient = residual->device,
                                      .is_first = form.is_odd,
                                      .weight_gradient = weight_gradient->device};
    trial_run(trial, launch_fp8_norm_backward,
              &(struct fp8_norm_backward_args){norm, coded_expect(trial, &branch, form)});
}

static void a_norms_gradient_joins_the_residuals_once_and_is_written_as_codes(void **state)
{
    run_cases(*state, "fp8_norm_backward", check_norm_backward);
}

static struct gated gated_at(const struct matrix *input, size_t row, size_t column)
{
    return reference_swiglu(matrix_row(input, row)[column],
                            matrix_row(input, row)[input->columns / 2 + column]);
}

static struct fp8_matrix expect_swiglu(struct trial *trial, const struct matrix *input,
                                       struct form form)
{
    struct coded output = coded_create(E4M3, input->rows, input->columns / 2);
    for (size_t row = 0; row < input->rows; row++) {
        for (size_t column = 0; column < output.extent.width; column++) {
            struct gated gated = gated_at(input, row, column);
            coded_set(&output, row, column, gated.output, gated.error * fabs(gated.output));
        }
    }
    return coded_expect(trial, &output, form);
}

static struct matrix *create_gated(struct trial *trial, struct extent extent)
{
    struct matrix *input =
        matrix_create(trial, "input", ELEMENT_BF16, extent.rows, 2 * extent.width);
    matrix_fill(trial, input, 0, 2);
    matrix_set(input, 3, 5, -3e4);
    return input;
}

static void check_swiglu_forward(struct trial *trial, struct extent extent, struct form form)
{
    struct matrix *input = create_gated(trial, extent);
    trial_run(trial, launch_fp8_swiglu_forward,
              &(struct fp8_swiglu_forward_args){extent.rows, extent.width, input->device,
                                                expect_swiglu(trial, input, form)});
}

static void swiglu_writes_its_output_as_codes(void **state)
{
    run_cases(*state, "fp8_swiglu_forward", check_swiglu_forward);
}

static void check_swiglu_backward(struct trial *trial, struct extent extent, struct form form)
{
    struct matrix *input = create_gated(trial, extent);
    struct matrix *incoming = create_uneven(trial, "incoming", ELEMENT_BF16, extent, 1e-5);
    struct coded gradient = coded_create(E5M2, extent.rows, 2 * extent.width);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < extent.width; column++) {
            struct gated gated = gated_at(input, row, column);
            double factor = matrix_row(incoming, row)[column];
            double error = gated.error * fabs(factor);
            coded_set(&gradient, row, column, factor * gated.by_gate,
                      2 * error * gated.by_gate_magnitude);
            coded_set(&gradient, row, extent.width + column, factor * gated.by_value,
                      error * fabs(gated.by_value));
        }
    }
    struct fp8_swiglu_backward_args args = {extent.rows, extent.width, input->device,
                                            .output_gradient = incoming->device};
    args.input_gradient = coded_expect(trial, &gradient, form);
    args.output = expect_swiglu(trial, input, (struct form){GUESS_RIGHT, form.is_odd, true, false});
    trial_run(trial, launch_fp8_swiglu_backward, &args);
}

static void swiglu_writes_its_gradient_as_codes_and_rebuilds_its_output(void **state)
{
    run_cases(*state, "fp8_swiglu_backward", check_swiglu_backward);
}

static enum status launch_product(struct stream *stream, const void *args, struct error *error)
{
    return stream->device->matmul.run(stream, args, error);
}

static struct matrix *create_codes(struct trial *trial, const char *name, enum element_type type,
                                   size_t rows, size_t columns)
{
    return matrix_fill(trial, matrix_create(trial, name, type, rows, columns), 0,
                       type == E4M3 ? 100 : 1e4);
}

/* Hopper's tensor cores keep 13 bits below the leading one of the largest term or sum, and cut the
 * rest off. Each step that they take alone may lose that much. */
static double tensor_core_error(const struct matmul_shape *shape)
{
    const size_t promotion_depth = 128;
    size_t depth =
        !shape->promotes_sums || shape->depth < promotion_depth ? shape->depth : promotion_depth;
    return 0x1p-13 * sqrt((double)depth);
}

static void run_product(struct trial *trial, const struct matmul_shape *shape,
                        struct matmul_plan *plan)
{
    struct matrix *left =
        create_codes(trial, "left", matmul_left_type(shape), shape->rows, shape->depth);
    struct matrix *right = create_codes(trial, "right", E4M3, shape->columns, shape->depth);
    struct matrix *left_scale = matrix_create(trial, "left's scale", ELEMENT_FP32, 1, 1);
    struct matrix *right_scale = matrix_create(trial, "right's scale", ELEMENT_FP32, 1, 1);
    struct matrix *output =
        matrix_create(trial, "output", shape->output_type, shape->rows, shape->columns);
    matrix_set(left_scale, 0, 0, 0x1p-16);
    matrix_set(right_scale, 0, 0, 0x1p-3);
    if (shape->accumulate) {
        matrix_fill(trial, output, 0, 10);
    }
    bool is_gpu = trial->rig->device->facts.thread_count == 0;
    double error = sum_error(shape->depth + 1) + (is_gpu ? tensor_core_error(shape) : 0);
    for (size_t index = 0; index < shape->rows * shape->columns; index++) {
        size_t row = index / shape->columns;
        size_t column = index % shape->columns;
        double sum = shape->accumulate ? matrix_row(output, row)[column] : 0;
        double magnitude = fabs(sum);
        for (size_t step = 0; step < shape->depth; step++) {
            double term = 0x1p-19 * matrix_row(left, row)[step] * matrix_row(right, column)[step];
            sum += term;
            magnitude += fabs(term);
        }
        matrix_expect(output, row, column, sum, error * magnitude);
    }
    trial_run(trial, launch_product,
              &(struct matmul_args){plan, 0, left->device, right->device, output->device,
                                    .left_scale = left_scale->device,
                                    .right_scale = right_scale->device});
}

/* Each size meets a layer's forward product, that for its input's gradient, and those that set and
 * add to its weight's. */
static void products_scale_their_codes(void **state)
{
    struct rig *rig = *state;
    static const size_t sizes[][3] = {{16, 16, 16}, {80, 144, 48}, {144, 16, 400}, {16, 32, 4112}};
    for (size_t number = 0; number < 4 * COUNT_OF(sizes); number++) {
        const size_t *size = sizes[number / 4];
        size_t role = number % 4;
        struct matmul_shape shape = {size[0],
                                     size[1],
                                     size[2],
                                     PRECISION_FP8,
                                     role < 2 ? ELEMENT_BF16 : ELEMENT_FP32,
                                     .right_transposed = true,
                                     .accumulate = role == 3,
                                     .may_widen = true,
                                     .left_is_e5m2 = role > 0,
                                     .promotes_sums = role > 1};
        struct trial trial;
        struct error error;
        struct matmul_plan *plan = NULL;
        int variant_count = 0;
        if (trial_begin(&trial, rig, "fp8 product %zu, %zu x %zu x depth %zu", role, size[0],
                        size[1], size[2]) &&
            trial_is_offered(
                &trial,
                rig->device->matmul.plan(rig->device, &shape, &plan, &variant_count, &error),
                rig->device->facts.operations_per_cycle[PRECISION_FP8] > 0, &error)) {
            run_product(&trial, &shape, plan);
            rig->device->matmul.plan_destroy(plan);
        }
    }
    trials_conclude(rig);
}

int run_fp8_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_cast_gives_the_nearest_codes_whatever_scale_was_in_place, rig),
        cmocka_unit_test_prestate(one_value_decides_the_scale_and_one_that_is_not_finite_spoils_it,
                                  rig),
        cmocka_unit_test_prestate(a_norm_adds_the_branch_once_and_writes_its_output_as_codes, rig),
        cmocka_unit_test_prestate(a_norms_gradient_joins_the_residuals_once_and_is_written_as_codes,
                                  rig),
        cmocka_unit_test_prestate(swiglu_writes_its_output_as_codes, rig),
        cmocka_unit_test_prestate(swiglu_writes_its_gradient_as_codes_and_rebuilds_its_output, rig),
        cmocka_unit_test_prestate(products_scale_their_codes, rig),
    };
    return cmocka_run_group_tests_name("fp8", tests, NULL, NULL);
}
