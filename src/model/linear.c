#include "model/linear.h"

/* A matrix of the pass's rows, which may be some of the columns of a wider one. */
struct rows {
    void *elements;
    size_t width;
    size_t stride;
    bool is_fp32; /* whatever the model's type; only for a product's output */
    bool has_zeros;
};

static struct rows whole(const void *elements, size_t width)
{
    return (struct rows){.elements = (void *)elements, .width = width, .stride = width};
}

static struct rows columns_of(const struct linear *linear, const struct linear_pass *pass,
                              const struct linear_part *part, const void *output)
{
    return (struct rows){.elements = compute_element(pass->compute, output, part->first_column),
                         .width = part->weight->rows,
                         .stride = linear->output_width};
}

enum direction {
    FORWARD,  /* through the weight's transpose */
    BACKWARD, /* through the weight as it is stored */
};

static enum status project(const struct linear_pass *pass, struct rows source,
                           const struct parameter *weight, enum direction direction,
                           struct rows target, bool accumulates, struct error *error)
{
    struct matmul_shape shape =
        compute_shape(pass->compute, pass->row_count, target.width, source.width);
    shape.right_transposed = direction == FORWARD;
    shape.output_type = target.is_fp32 ? ELEMENT_FP32 : shape.output_type;
    shape.accumulate = accumulates;
    shape.left_stride = source.stride;
    shape.output_stride = target.stride;
    struct matmul_args args = {.left = source.elements,
                               .right = weight->working,
                               .output = target.elements,
                               .zeros = source.has_zeros ? ZEROS_IN_LEFT : ZEROS_IN_NEITHER};
    return compute_run_product(pass->compute, shape, args, error);
}

/* The product itself adds to the fp32 gradient, so that is never rounded to the model's type. */
static enum status add_gradient(const struct linear_pass *pass, struct rows input,
                                struct rows output_gradient, const struct parameter *weight,
                                struct error *error)
{
    struct matmul_shape shape =
        compute_shape(pass->compute, output_gradient.width, input.width, pass->row_count);
    shape.left_transposed = true;
    shape.left_stride = output_gradient.stride;
    shape.output_type = ELEMENT_FP32;
    shape.accumulate = pass->accumulates;
    return compute_multiply(pass->compute, shape, output_gradient.elements, input.elements,
                            weight->gradient, error);
}

/* Takes `source` through the adapter's first matrix in that direction, and scales it. */
static enum status narrow(const struct linear *linear, const struct linear_pass *pass,
                          const struct linear_part *part, enum direction direction,
                          struct rows source, struct rows *narrowed, struct error *error)
{
    struct compute *compute = pass->compute;
    *narrowed = whole(pass->adapter_scratch, part->down->rows);
    TRY(project(pass, source, direction == FORWARD ? part->down : part->up, direction, *narrowed,
                false, error));
    struct convert_args scale = {narrowed->elements,
                                 compute->type,
                                 narrowed->elements,
                                 compute->type,
                                 pass->row_count * narrowed->width,
                                 linear->adapter_scale};
    return compute->tensor->convert(compute->stream, &scale, error);
}

/* The pass as this layer's products see it: with the rows of all the ranks that share the layer. */
static struct linear_pass widened(const struct linear *linear, const struct linear_pass *pass)
{
    struct linear_pass wide = *pass;
    wide.row_count *= linear->rank_count;
    return wide;
}

/* From each rank's own rows to the pass's `all_rows`. */
static enum status gather_rows(const struct linear_pass *pass, const void *own, size_t width,
                               struct error *error)
{
    struct compute *compute = pass->compute;
    struct transmission transmission = {AXIS_TENSOR,    COLLECTIVE_ALL_GATHER,  compute->type, own,
                                        pass->all_rows, pass->row_count * width};
    return mesh_run(compute->mesh, compute->stream, &transmission, error);
}

/* From each rank's term in `all_rows` to this rank's rows of their sum. */
static enum status sum_terms(const struct linear_pass *pass, void *own, size_t width,
                             struct error *error)
{
    struct compute *compute = pass->compute;
    struct transmission transmission = {AXIS_TENSOR,   COLLECTIVE_REDUCE_SCATTER,
                                        compute->type, pass->all_rows,
                                        own,           pass->row_count * width};
    return mesh_run(compute->mesh, compute->stream, &transmission, error);
}

