/* The engine keeps two steps on the device, so that planning, and whatever its caller does with the
 * tokens, hide behind the device's work. The second step's decodes take their tokens from the first
 * on the device. A request that then turns out to have stopped has cost one row too many. */
#include "serve/engine.h"

#include <stdlib.h>
#include <sys/random.h>

#include "base/counts.h"
#include "base/memory.h"
#include "serve/generation.h"

_Static_assert((int)ENGINE_MOST_ALTERNATIVES <= (int)SAMPLE_MOST_ALTERNATIVES,
               "the device lists too few alternatives");

/* A ticket is a place among the generations, and above it the number of the request. */
enum {
    TICKET_PLACE_BITS = 32,
};

struct engine {
    struct runner runner;
    const struct tokenizer *tokenizer;
    struct scheduler *scheduler;
    const struct plan *plans[SCHEDULER_MOST_PLANS]; /* of the steps in flight */
    size_t most_length;
    uint64_t salt; /* the root of every hash: secret, so that no client can plan a collision */

    struct generation **generations; /* NULL in a vacant place */
    size_t place_count;
    uint32_t *vacancies;
    size_t vacancy_count;
    uint64_t added_count;
    uint64_t generated_count;

    /* These have room for each running sequence. */
    struct embedded_rows *embedded;
    struct engine_output *outputs;
    struct scored_token *alternatives;

    size_t output_count;
    struct text text; /* of all the outputs, end to end */
};

struct engine *engine_create(const struct decoder *decoder, struct compute *compute,
                             const struct tokenizer *tokenizer)
{
    struct engine *engine = memory_allocate(1, sizeof *engine);
    engine->runner = (struct runner){.decoder = decoder, .compute = compute};
    engine->tokenizer = tokenizer;
    return engine;
}

void engine_lay_out(struct engine *engine, const struct engine_settings *settings,
                    struct arena *arena)
{
    runner_lay_out(&engine->runner, settings, arena);
}

size_t engine_block_bytes(const struct decoder_config *config, enum element_type type,
                          size_t block_size)
{
    return 2 * config->layer_count * block_size * config->key_heads * config->head_size *
           element_size(type);
}

enum status engine_open(struct engine *engine, struct error *error)
{
    const struct engine_settings *settings = &engine->runner.settings;
    struct scheduler_settings limits = {settings->block_size, settings->block_count,
                                        settings->most_sequences, settings->most_step_tokens};
    if (settings->block_count > INT32_MAX / settings->block_size) {
        return FAIL(error, STATUS_BAD_INPUT, "the cache may hold at most %d tokens", INT32_MAX);
    }
    if (getentropy(&engine->salt, sizeof engine->salt) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot get random bytes");
    }
    size_t rows = settings->most_sequences;
    engine->most_length = least_of(settings->most_length, scheduler_most_length(&limits));
    engine->scheduler = scheduler_create(&limits);
    engine->embedded = memory_allocate(rows, sizeof *engine->embedded);
    engine->outputs = memory_allocate(rows, sizeof *engine->outputs);
    engine->alternatives =
        memory_allocate(rows * ENGINE_MOST_ALTERNATIVES, sizeof *engine->alternatives);
    return runner_open(&engine->runner, error);
}

void engine_destroy(struct engine *engine)
{
    if (engine == NULL) {
        return;
    }
    runner_close(&engine->runner);
    scheduler_destroy(engine->scheduler);
    for (size_t place = 0; place < engine->place_count; place++) {
        if (engine->generations[place] != NULL) {
            generation_destroy(engine->generations[place]);
        }
    }
    free(engine->generations);
    free(engine->vacancies);
    free(engine->embedded);
    free(engine->outputs);
    free(engine->alternatives);
    text_destroy(&engine->text);
    free(engine);
}

struct runner *engine_runner(struct engine *engine)
{
    return &engine->runner;
}

size_t engine_most_length(const struct engine *engine)
{
    return engine->most_length;
}

static void give_ticket(struct engine *engine, struct generation *generation)
{
    size_t place = engine->place_count;
    if (engine->vacancy_count > 0) {
        place = engine->vacancies[--engine->vacancy_count];
        engine->generations[place] = generation;
    } else {
        engine->vacancies = memory_grow(engine->vacancies, place, sizeof *engine->vacancies);
        APPEND(engine->generations, engine->place_count, generation);
    }
    generation->ticket = ++engine->added_count << TICKET_PLACE_BITS | place;
}

static void share_full_blocks(struct engine *engine, struct generation *generation)
{
    const struct engine_settings *settings = &engine->runner.settings;
    if (settings->caches_prefixes && generation->embeddings == NULL) {
        generation_hash_blocks(generation, engine->scheduler, settings->block_size);
    }
}

enum status engine_check(const struct engine *engine, const struct engine_request *request,
                         struct error *error)
{
    const struct strings *stop_strings = request->sampling.stop_strings;
    if (engine->tokenizer == NULL && stop_strings != NULL && stop_strings->count > 0) {
        return FAIL(error, STATUS_BAD_INPUT, "stop strings need a tokenizer, and there is none");
    }
    return generation_check(request, engine->runner.decoder->config, engine->most_length, error);
}

