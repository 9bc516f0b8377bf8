#include "model/config.h"

#include "base/file.h"
#include "base/memory.h"
#include "model/config_keys.h"
#include "model/projector.h"

/* With these bounds no product of sizes can overflow. */
enum {
    LARGEST_SIZE = 1 << 21,
    LARGEST_COUNT = 1 << 10,
    LARGEST_POSITION = 1 << 30,
};

/* The numbers are transformers' defaults, for a file that leaves them out. */
static const struct family {
    const char *name;
    const char *architecture;
    size_t head_size; /* 0 for the width over the heads */
    size_t most_positions;
    bool has_head_norms;
    bool always_has_input_bias; /* no key of the config says so */
    bool may_have_mlp_bias;
} families[] = {
    {"llama", "LlamaForCausalLM", 0, 2048, false, false, true},
    {"qwen2", "Qwen2ForCausalLM", 0, 32768, false, true, false},
    {"qwen3", "Qwen3ForCausalLM", 128, 32768, true, false, false},
};

static const struct key_restriction restrictions[] = {
    {"hidden_act", "\"silu\""},
    {"attention_dropout", "0"},
    {"use_sliding_window", "false"},
    {"rope_interleaved", "false"},
    {"partial_rotary_factor", "1"},
    {"quantization_config", "null"},
    {"is_encoder_decoder", "false"},
    {"add_cross_attention", "false"},
    {"is_causal", "true"},
    {"dual_chunk_attention_config", "null"},
    {"attn_logit_softcapping", "null"},
    {"final_logit_softcapping", "null"},
    {"num_experts", "0"},
    {"num_local_experts", "0"},
    {"auto_map", "null"},
};

static enum status check_restrictions(json_object *source, struct error *error)
{
    TRY(key_check_restrictions(source, restrictions, COUNT_OF(restrictions), error));
    json_object *layer_types = json_get(source, "layer_types");
    for (size_t index = 0; index < json_length(layer_types); index++) {
        if (!string_equal(json_object_get_string(json_at(layer_types, index)), "full_attention")) {
            return key_refuse("one of layer_types", json_at(layer_types, index), error);
        }
    }
    return STATUS_OK;
}

static enum status find_family(json_object *source, const struct family **family,
                               struct error *error)
{
    const char *name = json_get_string(source, "model_type");
    json_object *architecture = json_at(json_get(source, "architectures"), 0);
    for (*family = families; *family < families + COUNT_OF(families); (*family)++) {
        if (string_equal(name, (*family)->name)) {
            bool is_causal =
                architecture == NULL ||
                string_equal((*family)->architecture, json_object_get_string(architecture));
            return is_causal ? STATUS_OK : key_refuse("architectures", architecture, error);
        }
    }
    return FAIL(error, STATUS_BAD_INPUT,
                "model_type is %.100s, and assay implements only llama, qwen2 and qwen3",
                name != NULL ? name : "missing");
}

static enum status read_flag(json_object *source, const char *key, bool *flag, struct error *error)
{
    json_object *value = json_get(source, key);
    if (value != NULL && !json_object_is_type(value, json_type_boolean)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s must be true or false", key);
    }
    *flag = json_object_get_boolean(value);
    return STATUS_OK;
}

static enum status read_sizes(json_object *source, const struct family *family,
                              struct decoder_config *config, struct error *error)
{
    TRY(key_read_size(source, "vocab_size", LARGEST_SIZE, &config->vocabulary_size, error));
    TRY(key_read_size(source, "hidden_size", LARGEST_SIZE, &config->width, error));
    TRY(key_read_size(source, "intermediate_size", LARGEST_SIZE, &config->mlp_width, error));
    TRY(key_read_size(source, "num_hidden_layers", LARGEST_COUNT, &config->layer_count, error));
    TRY(key_read_size(source, "num_attention_heads", LARGEST_COUNT, &config->query_heads, error));
    config->key_heads = config->query_heads;
    TRY(key_read_size(source, "num_key_value_heads", LARGEST_COUNT, &config->key_heads, error));
    config->head_size =
        family->head_size > 0 ? family->head_size : config->width / config->query_heads;
    TRY(key_read_size(source, "head_dim", LARGEST_COUNT, &config->head_size, error));
    config->most_positions = family->most_positions;
    TRY(key_read_size(source, "max_position_embeddings", LARGEST_POSITION, &config->most_positions,
                      error));
    if (config->query_heads % config->key_heads != 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "num_attention_heads must be a multiple of num_key_value_heads");
    }
    return STATUS_OK;
}

