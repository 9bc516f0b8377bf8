/* Products in batches, and with a bias or a ReLU on their way out. */
#include <math.h>

#include "device/rig_sublayer.h"

enum {
    GAP_ROWS = 3, /* between a batch's matrices */
};

struct operands {
    struct matrix *left;
    struct matrix *right;
    struct matrix *output;
    struct matrix *bias; /* a row for each product */
};

static enum status launch_product(struct stream *stream, const void *args, struct error *error)
{
    return stream->device->matmul.run(stream, args, error);
}

/* One matrix holds the whole batch's, one below another. */
static struct matrix *create_stack(struct trial *trial, const char *name, enum element_type type,
                                   size_t count, size_t rows, size_t columns)
{
    return matrix_random(trial, name, type, count * (rows + GAP_ROWS), columns);
}

static void expect_member(const struct matmul_shape *shape, const struct operands *operands,
                          size_t member)
{
    const double *left = matrix_row(operands->left, 0) + member * shape->batch.left_step;
    const double *right = matrix_row(operands->right, 0) + member * shape->batch.right_step;
    size_t first_row = member * (shape->rows + GAP_ROWS);
    bool has_bias = shape->epilogue != EPILOGUE_NONE;
    for (size_t place = 0; place < shape->rows * shape->columns; place++) {
        size_t row = place / shape->columns;
        size_t column = place % shape->columns;
        double addend = shape->accumulate ? matrix_row(operands->output, first_row + row)[column]
                        : has_bias        ? matrix_row(operands->bias, member)[column]
                                          : 0;
        double sum = 0;
        double magnitude = fabs(addend);
        for (size_t step = 0; step < shape->depth; step++) {
            double term = left[matmul_left_index(shape, row, step)] *
                          right[matmul_right_index(shape, step, column)];
            sum += term;
            magnitude += fabs(term);
        }
        double early_rounding =
            has_bias ? reference_epsilon(shape->output_type) / 2 * fabs(sum) : 0;
        double expected =
            shape->epilogue == EPILOGUE_BIAS_RELU ? fmax(sum + addend, 0) : sum + addend;
        matrix_expect(operands->output, first_row + row, column, expected,
                      2 * sum_error(shape->depth + 1) * magnitude + early_rounding);
    }
}

static void check_product(struct rig *rig, struct matmul_shape shape, bool shares_left)
{
    struct trial trial;
    if (!trial_begin(&trial, rig,
                     "%zu products in %s, %zu x %zu x depth %zu, epilogue %d, accumulate %d, "
                     "shared left %d",
                     shape.batch.count, precision_names[shape.precision], shape.rows, shape.columns,
                     shape.depth, (int)shape.epilogue, shape.accumulate, shares_left)) {
        return;
    }
    enum element_type type = precision_input_type(shape.precision);
    size_t count = matmul_batch_count(&shape);
    size_t left_rows = shape.left_transposed ? shape.depth : shape.rows;
    size_t right_rows = shape.right_transposed ? shape.columns : shape.depth;
    size_t right_width = shape.right_transposed ? shape.depth : shape.columns;
    struct operands operands = {
        create_stack(&trial, "left", type, count, left_rows, matmul_left_stride(&shape)),
        create_stack(&trial, "right", type, count, right_rows, right_width),
        create_stack(&trial, "output", shape.output_type, count, shape.rows, shape.columns),
        matrix_random(&trial, "bias", shape.output_type, count, shape.columns + 8),
    };
    if (shape.batch.count > 0) {
        shape.batch.left_step = shares_left ? 0 : (left_rows + GAP_ROWS) * operands.left->stride;
        shape.batch.right_step = (right_rows + GAP_ROWS) * right_width;
        shape.batch.output_step = (shape.rows + GAP_ROWS) * shape.columns;
        shape.batch.bias_step = operands.bias->stride;
    }
    for (size_t member = 0; member < count; member++) {
        expect_member(&shape, &operands, member);
    }
    struct error error;
    struct matmul_args args = {.left = operands.left->device,
                               .right = operands.right->device,
                               .output = operands.output->device,
                               .bias = operands.bias->device};
    int variant_count = 0;
    assert_ok(rig->device->matmul.plan(rig->device, &shape, &args.plan, &variant_count, &error));
    trial.keeps_threads = true;
    trial_run(&trial, launch_product, &args);
    rig->device->matmul.plan_destroy(args.plan);
}

static void for_each_size(struct rig *rig,
                          void (*check)(struct rig *rig, struct matmul_shape shape))
{
    static const size_t sizes[][3] = {{8, 8, 8}, {16, 72, 40}, {136, 264, 72}};
    static const enum precision precisions[] = {PRECISION_FP32, PRECISION_BF16, PRECISION_FP16};
    for (size_t index = 0; index < COUNT_OF(sizes) * COUNT_OF(precisions); index++) {
        const size_t *size = sizes[index % COUNT_OF(sizes)];
        enum precision precision = precisions[index / COUNT_OF(sizes)];
        check(rig, (struct matmul_shape){size[0], size[1], size[2], precision,
                                         precision_input_type(precision), .may_widen = true});
    }
    trials_conclude(rig);
}

static void check_forward(struct rig *rig, struct matmul_shape shape)
{
    shape.right_transposed = true;
    for (unsigned form = 0; form < 4; form++) {
        shape.epilogue = form % 2 == 0 ? EPILOGUE_BIAS : EPILOGUE_BIAS_RELU;
        shape.batch.count = form < 2 ? 0 : 3;
        check_product(rig, shape, form == 2);
    }
}

static void check_weight_gradients(struct rig *rig, struct matmul_shape shape)
{
    shape.left_transposed = true;
    shape.output_type = ELEMENT_FP32;
    shape.batch.count = 2;
    check_product(rig, shape, false);
    shape.accumulate = true;
    check_product(rig, shape, false);
}

static void each_product_gets_its_own_bias_and_relu(void **state)
{
    for_each_size(*state, check_forward);
}

static void a_batch_sets_or_adds_to_its_outputs_and_nothing_between(void **state)
{
    for_each_size(*state, check_weight_gradients);
}

int run_epilogue_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(each_product_gets_its_own_bias_and_relu, rig),
        cmocka_unit_test_prestate(a_batch_sets_or_adds_to_its_outputs_and_nothing_between, rig),
    };
    return cmocka_run_group_tests_name("epilogue", tests, NULL, NULL);
}