enum status engine_add(struct engine *engine, const struct engine_request *request,
                       uint64_t *ticket, struct error *error)
{
    TRY(engine_check(engine, request, error));
    struct generation *generation =
        generation_create(request, engine->runner.decoder->config, engine->most_length);
    struct scheduler_request lengths = {generation->length, generation->most_length,
                                        .owner = generation};
    generation->sequence = scheduler_add(engine->scheduler, &lengths);
    generation->hash = engine->salt;
    share_full_blocks(engine, generation);
    give_ticket(engine, generation);
    if (ticket != NULL) {
        *ticket = generation->ticket;
    }
    return STATUS_OK;
}

void engine_cancel(struct engine *engine, uint64_t ticket)
{
    uint32_t place = (uint32_t)ticket;
    struct generation *generation = place < engine->place_count ? engine->generations[place] : NULL;
    if (generation != NULL && generation->ticket == ticket) {
        scheduler_cancel(engine->scheduler, generation->sequence);
        generation_destroy(generation);
        engine->generations[place] = NULL;
        engine->vacancies[engine->vacancy_count++] = place;
    }
}

bool engine_is_idle(const struct engine *engine)
{
    return engine->vacancy_count == engine->place_count &&
           engine->runner.finished_count == engine->runner.launched_count;
}

static enum status launch(struct engine *engine, const struct plan *plan, struct error *error)
{
    struct runner *runner = &engine->runner;
    struct step_draft *draft = runner_begin(runner, plan->token_count, plan->share_count);
    size_t embedded_count = 0;
    for (size_t index = 0; index < plan->share_count; index++) {
        const struct share *share = &plan->shares[index];
        struct embedded_rows rows =
            generation_join_step(share->owner, share, runner->decoder->config->width, draft);
        if (rows.count > 0) {
            engine->embedded[embedded_count++] = rows;
        }
    }
    engine->plans[runner->launched_count % SCHEDULER_MOST_PLANS] = plan;
    return runner_launch(runner, engine->embedded, embedded_count, error);
}

static struct scored_token scored(struct sampled_token token)
{
    return (struct scored_token){token.id, token.log_probability};
}

static void take_draw(struct engine *engine, struct generation *generation,
                      const struct draws *draws, size_t row)
{
    struct scored_token *alternatives = engine->alternatives + row * ENGINE_MOST_ALTERNATIVES;
    for (size_t index = 0; index < generation->sampling.alternative_count; index++) {
        alternatives[index] = scored(draws->alternatives[row * SAMPLE_MOST_ALTERNATIVES + index]);
    }
    size_t text_start = engine->text.length;
    enum engine_ending ending =
        generation_accept(generation, draws->tokens[row].id, engine->tokenizer, &engine->text);
    engine->outputs[engine->output_count++] = (struct engine_output){
        .owner = generation->owner,
        .token = scored(draws->tokens[row]),
        .alternatives = alternatives,
        .text_length = engine->text.length - text_start,
        .ending = ending,
        .cached_count = generation->cached_count,
    };
    share_full_blocks(engine, generation);
    if (ending != ENGINE_GOES_ON) {
        engine_cancel(engine, generation->ticket);
    }
}

static enum status finish_oldest(struct engine *engine, struct error *error)
{
    const struct plan *plan = engine->plans[engine->runner.finished_count % SCHEDULER_MOST_PLANS];
    struct draws draws;
    TRY(runner_finish(&engine->runner, &draws, error));
    for (size_t row = 0; row < plan->share_count; row++) {
        const struct share *share = &plan->shares[row];
        if (share->owner != NULL && share->yields) {
            take_draw(engine, share->owner, &draws, row);
        }
    }
    scheduler_commit(engine->scheduler);
    engine->generated_count += engine->output_count;
    const char *text = text_string(&engine->text); /* only now, since it moves as it grows */
    for (size_t index = 0; index < engine->output_count; index++) {
        engine->outputs[index].text = text;
        text += engine->outputs[index].text_length;
    }
    return STATUS_OK;
}

enum status engine_step(struct engine *engine, const struct engine_output **outputs, size_t *count,
                        struct error *error)
{
    *outputs = engine->outputs;
    *count = 0;
    engine->output_count = 0;
    text_remove_start(&engine->text, engine->text.length);
    for (const struct plan *plan = scheduler_plan(engine->scheduler); plan != NULL;
         plan = scheduler_plan(engine->scheduler)) {
        TRY(launch(engine, plan, error));
    }
    if (engine->runner.finished_count < engine->runner.launched_count) {
        TRY(finish_oldest(engine, error));
    }
    *count = engine->output_count;
    return STATUS_OK;
}

void engine_forget(struct engine *engine)
{
    scheduler_forget(engine->scheduler);
}

struct engine_counts engine_counts(const struct engine *engine)
{
    struct scheduler_counts counts = scheduler_counts(engine->scheduler);
    return (struct engine_counts){
        .running = counts.running,
        .waiting = counts.waiting,
        .used_blocks = counts.used_blocks,
        .steps = engine->runner.finished_count,
        .prompt_tokens = counts.prompt_tokens,
        .cached_tokens = counts.cached_tokens,
        .generated_tokens = engine->generated_count,
        .preemptions = counts.preemptions,
        .busy_s = engine->runner.busy_s,
    };
}