static enum status read_biases(json_object *source, const struct family *family,
                               struct decoder_config *config, struct error *error)
{
    if (!family->always_has_input_bias) {
        TRY(read_flag(source, "attention_bias", &config->has_attention_output_bias, error));
    }
    config->has_attention_input_bias =
        family->always_has_input_bias || config->has_attention_output_bias;
    if (family->may_have_mlp_bias) {
        TRY(read_flag(source, "mlp_bias", &config->has_mlp_bias, error));
    }
    return STATUS_OK;
}

enum status config_parse(json_object *source, struct decoder_config *config, struct error *error)
{
    *config = (struct decoder_config){.source = source};
    const struct family *family = NULL;
    TRY(find_family(source, &family, error));
    TRY(check_restrictions(source, error));
    config->family = family->name;
    config->has_head_norms = family->has_head_norms;
    TRY(read_sizes(source, family, config, error));
    TRY(read_biases(source, family, config, error));
    TRY(read_flag(source, "tie_word_embeddings", &config->ties_embeddings, error));
    TRY(key_read_fraction(source, "rms_norm_eps", 1e-6, &config->norm_epsilon, error));
    TRY(key_read_fraction(source, "initializer_range", 0.02, &config->deviation, error));
    double padding_id = json_get_number(source, "pad_token_id");
    bool has_padding = padding_id >= 0 && padding_id < (double)config->vocabulary_size;
    config->padding_id = has_padding ? (int32_t)padding_id : -1;
    if (json_get(source, "architectures") == NULL) {
        json_object_array_add(json_add_array(source, "architectures"),
                              json_new_string(family->architecture));
    }
    return rope_parse(source, &config->rope, error);
}

/* For a folder with no config. */
static const char *remedy_for(const char *folder)
{
    if (file_exists(path_join(folder, "adapter_config.json").text)) {
        return "it is a LoRA adapter, so merge it into its model first";
    }
    if (file_exists(path_join(folder, PROJECTOR_CARD_FILE).text)) {
        return "it is a projector, which assay generate takes as --projector";
    }
    return "name a Hugging Face model's folder";
}

enum status config_read(const char *folder, struct decoder_config *config, struct error *error)
{
    struct path path = path_join(folder, CONFIG_FILE);
    json_object *source = NULL;
    *config = (struct decoder_config){0};
    if (!file_exists(path.text)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s has no " CONFIG_FILE "; %s", folder,
                    remedy_for(folder));
    }
    TRY(json_read_file(path.text, &source, error));
    enum status status = config_parse(source, config, error);
    if (status != STATUS_OK) {
        error_prefix(error, "%s", path.text);
    }
    return status;
}

void config_destroy(struct decoder_config *config)
{
    json_object_put(config->source);
    config->source = NULL;
}

enum status config_write(const struct decoder_config *config, enum element_type type,
                         const char *folder, struct error *error)
{
    const char *type_name = type == ELEMENT_FP32 ? "float32" : "bfloat16";
    json_object *written = NULL;
    json_object_deep_copy(config->source, &written, NULL);
    json_set_string(written, "dtype", type_name);
    json_set_string(written, "torch_dtype", type_name);
    rope_write(&config->rope, written);
    enum status status = json_write_file(path_join(folder, CONFIG_FILE).text, written, error);
    json_object_put(written);
    return status;
}
