#include "serve/generation.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/counts.h"
#include "base/memory.h"
#include "device/random.h"

/* Logits over a lower temperature could overflow, and the likeliest token is as good as certain. */
#define LEAST_TEMPERATURE 1e-5

static enum status check_ids(const char *what, const int32_t *ids, size_t count,
                             size_t vocabulary_size, struct error *error)
{
    for (size_t index = 0; index < count; index++) {
        if (ids[index] < 0 || (size_t)ids[index] >= vocabulary_size) {
            return FAIL(error, STATUS_BAD_INPUT, "%s hold %d, and the model's ids are 0 to %zu",
                        what, ids[index], vocabulary_size - 1);
        }
    }
    return STATUS_OK;
}

static enum status check_sampling(const struct sampling *sampling, size_t vocabulary_size,
                                  struct error *error)
{
    size_t most_alternatives = least_of(ENGINE_MOST_ALTERNATIVES, vocabulary_size);
    if (!(sampling->temperature >= 0 && sampling->temperature <= FLT_MAX)) {
        return FAIL(error, STATUS_BAD_INPUT, "the temperature must be a number from 0 up");
    }
    if (!(sampling->top_p >= 0 && sampling->top_p <= 1)) {
        return FAIL(error, STATUS_BAD_INPUT, "top-p must be from 0 to 1");
    }
    if (sampling->alternative_count > most_alternatives) {
        return FAIL(error, STATUS_BAD_INPUT, "at most %zu alternatives to a token can be listed",
                    most_alternatives);
    }
    if (sampling->most_new_tokens == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "at least one new token must be asked for");
    }
    if (sampling->least_new_tokens > sampling->most_new_tokens) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "at least %zu new tokens are asked for, and at most %zu",
                    sampling->least_new_tokens, sampling->most_new_tokens);
    }
    if (sampling->stop_strings != NULL && strings_contain(sampling->stop_strings, "")) {
        return FAIL(error, STATUS_BAD_INPUT, "a stop string is empty");
    }
    if (sampling->stop_id_count > ENGINE_MOST_STOP_IDS) {
        return FAIL(error, STATUS_BAD_INPUT, "there are %zu stop ids, and at most %d can be taken",
                    sampling->stop_id_count, ENGINE_MOST_STOP_IDS);
    }
    return check_ids("the stop ids", sampling->stop_ids, sampling->stop_id_count, vocabulary_size,
                     error);
}

enum status generation_check(const struct engine_request *request,
                             const struct decoder_config *config, size_t most_length,
                             struct error *error)
{
    TRY(check_sampling(&request->sampling, config->vocabulary_size, error));
    if (request->prompt_length == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "the prompt is empty");
    }
    if (request->prompt_length >= most_length) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the prompt has %zu tokens, and a prompt with its output may have %zu",
                    request->prompt_length, most_length);
    }
    if (request->embeddings != NULL &&
        request->first_embedded + request->embedded_count > request->prompt_length) {
        return FAIL(error, STATUS_BAD_INPUT, "the embeddings reach past the prompt's end");
    }
    return check_ids("the prompt's tokens", request->prompt, request->prompt_length,
                     config->vocabulary_size, error);
}

static void *copy_of(const void *items, size_t count, size_t item_size)
{
    return count > 0 ? memcpy(memory_resize(NULL, count, item_size), items, count * item_size)
                     : NULL;
}

struct generation *generation_create(const struct engine_request *request,
                                     const struct decoder_config *config, size_t most_length)
{
    const struct sampling *sampling = &request->sampling;
    size_t length = request->prompt_length;
    struct generation *generation = memory_allocate(1, sizeof *generation);
    *generation = (struct generation){
        .owner = request->owner,
        .sampling = *sampling,
        .stop_ids = copy_of(sampling->stop_ids, sampling->stop_id_count, sizeof(int32_t)),
        .prompt_length = length,
        .length = length,
        .most_length = length + least_of(sampling->most_new_tokens, most_length - length),
    };
    generation->ids = memory_resize(NULL, generation->most_length, sizeof(int32_t));
    memcpy(generation->ids, request->prompt, length * sizeof(int32_t));
    for (size_t index = 0; sampling->stop_strings != NULL && index < sampling->stop_strings->count;
         index++) {
        strings_add(&generation->stop_strings, sampling->stop_strings->items[index]);
    }
    generation->sampling.stop_ids = generation->stop_ids;
    generation->sampling.stop_strings = &generation->stop_strings;
    generation->sampling.top_k = sampling->top_k < config->vocabulary_size ? sampling->top_k : 0;
    if (sampling->temperature < LEAST_TEMPERATURE) {
        generation->sampling.temperature = 0;
    }
    if (request->embeddings != NULL) {
        generation->embeddings =
            copy_of(request->embeddings, request->embedded_count * config->width, sizeof(float));
        generation->first_embedded = request->first_embedded;
        generation->embedded_count = request->embedded_count;
    }
    return generation;
}

