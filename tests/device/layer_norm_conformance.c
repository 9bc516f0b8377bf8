#include <math.h>
#include <stdlib.h>

#include "device/rig_norm.h"
#include "device/rig_sublayer.h"

DEFINE_LAUNCH(sublayer, layer_norm_forward)

static const float epsilon = 1e-5F;

static double mean_of(const double *values, size_t width)
{
    double sum = 0;
    for (size_t column = 0; column < width; column++) {
        sum += values[column];
    }
    return sum / (double)width;
}

/* RMSNorm of the row less its mean. Returns the scale. */
static double reference_layer_norm(const double *input, size_t width, double *normalised)
{
    double mean = mean_of(input, width);
    for (size_t column = 0; column < width; column++) {
        normalised[column] = input[column] - mean;
    }
    return reference_norm(normalised, width, epsilon, normalised);
}

/* RMSNorm's gradient, less what goes through the mean. */
static void reference_layer_norm_backward(const struct norm_gradient *row)
{
    reference_norm_backward(row);
    double share = row->scale / (double)row->width;
    double mean = share * dot(row->incoming, row->weight, row->width);
    double magnitude = 0;
    for (size_t column = 0; column < row->width; column++) {
        magnitude += share * fabs(row->magnitudes[column] * row->weight[column]);
    }
    for (size_t column = 0; column < row->width; column++) {
        row->result[column] -= mean;
        row->result_magnitudes[column] += magnitude;
    }
}

struct forward_case {
    struct reference_dropout dropout;
    struct matrix *weight;
    struct matrix *bias;
    struct matrix *stream;
    struct matrix *branch;
    struct matrix *normalised;
    struct matrix *scales;
    struct matrix *output;
};

/* A sum errs by three roundings of its terms. Errors e in the sums move the variance by at most
 * 2 x deviation x rms(e), and an error in the mean moves it only by its square. That leaves no room
 * for taking the variance as the mean square less the squared mean. */
static void expect_forward_row(const struct forward_case *norm, size_t row, double *values,
                               double *magnitudes)
{
    size_t width = norm->stream->columns;
    for (size_t column = 0; column < width; column++) {
        double earlier = matrix_row(norm->stream, row)[column];
        double kept = matrix_row(norm->branch, row)[column] *
                      reference_factor(&norm->dropout, row * width + column);
        values[column] = earlier + kept;
        magnitudes[column] = fabs(earlier) + fabs(kept);
    }
    double scale = reference_layer_norm(values, width, values);
    double mean_error = scale * (sum_error(width) + 5 * ROUNDING) * mean_of(magnitudes, width);
    double noise = scale * 3 * ROUNDING * sqrt(dot(magnitudes, magnitudes, width) / (double)width);
    double scale_error = norm_error(width) + noise + pow(noise + mean_error, 2);
    matrix_expect(norm->scales, row, 0, scale, scale_error * scale);
    for (size_t column = 0; column < width; column++) {
        double error = scale_error * fabs(values[column]) + mean_error +
                       3 * ROUNDING * scale * magnitudes[column];
        double weight = matrix_row(norm->weight, 0)[column];
        double result = values[column] * weight + matrix_row(norm->bias, 0)[column];
        double result_error = error * fabs(weight) + ROUNDING * fabs(result);
        matrix_expect(norm->normalised, row, column, values[column], error);
        matrix_expect(norm->stream, row, column, result, result_error);
        matrix_expect(norm->output, row, column, result, result_error);
    }
}

static void run_forward(struct trial *trial, const struct forward_case *norm)
{
    size_t width = norm->stream->columns;
    double *space = memory_allocate(2 * width, sizeof *space);
    for (size_t row = 0; row < norm->stream->rows; row++) {
        expect_forward_row(norm, row, space, space + width);
    }
    free(space);
    trial_run(trial, launch_layer_norm_forward,
              &(struct layer_norm_forward_args){.type = norm->branch->type,
                                                .row_count = norm->stream->rows,
                                                .width = width,
                                                .epsilon = epsilon,
                                                .dropout = norm->dropout.device,
                                                .weight = norm->weight->device,
                                                .bias = norm->bias->device,
                                                .stream = norm->stream->device,
                                                .branch = norm->branch->device,
                                                .normalised = matrix_device(norm->normalised),
                                                .scales = matrix_device(norm->scales),
                                                .output = norm->output->device});
}

