#include "model/block.h"

enum status norm_forward(const struct parameter *weight, const struct block_pass *pass,
                         const float *residual, const void *branch, float *sum,
                         const struct norm_buffers *buffers, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    struct norm_forward_args args = {
        .type = compute->type,
        .row_count = pass->linear.row_count,
        .width = weight->columns,
        .epsilon = pass->config->norm_epsilon,
        .weight = weight->working,
        .residual = residual,
        .branch = branch,
        .normalised = buffers->normalised,
        .scales = buffers->scales,
        .output = buffers->output,
    };
    args.sum = sum;
    if (buffers->fp8_output != NULL) {
        struct fp8_norm_forward_args fp8 = {args, *buffers->fp8_output};
        return compute->fp8->fp8_norm_forward(compute->stream, &fp8, error);
    }
    return compute->layer->norm_forward(compute->stream, &args, error);
}

enum status norm_backward(const struct parameter *weight, const struct block_pass *pass,
                          const struct norm_buffers *buffers, bool is_first, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    struct norm_backward_args args = {
        .type = compute->type,
        .row_count = pass->linear.row_count,
        .width = weight->columns,
        .weight = weight->working,
        .normalised = buffers->normalised,
        .scales = buffers->scales,
        .output_gradient = pass->scratch->input_gradient,
        .residual_gradient = pass->scratch->stream_gradient,
        .is_first = is_first,
        .branch_gradient = pass->scratch->branch_gradient,
        .output = pass->scratch->normed,
        .weight_gradient = weight->gradient,
    };
    if (buffers->fp8_branch_gradient != NULL) {
        struct fp8_norm_backward_args fp8 = {args, *buffers->fp8_branch_gradient};
        fp8.norm.branch_gradient = NULL;
        fp8.norm.output = NULL;
        return compute->fp8->fp8_norm_backward(compute->stream, &fp8, error);
    }
    return compute->layer->norm_backward(compute->stream, &args, error);
}

/* Of the matrices between two linear layers. */
static size_t inner_rows(const struct block *block, const struct block_pass *pass)
{
    return pass->linear.row_count * block->split.tensor_count;
}

static size_t attention_rows(const struct block *block, const struct block_pass *pass)
{
    return inner_rows(block, pass) * block->split.context_count;
}

static struct rotary_shape rotary_shape_of(const struct block *block, const struct block_pass *pass)
{
    const struct decoder_config *config = pass->config;
    return (struct rotary_shape){
        .type = pass->linear.compute->type,
        .row_count = attention_rows(block, pass),
        .query_heads = block->query_heads,
        .key_heads = block->key_heads,
        .head_size = config->head_size,
        .epsilon = config->norm_epsilon,
        .query_weight = config->has_head_norms ? block->query_norm->working : NULL,
        .key_weight = config->has_head_norms ? block->key_norm->working : NULL,
        .positions = pass->positions,
        .angles = pass->angles,
    };
}

enum projection {
    QUERIES,
    KEYS,
    VALUES,
    PROJECTION_COUNT,
};

/* The columns of the heads that this rank attends with, up to the start of a projection. */
static size_t columns_before(const struct block *block, const struct block_pass *pass,
                             enum projection projection)
{
    size_t heads = projection == QUERIES
                       ? 0
                       : block->query_heads + (size_t)(projection - KEYS) * block->key_heads;
    return heads * pass->config->head_size;
}

static struct heads heads_within(const struct block *block, const struct block_pass *pass,
                                 struct heads matrix, enum projection projection)
{
    size_t column = columns_before(block, pass, projection);
    return (struct heads){compute_element(pass->linear.compute, matrix.elements, column),
                          matrix.stride};
}

static struct attention_forward_args attention_args_of(const struct block *block,
                                                       const struct block_pass *pass,
                                                       const struct block_buffers *buffers)
{
    const struct decoder_config *config = pass->config;
    struct heads projected = {buffers->projected, columns_before(block, pass, PROJECTION_COUNT)};
    struct heads rotated = projected;
    if (config->has_head_norms) {
        rotated = (struct heads){buffers->rotated, columns_before(block, pass, VALUES)};
    }
    return (struct attention_forward_args){
        .shape = {pass->linear.compute->type, block->query_heads, block->key_heads,
                  config->head_size},
        .token_count = attention_rows(block, pass),
        .queries = rotated,
        .keys = heads_within(block, pass, rotated, KEYS),
        .values = heads_within(block, pass, projected, VALUES),
        .output = {buffers->attended, columns_before(block, pass, KEYS)},
        .log_sums = buffers->log_sums,
    };
}

static bool exchanges(const struct block *block)
{
    return block->split.context_count > 1;
}

/* In place. Like the next, it does nothing without context ranks. */
static enum status to_heads(const struct block *block, const struct block_pass *pass,
                            enum cargo cargo, void *matrix, struct error *error)
{
    struct shipment shipment = {cargo, inner_rows(block, pass), matrix, matrix};
    return exchanges(block)
               ? ulysses_to_heads(pass->ulysses, pass->linear.compute, &shipment, error)
               : STATUS_OK;
}

