#include "model/projector.h"

#include <math.h>

const char *const projector_kind_names[] = {"linear", "mlp", NULL};

/* It starts as PyTorch's linear layer does. */
static struct linear declare_layer(struct projector *projector, const char *name,
                                   size_t input_width, size_t output_width, bool trains)
{
    float deviation = 1 / sqrtf(3 * (float)input_width);
    struct linear_description description = {
        .prefix = "projector",
        .input_width = input_width,
        .has_bias = true,
        .deviation = deviation,
        .bias_deviation = deviation,
        .is_flat = true,
        .names = {name},
        .widths = {output_width},
    };
    return linear_declare(&projector->parameters, &description,
                          &(struct tuning){.trains_weights = trains});
}

struct projector projector_declare(enum projector_kind kind, size_t input_width,
                                   size_t output_width, bool trains)
{
    struct projector projector = {.kind = kind};
    projector.first = declare_layer(&projector, "linear_1", input_width, output_width, trains);
    if (kind == PROJECTOR_MLP) {
        projector.second =
            declare_layer(&projector, "linear_2", output_width, output_width, trains);
    }
    return projector;
}

void projector_destroy(struct projector *projector)
{
    parameters_destroy(&projector->parameters);
}

void projector_lay_out(struct projector *projector, enum element_type type, size_t row_capacity,
                       struct arena *arena)
{
    struct cutter cutter = {arena, ARENA_ACTIVATIONS, row_capacity, type};
    size_t width = projector->first.output_width;
    parameters_lay_out(&projector->parameters, type, arena);
    if (projector->kind == PROJECTOR_MLP) {
        projector->hidden = cut_elements(&cutter, width);
        projector->activated = cut_elements(&cutter, width);
    }
    cutter.use = ARENA_SCRATCH;
    projector->output = cut_elements(&cutter, width);
}

static struct gelu_args gelu_args_of(const struct projector *projector,
                                     const struct linear_pass *pass)
{
    return (struct gelu_args){pass->compute->type, pass->row_count, projector->first.output_width,
                              projector->hidden, projector->activated};
}

enum status projector_forward(const struct projector *projector, const struct linear_pass *pass,
                              const void *input, struct error *error)
{
    if (projector->kind == PROJECTOR_LINEAR) {
        return linear_forward(&projector->first, pass, input, projector->output, error);
    }
    struct gelu_args gelu = gelu_args_of(projector, pass);
    TRY(linear_forward(&projector->first, pass, input, projector->hidden, error));
    TRY(pass->compute->sublayer->gelu_forward(pass->compute->stream, &gelu, error));
    return linear_forward(&projector->second, pass, projector->activated, projector->output, error);
}

enum status projector_backward(const struct projector *projector, const struct linear_pass *pass,
                               const void *input, struct error *error)
{
    void *gradient = projector->output;
    if (projector->kind == PROJECTOR_MLP) {
        struct gelu_args gelu = gelu_args_of(projector, pass);
        TRY(linear_weight_gradients(&projector->second, pass, projector->activated, gradient,
                                    error));
        TRY(linear_input_gradient(&projector->second, pass, gradient, gelu.output, error));
        TRY(pass->compute->sublayer->gelu_backward(pass->compute->stream, &gelu, error));
        gradient = gelu.output;
    }
    return linear_weight_gradients(&projector->first, pass, input, gradient, error);
}

double projector_training_flops(const struct projector *projector)
{
    double of_first = 4 * (double)parameter_length(projector->first.parts[0].weight);
    return of_first + linear_training_flops(&projector->second);
}
