#include <math.h>
#include <stdio.h>
#include <string.h>

#include "device/rig.h"

/* The tolerance is of the terms' root sum of squares, on top of the output's rounding. */
static const struct arithmetic {
    enum precision precision;
    enum element_type output_type;
    double tolerance;
} arithmetics[] = {
    {PRECISION_FP64, ELEMENT_FP64, 1e-13}, {PRECISION_FP32, ELEMENT_FP32, 2e-5},
    {PRECISION_TF32, ELEMENT_FP32, 8e-3},  {PRECISION_FP16, ELEMENT_FP16, 1e-4},
    {PRECISION_BF16, ELEMENT_BF16, 1e-4},  {PRECISION_BF16, ELEMENT_FP32, 1e-4},
    {PRECISION_FP8, ELEMENT_BF16, 2e-2},   {PRECISION_INT8, ELEMENT_INT32, 0},
};

/* Rows, columns, depth. The last suits every type's alignment rules. */
static const size_t sizes[][3] = {{1, 1, 1}, {3, 5, 7}, {67, 129, 33}, {48, 80, 272}};

struct operands {
    struct matmul_shape shape;
    struct buffer left;
    struct buffer right;
    struct buffer before; /* what the output holds at first */
};

static struct buffer random_matrix(struct rig *rig, size_t count, enum element_type type,
                                   uint64_t seed)
{
    struct error error;
    struct buffer buffer = buffer_create(rig, count * element_size(type));
    struct random_args args = {
        buffer.device, count, type, seed, reference_epsilon(type) > 0 ? 1 : 32, false};
    assert_ok(rig->device->diagnostic.random_fill(rig->stream, &args, &error));
    buffer_download(rig, &buffer);
    return buffer;
}

static struct operands operands_create(struct rig *rig, struct matmul_shape shape)
{
    enum element_type type = precision_input_type(shape.precision);
    size_t output_count = shape.rows * shape.columns;
    struct operands operands = {
        .shape = shape,
        .left = random_matrix(rig, shape.rows * shape.depth, type, 1),
        .right = random_matrix(rig, shape.depth * shape.columns, type, 2),
        .before = shape.accumulate
                      ? random_matrix(rig, output_count, shape.output_type, 3)
                      : buffer_create(rig, output_count * element_size(shape.output_type)),
    };
    return operands;
}

static void operands_destroy(struct rig *rig, struct operands *operands)
{
    buffer_destroy(rig, &operands->left);
    buffer_destroy(rig, &operands->right);
    buffer_destroy(rig, &operands->before);
}

static void check_element(const struct operands *operands, const void *output, size_t row,
                          size_t column, double tolerance)
{
    const struct matmul_shape *shape = &operands->shape;
    enum element_type type = precision_input_type(shape->precision);
    size_t element = row * shape->columns + column;
    double sum = 0;
    double squares = 0;
    for (size_t step = 0; step < shape->depth; step++) {
        size_t left = shape->left_transposed ? step * shape->rows + row : row * shape->depth + step;
        size_t right =
            shape->right_transposed ? column * shape->depth + step : step * shape->columns + column;
        double term = reference_load(operands->left.host, type, left) *
                      reference_load(operands->right.host, type, right);
        sum += term;
        squares += term * term;
    }
    double before =
        shape->accumulate ? reference_load(operands->before.host, shape->output_type, element) : 0;
    double rounding = reference_epsilon(shape->output_type) * (fabs(sum) + fabs(before));
    assert_near(reference_load(output, shape->output_type, element), before + sum,
                rounding + tolerance * sqrt(squares));
}

static struct buffer multiply(struct rig *rig, const struct operands *operands,
                              struct matmul_plan *plan, int variant)
{
    struct error error;
    struct buffer output = buffer_create(rig, operands->before.size_bytes);
    memcpy(output.host, operands->before.host, output.size_bytes);
    buffer_upload(rig, &output);
    struct matmul_args args = {plan, variant, operands->left.device, operands->right.device,
                               .output = output.device};
    assert_ok(rig->device->matmul.run(rig->stream, &args, &error));
    buffer_download(rig, &output);
    return output;
}