static enum status to_rows(const struct block *block, const struct block_pass *pass,
                           enum cargo cargo, void *by_heads, void *by_rows, struct error *error)
{
    struct shipment shipment = {cargo, inner_rows(block, pass), by_rows, by_heads};
    return exchanges(block) ? ulysses_to_rows(pass->ulysses, pass->linear.compute, &shipment, error)
                            : STATUS_OK;
}

/* What the layer after attention reads. */
static void *attended_by_rows(const struct block *block, const struct block_buffers *buffers)
{
    return exchanges(block) ? buffers->attended_by_rows : buffers->attended;
}

/* From the attention norm's output up to `gated`. */
static enum status forward_between_norms(const struct block *block, const struct block_pass *pass,
                                         const struct block_buffers *buffers, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    const struct block_scratch *scratch = pass->scratch;
    struct attention_forward_args attention = attention_args_of(block, pass, buffers);
    struct rotary_forward_args rotary = {rotary_shape_of(block, pass), buffers->projected,
                                         attention.values.stride, attention.queries.elements,
                                         attention.queries.stride};
    TRY(linear_forward(&block->attention_input, &pass->linear, buffers->attention_norm.output,
                       buffers->projected, error));
    TRY(to_heads(block, pass, CARGO_PROJECTED, buffers->projected, error));
    TRY(compute->layer->rotary_forward(compute->stream, &rotary, error));
    TRY(pass->attention.forward(pass, block->index, &attention, error));
    TRY(to_rows(block, pass, CARGO_ATTENDED, buffers->attended, buffers->attended_by_rows, error));
    TRY(linear_forward(&block->attention_output, &pass->linear, attended_by_rows(block, buffers),
                       scratch->branch, error));
    TRY(norm_forward(block->mlp_norm, pass, buffers->input, scratch->branch, scratch->stream,
                     &buffers->mlp_norm, error));
    return block_recompute_mlp(block, pass, buffers, error);
}

static struct fused_product_shape mlp_shape(const struct block *block,
                                            const struct block_pass *pass)
{
    return (struct fused_product_shape){pass->linear.row_count, block->mlp_output.input_width,
                                        block->mlp_input.input_width};
}

/* Whether SwiGLU is done by the product that feeds it, in either direction. */
static bool fuses_swiglu(const struct block *block, const struct block_pass *pass)
{
    struct fused_product_shape shape = mlp_shape(block, pass);
    return linear_is_bare(&block->mlp_input) && linear_is_bare(&block->mlp_output) &&
           compute_fuses_product(pass->linear.compute, FUSED_SWIGLU, &shape);
}

/* From `gated` to the input of the MLP's last layer. */
static enum status activate(const struct block *block, const struct block_pass *pass,
                            const struct block_buffers *buffers, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    const struct linear *reader = &block->mlp_output;
    if (reader->fp8.is_input_written) {
        struct fp8_swiglu_forward_args fp8 = {inner_rows(block, pass), reader->input_width,
                                              buffers->gated, reader->fp8.input};
        fp8.output.by_columns = NULL;
        return compute->fp8->fp8_swiglu_forward(compute->stream, &fp8, error);
    }
    struct swiglu_forward_args swiglu = {compute->type, inner_rows(block, pass),
                                         reader->input_width, buffers->gated,
                                         pass->scratch->activated};
    return compute->layer->swiglu_forward(compute->stream, &swiglu, error);
}

/* From the gradient of that input to that of `gated`, and to the input itself again. */
static enum status activate_backward(const struct block *block, const struct block_pass *pass,
                                     const struct block_buffers *buffers, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    const struct linear *reader = &block->mlp_output;
    if (reader->fp8.is_input_written) {
        struct fp8_swiglu_backward_args fp8 = {inner_rows(block, pass),
                                               reader->input_width,
                                               buffers->gated,
                                               pass->scratch->activated,
                                               block->mlp_input.fp8.output_gradient,
                                               reader->fp8.input};
        fp8.output.by_rows = NULL;
        return compute->fp8->fp8_swiglu_backward(compute->stream, &fp8, error);
    }
    struct swiglu_backward_args swiglu = {compute->type, inner_rows(block, pass),
                                          reader->input_width, buffers->gated,
                                          pass->scratch->activated};
    return compute->layer->swiglu_backward(compute->stream, &swiglu, error);
}

enum status block_forward(const struct block *block, const struct block_pass *pass,
                          const struct block_buffers *buffers, struct error *error)
{
    const struct block_scratch *scratch = pass->scratch;
    TRY(norm_forward(block->attention_norm, pass, scratch->stream,
                     block->index > 0 ? scratch->branch : NULL, buffers->input,
                     &buffers->attention_norm, error));
    TRY(forward_between_norms(block, pass, buffers, error));
    if (!fuses_swiglu(block, pass)) {
        TRY(activate(block, pass, buffers, error));
    }
    return linear_forward(&block->mlp_output, &pass->linear, scratch->activated, scratch->branch,
                          error);
}

