#include <math.h>

#include "device/rig_sublayer.h"

DEFINE_LAUNCH(elementary, pointwise)
DEFINE_LAUNCH(elementary, dropout)
DEFINE_LAUNCH(elementary, log_softmax)
DEFINE_LAUNCH(elementary, log_loss)
DEFINE_LAUNCH(elementary, log_loss_gradient)
DEFINE_LAUNCH(elementary, clip)

/* One pack, a few, several blocks' worth, and an odd one that only a CPU need take. */
static const struct extent extents[] = {{1, 8}, {7, 72}, {33, 1000}, {5, 13}};

/* Within a warp, odd, by packs, and more than a block takes at once. */
static const struct extent vocabularies[] = {{3, 1}, {9, 37}, {6, 1000}, {4, 20011}, {4, 20012}};

struct bounded {
    double value;
    double error;
};

static struct bounded reference_pointwise(enum pointwise_function function, double left,
                                          double right)
{
    double sigmoid = 1 / (1 + exp(-left));
    double error = exp_error(fmin(fabs(left), 100)) + 8 * ROUNDING;
    switch (function) {
    case POINTWISE_ADD:
        return (struct bounded){left + right, ROUNDING * fabs(left + right)};
    case POINTWISE_MULTIPLY:
        return (struct bounded){left * right, ROUNDING * fabs(left * right)};
    case POINTWISE_SILU:
        return (struct bounded){left * sigmoid, error * fabs(left * sigmoid)};
    default:
        return (struct bounded){right * sigmoid * (1 + left * (1 - sigmoid)),
                                2 * error * fabs(right) * sigmoid * (1 + fabs(left))};
    }
}

enum pointwise_form {
    WITH_GAPS,
    IN_PLACE_WITH_A_VECTOR,
    INTO_FLOATS,
    POINTWISE_FORM_COUNT,
};

static void check_pointwise(struct rig *rig, enum pointwise_function function,
                            enum element_type type, struct extent extent, enum pointwise_form form)
{
    size_t width = extent.width;
    bool has_vector = form == IN_PLACE_WITH_A_VECTOR;
    enum element_type left_type = form == INTO_FLOATS ? ELEMENT_FP32 : type;
    struct trial trial;
    if (!trial_begin(&trial, rig, "pointwise %d %s, %zu rows of %zu, form %d", function,
                     type_name(type), extent.rows, width, form) ||
        !trial_takes_width(&trial, width)) {
        return;
    }
    struct matrix *left = matrix_with_gap(&trial, "left", left_type, extent.rows, width, 8);
    matrix_fill(&trial, left, 0, 3);
    matrix_set(left, 0, 0, -100);
    matrix_set(left, 0, 1, 100);
    struct matrix *right = has_vector ? matrix_random(&trial, "right", ELEMENT_FP32, 1, width)
                                      : matrix_random(&trial, "right", type, extent.rows, width);
    struct matrix *target =
        has_vector ? matrix_part(&trial, "target", left, 0, width)
                   : matrix_with_gap(&trial, "target", left_type, extent.rows, width, 16);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < width; column++) {
            struct bounded result =
                reference_pointwise(function, matrix_row(left, row)[column],
                                    matrix_row(right, has_vector ? 0 : row)[column]);
            matrix_expect(target, row, column, result.value, result.error + UNDERFLOW);
        }
    }
    trial_run(&trial, launch_pointwise,
              &(struct pointwise_args){function,
                                       extent.rows,
                                       width,
                                       left_type,
                                       right->type,
                                       {target->device, target->stride},
                                       {left->device, left->stride},
                                       {right->device, has_vector ? 0 : right->stride}});
}

static void each_function_is_applied_to_strided_rows(void **state)
{
    for (enum pointwise_function function = 0; function < POINTWISE_FUNCTION_COUNT; function++) {
        for (size_t type = 0; type < COUNT_OF(sublayer_types); type++) {
            for (size_t size = 0; size < COUNT_OF(extents); size++) {
                for (enum pointwise_form form = 0; form < POINTWISE_FORM_COUNT; form++) {
                    check_pointwise(*state, function, sublayer_types[type], extents[size], form);
                }
            }
        }
    }
    trials_conclude(*state);
}

static void check_dropout(struct rig *rig, enum element_type type, size_t count, bool is_unaligned)
{
    struct trial trial;
    if (!trial_begin(&trial, rig, "dropout %s of %zu, unaligned %d", type_name(type), count,
                     is_unaligned)) {
        return;
    }
    struct reference_dropout dropout = dropout_create(&trial, 0.3F);
    trial.is_unaligned = is_unaligned;
    struct matrix *source = matrix_random(&trial, "source", type, 1, count);
    struct matrix *target = matrix_create(&trial, "target", type, 1, count);
    for (size_t index = 0; index < count; index++) {
        double kept = matrix_row(source, 0)[index] * reference_factor(&dropout, index);
        matrix_expect(target, 0, index, kept, 4 * ROUNDING * fabs(kept));
    }
    trial_run(&trial, launch_dropout,
              &(struct dropout_args){type, count, dropout.device, target->device, source->device});
}

