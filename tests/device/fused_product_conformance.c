#include <math.h>
#include <stdlib.h>

#include "device/fused_product_ops.h"
#include "device/rig_swiglu.h"
#include "device/rig_trial.h"

DEFINE_LAUNCH(fused_product, swiglu_product_forward)
DEFINE_LAUNCH(fused_product, swiglu_product_backward)
DEFINE_LAUNCH(fused_product, scale_rows)

/* Less than a tile; ragged both ways, and deeper than the stages; several tiles a block. */
static const struct fused_product_shape shapes[] = {
    {1, 64, 64},     {130, 192, 128},  {256, 384, 64},
    {333, 448, 448}, {520, 1088, 192}, {70000, 64, 64},
};

static void require_family(const struct rig *rig)
{
    const struct fused_product_ops *family = rig->backend->fused_product;
    const struct fused_product_shape usual = {4096, 6144, 2048};
    if (family == NULL || !family->suits(rig->device, &usual)) {
        print_message("SKIPPED: this device has no fused products\n");
        skip();
    }
}

static bool begin(struct trial *trial, struct rig *rig, const char *name,
                  const struct fused_product_shape *shape)
{
    return trial_begin(trial, rig, "%s, %zu x %zu x depth %zu", name, shape->row_count,
                       shape->width, shape->depth);
}

struct inexact {
    double value;
    double error;
};

/* The error is doubled, since tensor cores cut their sums short instead of rounding them. */
static struct inexact multiply(const double *left, const double *right, size_t right_step,
                               size_t depth)
{
    double sum = 0;
    double magnitude = 0;
    for (size_t step = 0; step < depth; step++) {
        sum += left[step] * right[step * right_step];
        magnitude += fabs(left[step] * right[step * right_step]);
    }
    return (struct inexact){sum, 2 * sum_error(depth + 1) * magnitude};
}

/* Products with a row of deviation 1 then have a deviation of 2. */
static struct matrix *create_weight(struct trial *trial, size_t rows, size_t columns, size_t depth)
{
    struct matrix *weight = matrix_create(trial, "weight", ELEMENT_BF16, rows, columns);
    return matrix_fill(trial, weight, 0, 2 / sqrt((double)depth));
}

static void check_forward(struct rig *rig, struct fused_product_shape shape)
{
    const double steepest_silu = 1.1;
    struct trial trial;
    if (!begin(&trial, rig, "swiglu_product_forward", &shape)) {
        return;
    }
    size_t rows = shape.row_count;
    struct matrix *input = matrix_random(&trial, "input", ELEMENT_BF16, rows, shape.depth);
    struct matrix *weight = create_weight(&trial, 2 * shape.width, shape.depth, shape.depth);
    struct matrix *gated = matrix_create(&trial, "gated", ELEMENT_BF16, rows, 2 * shape.width);
    struct matrix *activated = matrix_create(&trial, "activated", ELEMENT_BF16, rows, shape.width);
    for (size_t row = 0; row < rows; row++) {
        const double *inputs = matrix_row(input, row);
        for (size_t column = 0; column < shape.width; column++) {
            struct inexact gate = multiply(inputs, matrix_row(weight, column), 1, shape.depth);
            struct inexact value =
                multiply(inputs, matrix_row(weight, shape.width + column), 1, shape.depth);
            struct gated exact = reference_swiglu(gate.value, value.value);
            matrix_expect(gated, row, column, gate.value, gate.error);
            matrix_expect(gated, row, shape.width + column, value.value, value.error);
            matrix_expect(activated, row, column, exact.output,
                          exact.error * fabs(exact.output) + value.error * fabs(exact.by_value) +
                              steepest_silu * gate.error * (fabs(value.value) + value.error));
        }
    }
    trial_run(&trial, launch_swiglu_product_forward,
              &(struct swiglu_product_args){shape, input->device, weight->device, gated->device,
                                            activated->device});
}

static void a_product_is_gated_on_its_way_out(void **state)
{
    require_family(*state);
    for (size_t index = 0; index < COUNT_OF(shapes); index++) {
        check_forward(*state, shapes[index]);
    }
    /* More rows than stay in the cache, so that tiles are taken in groups. */
    check_forward(*state, (struct fused_product_shape){2100, 128, 4096});
    trials_conclude(*state);
}

