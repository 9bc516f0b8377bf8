/* One request within the engine: its tokens so far, and the rules by which it draws and ends. */
#pragma once

#include "sched/scheduler.h"
#include "serve/engine.h"
#include "serve/runner.h"
#include "serve/speller.h"

struct generation {
    void *owner;
    uint64_t ticket;
    struct sequence *sequence;
    struct sampling sampling; /* it points to the two copies below */
    int32_t *stop_ids;
    struct strings stop_strings;
    struct speller speller;

    /* The prompt, then the output. Past `length` lie the stand-ins of tokens that are being drawn.
     */
    int32_t *ids;
    size_t prompt_length;
    size_t length;
    size_t most_length;
    size_t cached_count;

    uint64_t hash; /* of the first `hashed_length` ids */
    size_t hashed_length;

    float *embeddings;
    size_t first_embedded;
    size_t embedded_count;
};

/* `most_length` is the engine's. */
enum status generation_check(const struct engine_request *request,
                             const struct decoder_config *config, size_t most_length,
                             struct error *error);

/* Of a checked request. */
struct generation *generation_create(const struct engine_request *request,
                                     const struct decoder_config *config, size_t most_length);
void generation_destroy(struct generation *generation);

/* Tells the scheduler of the blocks that have filled since the last call. */
void generation_hash_blocks(struct generation *generation, struct scheduler *scheduler,
                            size_t block_size);

/* Adds its share to a step. Returns the rows, often none, that stand in for embeddings there. */
struct embedded_rows generation_join_step(struct generation *generation, const struct share *share,
                                          size_t width, struct step_draft *draft);

/* Takes its next token, and appends the text that is now certain. The tokenizer may be NULL. */
enum engine_ending generation_accept(struct generation *generation, int32_t id,
                                     const struct tokenizer *tokenizer, struct text *certain);