static enum status add_bias(const struct linear *linear, const struct linear_pass *pass,
                            void *output, struct error *error)
{
    struct compute *compute = pass->compute;
    if (linear->bias == NULL) {
        return STATUS_OK;
    }
    struct bias_args bias = {compute->type, output, linear->bias->working, pass->row_count,
                             linear->output_width};
    return compute->tensor->add_bias(compute->stream, &bias, error);
}

/* In 16 bits only a bias that learns is held rounded. Even then a CPU adds the fp32 one, which
 * costs it no more, and so does an engine, whose products of few rows have no epilogue. */
void *linear_fused_bias(const struct linear *linear, const struct compute *compute)
{
    const struct parameter *bias = linear->bias;
    if (bias == NULL || linear->sharing == LINEAR_BY_INPUTS || linear->fp8.is_used ||
        compute->weights_are_settled) {
        return NULL;
    }
    if (compute->type == ELEMENT_FP32) {
        return bias->working;
    }
    return bias->is_trainable && !compute_is_cpu(compute) ? bias->rounded : NULL;
}

static enum status project_with_bias(const struct linear *linear, const struct linear_pass *pass,
                                     const void *input, void *output, struct error *error)
{
    struct matmul_args args = {.left = input,
                               .right = linear->parts[0].weight->working,
                               .output = output,
                               .zeros = linear->follows_relu ? ZEROS_IN_LEFT : ZEROS_IN_NEITHER,
                               .bias = linear_fused_bias(linear, pass->compute)};
    if (linear->fp8.is_used) {
        TRY(linear_fp8_forward(linear, pass, input, output, error));
    } else {
        struct matmul_shape shape = compute_shape(pass->compute, pass->row_count,
                                                  linear->output_width, linear->input_width);
        shape.right_transposed = true;
        shape.epilogue = args.bias != NULL ? EPILOGUE_BIAS : EPILOGUE_NONE;
        TRY(compute_run_product(pass->compute, shape, args, error));
    }
    bool is_done = args.bias != NULL || linear->sharing == LINEAR_BY_INPUTS;
    return is_done ? STATUS_OK : add_bias(linear, pass, output, error);
}

static enum status project_forward(const struct linear *linear, const struct linear_pass *pass,
                                   const void *input, void *output, struct error *error)
{
    struct rows inputs = whole(input, linear->input_width);
    TRY(project_with_bias(linear, pass, input, output, error));
    for (size_t index = 0; index < linear->part_count; index++) {
        const struct linear_part *part = &linear->parts[index];
        struct rows narrowed;
        if (part->down != NULL) {
            TRY(narrow(linear, pass, part, FORWARD, inputs, &narrowed, error));
            TRY(project(pass, narrowed, part->up, FORWARD, columns_of(linear, pass, part, output),
                        true, error));
        }
    }
    return STATUS_OK;
}

enum status linear_forward(const struct linear *linear, const struct linear_pass *pass,
                           const void *input, void *output, struct error *error)
{
    struct linear_pass wide = widened(linear, pass);
    switch (linear->sharing) {
    case LINEAR_BY_OUTPUTS:
        TRY(gather_rows(pass, input, linear->input_width, error));
        return project_forward(linear, &wide, pass->all_rows, output, error);
    case LINEAR_BY_INPUTS:
        TRY(project_forward(linear, &wide, input, pass->all_rows, error));
        TRY(sum_terms(pass, output, linear->output_width, error));
        return add_bias(linear, pass, output, error);
    default:
        return project_forward(linear, pass, input, output, error);
    }
}

static enum status project_back(const struct linear *linear, const struct linear_pass *pass,
                                const void *output_gradient, struct rows target, bool accumulates,
                                struct error *error)
{
    if (linear->fp8.is_used) {
        TRY(linear_fp8_input_gradient(linear, pass, output_gradient, target.elements, error));
    } else {
        struct rows source = whole(output_gradient, linear->output_width);
        source.has_zeros = linear->precedes_relu;
        TRY(project(pass, source, linear->parts[0].weight, BACKWARD, target, accumulates, error));
    }
    for (size_t index = 0; index < linear->part_count; index++) {
        const struct linear_part *part = &linear->parts[index];
        struct rows narrowed;
        if (part->down != NULL) {
            TRY(narrow(linear, pass, part, BACKWARD,
                       columns_of(linear, pass, part, output_gradient), &narrowed, error));
            TRY(project(pass, narrowed, part->down, BACKWARD, target, true, error));
        }
    }
    return STATUS_OK;
}

