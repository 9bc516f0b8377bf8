#include "model/linear.h"

enum layouts {
    BY_ROWS = 1,
    BY_COLUMNS = 2,
    BOTH_WAYS = BY_ROWS | BY_COLUMNS,
};

static enum status cast(struct compute *compute, struct fp8_cast_args args, enum layouts layouts,
                        struct error *error)
{
    args.target.by_rows = (layouts & BY_ROWS) != 0 ? args.target.by_rows : NULL;
    args.target.by_columns = (layouts & BY_COLUMNS) != 0 ? args.target.by_columns : NULL;
    return compute->fp8->fp8_cast(compute->stream, &args, error);
}

static enum status cast_weight(const struct linear *linear, const struct linear_pass *pass,
                               enum layouts layouts, struct error *error)
{
    struct fp8_cast_args args = {linear->output_width, linear->input_width,
                                 linear->parts[0].weight->working, linear->fp8.weight};
    return cast(pass->compute, args, layouts, error);
}

static enum status cast_input(const struct linear *linear, const struct linear_pass *pass,
                              const void *input, enum layouts layouts, struct error *error)
{
    struct fp8_cast_args args = {pass->row_count, linear->input_width, input, linear->fp8.input};
    return cast(pass->compute, args, layouts, error);
}

static struct matmul_shape shape_of(const struct linear_pass *pass, size_t rows, size_t columns,
                                    size_t depth)
{
    struct matmul_shape shape = compute_shape(pass->compute, rows, columns, depth);
    shape.precision = PRECISION_FP8;
    shape.right_transposed = true;
    return shape;
}

enum status linear_fp8_forward(const struct linear *linear, const struct linear_pass *pass,
                               const void *input, void *output, struct error *error)
{
    const struct linear_fp8 *fp8 = &linear->fp8;
    if (!fp8->keeps_weight || !pass->accumulates) {
        TRY(cast_weight(linear, pass, fp8->keeps_weight ? BOTH_WAYS : BY_ROWS, error));
    }
    if (!fp8->is_input_written) {
        TRY(cast_input(linear, pass, input, fp8->keeps_input ? BOTH_WAYS : BY_ROWS, error));
    }
    struct matmul_shape shape =
        shape_of(pass, pass->row_count, linear->output_width, linear->input_width);
    struct matmul_args args = {.left = fp8->input.by_rows,
                               .left_scale = fp8->input.scale,
                               .right = fp8->weight.by_rows,
                               .right_scale = fp8->weight.scale,
                               .output = output};
    return compute_run_product(pass->compute, shape, args, error);
}

enum status linear_fp8_input_gradient(const struct linear *linear, const struct linear_pass *pass,
                                      const void *output_gradient, void *input_gradient,
                                      struct error *error)
{
    const struct linear_fp8 *fp8 = &linear->fp8;
    if (!fp8->keeps_weight) {
        TRY(cast_weight(linear, pass, BY_COLUMNS, error));
    }
    if (!fp8->is_gradient_written) {
        struct fp8_cast_args gradient = {pass->row_count, linear->output_width, output_gradient,
                                         fp8->output_gradient};
        TRY(cast(pass->compute, gradient, BOTH_WAYS, error));
    }
    struct matmul_shape shape =
        shape_of(pass, pass->row_count, linear->input_width, linear->output_width);
    shape.left_is_e5m2 = true;
    struct matmul_args args = {.left = fp8->output_gradient.by_rows,
                               .left_scale = fp8->output_gradient.scale,
                               .right = fp8->weight.by_columns,
                               .right_scale = fp8->weight.scale,
                               .output = input_gradient};
    return compute_run_product(pass->compute, shape, args, error);
}

/* Only this product promotes its sums. They run over all the pass's tokens, whose terms often agree
 * in sign: left in the tensor cores, those of 16,384 tokens came out 1% short. */
enum status linear_fp8_weight_gradient(const struct linear *linear, const struct linear_pass *pass,
                                       const void *input, struct error *error)
{
    const struct linear_fp8 *fp8 = &linear->fp8;
    if (!fp8->keeps_input && !fp8->is_input_written) {
        TRY(cast_input(linear, pass, input, BY_COLUMNS, error));
    }
    struct matmul_shape shape =
        shape_of(pass, linear->output_width, linear->input_width, pass->row_count);
    shape.left_is_e5m2 = true;
    shape.promotes_sums = true;
    shape.output_type = ELEMENT_FP32;
    shape.accumulate = pass->accumulates;
    struct matmul_args args = {.left = fp8->output_gradient.by_columns,
                               .left_scale = fp8->output_gradient.scale,
                               .right = fp8->input.by_columns,
                               .right_scale = fp8->input.scale,
                               .output = linear->parts[0].weight->gradient};
    return compute_run_product(pass->compute, shape, args, error);
}
