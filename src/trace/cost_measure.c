/* The points of the three grids are chosen for where the engine's times bend: on both sides of the
 * first buckets of decodes, and at shares between one long context alone and all as long. */
#include "trace/cost_measure.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/counts.h"
#include "base/memory.h"
#include "serve/query.h"
#include "trace/sim/cost_figures.h"
#include "trace/sim/step_timer.h"

enum {
    GPU_CONTEXT = 131072,
    CPU_CONTEXT = 4096,
    CONTEXTS_IN_CACHE = 4, /* of the longest; larger steps are bound by memory, and so linear */
    BESIDE_TOKENS = 512,   /* of the chunk that decodes are timed beside */
    INTAKE_TOKENS = 16384,
    INTAKE_ROUNDS = 5,
};

/* Each ladder is cut short at its limit, which becomes its last rung. */
#define NO_MORE SIZE_MAX
static const size_t decode_counts[] = {1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 128, 256, NO_MORE};
static const size_t beside_counts[] = {1, 4, 16, 64, NO_MORE};
static const size_t decode_contexts[] = {128, 2048, 8192, 32768, NO_MORE};
static const size_t chunk_contexts[] = {0, 2048, 8192, 32768, NO_MORE};
static const double shares[] = {0, 0.15, 0.4, 1};

/* From 192 on they lie in the middle of a GPU's bucket of rows, so that a line between two of them
 * has the mean of the padding. */
static const size_t chunk_lengths[] = {2, 16, 32, 64, 128, 192, 448, 960, 1984, 4032, NO_MORE};

struct profiling {
    struct inference inference;
    struct step_timer timer;
    struct step_table table;
    struct chunk *parts;
    struct progress progress;
    size_t most_context; /* of a decode */
    size_t cache_tokens; /* in the timer's blocks */
};

static bool has_rung(const size_t *ladder, size_t index, size_t limit)
{
    return index == 0 || ladder[index - 1] < limit;
}

static enum status measure_prefills(struct profiling *profiling, struct error *error)
{
    size_t most_length = profiling->most_context + 1;
    size_t most_tokens = least_of(profiling->table.limits.most_step_tokens, most_length / 2);
    for (size_t index = 0; has_rung(chunk_lengths, index, most_tokens); index++) {
        struct chunk chunk = {.token_count = least_of(chunk_lengths[index], most_tokens)};
        size_t most_context = most_length - chunk.token_count;
        for (size_t rung = 0; has_rung(chunk_contexts, rung, most_context); rung++) {
            double time_s = 0;
            chunk.context = least_of(chunk_contexts[rung], most_context);
            progress_update(&profiling->progress, "timing prefills (1 of 3)", NAN);
            TRY(step_timer_measure(&profiling->timer, &chunk, 1, &time_s, error));
            struct grid_point point = {{(double)chunk.token_count, (double)chunk.context},
                                       1e6 * time_s};
            cost_grid_add(&profiling->table.prefill, point);
        }
    }
    cost_grid_seal(&profiling->table.prefill);
    return STATUS_OK;
}

/* Some decodes, of which one has the longest context and the others one alike, and maybe a chunk.
 */
struct decodes {
    size_t count;
    size_t longest;
    size_t others;
    size_t chunk_tokens;
};

/* The longest goes in the middle, since a GPU starts on the sequences in order. */
static enum status measure_decodes(struct profiling *profiling, struct decodes decodes,
                                   struct error *error)
{
    struct step_table *table = &profiling->table;
    bool has_chunk = decodes.chunk_tokens > 0;
    for (size_t index = 0; index < decodes.count; index++) {
        size_t context = index == decodes.count / 2 ? decodes.longest : decodes.others;
        profiling->parts[index] = (struct chunk){1, context};
    }
    profiling->parts[decodes.count] = (struct chunk){decodes.chunk_tokens, 0};
    double time_s = 0;
    progress_update(&profiling->progress,
                    has_chunk ? "timing mixed steps (3 of 3)" : "timing decodes (2 of 3)", NAN);
    TRY(step_timer_measure(&profiling->timer, profiling->parts, decodes.count + has_chunk, &time_s,
                           error));
    if (has_chunk) {
        struct step_work work = {decodes.count + decodes.chunk_tokens,
                                 &profiling->parts[decodes.count], .chunk_count = 1};
        time_s = fmax(time_s - step_table_price(table, &work).time_s, 0);
    }
    struct grid_point point = {{(double)decodes.count, (double)decodes.longest,
                                (double)decodes.others / (double)decodes.longest},
                               1e6 * time_s};
    cost_grid_add(has_chunk ? &table->beside : &table->decode, point);
    return STATUS_OK;
}

