#include "model/translator/sublayer.h"

#include "base/counts.h"

#define NORM_EPSILON 1e-5F

enum {
    CPU_MOST_PARTS = 64, /* whatever its threads, so that they change no bit */
    LEAST_PART_ROWS = 8,
};

/* A block's places of dropout. The first two are followed by one for each other kind of sublayer.
 */
enum site {
    SITE_INSIDE = 0, /* of attention's probabilities, or of the FFN's activations */
    SITE_BRANCH = 3,
    SITE_EMBEDDING = 6,
    SITES_PER_BLOCK = 8,
};

static struct dropout dropout_at(const struct sublayer_pass *pass, double probability, size_t block,
                                 size_t site)
{
    return (struct dropout){pass->dropout_key != NULL ? (float)probability : 0, pass->dropout_key,
                            block * SITES_PER_BLOCK + site};
}

struct dropout sublayer_embedding_dropout(const struct sublayer_pass *pass, size_t block)
{
    return dropout_at(pass, pass->config->dropout, block, SITE_EMBEDDING);
}

static struct dropout inside_dropout(const struct sublayer *sublayer,
                                     const struct sublayer_pass *pass)
{
    double probability = sublayer->kind == SUBLAYER_FFN ? pass->config->activation_dropout
                                                        : pass->config->attention_dropout;
    return dropout_at(pass, probability, sublayer->block, SITE_INSIDE + (size_t)sublayer->kind);
}

static struct dropout branch_dropout(const struct sublayer *sublayer,
                                     const struct sublayer_pass *pass)
{
    return dropout_at(pass, pass->config->dropout, sublayer->block,
                      SITE_BRANCH + (size_t)sublayer->kind);
}

static struct relu_args relu_args_of(const struct sublayer *sublayer,
                                     const struct sublayer_pass *pass,
                                     const struct sublayer_buffers *buffers)
{
    return (struct relu_args){
        .type = pass->linear.compute->type,
        .row_count = pass->linear.row_count,
        .width = sublayer->input.output_width,
        .dropout = inside_dropout(sublayer, pass),
        .activations = buffers->projected,
    };
}

struct projections {
    struct heads queries;
    struct heads keys;
    struct heads values;
};

/* It serves their gradients too. `keys_and_values` may be NULL. */
static struct projections projections_in(const struct sublayer *sublayer,
                                         const struct compute *compute, void *projected,
                                         void *keys_and_values)
{
    size_t width = sublayer->output.input_width;
    struct heads queries = {projected, sublayer->input.output_width};
    struct heads keys = {keys_and_values, 2 * width};
    if (keys_and_values == NULL) {
        keys = (struct heads){compute_element(compute, projected, width), queries.stride};
    }
    struct heads values = {compute_element(compute, keys.elements, width), keys.stride};
    return (struct projections){queries, keys, values};
}

static struct attention_forward_args attention_args_of(const struct sublayer *sublayer,
                                                       const struct sublayer_pass *pass,
                                                       const struct sight *sight,
                                                       const struct sublayer_buffers *buffers)
{
    const struct compute *compute = pass->linear.compute;
    size_t width = sublayer->output.input_width;
    size_t head_count = sublayer->head_count;
    struct projections projections =
        projections_in(sublayer, compute, buffers->projected, buffers->keys_and_values);
    return (struct attention_forward_args){
        .shape = {compute->type, head_count, head_count, width / head_count},
        .token_count = pass->linear.row_count,
        .sequence_count = sight->sequence_count,
        .offsets = sight->offsets,
        .queries = projections.queries,
        .keys = projections.keys,
        .values = projections.values,
        .output = {buffers->attended, width},
        .log_sums = buffers->log_sums,
        .sees_ahead = sight->sees_ahead,
        .key_count = sight->key_count,
        .key_offsets = sight->key_offsets,
        .longest = sight->longest,
        .dropout = inside_dropout(sublayer, pass),
    };
}

const void *sublayer_inside(const struct sublayer *sublayer, const struct sublayer_buffers *buffers)
{
    return sublayer->kind == SUBLAYER_FFN ? buffers->projected : buffers->attended;
}

/* Whether ReLU is done by the product before it. */
static bool rectifies_in_product(const struct sublayer *sublayer, const struct sublayer_pass *pass)
{
    const struct compute *compute = pass->linear.compute;
    return sublayer->kind == SUBLAYER_FFN && inside_dropout(sublayer, pass).probability == 0 &&
           (compute->fusion.plain & 1U << FUSED_RELU) == 0 &&
           linear_fused_bias(&sublayer->input, compute) != NULL;
}

enum status sublayer_project(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                             const void *input, const struct sublayer_buffers *buffers,
                             struct error *error)
{
    struct linear_job job = {&sublayer->input, input, buffers->projected};
    struct linear_batch one = {&pass->linear, &job, 1, rectifies_in_product(sublayer, pass)};
    return linear_batch_forward(&one, error);
}

enum status sublayer_finish(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                            const struct sight *sight, const struct sublayer_buffers *buffers,
                            struct error *error)
{
    struct compute *compute = pass->linear.compute;
    struct layer_norm_forward_args norm = {
        .type = compute->type,
        .row_count = pass->linear.row_count,
        .width = sublayer->output.output_width,
        .epsilon = NORM_EPSILON,
        .dropout = branch_dropout(sublayer, pass),
        .weight = sublayer->norm_weight->working,
        .bias = sublayer->norm_bias->working,
        .stream = pass->scratch->stream,
        .branch = buffers->output,
        .normalised = buffers->normalised,
        .scales = buffers->scales,
        .output = buffers->output,
    };
    if (sublayer->kind != SUBLAYER_FFN) {
        struct attention_forward_args attention = attention_args_of(sublayer, pass, sight, buffers);
        TRY(compute->attention->forward(compute->stream, &attention, error));
    } else if (!rectifies_in_product(sublayer, pass)) {
        struct relu_args relu = relu_args_of(sublayer, pass, buffers);
        TRY(compute->sublayer->relu_forward(compute->stream, &relu, error));
    }
    TRY(linear_forward(&sublayer->output, &pass->linear, sublayer_inside(sublayer, buffers),
                       buffers->output, error));
    return compute->sublayer->layer_norm_forward(compute->stream, &norm, error);
}