static void check_forward(struct rig *rig, enum element_type type, struct extent extent,
                          unsigned form)
{
    float probability = (form & 1) != 0 ? 0 : 0.3F;
    bool keeps = (form & 2) == 0;
    bool is_in_place = (form & 4) != 0;
    struct trial trial;
    if (!trial_begin(
            &trial, rig,
            "layer_norm_forward %s, %zu rows of %zu, dropout %g, normalised %d, in place %d, %s",
            type_name(type), extent.rows, extent.width, probability, keeps, is_in_place,
            texture_name(form)) ||
        !trial_takes_width(&trial, extent.width)) {
        return;
    }
    struct forward_case norm = {.dropout = dropout_create(&trial, probability)};
    /* The loudest weights make outputs that overflow fp16. */
    norm.weight =
        matrix_fill(&trial, matrix_create(&trial, "weight", ELEMENT_FP32, 1, extent.width), 0,
                    (form & FORM_EXTREME) != 0 ? 3e4 : 1);
    norm.bias = matrix_random(&trial, "bias", ELEMENT_FP32, 1, extent.width);
    norm.stream = rows_create(&trial, "stream", ELEMENT_FP32, extent, form & FORM_EXTREME);
    for (size_t row = 1; row < extent.rows; row += 3) {
        for (size_t column = 0; column < extent.width; column++) {
            matrix_set(norm.stream, row, column, matrix_row(norm.stream, row)[column] + 100);
        }
    }
    norm.branch = rows_create(&trial, "branch", type, extent, form);
    norm.output = is_in_place ? matrix_part(&trial, "output", norm.branch, 0, extent.width)
                              : matrix_create(&trial, "output", type, extent.rows, extent.width);
    if (keeps) {
        norm.normalised = matrix_create(&trial, "normalised", type, extent.rows, extent.width);
        norm.scales = matrix_create(&trial, "scales", ELEMENT_FP32, extent.rows, 1);
    }
    run_forward(&trial, &norm);
}

static void a_layer_norm_adds_the_dropped_branch_and_centres_each_row(void **state)
{
    trials_over_sentences(*state, 8, check_forward);
}

struct backward_case {
    bool is_first;
    struct reference_dropout dropout;
    struct matrix *weight;
    struct matrix *normalised;
    struct matrix *scales;
    struct matrix *stream_gradient;
    struct matrix *output_gradient;
    struct matrix *branch_gradient;
    struct matrix *weight_gradient;
    struct matrix *bias_gradient;
    struct matrix *branch_sum;
};

static double arriving(const struct backward_case *norm, size_t row, size_t column,
                       double *magnitude)
{
    double earlier = norm->is_first ? 0 : matrix_row(norm->stream_gradient, row)[column];
    double incoming =
        norm->output_gradient != NULL ? matrix_row(norm->output_gradient, row)[column] : 0;
    *magnitude = fabs(earlier) + fabs(incoming);
    return earlier + incoming;
}

static void expect_row_gradients(const struct backward_case *norm)
{
    size_t width = norm->weight->columns;
    double error = sum_error(width) + 12 * ROUNDING; /* the two means, and the steps round them */
    double *incoming = memory_allocate(6 * width, sizeof *incoming);
    double *magnitudes = incoming + width;
    double *sums = incoming + 4 * width;
    double *sum_errors = incoming + 5 * width;
    double sum_rounding = sum_error(norm->normalised->rows + 1) + ROUNDING;
    struct norm_gradient gradient = {.width = width,
                                     .weight = matrix_row(norm->weight, 0),
                                     .incoming = incoming,
                                     .magnitudes = magnitudes,
                                     .result = incoming + 2 * width,
                                     .result_magnitudes = incoming + 3 * width};
    for (size_t row = 0; row < norm->normalised->rows; row++) {
        for (size_t column = 0; column < width; column++) {
            incoming[column] = arriving(norm, row, column, &magnitudes[column]);
        }
        gradient.normalised = matrix_row(norm->normalised, row);
        gradient.scale = *matrix_row(norm->scales, row);
        reference_layer_norm_backward(&gradient);
        for (size_t column = 0; column < width; column++) {
            double factor = reference_factor(&norm->dropout, row * width + column);
            double bound = error * gradient.result_magnitudes[column];
            matrix_expect(norm->stream_gradient, row, column, gradient.result[column], bound);
            matrix_expect(norm->branch_gradient, row, column, factor * gradient.result[column],
                          factor * bound);
            sums[column] += factor * gradient.result[column];
            sum_errors[column] += factor * (bound + sum_rounding * fabs(gradient.result[column]));
        }
    }
    for (size_t column = 0; column < width; column++) {
        double earlier = matrix_row(norm->branch_sum, 0)[column];
        matrix_expect(norm->branch_sum, 0, column, earlier + sums[column],
                      sum_errors[column] + sum_rounding * fabs(earlier));
    }
    free(incoming);
}

