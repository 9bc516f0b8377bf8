#include "model/decoder.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/fp8_layout.h"

const char *const decoder_layer_names[] = {"q_proj",    "k_proj",  "v_proj",    "o_proj",
                                           "gate_proj", "up_proj", "down_proj", NULL};

struct decoder decoder_declare(const struct decoder_config *config, const struct tuning *tuning)
{
    return decoder_declare_part(config, tuning, NULL);
}

struct decoder decoder_declare_part(const struct decoder_config *config,
                                    const struct tuning *tuning, const struct mesh *mesh)
{
    struct decoder decoder = {.config = config, .tuning = *tuning, .split = split_of(mesh)};
    struct parameters *parameters = &decoder.parameters;
    struct parameter table = {
        .kind = PARAMETER_TABLE,
        .rows = config->vocabulary_size,
        .columns = config->width,
        .is_trainable = tuning->trains_weights,
        .deviation = config->deviation,
    };
    decoder.embedding = parameters_add(parameters, table, "model.embed_tokens.weight");
    decoder.blocks = memory_allocate(config->layer_count, sizeof *decoder.blocks);
    for (size_t index = 0; index < config->layer_count; index++) {
        size_t first_item = parameters->count;
        decoder.blocks[index] = block_declare(parameters, config, tuning, &decoder.split, index);
        parameters_end_block(parameters, first_item);
    }
    decoder.final_norm = norm_declare(parameters, tuning, config->width, "model", "norm");
    decoder.head = config->ties_embeddings ? decoder.embedding
                                           : parameters_add(parameters, table, "lm_head.weight");
    return decoder;
}

void decoder_destroy(struct decoder *decoder)
{
    parameters_destroy(&decoder->parameters);
    free(decoder->blocks);
    decoder->blocks = NULL;
}

enum status decoder_check(const struct decoder_config *config, const struct compute *compute,
                          struct error *error)
{
    struct layout layout = mesh_layout(compute->mesh);
    TRY(split_check(config, &layout, error));
    struct work_split split = split_of(compute->mesh);
    struct attention_shape shape = {compute->type, split_query_heads(&split, config),
                                    split_key_heads(&split, config), config->head_size};
    const char *key = "hidden_size";
    enum status status = compute->layer->check_width(compute->device, config->width, error);
    if (status == STATUS_OK) {
        key = split.tensor_count > 1 ? "intermediate_size, divided by --tp" : "intermediate_size";
        status = compute->layer->check_width(compute->device,
                                             config->mlp_width / split.tensor_count, error);
    }
    if (status == STATUS_OK) {
        key = "head_dim";
        status = compute->attention->check(compute->device, &shape, error);
    }
    if (status != STATUS_OK) {
        error_prefix(error, "this device cannot run the model's %s", key);
        return STATUS_BAD_INPUT;
    }
    return compute->precision == PRECISION_FP8 ? fp8_check(config, compute, error) : STATUS_OK;
}

double decoder_training_flops(const struct decoder *decoder, double token_count,
                              double supervised_count, double pair_count)
{
    const struct decoder_config *config = decoder->config;
    const struct block *block = &decoder->blocks[0];
    double per_token = linear_training_flops(&block->attention_input) +
                       linear_training_flops(&block->attention_output) +
                       linear_training_flops(&block->mlp_input) +
                       linear_training_flops(&block->mlp_output);
    /* Two products forward and four backward. */
    double per_pair = 12 * (double)(config->query_heads * config->head_size);
    double per_target =
        (decoder->head->is_trainable ? 6 : 4) * (double)parameter_length(decoder->head);
    return (double)config->layer_count * (per_token * token_count + per_pair * pair_count) +
           per_target * supervised_count;
}