/* The tokens that are left for contexts, when each part may leave a block partly used. */
static size_t room_for(const struct profiling *profiling, const struct decodes *decodes)
{
    size_t taken =
        decodes->chunk_tokens + (decodes->count + 1) * profiling->table.limits.block_size;
    return profiling->cache_tokens > taken ? profiling->cache_tokens - taken : 0;
}

static enum status measure_contexts(struct profiling *profiling, struct decodes decodes,
                                    struct error *error)
{
    size_t room = room_for(profiling, &decodes);
    size_t most_context = least_of(profiling->most_context, room);
    size_t other_count = decodes.count - 1;
    for (size_t rung = 0; room > 0 && has_rung(decode_contexts, rung, most_context); rung++) {
        decodes.longest = least_of(decode_contexts[rung], most_context);
        size_t most_others =
            other_count > 0 ? least_of(decodes.longest, (room - decodes.longest) / other_count) : 0;
        for (size_t index = 0; index < (most_others > 0 ? COUNT_OF(shares) : 1); index++) {
            decodes.others = (size_t)(shares[index] * (double)most_others);
            TRY(measure_decodes(profiling, decodes, error));
        }
    }
    return STATUS_OK;
}

static enum status measure_batches(struct profiling *profiling, const size_t *ladder,
                                   size_t chunk_tokens, struct cost_grid *grid, struct error *error)
{
    const struct engine_limits *limits = &profiling->table.limits;
    size_t most_count = least_of(limits->most_sequences - (chunk_tokens > 0),
                                 limits->most_step_tokens - chunk_tokens);
    most_count = least_of(most_count, profiling->cache_tokens / limits->block_size / 4);
    for (size_t index = 0; most_count > 0 && has_rung(ladder, index, most_count); index++) {
        struct decodes decodes = {least_of(ladder[index], most_count),
                                  .chunk_tokens = chunk_tokens};
        TRY(measure_contexts(profiling, decodes, error));
    }
    if (grid->point_count == 0) { /* the limits allow no such step */
        cost_grid_add(grid, (struct grid_point){0});
    }
    cost_grid_seal(grid);
    return STATUS_OK;
}

/* What `assay serve` does with a body of so many token ids before the engine sees it. */
static enum status time_intake(size_t token_count, size_t vocabulary_size, double *time_s,
                               struct error *error)
{
    struct text body = {0};
    text_append(&body, "{\"prompt\":[0");
    for (size_t token = 1; token < token_count; token++) {
        text_format(&body, ",%zu", (size_t)(random_word(0, token) % vocabulary_size));
    }
    text_append(&body, "]}");
    enum status status = STATUS_OK;
    *time_s = INFINITY;
    for (int round = 0; round < INTAKE_ROUNDS && status == STATUS_OK; round++) {
        double started_s = clock_now_s();
        json_object *query = NULL;
        struct prompt prompt = {0};
        status = json_parse("a prompt", text_string(&body), &query, error);
        if (status == STATUS_OK) {
            status = query_read_prompt(json_get(query, "prompt"), NULL, &prompt, error);
        }
        json_object_put(query);
        free(prompt.ids);
        *time_s = fmin(*time_s, clock_now_s() - started_s);
    }
    text_destroy(&body);
    return status;
}

