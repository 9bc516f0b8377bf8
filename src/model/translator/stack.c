#include "model/translator/stack.h"

#include <math.h>

#include "base/counts.h"

struct stack_pass stack_pass_of(const struct translator *translator, const struct stack *stack,
                                const struct stack_buffers *buffers,
                                const struct sentences *sentences, struct compute *compute)
{
    return (struct stack_pass){
        .stack = stack,
        .buffers = buffers,
        .sentences = sentences,
        .sublayer.config = &translator->config,
        .sublayer.linear = {.compute = compute, .row_count = sentences->row_count},
        .sublayer.scratch = &buffers->scratch,
    };
}

enum status stack_embed(const struct stack_pass *pass, struct error *error)
{
    struct compute *compute = pass->sublayer.linear.compute;
    const struct stack *stack = pass->stack;
    struct embed_forward_args args = {
        .type = compute->type,
        .row_count = pass->sentences->row_count,
        .width = stack->config.width,
        .scale = sqrtf((float)stack->config.width),
        .dropout = sublayer_embedding_dropout(&pass->sublayer, stack->first_block),
        .ids = pass->sentences->device.ids,
        .position_table = stack->position_table,
        .positions = pass->sentences->device.positions,
        .stream = pass->buffers->scratch.stream,
        .output = pass->buffers->embedded,
    };
    args.table = parameter_values(stack->embedding, &args.table_type);
    return compute->sublayer->embed_forward(compute->stream, &args, error);
}

static enum status embed_backward(const struct stack_pass *pass, struct error *error)
{
    struct compute *compute = pass->sublayer.linear.compute;
    const struct stack *stack = pass->stack;
    struct embed_backward_args embed = {
        .type = compute->type,
        .row_count = pass->sentences->row_count,
        .width = stack->config.width,
        .scale = sqrtf((float)stack->config.width),
        .dropout = sublayer_embedding_dropout(&pass->sublayer, stack->first_block),
        .stream_gradient = pass->buffers->scratch.stream,
        .output_gradient = pass->buffers->scratch.gradient,
    };
    return compute->sublayer->embed_backward(compute->stream, &embed, error);
}

enum status stack_scatter(const struct stack_pass *pass, struct error *error)
{
    struct compute *compute = pass->sublayer.linear.compute;
    struct scatter_args scatter = {
        .target = pass->stack->embedding->gradient,
        .source = pass->buffers->scratch.stream,
        .rows = pass->sentences->device.ids,
        .order = pass->sentences->device.order,
        .row_count = pass->sentences->order_count,
        .width = pass->stack->config.width,
    };
    return compute->tensor->scatter(compute->stream, &scatter, error);
}

static bool is_cross(const struct stack_pass *pass, size_t index)
{
    return pass->stack->sublayers[index].kind == SUBLAYER_CROSS_ATTENTION;
}

static struct sight sight_of(const struct stack_pass *pass, size_t index)
{
    struct sight sight = {
        .sequence_count = pass->sentences->sequence_count,
        .longest = pass->sentences->longest,
        .offsets = pass->sentences->device.offsets,
        .sees_ahead = pass->stack->sees_ahead,
    };
    if (is_cross(pass, index)) {
        sight.sees_ahead = true;
        size_t of_keys = pass->encoder->sentences->longest;
        sight.longest = most_of(of_keys, sight.longest);
        sight.key_count = pass->encoder->sentences->row_count;
        sight.key_offsets = pass->encoder->sentences->device.offsets;
    }
    return sight;
}

static const void *input_of(const struct stack_pass *pass, size_t index)
{
    return index > 0 ? pass->buffers->sublayers[index - 1].output : pass->buffers->embedded;
}

enum role {
    ROLE_INPUT,
    ROLE_MEMORY,
    ROLE_OUTPUT,
};

static struct linear_job job_of(const struct stack_pass *pass, size_t index, enum role role,
                                bool is_backward)
{
    const struct sublayer *sublayer = &pass->stack->sublayers[index];
    const struct sublayer_buffers *buffers = &pass->buffers->sublayers[index];
    const struct sublayer_gradients *gradients = &buffers->gradients;
    switch (role) {
    case ROLE_INPUT:
        return (struct linear_job){&sublayer->input, input_of(pass, index), gradients->projected};
    case ROLE_MEMORY:
        return (struct linear_job){&sublayer->memory, pass->encoder->buffers->output,
                                   is_backward ? gradients->keys_and_values
                                               : buffers->keys_and_values};
    default:
        return (struct linear_job){&sublayer->output, sublayer_inside(sublayer, buffers),
                                   gradients->branch};
    }
}

static bool leads_group(const struct stack_pass *pass, size_t index)
{
    return index / pass->stack->sublayers_per_block % pass->buffers->group_size == 0;
}

/* One linear layer of a sublayer that leads its group, with its like in the group's other blocks.
 */
static enum status run_group(const struct stack_pass *pass, size_t index, enum role role,
                             bool is_backward, struct error *error)
{
    const struct stack_pass *owner = role == ROLE_MEMORY ? pass->encoder : pass;
    struct linear_job jobs[STACK_LARGEST_GROUP];
    struct linear_batch batch = {.pass = &owner->sublayer.linear, .jobs = jobs};
    for (; batch.count < pass->buffers->group_size && index < pass->stack->sublayer_count;
         index += pass->stack->sublayers_per_block) {
        jobs[batch.count++] = job_of(pass, index, role, is_backward);
    }
    return is_backward ? linear_batch_weight_gradients(&batch, error)
                       : linear_batch_forward(&batch, error);
}

