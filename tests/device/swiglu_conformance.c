#include <math.h>

#include "device/rig_swiglu.h"
#include "device/rig_trial.h"

DEFINE_LAUNCH(layer, swiglu_forward)
DEFINE_LAUNCH(layer, swiglu_backward)

/* A few gates are so far out that e^gate or e^-gate overflows. */
static struct matrix *create_input(struct trial *trial, enum element_type type,
                                   struct extent extent)
{
    const double extremes[] = {0, 20, -20, 60, -60, 100, -100, 3e4, -3e4};
    struct matrix *input = matrix_create(trial, "input", type, extent.rows, 2 * extent.width);
    matrix_fill(trial, input, 0, 2);
    for (size_t index = 0; index < COUNT_OF(extremes) && index < extent.width / 2; index++) {
        matrix_set(input, trial_pick(trial, extent.rows), trial_pick(trial, extent.width),
                   extremes[index]);
    }
    return input;
}

static void check_forward(struct rig *rig, enum element_type type, struct extent extent,
                          unsigned form)
{
    (void)form;
    struct trial trial;
    if (!trial_begin(&trial, rig, "swiglu_forward %s, %zu rows of %zu", type_name(type),
                     extent.rows, extent.width) ||
        !trial_takes_width(&trial, extent.width)) {
        return;
    }
    struct matrix *input = create_input(&trial, type, extent);
    struct matrix *output = matrix_create(&trial, "output", type, extent.rows, extent.width);
    for (size_t row = 0; row < extent.rows; row++) {
        const double *gates = matrix_row(input, row);
        for (size_t column = 0; column < extent.width; column++) {
            struct gated gated = reference_swiglu(gates[column], gates[extent.width + column]);
            matrix_expect(output, row, column, gated.output, gated.error * fabs(gated.output));
        }
    }
    trial_run(&trial, launch_swiglu_forward,
              &(struct swiglu_forward_args){type, extent.rows, extent.width, input->device,
                                            output->device});
}

static void values_are_gated_by_silu(void **state)
{
    trials_over_extents(*state, 1, check_forward);
}

static void check_backward(struct rig *rig, enum element_type type, struct extent extent,
                           unsigned form)
{
    (void)form;
    size_t width = extent.width;
    struct trial trial;
    if (!trial_begin(&trial, rig, "swiglu_backward %s, %zu rows of %zu", type_name(type),
                     extent.rows, width) ||
        !trial_takes_width(&trial, width)) {
        return;
    }
    struct matrix *input = create_input(&trial, type, extent);
    struct matrix *gates = matrix_part(&trial, "the gates' gradient", input, 0, width);
    struct matrix *values = matrix_part(&trial, "the values' gradient", input, width, width);
    struct matrix *output = matrix_random(&trial, "the rebuilt output", type, extent.rows, width);
    for (size_t row = 0; row < extent.rows; row++) {
        for (size_t column = 0; column < width; column++) {
            double incoming = matrix_row(output, row)[column];
            struct gated gated =
                reference_swiglu(matrix_row(gates, row)[column], matrix_row(values, row)[column]);
            double error = gated.error * fabs(incoming);
            /* The sigmoid enters the gate's gradient twice. */
            matrix_expect(gates, row, column, incoming * gated.by_gate,
                          2 * error * gated.by_gate_magnitude);
            matrix_expect(values, row, column, incoming * gated.by_value,
                          error * fabs(gated.by_value));
            matrix_expect(output, row, column, gated.output, gated.error * fabs(gated.output));
        }
    }
    trial_run(
        &trial, launch_swiglu_backward,
        &(struct swiglu_backward_args){type, extent.rows, width, input->device, output->device});
}

static void gradients_replace_the_input_and_the_output_is_rebuilt(void **state)
{
    trials_over_extents(*state, 1, check_backward);
}

static double pair_output(void *context)
{
    const double *pair = context;
    return reference_swiglu(pair[0], pair[1]).output;
}

TEST(the_references_gradients_match_finite_differences)
{
    double pairs[][2] = {{-6, 1.5}, {-1.3, -2}, {0, 0.7}, {0.4, 3}, {5, -1}};
    for (size_t index = 0; index < COUNT_OF(pairs); index++) {
        struct gated gated = reference_swiglu(pairs[index][0], pairs[index][1]);
        const double gradient[] = {gated.by_gate, gated.by_value};
        assert_gradient(pair_output, pairs[index], pairs[index], gradient, 2);
    }
}

int run_swiglu_tests(struct rig *rig)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_references_gradients_match_finite_differences),
        cmocka_unit_test_prestate(values_are_gated_by_silu, rig),
        cmocka_unit_test_prestate(gradients_replace_the_input_and_the_output_is_rebuilt, rig),
    };
    return cmocka_run_group_tests_name("swiglu", tests, NULL, NULL);
}
