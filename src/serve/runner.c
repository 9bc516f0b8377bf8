/* A step is one upload, the model, and one download, all on the model's stream. Since a stream
 * keeps its order, the device has one set of tables and draws: a step reads the last one's tokens
 * before it draws its own. Only the host needs a set for each step in flight.
 *
 * The first decoding step of a shape is run as it is, which makes its plans and loads its kernels,
 * and is then captured for the others. The copies stay outside the graph, as their sizes vary. */
#include "serve/runner.h"

#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"

/* The context of the attention step. */
struct step {
    struct runner *runner;
    struct step_shape shape;
    struct step_tables tables; /* on the device */
    const struct embedded_rows *embedded;
    size_t embedded_count;
};

static const struct inference_ops *inference_of(const struct runner *runner)
{
    return runner->compute->inference;
}

static void lay_out_caches(struct runner *runner, struct arena *arena)
{
    const struct decoder_config *config = runner->decoder->config;
    const struct engine_settings *settings = &runner->settings;
    struct cutter cutter = {arena, ARENA_ACTIVATIONS, settings->block_count * settings->block_size,
                            runner->compute->type};
    runner->caches = memory_resize(runner->caches, config->layer_count, sizeof *runner->caches);
    for (size_t layer = 0; layer < config->layer_count; layer++) {
        struct paged_cache *cache = &runner->caches[layer];
        cache->shape = (struct attention_shape){cutter.type, config->query_heads, config->key_heads,
                                                config->head_size};
        cache->block_size = settings->block_size;
        cache->keys = cut_elements(&cutter, config->key_heads * config->head_size);
        cache->values = cut_elements(&cutter, config->key_heads * config->head_size);
    }
}

void runner_lay_out(struct runner *runner, const struct engine_settings *settings,
                    struct arena *arena)
{
    struct compute *compute = runner->compute;
    struct activation_plan plan = {
        .token_capacity = compute_bucket(compute, settings->most_step_tokens),
        .longest = settings->most_length,
    };
    runner->settings = *settings;
    activations_lay_out(&runner->activations, runner->decoder, compute, &plan, arena);
    lay_out_caches(runner, arena);

    size_t rows = compute_bucket(compute, settings->most_sequences);
    size_t most_listed = settings->most_length / settings->block_size + 1 + ENGINE_MOST_STOP_IDS;
    struct step_shape largest = {plan.token_capacity, rows, rows, false};
    runner->most_drawn = rows;
    runner->tables_bytes = step_tables_size_bytes(&largest, settings->most_sequences * most_listed);
    runner->tables = arena_take(arena, ARENA_SCRATCH, runner->tables_bytes, 1);
    runner->draws.tokens = arena_take(arena, ARENA_SCRATCH, rows, sizeof(struct sampled_token));
    runner->draws.alternatives = arena_take(arena, ARENA_SCRATCH, rows * SAMPLE_MOST_ALTERNATIVES,
                                            sizeof(struct sampled_token));
}

static enum status open_flight(const struct runner *runner, struct flight *flight,
                               struct error *error)
{
    struct device *device = runner->compute->device;
    size_t draws_bytes =
        runner->most_drawn * (1 + SAMPLE_MOST_ALTERNATIVES) * sizeof(struct sampled_token);
    void *draws = NULL;
    TRY(device->runtime.allocate(device, MEMORY_HOST, runner->tables_bytes, &flight->tables,
                                 error));
    TRY(device->runtime.allocate(device, MEMORY_HOST, draws_bytes, &draws, error));
    flight->draws.tokens = draws;
    flight->draws.alternatives = flight->draws.tokens + runner->most_drawn;
    TRY(device->runtime.event_create(device, &flight->start, error));
    return device->runtime.event_create(device, &flight->end, error);
}

static void close_flight(struct device *device, const struct flight *flight)
{
    if (flight->tables != NULL) {
        device->runtime.release(device, MEMORY_HOST, flight->tables);
    }
    if (flight->draws.tokens != NULL) {
        device->runtime.release(device, MEMORY_HOST, flight->draws.tokens);
    }
    if (flight->start != NULL) {
        device->runtime.event_destroy(flight->start);
    }
    if (flight->end != NULL) {
        device->runtime.event_destroy(flight->end);
    }
}

