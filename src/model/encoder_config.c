#include "model/encoder_config.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "model/config.h"
#include "model/config_keys.h"

/* With these bounds no product of sizes can overflow. */
enum {
    LARGEST_SIZE = 1 << 21,
    LARGEST_COUNT = 1 << 10,
    FEWEST_POSITIONS = 3, /* a character, and the tokens round it */
};

const char *const encoder_preset_names[] = {"rna-fm", "ernie-rna", "tiny", NULL};

/* In the order of their names. The first two have the sizes of MultiMolecule's RnaFmConfig and
 * ErnieRnaConfig; the last is no real model, and is for trials on a CPU. */
static const struct encoder_config presets[] = {
    {28, 640, 5120, 12, 20, 1026, 1e-5F},
    {28, 768, 3072, 12, 12, 1026, 1e-5F},
    {28, 64, 128, 2, 2, 1026, 1e-5F},
};

/* Models that users will try, whose tensors have BERT's shapes and mean something else. */
static const struct lookalike {
    const char *model_type;
    const char *difference;
    const char *preset;
} lookalikes[] = {
    {"rnafm", "RNA-FM normalises before each sublayer, and BERT after it", "rna-fm"},
    {"ernierna", "ERNIE-RNA adds a base-pairing bias to its attention", "ernie-rna"},
};

static const struct key_restriction restrictions[] = {
    {"hidden_act", "\"gelu\""},      {"position_embedding_type", "\"absolute\""},
    {"is_decoder", "false"},         {"add_cross_attention", "false"},
    {"quantization_config", "null"}, {"auto_map", "null"},
};

static enum status check_type(json_object *source, struct error *error)
{
    const char *name = json_get_string(source, "model_type");
    for (size_t index = 0; index < COUNT_OF(lookalikes); index++) {
        if (string_equal(name, lookalikes[index].model_type)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s, so these weights would give wrong numbers; --encoder %s has the same "
                        "sizes with random weights, for measuring speed and memory",
                        lookalikes[index].difference, lookalikes[index].preset);
        }
    }
    if (!string_equal(name, "bert")) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "model_type is %.100s, and the only encoder that assay implements is bert",
                    name != NULL ? name : "missing");
    }
    return STATUS_OK;
}

static enum status parse(json_object *source, struct encoder_config *config, struct error *error)
{
    *config = (struct encoder_config){0};
    TRY(check_type(source, error));
    TRY(key_check_restrictions(source, restrictions, COUNT_OF(restrictions), error));
    TRY(key_read_size(source, "vocab_size", LARGEST_SIZE, &config->vocabulary_size, error));
    TRY(key_read_size(source, "hidden_size", LARGEST_SIZE, &config->width, error));
    TRY(key_read_size(source, "intermediate_size", LARGEST_SIZE, &config->mlp_width, error));
    TRY(key_read_size(source, "num_hidden_layers", LARGEST_COUNT, &config->layer_count, error));
    TRY(key_read_size(source, "num_attention_heads", LARGEST_COUNT, &config->head_count, error));
    TRY(key_read_size(source, "max_position_embeddings", LARGEST_SIZE, &config->most_positions,
                      error));
    if (config->most_positions < FEWEST_POSITIONS) {
        return FAIL(error, STATUS_BAD_INPUT, "max_position_embeddings must be at least %d",
                    FEWEST_POSITIONS);
    }
    if (config->width % config->head_count != 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "hidden_size must be a multiple of num_attention_heads");
    }
    return key_read_fraction(source, "layer_norm_eps", 1e-12, &config->norm_epsilon, error);
}

enum status encoder_config_read(const char *folder, struct encoder_config *config,
                                struct error *error)
{
    struct path path = path_join(folder, CONFIG_FILE);
    json_object *source = NULL;
    if (!file_exists(path.text)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no " CONFIG_FILE "; name the Hugging Face folder of a BERT model",
                    folder);
    }
    TRY(json_read_file(path.text, &source, error));
    enum status status = parse(source, config, error);
    if (status != STATUS_OK) {
        error_prefix(error, "%s", path.text);
    }
    json_object_put(source);
    return status;
}

enum status encoder_config_from_preset(const char *name, struct encoder_config *config,
                                       struct error *error)
{
    int index = string_index(encoder_preset_names, name);
    if (index < 0) {
        return suggest_among("encoder folder or preset", name, encoder_preset_names, error);
    }
    *config = presets[index];
    return STATUS_OK;
}