size_t sublayer_part_count(const struct compute *compute, size_t row_count)
{
    size_t most =
        compute_is_cpu(compute) ? CPU_MOST_PARTS : (size_t)compute->device->facts.unit_count;
    size_t wanted = divide_up(row_count, LEAST_PART_ROWS);
    return least_of(wanted, most);
}

/* These two go from the branch's gradient to that of `projected`. */
static enum status ffn_backward(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                                const struct sublayer_buffers *buffers, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    struct relu_args relu = relu_args_of(sublayer, pass, buffers);
    relu.gradient = buffers->gradients.projected;
    relu.part_count = sublayer_part_count(compute, relu.row_count);
    relu.parts = buffers->gradients.input_bias;
    TRY(linear_input_gradient(&sublayer->output, &pass->linear, buffers->gradients.branch,
                              relu.gradient, error));
    return compute->sublayer->relu_backward(compute->stream, &relu, error);
}

static enum status attention_backward(const struct sublayer *sublayer,
                                      const struct sublayer_pass *pass, const struct sight *sight,
                                      const struct sublayer_buffers *buffers, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    const struct sublayer_scratch *scratch = pass->scratch;
    struct projections gradients = projections_in(sublayer, compute, buffers->gradients.projected,
                                                  buffers->gradients.keys_and_values);
    struct attention_backward_args attention = {
        .forward = attention_args_of(sublayer, pass, sight, buffers),
        .output_gradient = {scratch->attended_gradient, sublayer->output.input_width},
        .query_gradient = gradients.queries,
        .key_gradient = gradients.keys,
        .value_gradient = gradients.values,
        .scratch = scratch->attention,
    };
    TRY(linear_input_gradient(&sublayer->output, &pass->linear, buffers->gradients.branch,
                              scratch->attended_gradient, error));
    return compute->attention->backward(compute->stream, &attention, error);
}

enum status sublayer_backward(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                              const struct sight *sight, const struct sublayer_buffers *buffers,
                              enum arrival arrival, struct error *error)
{
    struct compute *compute = pass->linear.compute;
    const struct sublayer_scratch *scratch = pass->scratch;
    struct layer_norm_backward_args norm = {
        .type = compute->type,
        .row_count = pass->linear.row_count,
        .width = sublayer->output.output_width,
        .dropout = branch_dropout(sublayer, pass),
        .weight = sublayer->norm_weight->working,
        .normalised = buffers->normalised,
        .scales = buffers->scales,
        .stream_gradient = scratch->stream,
        .is_first = arrival == ARRIVES_IN_GRADIENT,
        .output_gradient = arrival == ARRIVES_IN_STREAM ? NULL : scratch->gradient,
        .branch_gradient = buffers->gradients.branch,
        .part_count = sublayer_part_count(compute, pass->linear.row_count),
        .weight_parts = buffers->gradients.norm_weight,
        .bias_parts = buffers->gradients.norm_bias,
        .branch_parts = buffers->gradients.output_bias,
    };
    TRY(compute->sublayer->layer_norm_backward(compute->stream, &norm, error));
    TRY(sublayer->kind == SUBLAYER_FFN ? ffn_backward(sublayer, pass, buffers, error)
                                       : attention_backward(sublayer, pass, sight, buffers, error));
    return linear_input_gradient(&sublayer->input, &pass->linear, buffers->gradients.projected,
                                 scratch->gradient, error);
}

void sublayer_list_vectors(const struct sublayer *sublayer, const struct sublayer_pass *pass,
                           const struct sublayer_buffers *buffers, size_t key_count,
                           struct sum_columns_args *sums)
{
    const struct sublayer_gradients *from = &buffers->gradients;
    const struct linear *input = &sublayer->input;
    enum element_type type = pass->linear.compute->type;
    size_t parts = sublayer_part_count(pass->linear.compute, pass->linear.row_count);
    size_t width = sublayer->output.output_width;
    struct bias_args *items = sums->items;
    items[sums->count++] = (struct bias_args){ELEMENT_FP32, from->norm_weight,
                                              sublayer->norm_weight->gradient, parts, width};
    items[sums->count++] = (struct bias_args){ELEMENT_FP32, from->norm_bias,
                                              sublayer->norm_bias->gradient, parts, width};
    items[sums->count++] = (struct bias_args){ELEMENT_FP32, from->output_bias,
                                              sublayer->output.bias->gradient, parts, width};
    if (sublayer->kind == SUBLAYER_FFN) {
        items[sums->count++] = (struct bias_args){
            ELEMENT_FP32, from->input_bias, input->bias->gradient, parts, input->output_width};
    } else {
        items[sums->count++] = (struct bias_args){type, from->projected, input->bias->gradient,
                                                  pass->linear.row_count, input->output_width};
    }
    if (sublayer->kind == SUBLAYER_CROSS_ATTENTION) {
        items[sums->count++] =
            (struct bias_args){type, from->keys_and_values, sublayer->memory.bias->gradient,
                               key_count, sublayer->memory.output_width};
    }
}
