#include "model/activations.h"

#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "model/fp8_layout.h"

/* Each chunk reads and writes the head's whole gradient, and must be large enough to hide that. */
enum {
    CPU_CHUNK_ROWS = 512,
    GPU_CHUNK_ROWS = 4096,
};

const char *const recompute_names[] = {"none", "selective", "full", NULL};

/* Everything is cut with this rank's own rows. A matrix with more rows has as many times fewer
 * columns, and so is cut with the width that it has in the whole model. Only copies of key heads
 * make it larger. */
static size_t width_of_heads(const struct decoder *decoder, size_t key_kinds)
{
    const struct block *block = &decoder->blocks[0];
    return (block->query_heads + key_kinds * block->key_heads) * decoder->config->head_size *
           split_run_count(&decoder->split);
}

static struct norm_buffers cut_norm(const struct cutter *cutter, size_t width,
                                    const struct activations *activations)
{
    struct norm_buffers buffers = {.output = activations->scratch.normed};
    if (activations->plan.has_backward) {
        buffers.normalised = cut_elements(cutter, width);
        buffers.scales = cut_floats(cutter, 1);
    }
    return buffers;
}

/* All but `gated`. */
static struct block_buffers cut_block(const struct cutter *cutter, const struct decoder *decoder,
                                      const struct activations *activations)
{
    const struct decoder_config *config = decoder->config;
    size_t query_width = config->query_heads * config->head_size;
    struct block_buffers buffers = {.input = activations->scratch.stream};
    buffers.attention_norm = cut_norm(cutter, config->width, activations);
    buffers.projected = cut_elements(cutter, width_of_heads(decoder, 2));
    buffers.rotated =
        config->has_head_norms ? cut_elements(cutter, width_of_heads(decoder, 1)) : NULL;
    buffers.attended = cut_elements(cutter, query_width);
    if (decoder->split.context_count > 1) {
        buffers.attended_by_rows = cut_elements(cutter, query_width);
    }
    buffers.log_sums = cut_floats(cutter, config->query_heads);
    buffers.mlp_norm = cut_norm(cutter, config->width, activations);
    return buffers;
}

static void cut_scratch(struct activations *activations, const struct decoder *decoder,
                        const struct cutter *cutter)
{
    const struct decoder_config *config = decoder->config;
    struct block_scratch *scratch = &activations->scratch;
    size_t query_width = config->query_heads * config->head_size;
    scratch->stream = cut_floats(cutter, config->width);
    scratch->branch = cut_elements(cutter, config->width);
    scratch->normed = cut_elements(cutter, config->width);
    scratch->activated = cut_elements(cutter, config->mlp_width);
    activations->adapter_scratch =
        cut_elements(cutter, decoder->tuning.lora_rank * decoder->split.tensor_count);
    if (activations->plan.has_backward) {
        scratch->stream_gradient = cut_floats(cutter, config->width);
        scratch->branch_gradient = cut_elements(cutter, config->width);
        scratch->input_gradient = cut_elements(cutter, most_of(query_width, config->width));
        scratch->projected_gradient = cut_elements(cutter, width_of_heads(decoder, 2));
        scratch->attention = cut_floats(cutter, config->query_heads);
    }
}

static void cut_for_traffic(struct activations *activations, const struct decoder *decoder,
                            const struct cutter *scratch)
{
    const struct work_split *split = &decoder->split;
    struct cutter inner = *scratch;
    inner.row_count *= split->tensor_count;
    if (split->tensor_count > 1) {
        activations->all_rows = cut_elements(&inner, decoder->config->width);
    }
    if (split->context_count > 1) {
        ulysses_lay_out(&activations->ulysses, decoder->config, split, &inner);
    }
}

