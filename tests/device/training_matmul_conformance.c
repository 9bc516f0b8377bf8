/* The products that training asks for: with strides, and in tf32, bf16 and fp16 on any device. */
#include <math.h>
#include <stdlib.h>

#include "device/cpu/cpu.h"
#include "device/rig_sublayer.h"

static const struct size {
    size_t rows;
    size_t columns;
    size_t depth;
} sizes[] = {
    {1, 1, 1},      {1, 9, 5},    {9, 1, 5},    {5, 9, 1},     {3, 5, 7},
    {67, 129, 33},  {8, 8, 8},    {1, 64, 64},  {37, 16, 576}, {16, 72, 37},
    {200, 56, 200}, {776, 8, 24}, {8, 776, 24}, {8, 24, 4104},
};

/* Beside a texture: the input that is largely zeros, and is said to be. */
enum {
    FORM_LEFT_RECTIFIED = 1 << 0,
    FORM_RIGHT_RECTIFIED = 1 << 1,
};

static enum status launch_product(struct stream *stream, const void *args, struct error *error)
{
    return stream->device->matmul.run(stream, args, error);
}

/* With a stride, the matrix is some columns from the middle of a wider one. */
static struct matrix *create_operand(struct trial *trial, const char *name, enum element_type type,
                                     size_t rows, size_t columns, size_t stride)
{
    if (stride == 0) {
        return matrix_create(trial, name, type, rows, columns);
    }
    return matrix_part(trial, name, matrix_create(trial, name, type, rows, stride), 8, columns);
}

static void expect_product(const struct matmul_shape *shape, const struct matrix *left,
                           const struct matrix *right, bool is_gpu, struct matrix *output)
{
    bool may_round_twice = is_gpu && shape->accumulate && shape->output_type != ELEMENT_FP32;
    double product_underflow = may_round_twice ? subnormal_error(shape->output_type) : 0;
    /* tf32 keeps ten bits of each factor's fraction, and may cut the rest off. */
    double input_error = is_gpu && shape->precision == PRECISION_TF32 ? 2 * 0x1p-10 : 0;
    double product_rounding = may_round_twice ? reference_epsilon(shape->output_type) / 2 : 0;
    size_t left_step = shape->left_transposed ? left->stride : 1;
    size_t right_step = shape->right_transposed ? 1 : right->stride;
    for (size_t row = 0; row < shape->rows; row++) {
        const double *lefts =
            shape->left_transposed ? matrix_row(left, 0) + row : matrix_row(left, row);
        for (size_t column = 0; column < shape->columns; column++) {
            const double *rights =
                shape->right_transposed ? matrix_row(right, column) : matrix_row(right, 0) + column;
            double earlier = shape->accumulate ? matrix_row(output, row)[column] : 0;
            double magnitude = fabs(earlier);
            double sum = 0;
            for (size_t step = 0; step < shape->depth; step++) {
                double term = lefts[step * left_step] * rights[step * right_step];
                sum += term;
                magnitude += fabs(term);
            }
            /* Twice, since tensor cores cut their sums short instead of rounding them. */
            double bound =
                (2 * sum_error(shape->depth + 1) + input_error) * magnitude + product_underflow;
            matrix_expect(output, row, column, earlier + sum, bound + product_rounding * fabs(sum));
        }
    }
}

/* Among its rows, some are all zeros and some have none. */
static void rectify(struct matrix *matrix)
{
    for (size_t row = 0; row < matrix->rows; row++) {
        for (size_t column = 0; column < matrix->columns; column++) {
            if (row % 7 == 3 || (row % 7 != 5 && matrix_row(matrix, row)[column] > 0)) {
                matrix_set(matrix, row, column, column % 2 == 0 ? 0.0 : -0.0);
            }
        }
    }
}

static void run_product(struct trial *trial, const struct matmul_shape *shape,
                        struct matmul_plan *plan, unsigned texture)
{
    enum element_type type = precision_input_type(shape->precision);
    size_t left_rows = shape->left_transposed ? shape->depth : shape->rows;
    size_t left_columns = shape->left_transposed ? shape->rows : shape->depth;
    size_t right_rows = shape->right_transposed ? shape->columns : shape->depth;
    size_t right_columns = shape->right_transposed ? shape->depth : shape->columns;
    struct matrix *left =
        create_operand(trial, "left", type, left_rows, left_columns, shape->left_stride);
    struct matrix *right = matrix_random(trial, "right", type, right_rows, right_columns);
    struct matrix *output = create_operand(trial, "output", shape->output_type, shape->rows,
                                           shape->columns, shape->output_stride);
    matrix_textured(trial, left, texture);
    enum matmul_zeros zeros = ZEROS_IN_NEITHER;
    if ((texture & (FORM_LEFT_RECTIFIED | FORM_RIGHT_RECTIFIED)) != 0) {
        zeros = (texture & FORM_LEFT_RECTIFIED) != 0 ? ZEROS_IN_LEFT : ZEROS_IN_RIGHT;
        rectify(zeros == ZEROS_IN_LEFT ? left : right);
    }
    if (shape->accumulate) {
        matrix_fill(trial, output, 0, 1);
    }
    expect_product(shape, left, right, string_equal(trial->rig->backend->kind, "gpu"), output);
    trial_run(trial, launch_product,
              &(struct matmul_args){plan, 0, left->device, right->device, output->device,
                                    .right_is_settled = shape->rows % 2 == 1, .zeros = zeros});
}

