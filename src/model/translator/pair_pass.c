#include "model/translator/pair_pass.h"

#include "base/counts.h"

/* The most rows whose gradients a group of blocks keeps, over all its blocks. A CPU gains only on
 * products that are too short to share among its threads. */
enum {
    GPU_GROUP_ROWS = 6 * 16384,
    CPU_GROUP_ROWS = 512,
};

/* Other ranks wait for each block's gradients, so with them no block waits for another's. */
static size_t group_size_for(const struct compute *compute, size_t row_count)
{
    size_t fitting = (compute_is_cpu(compute) ? CPU_GROUP_ROWS : GPU_GROUP_ROWS) / row_count;
    if (mesh_layout(compute->mesh).rank_count > 1) {
        return 1;
    }
    return least_of(fitting, STACK_LARGEST_GROUP);
}

void pair_activations_lay_out(struct pair_activations *activations,
                              const struct translator *translator, const struct compute *compute,
                              const struct pair_batch *batch, struct arena *arena)
{
    bool trains = translator->encoder.embedding->is_trainable;
    struct stack_plan encoder = {batch->source.capacity, 0, trains,
                                 group_size_for(compute, batch->source.capacity)};
    struct stack_plan decoder = {batch->target.capacity, batch->source.capacity, trains,
                                 group_size_for(compute, batch->target.capacity)};
    stack_lay_out(&activations->encoder, &translator->encoder, compute, &encoder, arena);
    stack_lay_out(&activations->decoder, &translator->decoder, compute, &decoder, arena);
    activations->chunk_rows = activations_chunk_rows(compute, batch->target.capacity);
    struct cutter chunk = {arena, ARENA_SCRATCH, activations->chunk_rows, compute->type};
    activations->logits = cut_elements(&chunk, translator->head.output_width);
}

void pair_activations_destroy(struct pair_activations *activations)
{
    stack_buffers_destroy(&activations->encoder);
    stack_buffers_destroy(&activations->decoder);
    *activations = (struct pair_activations){0};
}

/* In training the chunk is taken back through the head at once, so the logits never exist whole. */
static enum status run_chunk(const struct pair_pass *pass, size_t first, size_t row_count,
                             struct error *error)
{
    struct compute *compute = pass->compute;
    const struct linear *head = &pass->translator->head;
    const struct stack_buffers *decoder = &pass->activations->decoder;
    const struct pair_arrays *arrays = &pass->batch->device;
    const void *rows = compute_element(compute, decoder->output, first * head->input_width);
    struct linear_pass linear = {
        .compute = compute, .row_count = row_count, .accumulates = pass->accumulates || first > 0};
    struct cross_entropy_args loss = {
        .type = compute->type,
        .row_count = row_count,
        .width = head->output_width,
        .logits = pass->activations->logits,
        .targets = arrays->targets + first,
        .weights = pass->trains ? arrays->weights + first : NULL,
        .losses = arrays->losses + first,
        .smoothing = pass->smoothing,
        .smoothed_losses = arrays->smoothed_losses + first,
    };
    TRY(linear_forward(head, &linear, rows, loss.logits, error));
    TRY(compute->layer->cross_entropy(compute->stream, &loss, error));
    if (!pass->trains) {
        return STATUS_OK;
    }
    void *gradient = compute_element(compute, decoder->scratch.gradient, first * head->input_width);
    TRY(linear_weight_gradients(head, &linear, rows, loss.logits, error));
    return linear_input_gradient(head, &linear, loss.logits, gradient, error);
}

static struct stack_pass pass_over(const struct pair_pass *pass, const struct stack *stack,
                                   const struct stack_buffers *buffers,
                                   const struct sentences *sentences)
{
    struct stack_pass own =
        stack_pass_of(pass->translator, stack, buffers, sentences, pass->compute);
    own.sublayer.linear.accumulates = pass->accumulates;
    own.sublayer.dropout_key = pass->has_dropout ? pass->batch->device.dropout_key : NULL;
    return own;
}

