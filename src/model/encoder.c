#include "model/encoder.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

#define DEVIATION 0.02F /* of random weights, as in BERT */

static struct encoder_norm declare_norm(struct encoder *encoder, const char *prefix)
{
    struct parameter vector = {
        .kind = PARAMETER_VECTOR, .rows = 1, .columns = encoder->config.width, .mean = 1};
    struct encoder_norm norm = {
        .weight = parameters_add(&encoder->parameters, vector, "%s.LayerNorm.weight", prefix)};
    vector.mean = 0;
    norm.bias = parameters_add(&encoder->parameters, vector, "%s.LayerNorm.bias", prefix);
    return norm;
}

static struct linear declare_linear(struct encoder *encoder, const char *prefix,
                                    struct linear_description description)
{
    description.prefix = prefix;
    description.has_bias = true;
    description.deviation = DEVIATION;
    return linear_declare(&encoder->parameters, &description, &(struct tuning){0});
}

static struct linear declare_dense(struct encoder *encoder, const char *prefix, size_t input_width,
                                   size_t output_width)
{
    struct linear_description dense = {
        .input_width = input_width, .names = {"dense"}, .widths = {output_width}};
    return declare_linear(encoder, prefix, dense);
}

static struct encoder_layer declare_layer(struct encoder *encoder, size_t index)
{
    size_t width = encoder->config.width;
    size_t mlp_width = encoder->config.mlp_width;
    struct linear_description projections = {
        .input_width = width, .names = {"query", "key", "value"}, .widths = {width, width, width}};
    struct encoder_layer layer;
    struct path prefix = path_format("encoder.layer.%zu.attention.self", index);
    layer.attention_input = declare_linear(encoder, prefix.text, projections);
    prefix = path_format("encoder.layer.%zu.attention.output", index);
    layer.attention_output = declare_dense(encoder, prefix.text, width, width);
    layer.attention_norm = declare_norm(encoder, prefix.text);
    prefix = path_format("encoder.layer.%zu.intermediate", index);
    layer.mlp_input = declare_dense(encoder, prefix.text, width, mlp_width);
    prefix = path_format("encoder.layer.%zu.output", index);
    layer.mlp_output = declare_dense(encoder, prefix.text, mlp_width, width);
    layer.mlp_norm = declare_norm(encoder, prefix.text);
    return layer;
}

static struct parameter *declare_embedding(struct encoder *encoder, enum parameter_kind kind,
                                           size_t rows, const char *name)
{
    struct parameter embedding = {
        .kind = kind, .rows = rows, .columns = encoder->config.width, .deviation = DEVIATION};
    return parameters_add(&encoder->parameters, embedding, "embeddings.%s_embeddings.weight", name);
}

struct encoder encoder_declare(const struct encoder_config *config)
{
    struct encoder encoder = {.config = *config};
    encoder.tokens = declare_embedding(&encoder, PARAMETER_TABLE, config->vocabulary_size, "word");
    encoder.positions =
        declare_embedding(&encoder, PARAMETER_TABLE, config->most_positions, "position");
    encoder.segment = declare_embedding(&encoder, PARAMETER_VECTOR, 1, "token_type");
    encoder.embedding_norm = declare_norm(&encoder, "embeddings");
    encoder.layers = memory_allocate(config->layer_count, sizeof *encoder.layers);
    for (size_t index = 0; index < config->layer_count; index++) {
        encoder.layers[index] = declare_layer(&encoder, index);
    }
    return encoder;
}

void encoder_destroy(struct encoder *encoder)
{
    parameters_destroy(&encoder->parameters);
    free(encoder->layers);
    encoder->layers = NULL;
}

static struct attention_shape attention_shape_of(const struct encoder_config *config,
                                                 const struct compute *compute)
{
    return (struct attention_shape){compute->type, config->head_count, config->head_count,
                                    config->width / config->head_count};
}

static enum status check_kernels(const struct encoder_config *config, const struct compute *compute,
                                 struct error *error)
{
    struct attention_shape shape = attention_shape_of(config, compute);
    if (compute->sublayer == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "it has no LayerNorm");
    }
    TRY(compute->layer->check_width(compute->device, config->width, error));
    TRY(compute->layer->check_width(compute->device, config->mlp_width, error));
    return compute->attention->check(compute->device, &shape, error);
}

enum status encoder_check(const struct encoder_config *config, const struct compute *compute,
                          struct error *error)
{
    if (check_kernels(config, compute, error) != STATUS_OK) {
        error_prefix(error, "this device cannot run the encoder");
        return STATUS_BAD_INPUT;
    }
    return STATUS_OK;
}