static void dropout_draws_the_mask_of_the_fused_operations(void **state)
{
    const size_t counts[] = {1, 13, 4096, 20003};
    for (size_t type = 0; type < COUNT_OF(sublayer_types); type++) {
        for (size_t size = 0; size < COUNT_OF(counts); size++) {
            check_dropout(*state, sublayer_types[type], counts[size], false);
            check_dropout(*state, sublayer_types[type], counts[size], true);
        }
    }
    trials_conclude(*state);
}

static void expect_log_softmax(const struct matrix *logits, struct matrix *output, size_t row)
{
    const double *values = matrix_row(logits, row);
    double largest = -INFINITY;
    double smallest = INFINITY;
    double sum = 0;
    for (size_t column = 0; column < logits->columns; column++) {
        largest = fmax(largest, values[column]);
        smallest = fmin(smallest, values[column]);
    }
    for (size_t column = 0; column < logits->columns; column++) {
        sum += exp(values[column] - largest);
    }
    double log_error = sum_error(logits->columns) + 2 * exp_error(largest - smallest);
    for (size_t column = 0; column < logits->columns; column++) {
        double expected = values[column] - largest - log(sum);
        matrix_expect(output, row, column, expected, log_error + 4 * ROUNDING * fabs(expected));
    }
}

static void check_log_softmax(struct rig *rig, enum element_type type, struct extent extent)
{
    struct trial trial;
    if (!trial_begin(&trial, rig, "log_softmax %s, %zu rows of %zu", type_name(type), extent.rows,
                     extent.width)) {
        return;
    }
    /* So far from zero that e^logit would overflow. */
    struct matrix *logits = matrix_create(&trial, "logits", type, extent.rows, extent.width);
    matrix_fill(&trial, logits, 100, 3);
    struct matrix *output =
        matrix_create(&trial, "log-probabilities", ELEMENT_FP32, extent.rows, extent.width);
    for (size_t row = 0; row < extent.rows; row++) {
        expect_log_softmax(logits, output, row);
    }
    trial_run(&trial, launch_log_softmax,
              &(struct log_softmax_args){type, extent.rows, extent.width, logits->device,
                                         output->device});
}

struct loss_case {
    struct matrix *values;
    struct matrix *targets;
    struct log_loss_args args;
};

/* The second row has no target. */
static struct loss_case create_loss_case(struct trial *trial, enum element_type type,
                                         struct extent extent)
{
    struct matrix *values =
        matrix_create(trial, "log-probabilities", ELEMENT_FP32, extent.rows, extent.width);
    struct matrix *targets = matrix_create(trial, "targets", ELEMENT_INT32, extent.rows, 1);
    matrix_fill(trial, values, -6, 1);
    for (size_t row = 0; row < extent.rows; row++) {
        matrix_set(targets, row, 0, row == 1 ? -1 : (double)trial_pick(trial, extent.width));
    }
    struct log_loss_args args = {type,           extent.rows,     extent.width,
                                 values->device, targets->device, .smoothing = 0.125F};
    return (struct loss_case){values, targets, args};
}

static void check_log_loss(struct rig *rig, enum element_type type, struct extent extent)
{
    struct trial trial;
    if (type != ELEMENT_FP32 ||
        !trial_begin(&trial, rig, "log_loss, %zu rows of %zu", extent.rows, extent.width)) {
        return;
    }
    struct loss_case loss = create_loss_case(&trial, type, extent);
    struct matrix *losses = matrix_create(&trial, "losses", ELEMENT_FP32, extent.rows, 1);
    struct matrix *smoothed = matrix_create(&trial, "smoothed", ELEMENT_FP32, extent.rows, 1);
    for (size_t row = 0; row < extent.rows; row++) {
        const double *values = matrix_row(loss.values, row);
        double target = matrix_row(loss.targets, row)[0];
        double plain = target < 0 ? 0 : -values[(size_t)target];
        double mean = 0;
        for (size_t column = 0; target >= 0 && column < extent.width; column++) {
            mean -= values[column] / (double)extent.width;
        }
        double mixed = (1 - loss.args.smoothing) * plain + loss.args.smoothing * mean;
        matrix_expect(losses, row, 0, plain, 0);
        matrix_expect(smoothed, row, 0, mixed, (sum_error(extent.width) + 4 * ROUNDING) * mixed);
    }
    loss.args.losses = losses->device;
    loss.args.smoothed_losses = smoothed->device;
    trial_run(&trial, launch_log_loss, &loss.args);
}

