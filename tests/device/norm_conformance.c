#include <math.h>
#include <stdlib.h>

#include "device/rig_norm.h"
#include "device/rig_trial.h"

DEFINE_LAUNCH(layer, norm_forward)
DEFINE_LAUNCH(layer, norm_backward)

static const float epsilon = 1e-5F;

/* Ordinary rows, rows so faint that epsilon counts, loud ones, and rows of zeros. */
static double loudness(size_t row)
{
    const double levels[] = {1, 3e-3, 200, 1, 0, 1, 0.1};
    return levels[row % COUNT_OF(levels)];
}

static struct matrix *create_uneven(struct trial *trial, const char *name, enum element_type type,
                                    struct extent extent)
{
    struct matrix *matrix = matrix_create(trial, name, type, extent.rows, extent.width);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < extent.width; column++) {
            matrix_set(matrix, row, column, loudness(row) * trial_random(trial));
        }
    }
    return matrix;
}

struct forward_case {
    struct matrix *weight;
    struct matrix *residual;
    struct matrix *branch;
    struct matrix *sum;
    struct matrix *normalised;
    struct matrix *scales;
    struct matrix *output;
};

static void expect_forward(const struct forward_case *norm)
{
    size_t width = norm->output->columns;
    double error = norm_error(width);
    double *values = memory_allocate(width, sizeof *values);
    for (size_t row = 0; row < norm->output->rows; row++) {
        for (size_t column = 0; column < width; column++) {
            values[column] = matrix_row(norm->residual, row)[column] +
                             (norm->branch != NULL ? matrix_row(norm->branch, row)[column] : 0);
            matrix_expect(norm->sum, row, column, values[column], 0);
        }
        double scale = reference_norm(values, width, epsilon, values);
        matrix_expect(norm->scales, row, 0, scale, error * scale);
        for (size_t column = 0; column < width; column++) {
            double output = values[column] * matrix_row(norm->weight, 0)[column];
            matrix_expect(norm->normalised, row, column, values[column],
                          error * fabs(values[column]));
            matrix_expect(norm->output, row, column, output, error * fabs(output));
        }
    }
    free(values);
}

static void check_forward(struct rig *rig, enum element_type type, struct extent extent,
                          unsigned form)
{
    const char *const sum_forms[] = {"apart", "in place", "NULL"};
    bool has_branch = (form & 1) == 0;
    bool keeps = (form & 2) == 0;
    unsigned sum_form = form / 4;
    struct trial trial;
    if (!trial_begin(
            &trial, rig, "norm_forward %s, %zu rows of %zu, branch %d, normalised %d, sum %s",
            type_name(type), extent.rows, extent.width, has_branch, keeps, sum_forms[sum_form]) ||
        !trial_takes_width(&trial, extent.width)) {
        return;
    }
    struct forward_case norm = {0};
    norm.weight = matrix_random(&trial, "weight", ELEMENT_FP32, 1, extent.width);
    norm.residual = create_uneven(&trial, "residual", ELEMENT_FP32, extent);
    norm.output = matrix_create(&trial, "output", type, extent.rows, extent.width);
    if (has_branch) {
        norm.branch = create_uneven(&trial, "branch", type, extent);
    }
    if (keeps) {
        norm.normalised = matrix_create(&trial, "normalised", type, extent.rows, extent.width);
        norm.scales = matrix_create(&trial, "scales", ELEMENT_FP32, extent.rows, 1);
    }
    if (sum_form == 0) {
        norm.sum = matrix_create(&trial, "sum", ELEMENT_FP32, extent.rows, extent.width);
    } else if (sum_form == 1) {
        norm.sum = matrix_part(&trial, "sum", norm.residual, 0, extent.width);
    }
    expect_forward(&norm);
    trial_run(&trial, launch_norm_forward,
              &(struct norm_forward_args){.type = type,
                                          .row_count = extent.rows,
                                          .width = extent.width,
                                          .epsilon = epsilon,
                                          .weight = norm.weight->device,
                                          .residual = norm.residual->device,
                                          .branch = matrix_device(norm.branch),
                                          .sum = matrix_device(norm.sum),
                                          .normalised = matrix_device(norm.normalised),
                                          .scales = matrix_device(norm.scales),
                                          .output = norm.output->device});
}

static void a_norm_adds_the_branch_and_scales_each_row(void **state)
{
    trials_over_extents(*state, 12, check_forward);
}

struct backward_case {
    bool is_first;
    struct matrix *weight;
    struct matrix *normalised;
    struct matrix *scales;
    struct matrix *output_gradient;
    struct matrix *residual_gradient;
    struct matrix *branch_gradient;
    struct matrix *output;
    struct matrix *weight_gradient;
};

static void expect_row_gradients(const struct backward_case *norm)
{
    size_t width = norm->weight->columns;
    double error = sum_error(width) + 8 * ROUNDING; /* the overlap, and the steps round it */
    struct norm_gradient gradient = {.width = width,
                                     .weight = matrix_row(norm->weight, 0),
                                     .result = memory_allocate(width, sizeof(double)),
                                     .result_magnitudes = memory_allocate(width, sizeof(double))};
    for (size_t row = 0; row < norm->normalised->rows; row++) {
        gradient.normalised = matrix_row(norm->normalised, row);
        gradient.scale = *matrix_row(norm->scales, row);
        gradient.incoming = matrix_row(norm->output_gradient, row);
        gradient.magnitudes = gradient.incoming;
        reference_norm_backward(&gradient);
        for (size_t column = 0; column < width; column++) {
            double earlier = norm->is_first ? 0 : matrix_row(norm->residual_gradient, row)[column];
            double sum = earlier + gradient.result[column];
            double bound =
                error * gradient.result_magnitudes[column] + 2 * ROUNDING * fabs(earlier);
            double output = gradient.normalised[column] * gradient.weight[column];
            matrix_expect(norm->residual_gradient, row, column, sum, bound);
            matrix_expect(norm->branch_gradient, row, column, sum, bound);
            matrix_expect(norm->output, row, column, reference_round(output, ELEMENT_FP32), 0);
        }
    }
    free(gradient.result);
    free(gradient.result_magnitudes);
}