void encoder_lay_out(struct encoder *encoder, enum element_type type, size_t row_capacity,
                     struct arena *arena)
{
    const struct encoder_config *config = &encoder->config;
    struct cutter cutter = {arena, ARENA_SCRATCH, row_capacity, type};
    size_t projected_width = encoder->layers[0].attention_input.output_width;
    parameters_lay_out(&encoder->parameters, type, arena);
    encoder->stream = cut_floats(&cutter, config->width);
    encoder->wide = cut_elements(&cutter, config->mlp_width > projected_width ? config->mlp_width
                                                                              : projected_width);
    encoder->attended = cut_elements(&cutter, config->width);
    encoder->log_sums = cut_floats(&cutter, config->head_count);
    cutter.use = ARENA_ACTIVATIONS;
    encoder->output = cut_elements(&cutter, config->width);
}

/* Adds `output`, as a branch, to the stream, and leaves the normalised sum in both. */
static enum status normalise(const struct encoder *encoder, const struct encoder_norm *norm,
                             const struct linear_pass *pass, struct error *error)
{
    struct compute *compute = pass->compute;
    struct layer_norm_forward_args args = {
        .type = compute->type,
        .row_count = pass->row_count,
        .width = encoder->config.width,
        .epsilon = encoder->config.norm_epsilon,
        .weight = norm->weight->working,
        .bias = norm->bias->working,
        .stream = encoder->stream,
        .branch = encoder->output,
        .output = encoder->output,
    };
    return compute->sublayer->layer_norm_forward(compute->stream, &args, error);
}

static enum status embed(const struct encoder *encoder, const struct encoder_input *input,
                         const struct linear_pass *pass, struct error *error)
{
    struct compute *compute = pass->compute;
    struct gather_args tokens = {
        .target = encoder->stream,
        .target_type = ELEMENT_FP32,
        .source = encoder->tokens->working,
        .source_type = compute->type,
        .rows = input->ids,
        .row_count = input->row_count,
        .width = encoder->config.width,
    };
    struct gather_args positions = tokens;
    positions.target = encoder->output;
    positions.target_type = compute->type;
    positions.source = encoder->positions->working;
    positions.rows = input->positions;
    struct bias_args segment = {ELEMENT_FP32, encoder->stream, encoder->segment->working,
                                input->row_count, encoder->config.width};
    TRY(compute->tensor->gather(compute->stream, &tokens, error));
    TRY(compute->tensor->add_bias(compute->stream, &segment, error));
    TRY(compute->tensor->gather(compute->stream, &positions, error));
    return normalise(encoder, &encoder->embedding_norm, pass, error);
}

static enum status attend(const struct encoder *encoder, const struct encoder_layer *layer,
                          const struct encoder_input *input, const struct linear_pass *pass,
                          struct error *error)
{
    struct compute *compute = pass->compute;
    size_t width = encoder->config.width;
    size_t stride = layer->attention_input.output_width;
    struct attention_forward_args args = {
        .shape = attention_shape_of(&encoder->config, compute),
        .token_count = input->row_count,
        .sequence_count = input->sequence_count,
        .offsets = input->offsets,
        .queries = {encoder->wide, stride},
        .keys = {compute_element(compute, encoder->wide, width), stride},
        .values = {compute_element(compute, encoder->wide, 2 * width), stride},
        .output = {encoder->attended, width},
        .log_sums = encoder->log_sums,
        .sees_ahead = true,
    };
    TRY(linear_forward(&layer->attention_input, pass, encoder->output, encoder->wide, error));
    TRY(compute->attention->forward(compute->stream, &args, error));
    TRY(linear_forward(&layer->attention_output, pass, encoder->attended, encoder->output, error));
    return normalise(encoder, &layer->attention_norm, pass, error);
}

static enum status run_mlp(const struct encoder *encoder, const struct encoder_layer *layer,
                           const struct linear_pass *pass, struct error *error)
{
    struct compute *compute = pass->compute;
    struct gelu_args gelu = {compute->type, pass->row_count, encoder->config.mlp_width,
                             encoder->wide, encoder->wide};
    TRY(linear_forward(&layer->mlp_input, pass, encoder->output, encoder->wide, error));
    TRY(compute->sublayer->gelu_forward(compute->stream, &gelu, error));
    TRY(linear_forward(&layer->mlp_output, pass, encoder->wide, encoder->output, error));
    return normalise(encoder, &layer->mlp_norm, pass, error);
}

enum status encoder_forward(const struct encoder *encoder, struct compute *compute,
                            const struct encoder_input *input, struct error *error)
{
    struct linear_pass pass = {.compute = compute, .row_count = input->row_count};
    TRY(embed(encoder, input, &pass, error));
    for (size_t index = 0; index < encoder->config.layer_count; index++) {
        TRY(attend(encoder, &encoder->layers[index], input, &pass, error));
        TRY(run_mlp(encoder, &encoder->layers[index], &pass, error));
    }
    return STATUS_OK;
}

double encoder_flops(const struct encoder_config *config, size_t length)
{
    double width = (double)config->width;
    double of_weights = 2 * width * (4 * width + 2 * (double)config->mlp_width);
    double of_attention = 4 * width * (double)length; /* two products, with every token */
    return (double)config->layer_count * (double)length * (of_weights + of_attention);
}