static void cut_blocks(struct activations *activations, const struct decoder *decoder,
                       const struct cutter *scratch, const struct cutter *kept)
{
    const struct decoder_config *config = decoder->config;
    const struct activation_plan *plan = &activations->plan;
    bool keeps_attention = plan->has_backward && plan->recompute != RECOMPUTE_FULL;
    bool keeps_mlp = plan->has_backward && plan->recompute == RECOMPUTE_NONE;
    struct block_buffers shared = {0};
    if (!keeps_attention) {
        shared = cut_block(scratch, decoder, activations);
    }
    void *shared_gated = keeps_mlp ? NULL : cut_elements(scratch, 2 * config->mlp_width);
    for (size_t index = 0; index < config->layer_count; index++) {
        struct block_buffers *buffers = &activations->blocks[index];
        *buffers = keeps_attention ? cut_block(kept, decoder, activations) : shared;
        buffers->gated = keeps_mlp ? cut_elements(kept, 2 * config->mlp_width) : shared_gated;
        if (keeps_attention && !keeps_mlp) {
            buffers->mlp_norm.output = cut_elements(kept, config->width);
        } else if (plan->has_backward && !keeps_attention) {
            buffers->input = cut_floats(kept, config->width);
        }
    }
}

size_t activations_chunk_rows(const struct compute *compute, size_t token_capacity)
{
    size_t most_rows = compute_is_cpu(compute) ? CPU_CHUNK_ROWS : GPU_CHUNK_ROWS;
    return least_of(token_capacity, most_rows);
}

void activations_lay_out(struct activations *activations, const struct decoder *decoder,
                         const struct compute *compute, const struct activation_plan *plan,
                         struct arena *arena)
{
    const struct decoder_config *config = decoder->config;
    size_t own_rows = plan->token_capacity / split_run_count(&decoder->split);
    struct cutter scratch = {arena, ARENA_SCRATCH, own_rows, compute->type};
    struct cutter kept = {arena, ARENA_ACTIVATIONS, own_rows, compute->type};
    activations_destroy(activations);
    activations->plan = *plan;
    activations->blocks = memory_allocate(config->layer_count, sizeof *activations->blocks);
    cut_scratch(activations, decoder, &scratch);
    if (plan->has_backward && !compute_is_cpu(compute)) {
        activations->scratch.query_sums =
            cut_floats(&scratch, config->query_heads * config->head_size);
    }
    cut_for_traffic(activations, decoder, &scratch);
    cut_blocks(activations, decoder, &scratch, &kept);
    activations->final_norm = cut_norm(&kept, config->width, activations);
    if (compute->precision == PRECISION_FP8) {
        fp8_lay_out(activations, decoder, compute, arena);
    }
    activations->angles =
        arena_take(arena, ARENA_SCRATCH, plan->longest * config->head_size, sizeof(float));

    activations->chunk_rows = activations_chunk_rows(compute, own_rows);
    scratch.row_count = activations->chunk_rows;
    activations->logits = cut_elements(&scratch, config->vocabulary_size);
    activations->factors = cut_floats(&scratch, 1);
}

enum status activations_prepare(struct activations *activations, const struct decoder *decoder,
                                struct compute *compute, struct error *error)
{
    size_t head_size = decoder->config->head_size;
    size_t most_rows = STAGING_LENGTH / head_size;
    for (size_t first = 0; first < activations->plan.longest; first += most_rows) {
        size_t left = activations->plan.longest - first;
        size_t count = least_of(left, most_rows);
        rope_fill_angles(&decoder->config->rope, head_size, first, count, compute->host_staging);
        TRY(compute_copy(compute, activations->angles + first * head_size, compute->host_staging,
                         count * head_size * sizeof(float), error));
        TRY(compute_wait(compute, error));
    }
    return decoder->split.context_count > 1 ? ulysses_open(&activations->ulysses, compute, error)
                                            : STATUS_OK;
}

void activations_destroy(struct activations *activations)
{
    ulysses_destroy(&activations->ulysses);
    free(activations->blocks);
    *activations = (struct activations){0};
}
