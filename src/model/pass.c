/* After the last norm the scratch's `branch` is free. It holds the supervised rows, each chunk of
 * which is replaced by its gradient. */
#include "model/pass.h"

#include "base/counts.h"

static void describe_sequences(const struct block_pass *pass, struct attention_forward_args *args)
{
    const struct batch *batch = pass->attention.context;
    args->sequence_count = batch->sequence_count + 1; /* with the tail */
    args->offsets = batch->device.offsets;
}

static enum status attend(const struct block_pass *pass, size_t layer,
                          struct attention_forward_args *args, struct error *error)
{
    (void)layer;
    struct compute *compute = pass->linear.compute;
    describe_sequences(pass, args);
    return compute->attention->forward(compute->stream, args, error);
}

static enum status attend_backward(const struct block_pass *pass, size_t layer,
                                   struct attention_backward_args *args, struct error *error)
{
    (void)layer;
    struct compute *compute = pass->linear.compute;
    describe_sequences(pass, &args->forward);
    return compute->attention->backward(compute->stream, args, error);
}

static struct block_pass block_pass_of(const struct pass *pass)
{
    const struct activations *activations = pass->activations;
    return (struct block_pass){
        .config = pass->decoder->config,
        .linear = {pass->compute, pass->batch->row_count, pass->accumulates,
                   activations->adapter_scratch, activations->all_rows},
        .positions = pass->batch->device.positions,
        .angles = activations->angles,
        .scratch = &activations->scratch,
        .attention = {attend, attend_backward, pass->batch},
        .ulysses = &activations->ulysses,
    };
}

enum status pass_embed(const struct pass *pass, struct error *error)
{
    struct gather_args args = {
        .target = pass->activations->scratch.stream,
        .target_type = ELEMENT_FP32,
        .rows = pass->batch->device.ids,
        .row_count = pass->batch->row_count,
        .width = pass->decoder->config->width,
    };
    args.source = parameter_values(pass->decoder->embedding, &args.source_type);
    return pass->compute->tensor->gather(pass->compute->stream, &args, error);
}

static enum status gather_rows(const struct pass *pass, void *target, const void *source,
                               const int32_t *rows, size_t row_count, struct error *error)
{
    struct compute *compute = pass->compute;
    struct gather_args args = {target,
                               compute->type,
                               source,
                               compute->type,
                               rows,
                               row_count,
                               pass->decoder->config->width};
    return compute->tensor->gather(compute->stream, &args, error);
}

static enum status recompute(const struct block *block, const struct block_pass *pass,
                             const struct activations *activations, struct error *error)
{
    const struct block_buffers *buffers = &activations->blocks[block->index];
    switch (activations->plan.recompute) {
    case RECOMPUTE_SELECTIVE:
        return block_recompute_mlp(block, pass, buffers, error);
    case RECOMPUTE_FULL:
        return block_recompute(block, pass, buffers, error);
    default:
        return STATUS_OK;
    }
}

static enum status run_block(const struct pass *pass, size_t layer, bool is_backward,
                             struct error *error)
{
    const struct block_hooks *hooks = &pass->hooks;
    const struct block *block = &pass->decoder->blocks[layer];
    const struct block_buffers *buffers = &pass->activations->blocks[layer];
    struct block_pass own = block_pass_of(pass);
    if (hooks->before != NULL) {
        TRY(hooks->before(hooks->context, layer, is_backward, error));
    }
    if (is_backward) {
        TRY(recompute(block, &own, pass->activations, error));
        TRY(block_backward(block, &own, buffers, error));
    } else {
        TRY(block_forward(block, &own, buffers, error));
    }
    return hooks->after != NULL ? hooks->after(hooks->context, layer, is_backward, error)
                                : STATUS_OK;
}

enum status pass_forward(const struct pass *pass, struct error *error)
{
    const struct activations *activations = pass->activations;
    const struct block_scratch *scratch = &activations->scratch;
    struct block_pass own = block_pass_of(pass);
    const struct work_split *split = &pass->decoder->split;
    if (split->context_count > 1) {
        TRY(ulysses_begin_pass(&activations->ulysses, pass->compute,
                               pass->batch->row_count * split->tensor_count, error));
    }
    for (size_t layer = 0; layer < pass->decoder->config->layer_count; layer++) {
        TRY(run_block(pass, layer, false, error));
    }
    TRY(norm_forward(pass->decoder->final_norm, &own, scratch->stream, scratch->branch, NULL,
                     &activations->final_norm, error));
    return gather_rows(pass, scratch->branch, activations->final_norm.output,
                       pass->batch->device.rows, pass->batch->supervised_row_count, error);
}

static void *supervised_row(const struct pass *pass, size_t row)
{
    return compute_element(pass->compute, pass->activations->scratch.branch,
                           row * pass->decoder->config->width);
}

enum status pass_logits(const struct pass *pass, size_t first_row, size_t row_count,
                        struct error *error)
{
    const struct parameter *head = pass->decoder->head;
    struct matmul_shape shape = compute_shape(pass->compute, row_count, head->rows, head->columns);
    shape.right_transposed = true;
    return compute_multiply(pass->compute, shape, supervised_row(pass, first_row), head->working,
                            pass->activations->logits, error);
}