static void check_backward(struct rig *rig, struct fused_product_shape shape)
{
    struct trial trial;
    if (!begin(&trial, rig, "swiglu_product_backward", &shape)) {
        return;
    }
    size_t rows = shape.row_count;
    size_t width = shape.width;
    struct matrix *input = matrix_random(&trial, "input", ELEMENT_BF16, rows, shape.depth);
    struct matrix *weight = create_weight(&trial, shape.depth, width, shape.depth);
    struct matrix *gated = matrix_create(&trial, "gated", ELEMENT_BF16, rows, 2 * width);
    struct matrix *activated = matrix_create(&trial, "activated", ELEMENT_BF16, rows, width);
    matrix_fill(&trial, gated, 0, 2);
    matrix_set(gated, 0, 1, -3e4); /* e^-gate overflows */
    for (size_t row = 0; row < rows; row++) {
        const double *gates = matrix_row(gated, row);
        for (size_t column = 0; column < width; column++) {
            struct inexact incoming =
                multiply(matrix_row(input, row), matrix_row(weight, 0) + column, weight->stride,
                         shape.depth);
            struct gated exact = reference_swiglu(gates[column], gates[width + column]);
            double error = exact.error * fabs(incoming.value) + incoming.error;
            /* The sigmoid enters the gate's gradient twice. */
            matrix_expect(gated, row, column, incoming.value * exact.by_gate,
                          2 * error * exact.by_gate_magnitude);
            matrix_expect(gated, row, width + column, incoming.value * exact.by_value,
                          error * fabs(exact.by_value));
            matrix_expect(activated, row, column, exact.output, exact.error * fabs(exact.output));
        }
    }
    trial_run(&trial, launch_swiglu_product_backward,
              &(struct swiglu_product_args){shape, input->device, weight->device, gated->device,
                                            activated->device});
}

static void a_gradient_passes_through_the_gates_on_its_way_out(void **state)
{
    require_family(*state);
    for (size_t index = 0; index < COUNT_OF(shapes); index++) {
        check_backward(*state, shapes[index]);
    }
    trials_conclude(*state);
}

/* Only the product of the terms and the factors is promised. */
static enum status launch_loss(struct stream *stream, const void *args, struct error *error)
{
    const struct fused_product_ops *family = stream->device->backend->fused_product;
    const struct loss_product_args *loss = args;
    struct scale_rows_args scale = {loss->shape.row_count, loss->shape.width, loss->terms,
                                    loss->factors};
    TRY(family->loss_product(stream, loss, error));
    return loss->weights != NULL ? family->scale_rows(stream, &scale, error) : STATUS_OK;
}

struct loss_case {
    struct matrix *input;
    struct matrix *weight;
    struct matrix *targets;
    struct matrix *weights; /* NULL for the losses alone, like the last two */
    struct matrix *losses;
    struct matrix *terms;
    struct matrix *factors;
};

static void expect_supervised(const struct loss_case *loss, size_t row, size_t target)
{
    size_t width = loss->weight->rows;
    double *logits = memory_allocate(width, sizeof *logits);
    double largest = -INFINITY;
    double error = 0;
    for (size_t column = 0; column < width; column++) {
        struct inexact logit = multiply(matrix_row(loss->input, row),
                                        matrix_row(loss->weight, column), 1, loss->input->columns);
        logits[column] = logit.value;
        largest = fmax(largest, logit.value);
        error = fmax(error, 2 * logit.error + exp_error(2 * fabs(logit.value)));
    }
    error = 2 * error + sum_error(width); /* relative, of a term over the sum */
    double others = 0;
    for (size_t column = 0; column < width; column++) {
        others += column != target ? exp(logits[column] - largest) : 0;
    }
    double sum = others + exp(logits[target] - largest);
    matrix_expect(loss->losses, row, 0, log(sum) + largest - logits[target], error);
    for (size_t column = 0; loss->weights != NULL && column < width; column++) {
        double term = column == target ? -others : exp(logits[column] - largest);
        double gradient = *matrix_row(loss->weights, row) * term / sum;
        matrix_expect(loss->terms, row, column, gradient,
                      fabs(gradient) * (error + reference_epsilon(ELEMENT_BF16) / 2) + UNDERFLOW);
    }
    free(logits);
}

/* Makes a row's logit in one column about `logit`, and so far above its others. */
static void aim_row(const struct loss_case *loss, size_t row, size_t column, double logit)
{
    const double *weights = matrix_row(loss->weight, column);
    size_t depth = loss->weight->columns;
    for (size_t step = 0; step < depth; step++) {
        matrix_set(loss->input, row, step, weights[step] * logit / dot(weights, weights, depth));
    }
}

enum row_kind {
    ROW_PLAIN,
    ROW_UNSUPERVISED,
    ROW_CERTAIN, /* of its target, the last */
    ROW_WRONG,
    ROW_POISONED,
    ROW_OUT_OF_RANGE,
    ROW_KIND_COUNT,
};