enum status runner_open(struct runner *runner, struct error *error)
{
    struct device *device = runner->compute->device;
    if (inference_of(runner) == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "the %s back end cannot generate",
                    device->backend->name);
    }
    TRY(inference_of(runner)->check(device, &runner->caches[0], error));
    for (size_t index = 0; index < SCHEDULER_MOST_PLANS; index++) {
        TRY(open_flight(runner, &runner->flights[index], error));
    }
    return activations_prepare(&runner->activations, runner->decoder, runner->compute, error);
}

void runner_close(struct runner *runner)
{
    struct device *device = runner->compute->device;
    if (runner->launched_count > runner->finished_count) {
        struct error unheard;
        compute_wait(runner->compute, &unheard);
    }
    replays_destroy(&runner->replays, device);
    for (size_t index = 0; index < SCHEDULER_MOST_PLANS; index++) {
        close_flight(device, &runner->flights[index]);
    }
    free(runner->caches);
    activations_destroy(&runner->activations);
}

static enum status embed(const struct step *step, struct error *error)
{
    struct runner *runner = step->runner;
    struct compute *compute = runner->compute;
    size_t width = runner->decoder->config->width;
    float *stream = runner->activations.scratch.stream;
    struct feed_args feed = {step->tables.ids, step->shape.token_count, runner->draws.tokens};
    struct gather_args gather = {
        .target = stream,
        .target_type = ELEMENT_FP32,
        .rows = step->tables.ids,
        .row_count = step->shape.token_count,
        .width = width,
    };
    gather.source = parameter_values(runner->decoder->embedding, &gather.source_type);
    TRY(inference_of(runner)->feed(compute->stream, &feed, error));
    TRY(compute->tensor->gather(compute->stream, &gather, error));
    for (size_t index = 0; index < step->embedded_count; index++) {
        const struct embedded_rows *rows = &step->embedded[index];
        TRY(compute_copy(compute, stream + rows->first_token * width, rows->values,
                         rows->count * width * sizeof(float), error));
    }
    return step->embedded_count > 0 ? compute_wait(compute, error) : STATUS_OK;
}

static enum status attend(const struct block_pass *pass, size_t layer,
                          struct attention_forward_args *args, struct error *error)
{
    const struct step *step = pass->attention.context;
    const struct runner *runner = step->runner;
    struct paged_store_args store = {
        .cache = runner->caches[layer],
        .token_count = step->shape.token_count,
        .slots = step->tables.slots,
        .keys = args->keys,
        .values = args->values,
    };
    struct paged_attention_args attention = {
        .cache = runner->caches[layer],
        .token_count = step->shape.token_count,
        .sequence_count = step->shape.sequence_count,
        .sequences = step->tables.sequences,
        .blocks = step->tables.lists,
        .queries = args->queries,
        .output = args->output,
    };
    TRY(inference_of(runner)->store(runner->compute->stream, &store, error));
    return inference_of(runner)->attend(runner->compute->stream, &attention, error);
}

/* From the stream to the last norm's output. */
static enum status forward(const struct step *step, struct error *error)
{
    const struct decoder *decoder = step->runner->decoder;
    const struct activations *activations = &step->runner->activations;
    struct block_pass pass = {
        .config = decoder->config,
        .linear = {.compute = step->runner->compute,
                   .row_count = step->shape.token_count,
                   .adapter_scratch = activations->adapter_scratch},
        .positions = step->tables.positions,
        .angles = activations->angles,
        .scratch = &activations->scratch,
        .attention = {.forward = attend, .context = step},
    };
    for (size_t layer = 0; layer < decoder->config->layer_count; layer++) {
        TRY(block_forward(&decoder->blocks[layer], &pass, &activations->blocks[layer], error));
    }
    return norm_forward(decoder->final_norm, &pass, activations->scratch.stream,
                        activations->scratch.branch, NULL, &activations->final_norm, error);
}