enum status linear_input_gradient(const struct linear *linear, const struct linear_pass *pass,
                                  const void *output_gradient, void *input_gradient,
                                  struct error *error)
{
    struct linear_pass wide = widened(linear, pass);
    struct rows target = whole(input_gradient, linear->input_width);
    switch (linear->sharing) {
    case LINEAR_BY_OUTPUTS:
        target.elements = pass->all_rows;
        TRY(project_back(linear, &wide, output_gradient, target, false, error));
        return sum_terms(pass, input_gradient, linear->input_width, error);
    case LINEAR_BY_INPUTS:
        TRY(gather_rows(pass, output_gradient, linear->output_width, error));
        return project_back(linear, &wide, pass->all_rows, target, false, error);
    default:
        return project_back(linear, pass, output_gradient, target, false, error);
    }
}

enum status linear_sum_input_gradient(const struct linear *linear, const struct linear_pass *pass,
                                      const void *output_gradient, float *sum, bool is_first,
                                      struct error *error)
{
    struct rows target = whole(sum, linear->input_width);
    target.is_fp32 = true;
    return project_back(linear, pass, output_gradient, target, !is_first, error);
}

/* The narrow values are made again, which costs less than keeping them for every layer. */
static enum status add_adapter_gradients(const struct linear *linear,
                                         const struct linear_pass *pass,
                                         const struct linear_part *part, struct rows input,
                                         struct rows output_gradient, struct error *error)
{
    struct rows narrowed;
    TRY(narrow(linear, pass, part, FORWARD, input, &narrowed, error));
    TRY(add_gradient(pass, narrowed, output_gradient, part->up, error));
    TRY(narrow(linear, pass, part, BACKWARD, output_gradient, &narrowed, error));
    return add_gradient(pass, input, narrowed, part->down, error);
}

static enum status add_matrix_gradients(const struct linear *linear, const struct linear_pass *pass,
                                        const void *input, const void *output_gradient,
                                        struct error *error)
{
    struct rows inputs = whole(input, linear->input_width);
    if (linear->parts[0].weight->is_trainable && linear->fp8.is_used) {
        TRY(linear_fp8_weight_gradient(linear, pass, input, error));
    } else if (linear->parts[0].weight->is_trainable) {
        TRY(add_gradient(pass, inputs, whole(output_gradient, linear->output_width),
                         linear->parts[0].weight, error));
    }
    for (size_t index = 0; index < linear->part_count; index++) {
        const struct linear_part *part = &linear->parts[index];
        if (part->down != NULL) {
            TRY(add_adapter_gradients(linear, pass, part, inputs,
                                      columns_of(linear, pass, part, output_gradient), error));
        }
    }
    return STATUS_OK;
}

static enum status add_bias_gradient(const struct linear *linear, const struct linear_pass *pass,
                                     void *output_gradient, struct error *error)
{
    struct compute *compute = pass->compute;
    if (linear->bias == NULL || !linear->bias->is_trainable) {
        return STATUS_OK;
    }
    struct bias_args bias = {compute->type, output_gradient, linear->bias->gradient,
                             pass->row_count, linear->output_width};
    return compute->tensor->sum_rows(compute->stream, &bias, error);
}

enum status linear_weight_gradients(const struct linear *linear, const struct linear_pass *pass,
                                    const void *input, void *output_gradient, struct error *error)
{
    struct linear_pass wide = widened(linear, pass);
    if (!linear_learns(linear)) {
        return STATUS_OK;
    }
    switch (linear->sharing) {
    case LINEAR_BY_OUTPUTS:
        TRY(gather_rows(pass, input, linear->input_width, error));
        TRY(add_matrix_gradients(linear, &wide, pass->all_rows, output_gradient, error));
        return add_bias_gradient(linear, &wide, output_gradient, error);
    case LINEAR_BY_INPUTS:
        TRY(add_matrix_gradients(linear, &wide, input, pass->all_rows, error));
        return add_bias_gradient(linear, pass, output_gradient, error);
    default:
        TRY(add_matrix_gradients(linear, pass, input, output_gradient, error));
        return add_bias_gradient(linear, pass, output_gradient, error);
    }
}