static enum status head_backward(const struct pass *pass, size_t first_row, size_t row_count,
                                 struct error *error)
{
    struct compute *compute = pass->compute;
    const struct parameter *head = pass->decoder->head;
    const void *gradient = pass->activations->logits;
    void *rows = supervised_row(pass, first_row);
    if (head->is_trainable) {
        struct matmul_shape shape = compute_shape(compute, head->rows, head->columns, row_count);
        shape.left_transposed = true;
        shape.output_type = ELEMENT_FP32;
        shape.accumulate = true;
        TRY(compute_multiply(compute, shape, gradient, rows, head->gradient, error));
    }
    return compute_multiply(compute, compute_shape(compute, row_count, head->columns, head->rows),
                            gradient, head->working, rows, error);
}

static enum status loss_by_logits(const struct pass *pass, size_t first_row,
                                  const struct cross_entropy_args *loss, struct error *error)
{
    struct compute *compute = pass->compute;
    TRY(pass_logits(pass, first_row, loss->row_count, error));
    TRY(compute->layer->cross_entropy(compute->stream, loss, error));
    return loss->weights != NULL ? head_backward(pass, first_row, loss->row_count, error)
                                 : STATUS_OK;
}

/* The logits' gradient lacks a factor for each row. Both products are linear in it, so the rows
 * take it instead: on their way into the first, and out of the second. */
static enum status loss_by_terms(const struct pass *pass, size_t first_row,
                                 const struct cross_entropy_args *loss, struct error *error)
{
    struct compute *compute = pass->compute;
    const struct parameter *head = pass->decoder->head;
    struct scale_rows_args scale = {loss->row_count, head->columns, supervised_row(pass, first_row),
                                    pass->activations->factors};
    struct loss_product_args fused = {
        .shape = {loss->row_count, head->rows, head->columns},
        .input = scale.matrix,
        .weight = head->working,
        .targets = loss->targets,
        .weights = loss->weights,
        .losses = loss->losses,
        .terms = loss->logits,
        .factors = pass->activations->factors,
    };
    TRY(compute->fused_product->loss_product(compute->stream, &fused, error));
    if (loss->weights == NULL) {
        return STATUS_OK;
    }
    TRY(compute->fused_product->scale_rows(compute->stream, &scale, error));
    TRY(head_backward(pass, first_row, loss->row_count, error));
    return compute->fused_product->scale_rows(compute->stream, &scale, error);
}

enum status pass_loss(const struct pass *pass, bool trains, struct error *error)
{
    const struct batch *batch = pass->batch;
    const struct parameter *head = pass->decoder->head;
    size_t chunk_rows = pass->activations->chunk_rows;
    for (size_t first = 0; first < batch->supervised_row_count; first += chunk_rows) {
        size_t left = batch->supervised_row_count - first;
        struct cross_entropy_args loss = {
            .type = pass->compute->type,
            .row_count = least_of(left, chunk_rows),
            .width = head->rows,
            .logits = pass->activations->logits,
            .targets = batch->device.targets + first,
            .weights = trains ? batch->device.weights + first : NULL,
            .losses = batch->device.losses + first,
        };
        struct fused_product_shape shape = {loss.row_count, head->rows, head->columns};
        TRY(compute_fuses_product(pass->compute, FUSED_CROSS_ENTROPY, &shape)
                ? loss_by_terms(pass, first, &loss, error)
                : loss_by_logits(pass, first, &loss, error));
    }
    return STATUS_OK;
}

enum status pass_backward(const struct pass *pass, struct error *error)
{
    const struct block_scratch *scratch = &pass->activations->scratch;
    struct block_pass own = block_pass_of(pass);
    TRY(gather_rows(pass, scratch->input_gradient, scratch->branch, pass->batch->device.places,
                    pass->batch->row_count, error));
    TRY(norm_backward(pass->decoder->final_norm, &own, &pass->activations->final_norm, true,
                      error));
    for (size_t layer = pass->decoder->config->layer_count; layer > 0; layer--) {
        TRY(run_block(pass, layer - 1, true, error));
    }
    return STATUS_OK;
}

enum status pass_embed_backward(const struct pass *pass, struct error *error)
{
    const struct parameter *embedding = pass->decoder->embedding;
    struct scatter_args args = {
        .target = embedding->gradient,
        .source = pass->activations->scratch.stream_gradient,
        .rows = pass->batch->device.ids,
        .order = pass->batch->device.order,
        .row_count = pass->batch->order_count,
        .width = embedding->columns,
    };
    if (!embedding->is_trainable || args.row_count == 0) {
        return STATUS_OK;
    }
    return pass->compute->tensor->scatter(pass->compute->stream, &args, error);
}

enum status pass_run(const struct pass *pass, bool trains, struct error *error)
{
    TRY(pass_embed(pass, error));
    TRY(pass_forward(pass, error));
    TRY(pass_loss(pass, trains, error));
    if (!trains) {
        return STATUS_OK;
    }
    TRY(pass_backward(pass, error));
    return pass_embed_backward(pass, error);
}
