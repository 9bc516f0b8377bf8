#include "trace/sim/step_timer.h"

#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "base/statistics.h"
#include "device/random.h"

enum {
    MOST_SAMPLES = 7,
};

#define ENOUGH_S 0.01 /* of samples, after which no more steps are launched */

static size_t blocks_of(const struct step_timer *timer, const struct chunk *part)
{
    return (part->context + part->token_count - 1) / timer->runner->settings.block_size + 1;
}

static enum status launch(const struct step_timer *timer, const struct chunk *parts,
                          size_t part_count, struct error *error)
{
    size_t token_count = 0;
    for (size_t index = 0; index < part_count; index++) {
        token_count += parts[index].token_count;
    }
    struct step_draft *draft = runner_begin(timer->runner, token_count, part_count);
    const int32_t *blocks = timer->blocks;
    for (size_t index = 0; index < part_count; index++) {
        struct step_part part = {
            .ids = timer->ids + draft->token_count,
            .first_position = parts[index].context,
            .token_count = parts[index].token_count,
            .blocks = blocks,
            .block_count = blocks_of(timer, &parts[index]),
        };
        step_draft_add(draft, &part);
        blocks += part.block_count;
    }
    return runner_launch(timer->runner, NULL, 0, error);
}

static enum status finish(const struct step_timer *timer, double *time_s, struct error *error)
{
    struct draws draws;
    double before_s = timer->runner->busy_s;
    TRY(runner_finish(timer->runner, &draws, error));
    *time_s = timer->runner->busy_s - before_s;
    return STATUS_OK;
}

/* Repeats the first `filled_bytes` until `size_bytes` are filled. */
static enum status spread(struct compute *compute, void *memory, size_t filled_bytes,
                          size_t size_bytes, struct error *error)
{
    for (; filled_bytes < size_bytes; filled_bytes *= 2) {
        TRY(compute_copy(compute, arena_within(memory, filled_bytes), memory,
                         least_of(filled_bytes, size_bytes - filled_bytes), error));
    }
    return STATUS_OK;
}

/* Computes one chunk, or one block in several, and copies that to all the others. */
static enum status fill_cache(const struct step_timer *timer, struct error *error)
{
    struct runner *runner = timer->runner;
    const struct engine_settings *limits = &runner->settings;
    const struct decoder_config *config = runner->decoder->config;
    size_t chunk_tokens = least_of(limits->most_step_tokens, limits->most_length);
    size_t filled_count = chunk_tokens > limits->block_size ? chunk_tokens / limits->block_size : 1;
    size_t length = least_of(filled_count * limits->block_size, limits->most_length);
    for (size_t context = 0; context < length; context += chunk_tokens) {
        double time_s = 0;
        TRY(launch(timer, &(struct chunk){least_of(chunk_tokens, length - context), context}, 1,
                   error));
        TRY(finish(timer, &time_s, error));
    }
    size_t block_bytes = limits->block_size * config->key_heads * config->head_size *
                         element_size(runner->compute->type);
    for (size_t layer = 0; layer < config->layer_count; layer++) {
        void *const halves[] = {runner->caches[layer].keys, runner->caches[layer].values};
        for (size_t half = 0; half < COUNT_OF(halves); half++) {
            TRY(spread(runner->compute, halves[half], filled_count * block_bytes,
                       timer->block_count * block_bytes, error));
        }
    }
    return compute_wait(runner->compute, error);
}

enum status step_timer_open(struct step_timer *timer, struct runner *runner, size_t block_count,
                            struct error *error)
{
    size_t token_count = runner->settings.most_step_tokens;
    *timer = (struct step_timer){runner, block_count, memory_allocate(block_count, sizeof(int32_t)),
                                 memory_allocate(token_count, sizeof(int32_t))};
    for (size_t block = 0; block < block_count; block++) {
        timer->blocks[block] = (int32_t)block;
    }
    for (size_t token = 0; token < token_count; token++) {
        timer->ids[token] =
            (int32_t)(random_word(0, token) % runner->decoder->config->vocabulary_size);
    }
    return fill_cache(timer, error);
}

void step_timer_close(struct step_timer *timer)
{
    free(timer->blocks);
    free(timer->ids);
}

/* As in the engine, each step is launched while the one before runs. The first, which may make
 * plans or capture a graph, runs alone and is not a sample. */
enum status step_timer_measure(const struct step_timer *timer, const struct chunk *parts,
                               size_t part_count, double *time_s, struct error *error)
{
    double samples[MOST_SAMPLES];
    size_t count = 0;
    double spent_s = 0;
    TRY(launch(timer, parts, part_count, error));
    TRY(finish(timer, &samples[0], error));
    TRY(launch(timer, parts, part_count, error));
    for (bool is_running = true; is_running; count++) {
        is_running = count + 1 < MOST_SAMPLES && spent_s < ENOUGH_S;
        if (is_running) {
            TRY(launch(timer, parts, part_count, error));
        }
        TRY(finish(timer, &samples[count], error));
        spent_s += samples[count];
    }
    struct summary summary = statistics_summarize(samples, count);
    *time_s = count > 2 ? summary.median : summary.minimum;
    return STATUS_OK;
}
