/* The inference engine: it drives the scheduler with a decoder on a device.
 *
 * It borrows the decoder's working weights, so a trainer can generate with the weights that it
 * updates. One thread uses an engine. */
#pragma once

#include "model/decoder.h"
#include "text/tokenizer.h"

enum {
    ENGINE_MOST_ALTERNATIVES = 20,
    ENGINE_MOST_STOP_IDS = 64,
};

struct engine_settings {
    size_t block_size; /* tokens in a block of keys and values: a power of two */
    size_t block_count;
    size_t most_sequences;   /* that run at once */
    size_t most_step_tokens; /* a longer prompt is taken in chunks */
    size_t most_length;      /* of a prompt and its output */
    bool caches_prefixes;
    bool uses_graphs; /* where the device has them */
};

struct sampling {
    double temperature; /* 0 for the likeliest token */
    size_t top_k;       /* 0 for no limit */
    double top_p;       /* 1 for no limit */
    uint64_t seed;      /* a draw depends only on this, the position and the logits */
    size_t alternative_count;

    size_t most_new_tokens;
    size_t least_new_tokens; /* until then no stop id is drawn, and no stop string counts */
    const int32_t *stop_ids;
    size_t stop_id_count;
    const struct strings *stop_strings; /* may be NULL; they need a tokenizer */
};

/* The engine copies all that it needs. */
struct engine_request {
    const int32_t *prompt;
    size_t prompt_length;
    struct sampling sampling;
    void *owner; /* comes back with each token */

    /* May be NULL. These fp32 rows, on the host, stand in for the embeddings of the prompt's tokens
     * from `first_embedded` on. Such a prompt stays out of the prefix cache. */
    const float *embeddings;
    size_t first_embedded;
    size_t embedded_count;
};

enum engine_ending {
    ENGINE_GOES_ON,
    ENGINE_STOPPED, /* by a stop id or a stop string */
    ENGINE_OUT_OF_LENGTH,
};

struct scored_token {
    int32_t id;
    float log_probability; /* under the model itself, before temperature, top-k and top-p */
};

/* One new token of one request. What it points to lasts until the engine's next step. */
struct engine_output {
    void *owner;
    struct scored_token token;
    const struct scored_token *alternatives; /* the likeliest tokens, as many as were asked for */

    /* The text that is now certain: whole UTF-8 characters, and nothing of a stop id or of what may
     * yet be a stop string. Empty without a tokenizer. */
    const char *text;
    size_t text_length;

    enum engine_ending ending; /* if it has ended, the engine has forgotten the request */
    size_t cached_count;       /* of the prompt's tokens, those found in the prefix cache */
};

struct engine_counts {
    size_t running;
    size_t waiting;
    size_t used_blocks;

    /* Since the engine was opened. */
    uint64_t steps;
    uint64_t prompt_tokens;
    uint64_t cached_tokens;
    uint64_t generated_tokens;
    uint64_t preemptions;
    double busy_s; /* of the device, on those steps */
};

struct engine;

/* All three stay the caller's, and the tokenizer may be NULL. Lay the engine out, dry and then in
 * earnest, and open it. */
struct engine *engine_create(const struct decoder *decoder, struct compute *compute,
                             const struct tokenizer *tokenizer);
void engine_lay_out(struct engine *engine, const struct engine_settings *settings,
                    struct arena *arena);
enum status engine_open(struct engine *engine, struct error *error);

/* NULL is fine. Call it before the arena's memory is released. */
void engine_destroy(struct engine *engine);

/* The memory that each of the settings' `block_count` adds. */
size_t engine_block_bytes(const struct decoder_config *config, enum element_type type,
                          size_t block_size);

/* The settings' `most_length`, unless the blocks cannot hold that much. */
size_t engine_most_length(const struct engine *engine);

/* STATUS_BAD_INPUT, and why, for a request that could never run. Any thread may call this and the
 * last function. */
enum status engine_check(const struct engine *engine, const struct engine_request *request,
                         struct error *error);

/* Fails only as engine_check does. An output that would pass the engine's most length ends there.
 * `ticket` may be NULL. */
enum status engine_add(struct engine *engine, const struct engine_request *request,
                       uint64_t *ticket, struct error *error);

/* Frees the request's blocks, and no output names it again. One that has ended is passed over. */
void engine_cancel(struct engine *engine, uint64_t ticket);

bool engine_is_idle(const struct engine *engine);

/* Takes one step, which may give no token. The next may already be on the device on return. */
enum status engine_step(struct engine *engine, const struct engine_output **outputs, size_t *count,
                        struct error *error);

/* Call it, on an idle engine, once the weights have changed: it empties the prefix cache. */
void engine_forget(struct engine *engine);

struct engine_counts engine_counts(const struct engine *engine);