/* `states` has a row for each draw. Their logits exist a chunk at a time. */
static enum status draw(const struct step *step, const void *states, struct error *error)
{
    struct runner *runner = step->runner;
    struct compute *compute = runner->compute;
    const struct parameter *head = runner->decoder->head;
    size_t chunk_rows = runner->activations.chunk_rows;
    for (size_t first = 0; first < step->shape.drawn_count; first += chunk_rows) {
        struct sample_args sample = {
            .type = compute->type,
            .row_count = least_of(step->shape.drawn_count - first, chunk_rows),
            .width = head->rows,
            .logits = runner->activations.logits,
            .rules = step->tables.rules + first,
            .banned_ids = step->tables.lists,
            .tokens = runner->draws.tokens + first,
            .alternatives = runner->draws.alternatives + first * SAMPLE_MOST_ALTERNATIVES,
        };
        struct matmul_shape shape =
            compute_shape(compute, sample.row_count, head->rows, head->columns);
        shape.right_transposed = true;
        TRY(compute_multiply(compute, shape,
                             compute_element(compute, states, first * head->columns), head->working,
                             sample.logits, error));
        TRY(inference_of(runner)->sample(compute->stream, &sample, error));
    }
    return STATUS_OK;
}

static enum status enqueue(const void *context, struct error *error)
{
    const struct step *step = context;
    struct compute *compute = step->runner->compute;
    const struct activations *activations = &step->runner->activations;
    TRY(embed(step, error));
    TRY(forward(step, error));
    if (step->shape.is_decoding) {
        return draw(step, activations->final_norm.output, error);
    }
    struct gather_args last_tokens = {
        .target = activations->scratch.branch,
        .target_type = compute->type,
        .source = activations->final_norm.output,
        .source_type = compute->type,
        .rows = step->tables.last_tokens,
        .row_count = step->shape.drawn_count,
        .width = step->runner->decoder->config->width,
    };
    TRY(compute->tensor->gather(compute->stream, &last_tokens, error));
    return draw(step, last_tokens.target, error);
}

static enum status enqueue_or_replay(const struct step *step, struct error *error)
{
    struct runner *runner = step->runner;
    if (!runner->settings.uses_graphs || !step->shape.is_decoding || step->embedded_count > 0) {
        return enqueue(step, error);
    }
    struct replay_key key = {{step->shape.token_count}};
    return replays_run(&runner->replays, runner->compute->stream, key, enqueue, step, error);
}

static struct flight *flight_of(struct runner *runner, uint64_t step_number)
{
    return &runner->flights[step_number % SCHEDULER_MOST_PLANS];
}

struct step_draft *runner_begin(struct runner *runner, size_t token_count, size_t sequence_count)
{
    struct step_shape shape = step_shape_for(runner->compute, token_count, sequence_count);
    runner->draft = (struct step_draft){
        .shape = shape,
        .tables = step_tables_in(flight_of(runner, runner->launched_count)->tables, &shape),
        .block_size = runner->settings.block_size,
    };
    return &runner->draft;
}

enum status runner_launch(struct runner *runner, const struct embedded_rows *embedded,
                          size_t embedded_count, struct error *error)
{
    struct compute *compute = runner->compute;
    struct step_draft *draft = &runner->draft;
    const struct flight *flight = flight_of(runner, runner->launched_count++);
    struct step step = {runner, draft->shape, step_tables_in(runner->tables, &draft->shape),
                        embedded, embedded_count};
    size_t tokens_bytes = draft->sequence_count * sizeof(struct sampled_token);
    step_draft_fill_tail(draft);
    TRY(compute->device->runtime.event_record(compute->stream, flight->start, error));
    TRY(compute_copy(compute, runner->tables, flight->tables,
                     step_tables_size_bytes(&draft->shape, draft->list_length), error));
    compute->weights_are_settled = true; /* by that copy */
    enum status status = enqueue_or_replay(&step, error);
    compute->weights_are_settled = false;
    TRY(status);
    TRY(compute_copy(compute, flight->draws.tokens, runner->draws.tokens, tokens_bytes, error));
    if (draft->wants_alternatives) {
        TRY(compute_copy(compute, flight->draws.alternatives, runner->draws.alternatives,
                         tokens_bytes * SAMPLE_MOST_ALTERNATIVES, error));
    }
    return compute->device->runtime.event_record(compute->stream, flight->end, error);
}

enum status runner_finish(struct runner *runner, struct draws *draws, struct error *error)
{
    const struct flight *flight = flight_of(runner, runner->finished_count);
    double elapsed_s = 0;
    TRY(runner->compute->device->runtime.event_elapsed(flight->start, flight->end, &elapsed_s,
                                                       error));
    runner->finished_count++;
    runner->busy_s += elapsed_s;
    *draws = flight->draws;
    return STATUS_OK;
}