/* Only the CPU's own products promise the same bits for any number of threads. */
static bool is_native(struct device *device, struct matmul_shape shape)
{
    bool is_large = shape.rows >= 64 && shape.columns >= 64 && shape.depth >= 64;
    if (is_large && shape.precision == PRECISION_FP32 &&
        device->backend == cpu_backend_for("avx2")) {
        return false;
    }
    struct error error;
    struct matmul_plan *plan = NULL;
    int variant_count = 0;
    shape.may_widen = shape.precision == PRECISION_TF32; /* which is then the library's fp32 */
    if (device->matmul.plan(device, &shape, &plan, &variant_count, &error) != STATUS_OK) {
        return false;
    }
    device->matmul.plan_destroy(plan);
    return true;
}

static void check_product(struct rig *rig, const struct matmul_shape *shape, unsigned texture)
{
    struct trial trial;
    if (!trial_begin(&trial, rig,
                     "matmul %s to %s, %zu x %zu x depth %zu, transposed %d and %d, accumulate %d, "
                     "strides %zu and %zu, %s, rectified %u",
                     precision_names[shape->precision], type_name(shape->output_type), shape->rows,
                     shape->columns, shape->depth, shape->left_transposed, shape->right_transposed,
                     shape->accumulate, shape->left_stride, shape->output_stride,
                     texture_name(texture),
                     texture & (FORM_LEFT_RECTIFIED | FORM_RIGHT_RECTIFIED))) {
        return;
    }
    struct error error;
    struct matmul_plan *plan = NULL;
    int variant_count = 0;
    enum status answer =
        rig->device->matmul.plan(rig->device, shape, &plan, &variant_count, &error);
    size_t left_line = shape->left_transposed ? shape->rows : shape->depth;
    size_t right_line = shape->right_transposed ? shape->depth : shape->columns;
    bool is_aligned = left_line % 8 == 0 && right_line % 8 == 0 && shape->columns % 8 == 0;
    if (trial_is_offered(&trial, answer, is_aligned || shape->precision == PRECISION_FP32,
                         &error)) {
        trial.keeps_threads = is_native(rig->device, *shape);
        run_product(&trial, shape, plan, texture);
        rig->device->matmul.plan_destroy(plan);
    }
}

static void check_forms_of(struct rig *rig, const struct size *list, size_t count,
                           enum precision precision, enum element_type output_type,
                           unsigned texture)
{
    const size_t form_count = 16; /* two transpositions, accumulation and strides */
    for (size_t index = 0; index < count * form_count; index++) {
        const struct size *size = &list[index / form_count];
        struct matmul_shape shape = {
            .rows = size->rows,
            .columns = size->columns,
            .depth = size->depth,
            .precision = precision,
            .output_type = output_type,
            .left_transposed = (index & 1) != 0,
            .right_transposed = (index & 2) != 0,
            .accumulate = (index & 4) != 0,
            .may_widen = true,
        };
        /* The left, the output or both. */
        if ((index & 8) != 0 && index % 3 != 0) {
            shape.left_stride = (shape.left_transposed ? size->rows : size->depth) + 24;
        }
        if ((index & 8) != 0 && index % 3 != 1) {
            shape.output_stride = size->columns + 16;
        }
        check_product(rig, &shape, texture);
    }
    trials_conclude(rig);
}

static void check_every_form(struct rig *rig, enum precision precision,
                             enum element_type output_type)
{
    check_forms_of(rig, sizes, COUNT_OF(sizes), precision, output_type, 0);
}

/* A CPU cuts these by depth and columns, and by rows, with ragged ends or none. */
static void large_fp32_products_join_their_pieces(void **state)
{
    static const struct size large[] = {{66, 64, 64}, {71, 227, 583}, {1541, 65, 66}};
    check_forms_of(*state, large, COUNT_OF(large), PRECISION_FP32, ELEMENT_FP32, 0);
}

