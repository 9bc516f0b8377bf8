#include "model/block.h"

#include "base/file.h"

struct parameter *norm_declare(struct parameters *parameters, const struct tuning *tuning,
                               size_t width, const char *prefix, const char *name)
{
    struct parameter weight = {
        .kind = PARAMETER_VECTOR,
        .rows = 1,
        .columns = width,
        .is_trainable = tuning->trains_weights,
        .mean = 1,
    };
    return parameters_add(parameters, weight, "%s.%s.weight", prefix, name);
}

static void declare_attention(struct block *block, struct parameters *parameters,
                              const struct decoder_config *config, const struct tuning *tuning)
{
    struct path prefix = path_format("model.layers.%zu.self_attn", block->index);
    size_t query_width = config->query_heads * config->head_size;
    size_t key_width = config->key_heads * config->head_size;
    struct linear_description input = {
        .prefix = prefix.text,
        .input_width = config->width,
        .has_bias = config->has_attention_input_bias,
        .deviation = config->deviation,
        .names = {"q_proj", "k_proj", "v_proj"},
        .widths = {query_width, key_width, key_width},
        .sharing = LINEAR_BY_OUTPUTS,
        .split = block->split,
    };
    struct linear_description output = {
        .prefix = prefix.text,
        .input_width = query_width,
        .has_bias = config->has_attention_output_bias,
        .deviation = config->deviation,
        .names = {"o_proj"},
        .widths = {config->width},
        .sharing = LINEAR_BY_INPUTS,
        .split = block->split,
    };
    block->attention_input = linear_declare(parameters, &input, tuning);
    if (config->has_head_norms) {
        block->query_norm =
            norm_declare(parameters, tuning, config->head_size, prefix.text, "q_norm");
        block->key_norm =
            norm_declare(parameters, tuning, config->head_size, prefix.text, "k_norm");
    }
    block->attention_output = linear_declare(parameters, &output, tuning);
}

static void declare_mlp(struct block *block, struct parameters *parameters,
                        const struct decoder_config *config, const struct tuning *tuning)
{
    struct path prefix = path_format("model.layers.%zu.mlp", block->index);
    struct linear_description input = {
        .prefix = prefix.text,
        .input_width = config->width,
        .has_bias = config->has_mlp_bias,
        .deviation = config->deviation,
        .names = {"gate_proj", "up_proj"},
        .widths = {config->mlp_width, config->mlp_width},
        .sharing = LINEAR_BY_OUTPUTS,
        .split = block->split,
    };
    struct linear_description output = {
        .prefix = prefix.text,
        .input_width = config->mlp_width,
        .has_bias = config->has_mlp_bias,
        .deviation = config->deviation,
        .names = {"down_proj"},
        .widths = {config->width},
        .sharing = LINEAR_BY_INPUTS,
        .split = block->split,
    };
    block->mlp_input = linear_declare(parameters, &input, tuning);
    block->mlp_output = linear_declare(parameters, &output, tuning);
}

struct block block_declare(struct parameters *parameters, const struct decoder_config *config,
                           const struct tuning *tuning, const struct work_split *split,
                           size_t index)
{
    struct block block = {
        .index = index,
        .split = *split,
        .query_heads = split_query_heads(split, config),
        .key_heads = split_key_heads(split, config),
    };
    struct path prefix = path_format("model.layers.%zu", index);
    block.attention_norm =
        norm_declare(parameters, tuning, config->width, prefix.text, "input_layernorm");
    declare_attention(&block, parameters, config, tuning);
    block.mlp_norm =
        norm_declare(parameters, tuning, config->width, prefix.text, "post_attention_layernorm");
    declare_mlp(&block, parameters, config, tuning);
    return block;
}
