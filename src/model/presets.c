/* Known shapes, for runs on random weights. The numbers are those of each model's config.json. */
#include "base/memory.h"
#include "base/suggest.h"
#include "model/config.h"

static const struct preset {
    const char *name;
    const char *family;
    int vocabulary_size;
    int width;
    int mlp_width;
    int layer_count;
    int query_heads;
    int key_heads;
    int head_size;
    int most_positions;
    bool ties_embeddings;
    double norm_epsilon;
    struct rope rope;
} presets[] = {
    /* clang-format off */
    {"qwen3-0.6b",   "qwen3", 151936, 1024,  3072, 28, 16, 8, 128,  40960, true,  1e-6, {1e6, 1, 0, 0, 0}},
    {"qwen3-1.7b",   "qwen3", 151936, 2048,  6144, 28, 16, 8, 128,  40960, true,  1e-6, {1e6, 1, 0, 0, 0}},
    {"qwen3-8b",     "qwen3", 151936, 4096, 12288, 36, 32, 8, 128,  40960, false, 1e-6, {1e6, 1, 0, 0, 0}},
    {"qwen2.5-0.5b", "qwen2", 151936,  896,  4864, 24, 14, 2,  64,  32768, true,  1e-6, {1e6, 1, 0, 0, 0}},
    {"qwen2.5-1.5b", "qwen2", 151936, 1536,  8960, 28, 12, 2, 128,  32768, true,  1e-6, {1e6, 1, 0, 0, 0}},
    {"qwen2.5-7b",   "qwen2", 152064, 3584, 18944, 28, 28, 4, 128,  32768, false, 1e-6, {1e6, 1, 0, 0, 0}},
    {"llama-3.2-1b", "llama", 128256, 2048,  8192, 16, 32, 8,  64, 131072, true,  1e-5, {5e5, 32, 1, 4, 8192}},
    {"llama-3.2-3b", "llama", 128256, 3072,  8192, 28, 24, 8, 128, 131072, true,  1e-5, {5e5, 32, 1, 4, 8192}},
    {"smollm2-135m", "llama",  49152,  576,  1536, 30,  9, 3,  64,   8192, true,  1e-5, {1e5, 1, 0, 0, 0}},
    {"smollm2-360m", "llama",  49152,  960,  2560, 32, 15, 5,  64,   8192, true,  1e-5, {1e5, 1, 0, 0, 0}},
    /* No real models: small Qwen3s, to learn a game from nothing and for trials on a CPU. */
    {"small",        "qwen3",    384,  384,  1024,  6,  6, 2,  64,   8192, true,  1e-6, {1e4, 1, 0, 0, 0}},
    {"tiny",         "qwen3",   1024,  128,   384,  2,  4, 2,  32,   8192, true,  1e-6, {1e6, 1, 0, 0, 0}},
    /* clang-format on */
};

static json_object *describe(const struct preset *preset)
{
    json_object *source = json_object_new_object();
    json_set_string(source, "model_type", preset->family);
    json_set_number(source, "vocab_size", preset->vocabulary_size);
    json_set_number(source, "hidden_size", preset->width);
    json_set_number(source, "intermediate_size", preset->mlp_width);
    json_set_number(source, "num_hidden_layers", preset->layer_count);
    json_set_number(source, "num_attention_heads", preset->query_heads);
    json_set_number(source, "num_key_value_heads", preset->key_heads);
    json_set_number(source, "head_dim", preset->head_size);
    json_set_number(source, "max_position_embeddings", preset->most_positions);
    json_set_flag(source, "tie_word_embeddings", preset->ties_embeddings);
    json_set_number(source, "rms_norm_eps", preset->norm_epsilon);
    rope_write(&preset->rope, source);
    return source;
}

enum status config_from_preset(const char *name, struct decoder_config *config, struct error *error)
{
    const char *names[COUNT_OF(presets) + 1] = {0};
    *config = (struct decoder_config){0};
    for (size_t index = 0; index < COUNT_OF(presets); index++) {
        if (string_equal(presets[index].name, name)) {
            return config_parse(describe(&presets[index]), config, error);
        }
        names[index] = presets[index].name;
    }
    return suggest_among("preset", name, names, error);
}