/* A CPU passes over the zeros, in patches of up to 640 x 520 of the output or of its transpose. */
static void zeros_in_either_input_change_no_product(void **state)
{
    static const struct size large[] = {{64, 104, 96}, {643, 65, 67}, {65, 643, 101}};
    check_forms_of(*state, large, COUNT_OF(large), PRECISION_FP32, ELEMENT_FP32,
                   FORM_LEFT_RECTIFIED);
    check_forms_of(*state, large, COUNT_OF(large), PRECISION_FP32, ELEMENT_FP32,
                   FORM_RIGHT_RECTIFIED);
}

static void a_nan_among_zeros_is_passed_on(void **state)
{
    static const struct size size = {64, 64, 72};
    check_forms_of(*state, &size, 1, PRECISION_FP32, ELEMENT_FP32,
                   FORM_LEFT_RECTIFIED | FORM_SPOILED);
}

static void fp32_products_take_any_shape_and_strides(void **state)
{
    check_every_form(*state, PRECISION_FP32, ELEMENT_FP32);
}

static void bf16_products_round_once(void **state)
{
    check_every_form(*state, PRECISION_BF16, ELEMENT_BF16);
}

static void bf16_products_keep_fp32_sums(void **state)
{
    check_every_form(*state, PRECISION_BF16, ELEMENT_FP32);
}

static void tf32_products_run_on_any_device(void **state)
{
    check_every_form(*state, PRECISION_TF32, ELEMENT_FP32);
}

static void fp16_products_round_once(void **state)
{
    check_every_form(*state, PRECISION_FP16, ELEMENT_FP16);
}

static void fp16_products_keep_fp32_sums(void **state)
{
    check_every_form(*state, PRECISION_FP16, ELEMENT_FP32);
}

static void a_few_rows_meet_a_whole_weight(void **state)
{
    static const struct size few[] = {
        {1, 2048, 2048}, {1, 40, 6144},  {2, 17000, 64}, {3, 192, 1536},
        {1, 1608, 4104}, {4, 264, 2056}, {8, 72, 2040},  {9, 64, 576},
    };
    for (size_t index = 0; index < 2 * COUNT_OF(few); index++) {
        struct matmul_shape shape = {
            .rows = few[index / 2].rows,
            .columns = few[index / 2].columns,
            .depth = few[index / 2].depth,
            .precision = index % 2 == 0 ? PRECISION_BF16 : PRECISION_FP16,
            .output_type = index % 2 == 0 ? ELEMENT_BF16 : ELEMENT_FP16,
            .right_transposed = true,
            .may_widen = true,
        };
        check_product(*state, &shape, 0);
    }
    trials_conclude(*state);
}

/* A linear layer's three products: forward, to its input's gradient, and to its weight's. */
static void fp16_products_keep_subnormals_overflow_and_pass_nans_on(void **state)
{
    for (unsigned index = 0; index < 6; index++) {
        bool is_weight_gradient = index / 2 == 2;
        struct matmul_shape shape = {
            .rows = 24,
            .columns = 40,
            .depth = 72,
            .precision = PRECISION_FP16,
            .output_type = is_weight_gradient ? ELEMENT_FP32 : ELEMENT_FP16,
            .left_transposed = is_weight_gradient,
            .right_transposed = index / 2 == 0,
            .accumulate = is_weight_gradient,
            .may_widen = true,
        };
        check_product(*state, &shape, index % 2 == 0 ? FORM_EXTREME : FORM_SPOILED);
    }
    trials_conclude(*state);
}

int run_training_matmul_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(fp32_products_take_any_shape_and_strides, rig),
        cmocka_unit_test_prestate(large_fp32_products_join_their_pieces, rig),
        cmocka_unit_test_prestate(zeros_in_either_input_change_no_product, rig),
        cmocka_unit_test_prestate(a_nan_among_zeros_is_passed_on, rig),
        cmocka_unit_test_prestate(bf16_products_round_once, rig),
        cmocka_unit_test_prestate(bf16_products_keep_fp32_sums, rig),
        cmocka_unit_test_prestate(tf32_products_run_on_any_device, rig),
        cmocka_unit_test_prestate(fp16_products_round_once, rig),
        cmocka_unit_test_prestate(fp16_products_keep_fp32_sums, rig),
        cmocka_unit_test_prestate(a_few_rows_meet_a_whole_weight, rig),
        cmocka_unit_test_prestate(fp16_products_keep_subnormals_overflow_and_pass_nans_on, rig),
    };
    return cmocka_run_group_tests_name("training_matmul", tests, NULL, NULL);
}