static enum status measure_intake(struct profiling *profiling, struct error *error)
{
    struct linear_cost *intake = &profiling->table.intake;
    size_t vocabulary_size = profiling->inference.config.vocabulary_size;
    double long_s = 0;
    TRY(time_intake(1, vocabulary_size, &intake->fixed_s, error));
    TRY(time_intake(INTAKE_TOKENS, vocabulary_size, &long_s, error));
    intake->token_s = fmax(long_s - intake->fixed_s, 0) / INTAKE_TOKENS;
    return STATUS_OK;
}

static void describe_table(struct profiling *profiling)
{
    const struct inference *inference = &profiling->inference;
    const struct inference_settings *settings = inference->settings;
    const struct engine_settings *limits = &inference->limits;
    struct step_table *table = &profiling->table;
    table->engine = OWN_ENGINE;
    table->method = "measured";
    table->device = inference->venue.subject.model;
    table->model = settings->preset != NULL ? settings->preset : settings->model;
    table->has_shape = true;
    table->tensor_ranks = 1;
    table->planning = compute_is_cpu(&inference->compute) ? PLANNING_BLOCKING : PLANNING_AHEAD;
    table->limits = (struct engine_limits){limits->block_count, limits->block_size,
                                           limits->most_sequences, limits->most_step_tokens};
}

/* Positions past the model's own cost what they would if it were extended to them. */
static enum status start_engine(struct profiling *profiling, struct error *error)
{
    struct inference *inference = &profiling->inference;
    TRY(inference_read(inference, error));
    TRY(model_shape_parse("the model's config", inference->config.source, &profiling->table.shape,
                          error));
    size_t context = compute_is_cpu(&inference->compute) ? CPU_CONTEXT : GPU_CONTEXT;
    int64_t asked = inference->settings->most_length;
    inference->config.most_positions = asked > 0 ? (size_t)asked : context + 1;
    TRY(inference_start(inference, (struct inference_demand){0}, error));
    const struct engine_settings *limits = &inference->limits;
    size_t block_count = least_of(
        limits->block_count, CONTEXTS_IN_CACHE * (limits->most_length / limits->block_size + 1));
    profiling->most_context = limits->most_length - 1;
    profiling->cache_tokens = block_count * limits->block_size;
    if (limits->most_length < 4 * limits->block_size) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a sequence must span 4 blocks or more; raise --max-model-len or --kv-blocks");
    }
    profiling->parts = memory_allocate(limits->most_sequences + 1, sizeof *profiling->parts);
    describe_table(profiling);
    return step_timer_open(&profiling->timer, engine_runner(inference->engine), block_count, error);
}

static enum status profile(struct profiling *profiling, const char *folder, struct record *record,
                           struct error *error)
{
    struct step_table *table = &profiling->table;
    TRY(start_engine(profiling, error));
    size_t beside_tokens = least_of(
        BESIDE_TOKENS, least_of(table->limits.most_step_tokens, profiling->most_context) / 2);
    TRY(measure_prefills(profiling, error));
    TRY(measure_batches(profiling, decode_counts, 0, &table->decode, error));
    if (beside_tokens > 1) {
        TRY(measure_batches(profiling, beside_counts, beside_tokens, &table->beside, error));
    } else {
        cost_grid_add(&table->beside, (struct grid_point){0});
        cost_grid_seal(&table->beside);
    }
    TRY(measure_intake(profiling, error));
    inference_describe(&profiling->inference, record);
    return cost_figures_publish(table, ORIGIN_MEASURED, folder, record, error);
}

enum status cost_measure_run(const struct inference_settings *settings, const char *folder,
                             struct record *record, struct error *error)
{
    struct profiling profiling = {.table = step_table_create(), .progress = progress_start()};
    profiling.inference.settings = settings;
    profiling.inference.progress = &profiling.progress;
    enum status status = profile(&profiling, folder, record, error);
    progress_clear(&profiling.progress);
    free(profiling.parts);
    step_timer_close(&profiling.timer);
    step_table_destroy(&profiling.table);
    inference_destroy(&profiling.inference);
    return status;
}