/* `factors` is NULL for ones. */
static void expect_column_sums(const struct backward_case *norm, const struct matrix *factors,
                               struct matrix *totals)
{
    size_t rows = norm->normalised->rows;
    for (size_t column = 0; column < totals->columns; column++) {
        double sum = matrix_row(totals, 0)[column];
        double magnitude = fabs(sum);
        for (size_t row = 0; row < rows; row++) {
            double factor = factors != NULL ? matrix_row(factors, row)[column] : 1;
            double size = 0;
            sum += factor * arriving(norm, row, column, &size);
            magnitude += fabs(factor) * size;
        }
        matrix_expect(totals, 0, column, sum, (sum_error(rows + 1) + ROUNDING) * magnitude);
    }
}

struct backward_launch {
    struct layer_norm_backward_args norm;
    struct sum_columns_args sums;
};

static enum status launch_backward(struct stream *stream, const void *args, struct error *error)
{
    const struct backward_launch *launch = args;
    const struct sublayer_ops *operations = stream->device->backend->sublayer;
    TRY(operations->layer_norm_backward(stream, &launch->norm, error));
    return operations->sum_columns(stream, &launch->sums, error);
}

static void run_backward(struct trial *trial, const struct backward_case *norm)
{
    struct extent extent = {norm->normalised->rows, norm->normalised->columns};
    struct matrix *weight_parts = parts_create(trial, "weight_parts", extent);
    struct matrix *bias_parts = parts_create(trial, "bias_parts", extent);
    struct matrix *branch_parts = parts_create(trial, "branch_parts", extent);
    struct backward_launch launch = {
        .norm = {.type = norm->normalised->type,
                 .row_count = extent.rows,
                 .width = extent.width,
                 .dropout = norm->dropout.device,
                 .weight = norm->weight->device,
                 .normalised = norm->normalised->device,
                 .scales = norm->scales->device,
                 .stream_gradient = norm->stream_gradient->device,
                 .is_first = norm->is_first,
                 .output_gradient = matrix_device(norm->output_gradient),
                 .branch_gradient = norm->branch_gradient->device,
                 .part_count = weight_parts->rows,
                 .weight_parts = weight_parts->device,
                 .bias_parts = bias_parts->device,
                 .branch_parts = branch_parts->device},
        .sums.accumulates = true,
    };
    sums_include(&launch.sums, weight_parts, norm->weight_gradient);
    sums_include(&launch.sums, bias_parts, norm->bias_gradient);
    sums_include(&launch.sums, branch_parts, norm->branch_sum);
    expect_row_gradients(norm);
    expect_column_sums(norm, norm->normalised, norm->weight_gradient);
    expect_column_sums(norm, NULL, norm->bias_gradient);
    trial_run(trial, launch_backward, &launch);
}

static const struct backward_form {
    const char *name;
    bool is_first;
    bool has_output_gradient;
    bool is_in_place;
} backward_forms[] = {
    {"both gradients", false, true, false},
    {"both gradients, in place", false, true, true},
    {"first", true, true, false},
    {"first, in place", true, true, true},
    {"the stream's gradient alone", false, false, false},
};