struct stack_passes {
    const struct pair_pass *pass;
    struct stack_pass encoder;
    struct stack_pass decoder;
};

static enum status run_to_losses(const void *context, struct error *error)
{
    const struct stack_passes *both = context;
    size_t row_count = both->pass->batch->target.row_count;
    size_t chunk_rows = both->pass->activations->chunk_rows;
    TRY(stack_forward(&both->encoder, error));
    TRY(stack_forward(&both->decoder, error));
    for (size_t first = 0; first < row_count; first += chunk_rows) {
        size_t left = row_count - first;
        TRY(run_chunk(both->pass, first, least_of(left, chunk_rows), error));
    }
    return STATUS_OK;
}

static enum status run_back(const void *context, struct error *error)
{
    const struct stack_passes *both = context;
    TRY(stack_backward(&both->decoder, error));
    return stack_backward(&both->encoder, error);
}

/* Ranks and the profile need every block's hooks. */
bool pair_pass_can_replay(const struct compute *compute)
{
    return compute->device->runtime.graph_begin != NULL && compute->mesh == NULL &&
           compute->device->timeline == NULL;
}

static bool is_replayed(const struct pair_pass *pass)
{
    return pass->replays != NULL && pair_pass_can_replay(pass->compute);
}

static void stack_passes_fill(struct stack_passes *both, const struct pair_pass *pass)
{
    const struct pair_activations *activations = pass->activations;
    const struct pair_batch *batch = pass->batch;
    *both = (struct stack_passes){
        pass,
        pass_over(pass, &pass->translator->encoder, &activations->encoder, &batch->source),
        pass_over(pass, &pass->translator->decoder, &activations->decoder, &batch->target),
    };
    both->decoder.encoder = &both->encoder;
    if (!is_replayed(pass)) {
        both->encoder.hooks = pass->hooks;
        both->decoder.hooks = pass->hooks;
    }
}

static struct replay_key key_of(const struct pair_pass *pass, bool is_backward)
{
    const struct sentences *source = &pass->batch->source;
    const struct sentences *target = &pass->batch->target;
    return (struct replay_key){{source->row_count, target->row_count, source->longest,
                                target->longest, target->sequence_count, pass->trains,
                                pass->has_dropout, pass->accumulates, is_backward}};
}

static enum status run_half(const struct stack_passes *both, bool is_backward, struct error *error)
{
    const struct pair_pass *pass = both->pass;
    replayed_work *work = is_backward ? run_back : run_to_losses;
    if (!is_replayed(pass)) {
        return work(both, error);
    }
    return replays_run(pass->replays, pass->compute->stream, key_of(pass, is_backward), work, both,
                       error);
}

enum status pair_pass_run(const struct pair_pass *pass, struct error *error)
{
    const struct block_hooks *hooks = &pass->hooks;
    struct stack_passes both;
    stack_passes_fill(&both, pass);
    if (is_replayed(pass) && hooks->before != NULL) {
        TRY(hooks->before(hooks->context, 0, false, error));
    }
    TRY(run_half(&both, false, error));
    TRY(pair_batch_fetch_losses(pass->batch, pass->compute, error));
    if (!pass->trains) {
        return STATUS_OK;
    }
    TRY(run_half(&both, true, error));
    TRY(stack_scatter(&both.decoder, error));
    return stack_scatter(&both.encoder, error);
}

enum status pair_pass_prepare(const struct pair_pass *pass, struct error *error)
{
    struct stream *stream = pass->compute->stream;
    struct stack_passes both;
    if (!is_replayed(pass)) {
        return STATUS_OK;
    }
    stack_passes_fill(&both, pass);
    TRY(replays_prepare(pass->replays, stream, key_of(pass, false), run_to_losses, &both, error));
    return pass->trains
               ? replays_prepare(pass->replays, stream, key_of(pass, true), run_back, &both, error)
               : STATUS_OK;
}
