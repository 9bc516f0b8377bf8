/* A model, its tokenizer and a device, opened for a command that generates. */
#pragma once

#include "base/options.h"
#include "model/adapter.h"
#include "net/hub.h"
#include "serve/engine.h"
#include "tasks/stop_ids.h"
#include "train/venue.h"

/* As INFERENCE_OPTIONS fills them. */
struct inference_settings {
    const char *model;
    const char *preset;
    const char *tokenizer;
    const char *chat_template;
    const char *device;
    int precision;
    int64_t most_length;
    int64_t most_sequences;
    int64_t most_step_tokens;
    int64_t block_count;
    int64_t block_size;
    bool forgoes_prefix_cache;
    bool forgoes_graphs;
};

extern const char *const inference_precision_names[];

/* Rows for the option table of a command whose settings hold a `struct inference_settings` at
 * `offset`. The engine's limits are spelt as vLLM spells them. */
/* clang-format off */
#define INFERENCE_FIELD(offset, name) ((offset) + offsetof(struct inference_settings, name))
#define INFERENCE_OPTIONS(offset) \
    {"model", OPTION_PATH, INFERENCE_FIELD(offset, model), "DIR|NAME", NULL, NULL, \
     "a model or a LoRA adapter: its folder, or a model's name on the hub"}, \
    {"preset", OPTION_TEXT, INFERENCE_FIELD(offset, preset), "NAME", NULL, NULL, \
     "instead, a known shape with random weights, such as qwen3-1.7b or tiny"}, \
    {"tokenizer", OPTION_PATH, INFERENCE_FIELD(offset, tokenizer), "DIR|NAME", NULL, NULL, \
     "another model, whose tokenizer and chat template to use"}, \
    {"chat-template", OPTION_PATH, INFERENCE_FIELD(offset, chat_template), "FILE", NULL, NULL, \
     "a Jinja template in place of the model's own"}, \
    {"device", OPTION_TEXT, INFERENCE_FIELD(offset, device), "DEVICE", "auto", NULL, \
     "auto, cpu, cuda or cuda:N"}, \
    {"precision", OPTION_CHOICE, INFERENCE_FIELD(offset, precision), NULL, NULL, \
     inference_precision_names, "of weights and cache (default: bf16 on a GPU, fp32 on a CPU)"}, \
    {"max-model-len", OPTION_COUNT, INFERENCE_FIELD(offset, most_length), "N", NULL, NULL, \
     "tokens in a prompt and its output (default: the model's, or what fits)"}, \
    {"max-num-seqs", OPTION_COUNT, INFERENCE_FIELD(offset, most_sequences), "N", NULL, NULL, \
     "that run at once (default: 1024 on a GPU, 256 on a CPU)"}, \
    {"max-num-batched-tokens", OPTION_COUNT, INFERENCE_FIELD(offset, most_step_tokens), "N", NULL, \
     NULL, "of a step (default: 8192 on a GPU, 512 on a CPU)"}, \
    {"kv-blocks", OPTION_COUNT, INFERENCE_FIELD(offset, block_count), "N", NULL, NULL, \
     "in the cache of keys and values (default: by the free memory)"}, \
    {"block-size", OPTION_COUNT, INFERENCE_FIELD(offset, block_size), "N", "16", NULL, \
     "tokens in a block: a power of two"}, \
    {"no-prefix-cache", OPTION_FLAG, INFERENCE_FIELD(offset, forgoes_prefix_cache), NULL, NULL, \
     NULL, "compute every prompt whole"}, \
    {"no-graphs", OPTION_FLAG, INFERENCE_FIELD(offset, forgoes_graphs), NULL, NULL, NULL, \
     "launch a GPU's kernels one by one"}
/* clang-format on */

/* Start it with the first two members set. It must not move once it is read. */
struct inference {
    const struct inference_settings *settings;
    struct progress *progress;

    /* Set by inference_read. */
    struct venue venue;
    struct hub_model model; /* its folder is empty for a preset */
    struct decoder_config config;
    struct chat_encoder *encoder; /* NULL, like the next, for a model without a tokenizer */
    const struct tokenizer *tokenizer;
    struct stop_ids stops;
    struct safetensors *weights;
    struct adapter adapter;
    struct compute compute;
    struct decoder decoder;

    /* Set by inference_start. */
    struct engine_settings limits;
    struct arena arena;
    struct digest weights_digest;
    struct engine *engine;
};

/* What a command knows that it will not exceed, so that no more is allocated; 0 where it does not
 * know. A flag wins over it. */
struct inference_demand {
    size_t most_sequences;
    size_t most_length;
};

/* All that is quick, so that a command can check its input next. Destroy it even if this fails. */
enum status inference_read(struct inference *inference, struct error *error);

/* Sizes the engine, loads the weights and opens the engine. */
enum status inference_start(struct inference *inference, struct inference_demand demand,
                            struct error *error);

/* Adds the device, the weights' digest, and the limits as they came out. */
void inference_describe(const struct inference *inference, struct record *record);

void inference_destroy(struct inference *inference);