/* Returns false if the back end does not offer the product. */
static bool check_product(struct rig *rig, struct matmul_shape shape, double tolerance)
{
    struct error error;
    struct matmul_plan *plan = NULL;
    int variant_count = 0;
    enum status status =
        rig->device->matmul.plan(rig->device, &shape, &plan, &variant_count, &error);
    if (status == STATUS_UNSUPPORTED) {
        return false;
    }
    assert_ok(status);
    assert_true(variant_count >= 1);
    struct operands operands = operands_create(rig, shape);
    for (int variant = 0; variant < variant_count; variant++) {
        struct buffer output = multiply(rig, &operands, plan, variant);
        struct buffer again = multiply(rig, &operands, plan, variant);
        for (size_t element = 0; element < shape.rows * shape.columns; element++) {
            check_element(&operands, output.host, element / shape.columns, element % shape.columns,
                          tolerance);
        }
        assert_memory_equal(output.host, again.host, output.size_bytes);
        buffer_destroy(rig, &output);
        buffer_destroy(rig, &again);
    }
    operands_destroy(rig, &operands);
    rig->device->matmul.plan_destroy(plan);
    return true;
}

static void products_match_double_precision_in_every_layout(void **state)
{
    const size_t form_count = 8; /* two transpositions, and accumulation */
    for (size_t kind = 0; kind < COUNT_OF(arithmetics); kind++) {
        const struct arithmetic *arithmetic = &arithmetics[kind];
        size_t offered_count = 0;
        for (size_t index = 0; index < COUNT_OF(sizes) * form_count; index++) {
            const size_t *size = sizes[index / form_count];
            struct matmul_shape shape = {
                .rows = size[0],
                .columns = size[1],
                .depth = size[2],
                .precision = arithmetic->precision,
                .output_type = arithmetic->output_type,
                .left_transposed = (index & 1) != 0,
                .right_transposed = (index & 2) != 0,
                .accumulate = (index & 4) != 0,
            };
            offered_count += check_product(*state, shape, arithmetic->tolerance);
        }
        printf("%s: %zu of %zu forms offered and checked\n", precision_names[arithmetic->precision],
               offered_count, COUNT_OF(sizes) * form_count);
        if (arithmetic->precision == PRECISION_FP32) {
            assert_int_equal(offered_count, COUNT_OF(sizes) * form_count);
        }
    }
}

static struct mismatches audit(struct rig *rig, const struct operands *operands,
                               const struct buffer *output)
{
    struct error error;
    struct buffer found = mismatches_create(rig);
    struct audit_args args = {
        operands->shape, operands->left.device, operands->right.device, output->device, 1e-4, 7,
        found.device};
    buffer_upload(rig, output);
    assert_ok(rig->device->diagnostic.audit(rig->stream, &args, &error));
    struct mismatches result = mismatches_take(rig, &found);
    buffer_destroy(rig, &found);
    return result;
}

static void an_audit_finds_any_one_wrong_tile_and_nan(void **state)
{
    struct rig *rig = *state;
    struct error error;
    struct matmul_shape shape = {.rows = 35,
                                 .columns = 50,
                                 .depth = 77,
                                 .precision = PRECISION_FP32,
                                 .output_type = ELEMENT_FP32,
                                 .right_transposed = true};
    struct operands operands = operands_create(rig, shape);
    struct matmul_plan *plan = NULL;
    int variant_count = 0;
    assert_ok(rig->device->matmul.plan(rig->device, &shape, &plan, &variant_count, &error));
    const size_t tile_count = 12; /* 3 down, 4 across */
    for (size_t tile = 0; tile <= tile_count; tile++) {
        struct buffer output = multiply(rig, &operands, plan, 0);
        for (size_t element = 0; element < shape.rows * shape.columns; element++) {
            if (element / 50 / 16 * 4 + element % 50 / 16 == tile) {
                ((float *)output.host)[element] += tile % 2 == 0 ? 0.05F : NAN;
            }
        }
        struct mismatches found = audit(rig, &operands, &output);
        assert_int_equal(found.count, tile < tile_count);
        if (tile < tile_count) {
            assert_int_equal(found.first_index / 50 / 16 * 4 + found.first_index % 50 / 16, tile);
        }
        buffer_destroy(rig, &output);
    }
    rig->device->matmul.plan_destroy(plan);
    operands_destroy(rig, &operands);
}

int run_matmul_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(products_match_double_precision_in_every_layout, rig),
        cmocka_unit_test_prestate(an_audit_finds_any_one_wrong_tile_and_nan, rig),
    };
    return cmocka_run_group_tests_name("matmul", tests, NULL, NULL);
}
