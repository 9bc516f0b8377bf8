/* The plain compositions of the sublayer family. A LayerNorm by itself, and a ReLU by itself, are
 * the fused kernels with no branch and no dropout. */
#include "model/plain.h"

/* With no probability there is no such step. */
static enum status drop(struct stream *stream, struct dropout dropout, enum element_type type,
                        void *elements, size_t count, struct error *error)
{
    struct dropout_args args = {type, count, dropout, elements, elements};
    if (dropout.probability == 0) {
        return STATUS_OK;
    }
    return stream->device->backend->elementary->dropout(stream, &args, error);
}

static enum status scale(struct stream *stream, float *elements, size_t count, float factor,
                         struct error *error)
{
    struct convert_args args = {.target_type = ELEMENT_FP32,
                                .source = elements,
                                .source_type = ELEMENT_FP32,
                                .count = count,
                                .scale = factor};
    args.target = elements;
    return stream->device->backend->tensor->convert(stream, &args, error);
}

static enum status add_positions(struct stream *stream, const struct embed_forward_args *args,
                                 struct error *error)
{
    size_t width = args->width;
    struct band band;
    TRY(band_plan(stream, args->row_count, width * sizeof(float), &band, error));
    while (band_next(&band)) {
        float *rows = args->stream + band.first_row * width;
        struct gather_args positions = {
            .target = band.scratch,
            .target_type = ELEMENT_FP32,
            .source = args->position_table,
            .source_type = ELEMENT_FP32,
            .rows = args->positions + band.first_row,
            .row_count = band.row_count,
            .width = width,
        };
        struct addition addition = {band.row_count, width, rows, rows, band.scratch, ELEMENT_FP32};
        TRY(stream->device->backend->tensor->gather(stream, &positions, error));
        TRY(plain_add(stream, addition, error));
    }
    return STATUS_OK;
}

/* Gather, scale, gather the positions and add them, dropout, cast. */
enum status plain_embed_forward(struct stream *stream, const struct embed_forward_args *args,
                                struct error *error)
{
    size_t count = args->row_count * args->width;
    struct gather_args tokens = {args->stream, ELEMENT_FP32,    args->table, args->table_type,
                                 args->ids,    args->row_count, args->width};
    TRY(stream->device->backend->tensor->gather(stream, &tokens, error));
    TRY(scale(stream, args->stream, count, args->scale, error));
    TRY(add_positions(stream, args, error));
    TRY(drop(stream, args->dropout, ELEMENT_FP32, args->stream, count, error));
    return plain_cast(stream, args->output, args->type, args->stream, count, error);
}

enum status plain_embed_backward(struct stream *stream, const struct embed_backward_args *args,
                                 struct error *error)
{
    size_t count = args->row_count * args->width;
    float *gradient = args->stream_gradient;
    struct addition addition = {args->row_count, args->width,           gradient,
                                gradient,        args->output_gradient, args->type};
    TRY(plain_add(stream, addition, error));
    TRY(drop(stream, args->dropout, ELEMENT_FP32, gradient, count, error));
    return scale(stream, gradient, count, args->scale, error);
}

/* Dropout, add, normalise. The output holds the dropped branch meanwhile. */
enum status plain_layer_norm_forward(struct stream *stream,
                                     const struct layer_norm_forward_args *args,
                                     struct error *error)
{
    const struct backend *backend = stream->device->backend;
    struct dropout_args dropout = {args->type, args->row_count * args->width, args->dropout,
                                   args->output, args->branch};
    struct addition addition = {args->row_count, args->width,  args->stream,
                                args->stream,    args->branch, args->type};
    struct layer_norm_forward_args norm = *args;
    norm.branch = NULL;
    norm.dropout = (struct dropout){0};
    if (args->branch != NULL && args->dropout.probability > 0) {
        TRY(backend->elementary->dropout(stream, &dropout, error));
        addition.addend = dropout.target;
    }
    if (args->branch != NULL) {
        TRY(plain_add(stream, addition, error));
    }
    return backend->sublayer->layer_norm_forward(stream, &norm, error);
}

/* Add the two gradients that arrive, the norm's gradient, dropout, and the sum of what that keeps.
 */
enum status plain_layer_norm_backward(struct stream *stream,
                                      const struct layer_norm_backward_args *args,
                                      struct error *error)
{
    struct addition addition = {args->row_count,       args->width,           args->stream_gradient,
                                args->stream_gradient, args->output_gradient, args->type};
    struct layer_norm_backward_args norm = *args;
    norm.dropout = (struct dropout){0};
    if (!args->is_first && args->output_gradient != NULL) {
        TRY(plain_add(stream, addition, error));
        norm.output_gradient = NULL;
    }
    TRY(stream->device->backend->sublayer->layer_norm_backward(stream, &norm, error));
    if (args->dropout.probability == 0) {
        return STATUS_OK;
    }
    const struct tensor_ops *tensor = stream->device->backend->tensor;
    struct clear_args clear = {args->branch_parts, args->part_count * args->width * sizeof(float)};
    struct bias_args sum = {args->type, args->branch_gradient, args->branch_parts, args->row_count,
                            args->width};
    TRY(drop(stream, args->dropout, args->type, args->branch_gradient,
             args->row_count * args->width, error));
    TRY(tensor->clear(stream, &clear, error));
    return tensor->sum_rows(stream, &sum, error);
}

/* ReLU, then dropout. */
enum status plain_relu_forward(struct stream *stream, const struct relu_args *args,
                               struct error *error)
{
    struct relu_args relu = *args;
    relu.dropout = (struct dropout){0};
    TRY(stream->device->backend->sublayer->relu_forward(stream, &relu, error));
    return drop(stream, args->dropout, args->type, args->activations, args->row_count * args->width,
                error);
}

enum status plain_relu_backward(struct stream *stream, const struct relu_args *args,
                                struct error *error)
{
    struct relu_args relu = *args;
    relu.dropout = (struct dropout){0};
    TRY(drop(stream, args->dropout, args->type, args->gradient, args->row_count * args->width,
             error));
    return stream->device->backend->sublayer->relu_backward(stream, &relu, error);
}
