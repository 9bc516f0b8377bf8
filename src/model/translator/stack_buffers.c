#include <stdlib.h>

#include "base/memory.h"
#include "model/translator/stack.h"

static size_t widest_projection(const struct stack_config *config)
{
    return config->ffn_width > 3 * config->width ? config->ffn_width : 3 * config->width;
}

static struct sublayer_scratch cut_scratch(const struct cutter *rows,
                                           const struct stack_config *config, bool has_backward)
{
    struct sublayer_scratch scratch = {.stream = cut_floats(rows, config->width)};
    if (has_backward) {
        scratch.gradient = cut_elements(rows, config->width);
        scratch.attended_gradient = cut_elements(rows, config->width);
        scratch.attention = cut_floats(rows, config->head_count);
    }
    return scratch;
}

static struct sublayer_buffers cut_kept(const struct cutter *rows, const struct sublayer *sublayer)
{
    size_t width = sublayer->output.output_width;
    struct sublayer_buffers buffers = {.projected =
                                           cut_elements(rows, sublayer->input.output_width)};
    if (sublayer->kind != SUBLAYER_FFN) {
        buffers.attended = cut_elements(rows, width);
        buffers.log_sums = cut_floats(rows, sublayer->head_count);
    }
    buffers.normalised = cut_elements(rows, width);
    buffers.scales = cut_floats(rows, 1);
    buffers.output = cut_elements(rows, width);
    return buffers;
}

/* The groups take turns in them. */
static void cut_gradients(struct stack_buffers *buffers, const struct stack *stack,
                          const struct compute *compute, struct cutter rows, struct cutter keys)
{
    size_t period = buffers->group_size * stack->sublayers_per_block;
    rows.use = ARENA_SCRATCH;
    keys.use = ARENA_SCRATCH;
    struct cutter parts = rows;
    parts.row_count = sublayer_part_count(compute, rows.row_count);
    for (size_t index = 0; index < stack->sublayer_count; index++) {
        const struct sublayer *sublayer = &stack->sublayers[index];
        struct sublayer_buffers *own = &buffers->sublayers[index];
        if (index >= period) {
            own->gradients = buffers->sublayers[index - period].gradients;
            continue;
        }
        own->gradients.branch = cut_elements(&rows, sublayer->output.output_width);
        own->gradients.projected = cut_elements(&rows, sublayer->input.output_width);
        own->gradients.norm_weight = cut_floats(&parts, stack->config.width);
        own->gradients.norm_bias = cut_floats(&parts, stack->config.width);
        own->gradients.output_bias = cut_floats(&parts, stack->config.width);
        if (sublayer->kind == SUBLAYER_FFN) {
            own->gradients.input_bias = cut_floats(&parts, sublayer->input.output_width);
        }
        if (sublayer->kind == SUBLAYER_CROSS_ATTENTION) {
            own->gradients.keys_and_values = cut_elements(&keys, sublayer->memory.output_width);
        }
    }
}

void stack_lay_out(struct stack_buffers *buffers, const struct stack *stack,
                   const struct compute *compute, const struct stack_plan *plan,
                   struct arena *arena)
{
    const struct stack_config *config = &stack->config;
    struct cutter rows = {arena, ARENA_SCRATCH, plan->row_count, compute->type};
    struct cutter keys = {arena, ARENA_SCRATCH, plan->memory_row_count, compute->type};
    stack_buffers_destroy(buffers);
    buffers->scratch = cut_scratch(&rows, config, plan->has_backward);
    rows.use = plan->has_backward ? ARENA_ACTIVATIONS : ARENA_SCRATCH;
    keys.use = rows.use;
    buffers->group_size = plan->group_size > 0 ? plan->group_size : 1;
    buffers->embedded = cut_elements(&rows, config->width);
    struct sublayer_buffers shared = {.output = buffers->embedded};
    if (!plan->has_backward) {
        shared.projected = cut_elements(&rows, widest_projection(config));
        shared.attended = cut_elements(&rows, config->width);
        shared.log_sums = cut_floats(&rows, config->head_count);
    }
    buffers->sublayers = memory_allocate(stack->sublayer_count, sizeof *buffers->sublayers);
    for (size_t index = 0; index < stack->sublayer_count; index++) {
        const struct sublayer *sublayer = &stack->sublayers[index];
        struct sublayer_buffers *own = &buffers->sublayers[index];
        *own = plan->has_backward ? cut_kept(&rows, sublayer) : shared;
        if (sublayer->kind == SUBLAYER_CROSS_ATTENTION) {
            own->keys_and_values = cut_elements(&keys, sublayer->memory.output_width);
        }
        buffers->output = own->output;
    }
    if (plan->has_backward) {
        cut_gradients(buffers, stack, compute, rows, keys);
    }
}

void stack_buffers_destroy(struct stack_buffers *buffers)
{
    free(buffers->sublayers);
    *buffers = (struct stack_buffers){0};
}