enum status stack_project_memory(const struct stack_pass *pass, size_t index, struct error *error)
{
    return leads_group(pass, index) ? run_group(pass, index, ROLE_MEMORY, false, error) : STATUS_OK;
}

static enum status memory_backward(const struct stack_pass *pass, size_t index, struct error *error)
{
    const struct stack_pass *encoder = pass->encoder;
    bool is_in_last_block = index + pass->stack->sublayers_per_block >= pass->stack->sublayer_count;
    return linear_sum_input_gradient(&pass->stack->sublayers[index].memory,
                                     &encoder->sublayer.linear,
                                     pass->buffers->sublayers[index].gradients.keys_and_values,
                                     encoder->buffers->scratch.stream, is_in_last_block, error);
}

static enum status weight_gradients(const struct stack_pass *pass, size_t index,
                                    struct error *error)
{
    TRY(run_group(pass, index, ROLE_OUTPUT, true, error));
    TRY(run_group(pass, index, ROLE_INPUT, true, error));
    return is_cross(pass, index) ? run_group(pass, index, ROLE_MEMORY, true, error) : STATUS_OK;
}

/* Of the group that starts with this sublayer. */
static enum status vector_gradients(const struct stack_pass *pass, size_t first,
                                    struct error *error)
{
    struct compute *compute = pass->sublayer.linear.compute;
    const struct stack *stack = pass->stack;
    size_t whole_end = first + pass->buffers->group_size * stack->sublayers_per_block;
    size_t end = least_of(whole_end, stack->sublayer_count);
    size_t key_count = pass->encoder != NULL ? pass->encoder->sentences->row_count : 0;
    struct sum_columns_args sums = {.accumulates = pass->sublayer.linear.accumulates};
    for (size_t index = first; index < end; index++) {
        sublayer_list_vectors(&stack->sublayers[index], &pass->sublayer,
                              &pass->buffers->sublayers[index], key_count, &sums);
        if (index + 1 == end || sums.count + SUBLAYER_MOST_VECTORS > MOST_COLUMN_SUMS) {
            TRY(compute->sublayer->sum_columns(compute->stream, &sums, error));
            sums.count = 0;
        }
    }
    return STATUS_OK;
}

static enum status run_forward(const struct stack_pass *pass, size_t index, struct error *error)
{
    const struct sublayer *sublayer = &pass->stack->sublayers[index];
    const struct sublayer_buffers *buffers = &pass->buffers->sublayers[index];
    struct sight sight = sight_of(pass, index);
    if (is_cross(pass, index)) {
        TRY(stack_project_memory(pass, index, error));
    }
    TRY(sublayer_project(sublayer, &pass->sublayer, input_of(pass, index), buffers, error));
    return sublayer_finish(sublayer, &pass->sublayer, &sight, buffers, error);
}

static enum status run_backward(const struct stack_pass *pass, size_t index, struct error *error)
{
    struct sight sight = sight_of(pass, index);
    enum arrival arrival = ARRIVES_IN_BOTH;
    if (index + 1 == pass->stack->sublayer_count) {
        arrival = pass->encoder != NULL ? ARRIVES_IN_GRADIENT : ARRIVES_IN_STREAM;
    }
    TRY(sublayer_backward(&pass->stack->sublayers[index], &pass->sublayer, &sight,
                          &pass->buffers->sublayers[index], arrival, error));
    if (is_cross(pass, index)) {
        TRY(memory_backward(pass, index, error));
    }
    return leads_group(pass, index) ? weight_gradients(pass, index, error) : STATUS_OK;
}

static enum status run_block(const struct stack_pass *pass, size_t layer, bool is_backward,
                             struct error *error)
{
    const struct block_hooks *hooks = &pass->hooks;
    size_t block = pass->stack->first_block + layer;
    size_t count = pass->stack->sublayers_per_block;
    if (hooks->before != NULL) {
        TRY(hooks->before(hooks->context, block, is_backward, error));
    }
    for (size_t done = 0; done < count; done++) {
        TRY(is_backward ? run_backward(pass, (layer + 1) * count - 1 - done, error)
                        : run_forward(pass, layer * count + done, error));
    }
    if (is_backward && layer % pass->buffers->group_size == 0) {
        TRY(vector_gradients(pass, layer * count, error));
    }
    return hooks->after != NULL ? hooks->after(hooks->context, block, is_backward, error)
                                : STATUS_OK;
}

enum status stack_forward(const struct stack_pass *pass, struct error *error)
{
    TRY(stack_embed(pass, error));
    for (size_t layer = 0; layer < pass->stack->config.layer_count; layer++) {
        TRY(run_block(pass, layer, false, error));
    }
    return STATUS_OK;
}

enum status stack_backward(const struct stack_pass *pass, struct error *error)
{
    for (size_t layer = pass->stack->config.layer_count; layer > 0; layer--) {
        TRY(run_block(pass, layer - 1, true, error));
    }
    return embed_backward(pass, error);
}