static void check_backward(struct rig *rig, enum element_type type, struct extent extent,
                           unsigned form)
{
    float probability = (form & 1) != 0 ? 0 : 0.3F;
    const struct backward_form *kind = &backward_forms[form / 2 % COUNT_OF(backward_forms)];
    size_t rows = extent.rows;
    size_t width = extent.width;
    struct trial trial;
    if (!trial_begin(&trial, rig, "layer_norm_backward %s, %zu rows of %zu, dropout %g, %s, %s",
                     type_name(type), rows, width, probability, kind->name, texture_name(form)) ||
        !trial_takes_width(&trial, width)) {
        return;
    }
    struct backward_case norm = {.is_first = kind->is_first,
                                 .dropout = dropout_create(&trial, probability)};
    norm.weight = matrix_random(&trial, "weight", ELEMENT_FP32, 1, width);
    norm.normalised = matrix_random(&trial, "normalised", type, rows, width);
    norm.scales =
        matrix_fill(&trial, matrix_create(&trial, "scales", ELEMENT_FP32, rows, 1), 2, 0.5);
    norm.stream_gradient = matrix_create(&trial, "stream_gradient", ELEMENT_FP32, rows, width);
    if (!kind->is_first) {
        matrix_textured(&trial, norm.stream_gradient,
                        kind->has_output_gradient ? form & FORM_EXTREME : form);
    }
    if (kind->has_output_gradient) {
        norm.output_gradient = rows_create(&trial, "output_gradient", type, extent, form);
    }
    norm.branch_gradient =
        kind->is_in_place ? matrix_part(&trial, "branch_gradient", norm.output_gradient, 0, width)
                          : matrix_create(&trial, "branch_gradient", type, rows, width);
    norm.weight_gradient = matrix_random(&trial, "weight_gradient", ELEMENT_FP32, 1, width);
    norm.bias_gradient = matrix_random(&trial, "bias_gradient", ELEMENT_FP32, 1, width);
    norm.branch_sum = matrix_random(&trial, "branch_sum", ELEMENT_FP32, 1, width);
    run_backward(&trial, &norm);
}

static void a_layer_norms_gradients_reach_the_stream_the_branch_and_the_weights(void **state)
{
    trials_over_sentences(*state, 2 * COUNT_OF(backward_forms), check_backward);
}

enum {
    PROBE_WIDTH = 7,
};

struct probe {
    double input[PROBE_WIDTH];
    double pull[PROBE_WIDTH]; /* the gradient of the normalised row */
    double normalised[PROBE_WIDTH];
    double scale;
};

static double probe_loss(void *context)
{
    struct probe *probe = context;
    probe->scale = reference_layer_norm(probe->input, PROBE_WIDTH, probe->normalised);
    return dot(probe->pull, probe->normalised, PROBE_WIDTH);
}

TEST(the_reference_standardises_and_its_gradient_matches_finite_differences)
{
    struct probe probe;
    double weight[PROBE_WIDTH];
    double incoming[PROBE_WIDTH];
    fill_irregular(probe.input, PROBE_WIDTH, 1);
    fill_irregular(weight, PROBE_WIDTH, 2);
    fill_irregular(incoming, PROBE_WIDTH, 3);
    for (size_t column = 0; column < PROBE_WIDTH; column++) {
        probe.pull[column] = incoming[column] * weight[column];
    }
    probe_loss(&probe);
    assert_near(mean_of(probe.normalised, PROBE_WIDTH), 0, 1e-15);
    assert_near(dot(probe.normalised, probe.normalised, PROBE_WIDTH) / PROBE_WIDTH,
                1 - epsilon * probe.scale * probe.scale, 1e-14);
    double gradient[PROBE_WIDTH];
    double magnitudes[PROBE_WIDTH];
    reference_layer_norm_backward(&(struct norm_gradient){PROBE_WIDTH, weight, probe.normalised,
                                                          probe.scale, incoming, incoming, gradient,
                                                          magnitudes});
    assert_gradient(probe_loss, &probe, probe.input, gradient, PROBE_WIDTH);
}

int run_layer_norm_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_standardises_and_its_gradient_matches_finite_differences),
        cmocka_unit_test_prestate(a_layer_norm_adds_the_dropped_branch_and_centres_each_row, rig),
        cmocka_unit_test_prestate(
            a_layer_norms_gradients_reach_the_stream_the_branch_and_the_weights, rig),
    };
    return cmocka_run_group_tests_name("layer_norm", tests, NULL, NULL);
}