enum status block_recompute_mlp(const struct block *block, const struct block_pass *pass,
                                const struct block_buffers *buffers, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    if (fuses_swiglu(block, pass)) {
        struct swiglu_product_args fused = {mlp_shape(block, pass), buffers->mlp_norm.output,
                                            block->mlp_input.parts[0].weight->working,
                                            buffers->gated, pass->scratch->activated};
        return compute->fused_product->swiglu_product_forward(compute->stream, &fused, error);
    }
    return linear_forward(&block->mlp_input, &pass->linear, buffers->mlp_norm.output,
                          buffers->gated, error);
}

enum status block_recompute(const struct block *block, const struct block_pass *pass,
                            const struct block_buffers *buffers, struct error *error)
{
    TRY(norm_forward(block->attention_norm, pass, buffers->input, NULL, NULL,
                     &buffers->attention_norm, error));
    return forward_between_norms(block, pass, buffers, error);
}

/* Back through a linear layer and the norm before it, which rebuilds that layer's input. */
static enum status backward_to_stream(const struct linear *linear, const struct parameter *norm,
                                      const struct block_pass *pass,
                                      const struct norm_buffers *buffers, void *output_gradient,
                                      struct error *error)
{
    const struct block_scratch *scratch = pass->scratch;
    TRY(linear_input_gradient(linear, &pass->linear, output_gradient, scratch->input_gradient,
                              error));
    TRY(norm_backward(norm, pass, buffers, false, error));
    return linear_weight_gradients(linear, &pass->linear, scratch->normed, output_gradient, error);
}

static enum status mlp_backward(const struct block *block, const struct block_pass *pass,
                                const struct block_buffers *buffers, struct error *error)
{
    const struct block_scratch *scratch = pass->scratch;
    struct compute *compute = pass->linear.compute;
    if (fuses_swiglu(block, pass)) {
        struct swiglu_product_args fused = {mlp_shape(block, pass), scratch->branch_gradient,
                                            block->mlp_output.parts[0].weight->working,
                                            buffers->gated, scratch->activated};
        TRY(compute->fused_product->swiglu_product_backward(compute->stream, &fused, error));
    } else {
        TRY(linear_input_gradient(&block->mlp_output, &pass->linear, scratch->branch_gradient,
                                  scratch->activated, error));
        TRY(activate_backward(block, pass, buffers, error));
    }
    TRY(linear_weight_gradients(&block->mlp_output, &pass->linear, scratch->activated,
                                scratch->branch_gradient, error));
    return backward_to_stream(&block->mlp_input, block->mlp_norm, pass, &buffers->mlp_norm,
                              buffers->gated, error);
}

static enum status attention_backward(const struct block *block, const struct block_pass *pass,
                                      const struct block_buffers *buffers, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    const struct block_scratch *scratch = pass->scratch;
    struct heads gradient = {scratch->projected_gradient,
                             columns_before(block, pass, PROJECTION_COUNT)};
    struct attention_backward_args attention = {
        .forward = attention_args_of(block, pass, buffers),
        .output_gradient = {scratch->input_gradient, columns_before(block, pass, KEYS)},
        .query_gradient = gradient,
        .key_gradient = heads_within(block, pass, gradient, KEYS),
        .value_gradient = heads_within(block, pass, gradient, VALUES),
        .scratch = scratch->attention,
        .query_sums = scratch->query_sums,
    };
    struct rotary_backward_args rotary = {
        .shape = rotary_shape_of(block, pass),
        .input = buffers->projected,
        .gradient = gradient.elements,
        .stride = gradient.stride,
        .query_weight_gradient = pass->config->has_head_norms ? block->query_norm->gradient : NULL,
        .key_weight_gradient = pass->config->has_head_norms ? block->key_norm->gradient : NULL,
    };
    TRY(linear_input_gradient(&block->attention_output, &pass->linear, scratch->branch_gradient,
                              scratch->input_gradient, error));
    TRY(linear_weight_gradients(&block->attention_output, &pass->linear,
                                attended_by_rows(block, buffers), scratch->branch_gradient, error));
    TRY(to_heads(block, pass, CARGO_ATTENDED, scratch->input_gradient, error));
    TRY(pass->attention.backward(pass, block->index, &attention, error));
    TRY(compute->layer->rotary_backward(compute->stream, &rotary, error));
    TRY(to_rows(block, pass, CARGO_PROJECTED, gradient.elements, gradient.elements, error));
    return backward_to_stream(&block->attention_input, block->attention_norm, pass,
                              &buffers->attention_norm, gradient.elements, error);
}

enum status block_backward(const struct block *block, const struct block_pass *pass,
                           const struct block_buffers *buffers, struct error *error)
{
    TRY(mlp_backward(block, pass, buffers, error));
    return attention_backward(block, pass, buffers, error);
}