static void fill_row(struct trial *trial, const struct loss_case *loss, size_t row,
                     double wrong_logit)
{
    size_t width = loss->weight->rows;
    enum row_kind kind = row % ROW_KIND_COUNT;
    size_t target = kind == ROW_CERTAIN        ? width - 1
                    : kind == ROW_OUT_OF_RANGE ? width
                                               : trial_pick(trial, width);
    matrix_set(loss->targets, row, 0, kind == ROW_UNSUPERVISED ? -100 : (double)target);
    matrix_allow_anything(loss->factors, row);
    if (kind == ROW_CERTAIN || kind == ROW_WRONG) {
        aim_row(loss, row, kind == ROW_CERTAIN ? target : (target + 1) % width,
                kind == ROW_CERTAIN ? 30 : wrong_logit);
    } else if (kind == ROW_POISONED) {
        matrix_set(loss->input, row, 3, NAN);
    }
    if (kind == ROW_POISONED || kind == ROW_OUT_OF_RANGE) {
        matrix_expect_not_finite(loss->losses, row, 0);
        matrix_allow_anything(loss->terms, row);
    } else if (kind == ROW_UNSUPERVISED) {
        matrix_expect(loss->losses, row, 0, 0, 0);
        for (size_t column = 0; column < width; column++) {
            matrix_expect(loss->terms, row, column, 0, UNDERFLOW);
        }
    } else {
        expect_supervised(loss, row, target);
    }
}

static void check_loss(struct rig *rig, struct fused_product_shape shape, bool trains,
                       double wrong_logit)
{
    struct trial trial;
    const char *name = trains ? "loss_product" : "loss_product without weights";
    if (!begin(&trial, rig, name, &shape)) {
        return;
    }
    size_t rows = shape.row_count;
    struct loss_case loss = {0};
    loss.input = matrix_random(&trial, "input", ELEMENT_BF16, rows, shape.depth);
    loss.weight = create_weight(&trial, shape.width, shape.depth, shape.depth);
    loss.targets = matrix_create(&trial, "targets", ELEMENT_INT32, rows, 1);
    loss.losses = matrix_create(&trial, "losses", ELEMENT_FP32, rows, 1);
    if (trains) {
        loss.weights = matrix_random(&trial, "weights", ELEMENT_FP32, rows, 1);
        loss.terms = matrix_create(&trial, "the gradient", ELEMENT_BF16, rows, shape.width);
        loss.factors = matrix_create(&trial, "factors", ELEMENT_FP32, rows, 1);
    }
    for (size_t row = 0; row < rows; row++) {
        fill_row(&trial, &loss, row, wrong_logit);
    }
    trial_run(&trial, launch_loss,
              &(struct loss_product_args){shape, loss.input->device, loss.weight->device,
                                          loss.targets->device, matrix_device(loss.weights),
                                          loss.losses->device, matrix_device(loss.terms),
                                          matrix_device(loss.factors)});
}

static void losses_and_their_gradient_need_no_logits(void **state)
{
    require_family(*state);
    for (size_t index = 0; index < COUNT_OF(shapes); index++) {
        check_loss(*state, shapes[index], true, 25);
    }
    check_loss(*state, (struct fused_product_shape){12, 151936, 64}, true, 25);
    check_loss(*state, (struct fused_product_shape){333, 448, 448}, false, 25);
    trials_conclude(*state);
}

static void a_logit_may_be_any_distance_above_the_targets(void **state)
{
    const double wrong_logits[] = {40, 90, 3000};
    require_family(*state);
    for (size_t index = 0; index < 2 * COUNT_OF(wrong_logits); index++) {
        check_loss(*state, (struct fused_product_shape){300, 640, 128}, index % 2 == 0,
                   wrong_logits[index / 2]);
    }
    trials_conclude(*state);
}

static void each_row_is_scaled_by_its_factor(void **state)
{
    const struct fused_product_shape shape = {333, 448, 1};
    struct trial trial;
    require_family(*state);
    if (begin(&trial, *state, "scale_rows", &shape)) {
        struct matrix *matrix =
            matrix_random(&trial, "matrix", ELEMENT_BF16, shape.row_count, shape.width);
        struct matrix *factors = matrix_random(&trial, "factors", ELEMENT_FP32, shape.row_count, 1);
        for (size_t row = 0; row < shape.row_count; row++) {
            for (size_t column = 0; column < shape.width; column++) {
                double scaled = matrix_row(matrix, row)[column] * *matrix_row(factors, row);
                matrix_expect(matrix, row, column, scaled, ROUNDING * fabs(scaled));
            }
        }
        trial_run(&trial, launch_scale_rows,
                  &(struct scale_rows_args){shape.row_count, shape.width, matrix->device,
                                            factors->device});
    }
    trials_conclude(*state);
}

int run_fused_product_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_product_is_gated_on_its_way_out, rig),
        cmocka_unit_test_prestate(a_gradient_passes_through_the_gates_on_its_way_out, rig),
        cmocka_unit_test_prestate(losses_and_their_gradient_need_no_logits, rig),
        cmocka_unit_test_prestate(a_logit_may_be_any_distance_above_the_targets, rig),
        cmocka_unit_test_prestate(each_row_is_scaled_by_its_factor, rig),
    };
    return cmocka_run_group_tests_name("fused_product", tests, NULL, NULL);
}