static void check_log_loss_gradient(struct rig *rig, enum element_type type, struct extent extent)
{
    struct trial trial;
    if (!trial_begin(&trial, rig, "log_loss_gradient %s, %zu rows of %zu", type_name(type),
                     extent.rows, extent.width)) {
        return;
    }
    struct loss_case loss = create_loss_case(&trial, type, extent);
    struct matrix *weights = matrix_random(&trial, "weights", ELEMENT_FP32, extent.rows, 1);
    struct matrix *gradient = matrix_create(&trial, "gradient", type, extent.rows, extent.width);
    for (size_t row = 0; row < extent.rows; row++) {
        double target = matrix_row(loss.targets, row)[0];
        double weight = target < 0 ? 0 : matrix_row(weights, row)[0];
        for (size_t column = 0; column < extent.width; column++) {
            double value = matrix_row(loss.values, row)[column];
            double wanted = loss.args.smoothing / (double)extent.width +
                            ((double)column == target ? 1 - loss.args.smoothing : 0);
            double error = (exp_error(fabs(value)) + 4 * ROUNDING) * (exp(value) + wanted);
            matrix_expect(gradient, row, column, weight * (exp(value) - wanted),
                          fabs(weight) * error + UNDERFLOW);
        }
    }
    loss.args.weights = weights->device;
    loss.args.gradient = gradient->device;
    trial_run(&trial, launch_log_loss_gradient, &loss.args);
}

static void the_steps_of_a_cross_entropy_take_any_vocabulary(void **state)
{
    for (size_t type = 0; type < COUNT_OF(sublayer_types); type++) {
        for (size_t size = 0; size < COUNT_OF(vocabularies); size++) {
            check_log_softmax(*state, sublayer_types[type], vocabularies[size]);
            check_log_loss(*state, sublayer_types[type], vocabularies[size]);
            check_log_loss_gradient(*state, sublayer_types[type], vocabularies[size]);
        }
    }
    trials_conclude(*state);
}

/* A gradient of norm 20, halved by its scale and then clipped to 2, ends as a tenth of itself. The
 * step that comes out is held to account by the plain AdamW's test. */
static void check_clip(struct rig *rig, size_t count, bool is_unaligned)
{
    enum {
        STEP_WORDS = sizeof(struct adamw_step) / sizeof(int32_t)
    };
    static const struct adamw_step settings = {
        .squared_norm = 400, .largest_norm = 2, .gradient_scale = 0.5F};
    struct trial trial;
    if (!trial_begin(&trial, rig, "clip %zu, unaligned %d", count, is_unaligned)) {
        return;
    }
    struct matrix *step = matrix_create(&trial, "step", ELEMENT_INT32, 1, STEP_WORDS);
    struct matrix *next = matrix_create(&trial, "clipped step", ELEMENT_INT32, 1, STEP_WORDS);
    matrix_set_bytes(step, &settings);
    matrix_allow_anything(next, 0);
    trial.is_unaligned = is_unaligned;
    struct matrix *gradient = matrix_random(&trial, "gradient", ELEMENT_FP32, 1, count);
    struct matrix *clipped = matrix_create(&trial, "clipped", ELEMENT_FP32, 1, count);
    for (size_t index = 0; index < count; index++) {
        double expected = matrix_row(gradient, 0)[index] * 0.5 * 2 / (10 + 1e-6);
        matrix_expect(clipped, 0, index, expected, 4 * ROUNDING * fabs(expected));
    }
    trial_run(
        &trial, launch_clip,
        &(struct clip_args){count, gradient->device, step->device, clipped->device, next->device});
}

static void a_gradient_is_unscaled_and_clipped(void **state)
{
    const size_t counts[] = {1, 13, 20003};
    for (size_t size = 0; size < COUNT_OF(counts); size++) {
        check_clip(*state, counts[size], false);
        check_clip(*state, counts[size], true);
    }
    trials_conclude(*state);
}

int run_elementary_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(each_function_is_applied_to_strided_rows, rig),
        cmocka_unit_test_prestate(dropout_draws_the_mask_of_the_fused_operations, rig),
        cmocka_unit_test_prestate(the_steps_of_a_cross_entropy_take_any_vocabulary, rig),
        cmocka_unit_test_prestate(a_gradient_is_unscaled_and_clipped, rig),
    };
    return cmocka_run_group_tests_name("elementary", tests, NULL, NULL);
}