static void run_backward(struct trial *trial, const struct backward_case *norm)
{
    expect_row_gradients(norm);
    if (norm->weight_gradient != NULL) {
        expect_norm_weight_gradient(norm->weight_gradient, norm->output_gradient, norm->normalised);
    }
    trial_run(
        trial, launch_norm_backward,
        &(struct norm_backward_args){.type = norm->normalised->type,
                                     .row_count = norm->normalised->rows,
                                     .width = norm->normalised->columns,
                                     .weight = norm->weight->device,
                                     .normalised = norm->normalised->device,
                                     .scales = norm->scales->device,
                                     .output_gradient = norm->output_gradient->device,
                                     .residual_gradient = norm->residual_gradient->device,
                                     .is_first = norm->is_first,
                                     .branch_gradient = norm->branch_gradient->device,
                                     .output = matrix_device(norm->output),
                                     .weight_gradient = matrix_device(norm->weight_gradient)});
}

static void check_backward(struct rig *rig, enum element_type type, struct extent extent,
                           unsigned form)
{
    struct backward_case norm = {.is_first = (form & 1) != 0};
    bool is_in_place = (form & 2) != 0;
    bool rebuilds = (form & 4) == 0;
    bool is_trained = (form & 8) == 0 || extent.rows > 100;
    size_t rows = extent.rows;
    size_t width = extent.width;
    struct trial trial;
    if (!trial_begin(&trial, rig,
                     "norm_backward %s, %zu rows of %zu, first %d, in place %d, output %d, "
                     "weight gradient %d",
                     type_name(type), rows, width, norm.is_first, is_in_place, rebuilds,
                     is_trained) ||
        !trial_takes_width(&trial, width)) {
        return;
    }
    norm.weight = matrix_random(&trial, "weight", ELEMENT_FP32, 1, width);
    norm.normalised = matrix_random(&trial, "normalised", type, rows, width);
    norm.scales =
        matrix_fill(&trial, matrix_create(&trial, "scales", ELEMENT_FP32, rows, 1), 2, 0.5);
    norm.output_gradient = matrix_random(&trial, "output_gradient", type, rows, width);
    norm.residual_gradient = matrix_create(&trial, "residual_gradient", ELEMENT_FP32, rows, width);
    if (!norm.is_first) {
        matrix_fill(&trial, norm.residual_gradient, 0, 1);
    }
    norm.branch_gradient =
        is_in_place ? matrix_part(&trial, "branch_gradient", norm.output_gradient, 0, width)
                    : matrix_create(&trial, "branch_gradient", type, rows, width);
    if (rebuilds) {
        norm.output = matrix_create(&trial, "output", type, rows, width);
    }
    if (is_trained) {
        norm.weight_gradient = matrix_random(&trial, "weight_gradient", ELEMENT_FP32, 1, width);
    }
    run_backward(&trial, &norm);
}

static void a_norms_gradients_join_the_residuals_and_the_weights(void **state)
{
    trials_over_extents(*state, 16, check_backward);
}

static void a_gpu_takes_more_rows_than_it_has_blocks(void **state)
{
    trials_require_gpu(*state);
    const struct extent extents[] = {{2500, 576}, {700, 2048}, {300, 4096}, {200, 8200}};
    for (unsigned index = 0; index < 2 * COUNT_OF(extents); index++) {
        check_backward(*state, model_types[index % 2], extents[index / 2], index / 2);
    }
    trials_conclude(*state);
}

enum {
    PROBE_WIDTH = 7,
};

struct probe {
    double input[PROBE_WIDTH];
    double weight[PROBE_WIDTH];
    double incoming[PROBE_WIDTH];
    double normalised[PROBE_WIDTH];
    double scale;
};

static double probe_loss(void *context)
{
    struct probe *probe = context;
    probe->scale = reference_norm(probe->input, PROBE_WIDTH, 0.1, probe->normalised);
    double loss = 0;
    for (size_t column = 0; column < PROBE_WIDTH; column++) {
        loss += probe->incoming[column] * probe->normalised[column] * probe->weight[column];
    }
    return loss;
}

TEST(the_references_gradient_matches_finite_differences)
{
    struct probe probe;
    fill_irregular(probe.input, PROBE_WIDTH, 1);
    fill_irregular(probe.weight, PROBE_WIDTH, 2);
    fill_irregular(probe.incoming, PROBE_WIDTH, 3);
    probe_loss(&probe);
    double gradient[PROBE_WIDTH];
    double magnitudes[PROBE_WIDTH];
    reference_norm_backward(&(struct norm_gradient){PROBE_WIDTH, probe.weight, probe.normalised,
                                                    probe.scale, probe.incoming, probe.incoming,
                                                    gradient, magnitudes});
    assert_gradient(probe_loss, &probe, probe.input, gradient, PROBE_WIDTH);
}

int run_norm_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_references_gradient_matches_finite_differences),
        cmocka_unit_test_prestate(a_norm_adds_the_branch_and_scales_each_row, rig),
        cmocka_unit_test_prestate(a_norms_gradients_join_the_residuals_and_the_weights, rig),
        cmocka_unit_test_prestate(a_gpu_takes_more_rows_than_it_has_blocks, rig),
    };
    return cmocka_run_group_tests_name("norm", tests, NULL, NULL);
}