void generation_destroy(struct generation *generation)
{
    speller_destroy(&generation->speller);
    strings_destroy(&generation->stop_strings);
    free(generation->stop_ids);
    free(generation->ids);
    free(generation->embeddings);
    free(generation);
}

void generation_hash_blocks(struct generation *generation, struct scheduler *scheduler,
                            size_t block_size)
{
    while (generation->hashed_length + block_size <= generation->length) {
        const int32_t *ids = generation->ids + generation->hashed_length;
        uint64_t hash = generation->hash;
        for (size_t index = 0; index < block_size; index++) {
            hash = random_mix(hash + ((uint64_t)ids[index] + 1) * RANDOM_STEP);
        }
        scheduler_add_hashes(scheduler, generation->sequence, &hash, 1);
        generation->hash = hash;
        generation->hashed_length += block_size;
    }
}

/* Whether the token at that position may end the output. */
static bool may_stop_at(const struct generation *generation, size_t position)
{
    return position - generation->prompt_length >= generation->sampling.least_new_tokens;
}

static struct sample_rule rule_at(const struct generation *generation, size_t position)
{
    const struct sampling *sampling = &generation->sampling;
    return (struct sample_rule){
        .banned_count = may_stop_at(generation, position) ? 0 : (int32_t)sampling->stop_id_count,
        .temperature = (float)sampling->temperature,
        .top_k = (int32_t)sampling->top_k,
        .top_p = fmaxf((float)sampling->top_p, FLT_MIN),
        .alternative_count = (int32_t)sampling->alternative_count,
        .seed = sampling->seed,
        .position = position,
    };
}

struct embedded_rows generation_join_step(struct generation *generation, const struct share *share,
                                          size_t width, struct step_draft *draft)
{
    size_t end = share->first + share->token_count;
    struct step_part part = {
        .ids = generation->ids + share->first,
        .first_position = share->first,
        .token_count = share->token_count,
        .blocks = share->blocks,
        .block_count = share->block_count,
        .banned_ids = generation->stop_ids,
    };
    if (share->is_first) {
        generation->cached_count = share->first;
    }
    if (share->yields) {
        part.rule = rule_at(generation, end);
        generation->ids[end] = -1 - (int32_t)draft->sequence_count;
    }
    size_t first_token = draft->token_count;
    step_draft_add(draft, &part);

    size_t from = most_of(share->first, generation->first_embedded);
    size_t to = least_of(end, generation->first_embedded + generation->embedded_count);
    if (from >= to) {
        return (struct embedded_rows){0};
    }
    return (struct embedded_rows){generation->embeddings +
                                      (from - generation->first_embedded) * width,
                                  first_token + from - share->first, to - from};
}

static bool is_stop_id(const struct generation *generation, int32_t id)
{
    for (size_t index = 0; index < generation->sampling.stop_id_count; index++) {
        if (generation->stop_ids[index] == id) {
            return true;
        }
    }
    return false;
}

enum engine_ending generation_accept(struct generation *generation, int32_t id,
                                     const struct tokenizer *tokenizer, struct text *certain)
{
    size_t position = generation->length++;
    generation->ids[position] = id;
    bool has_stopped = is_stop_id(generation, id);
    if (!has_stopped && tokenizer != NULL) {
        tokenizer_decode(tokenizer, &id, 1, true, &generation->speller.bytes);
        has_stopped = speller_advance(&generation->speller, &generation->stop_strings,
                                      may_stop_at(generation, position), certain);
    }
    if (!has_stopped && generation->length < generation->most_length) {
        return ENGINE_GOES_ON;
    }
    speller_finish(&generation->speller, certain);
    return has_stopped ? ENGINE_STOPPED : ENGINE_OUT_OF_LENGTH;
}
