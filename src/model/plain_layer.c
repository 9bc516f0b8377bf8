/* The plain compositions of the layer family. A norm by itself, and a rotation by itself, are the
 * fused kernels with all else left out of their arguments. */
#include "model/plain.h"

/* Add, then normalise. */
enum status plain_norm_forward(struct stream *stream, const struct norm_forward_args *args,
                               struct error *error)
{
    const struct layer_ops *layer = stream->device->backend->layer;
    size_t width = args->width;
    if (args->branch == NULL) {
        return layer->norm_forward(stream, args, error);
    }
    struct band band;
    TRY(band_plan(stream, args->row_count, width * sizeof(float), &band, error));
    while (band_next(&band)) {
        struct addition addition = {
            .row_count = band.row_count,
            .width = width,
            .sum = args->sum != NULL ? args->sum + band.first_row * width : band.scratch,
            .floats = args->residual + band.first_row * width,
            .addend = band_of(&band, args->branch, width, args->type),
            .addend_type = args->type,
        };
        struct norm_forward_args norm = {
            .type = args->type,
            .row_count = band.row_count,
            .width = width,
            .epsilon = args->epsilon,
            .weight = args->weight,
            .residual = addition.sum,
            .normalised = band_of(&band, args->normalised, width, args->type),
            .scales = band_of(&band, args->scales, 1, ELEMENT_FP32),
            .output = band_of(&band, args->output, width, args->type),
        };
        TRY(plain_add(stream, addition, error));
        TRY(layer->norm_forward(stream, &norm, error));
    }
    return STATUS_OK;
}

static enum status add_norm_gradient(struct stream *stream, const struct norm_backward_args *args,
                                     struct error *error)
{
    size_t width = args->width;
    struct band band;
    TRY(band_plan(stream, args->row_count, width * sizeof(float), &band, error));
    while (band_next(&band)) {
        float *total = args->residual_gradient + band.first_row * width;
        struct norm_backward_args norm = {
            .type = args->type,
            .row_count = band.row_count,
            .width = width,
            .weight = args->weight,
            .normalised = band_of(&band, args->normalised, width, args->type),
            .scales = args->scales + band.first_row,
            .output_gradient = band_of(&band, args->output_gradient, width, args->type),
            .residual_gradient = args->is_first ? total : band.scratch,
            .is_first = true,
            .weight_gradient = args->weight_gradient,
        };
        struct addition addition = {band.row_count, width,        total,
                                    total,          band.scratch, ELEMENT_FP32};
        TRY(stream->device->backend->layer->norm_backward(stream, &norm, error));
        if (!args->is_first) {
            TRY(plain_add(stream, addition, error));
        }
    }
    return STATUS_OK;
}

/* The norm's gradient, add, cast, and rebuild the output. */
enum status plain_norm_backward(struct stream *stream, const struct norm_backward_args *args,
                                struct error *error)
{
    struct pointwise_args rebuild = {
        .function = POINTWISE_MULTIPLY,
        .row_count = args->row_count,
        .width = args->width,
        .type = args->type,
        .right_type = ELEMENT_FP32,
        .target = {args->output, args->width},
        .left = {(void *)args->normalised, args->width},
        .right = {(void *)args->weight, 0},
    };
    TRY(add_norm_gradient(stream, args, error));
    if (args->branch_gradient != NULL) {
        TRY(plain_cast(stream, args->branch_gradient, args->type, args->residual_gradient,
                       args->row_count * args->width, error));
    }
    if (args->output == NULL) {
        return STATUS_OK;
    }
    return stream->device->backend->elementary->pointwise(stream, &rebuild, error);
}

static struct rotary_shape rotation_of(struct rotary_shape shape)
{
    shape.query_weight = NULL;
    shape.key_weight = NULL;
    return shape;
}

/* The heads' norm by itself is the fused kernel with every row at an angle of zero. */
static enum status plan_head_norm(struct stream *stream, struct rotary_shape *shape,
                                  struct band *band, struct error *error)
{
    const struct tensor_ops *tensor = stream->device->backend->tensor;
    TRY(band_plan(stream, shape->row_count, sizeof *shape->positions, band, error));
    size_t row_count = shape->row_count < band->most_rows ? shape->row_count : band->most_rows;
    struct clear_args zeros = {band->spare,
                               BAND_SPARE_BYTES + row_count * sizeof *shape->positions};
    struct initialise_args cosines = {band->spare, ELEMENT_FP32, shape->head_size / 2, .mean = 1};
    shape->angles = band->spare;
    shape->positions = band->scratch;
    TRY(tensor->clear(stream, &zeros, error));
    return tensor->initialise(stream, &cosines, error);
}

/* Normalise each head, then rotate. */
enum status plain_rotary_forward(struct stream *stream, const struct rotary_forward_args *args,
                                 struct error *error)
{
    const struct layer_ops *layer = stream->device->backend->layer;
    if (args->shape.query_weight == NULL) {
        return layer->rotary_forward(stream, args, error);
    }
    struct rotary_forward_args norm = *args;
    struct band band;
    TRY(plan_head_norm(stream, &norm.shape, &band, error));
    while (band_next(&band)) {
        norm.shape.row_count = band.row_count;
        norm.input = band_of(&band, args->input, args->input_stride, args->shape.type);
        norm.output = band_of(&band, args->output, args->output_stride, args->shape.type);
        TRY(layer->rotary_forward(stream, &norm, error));
    }
    struct rotary_forward_args rotation = {rotation_of(args->shape), args->output,
                                           args->output_stride, args->output, args->output_stride};
    return layer->rotary_forward(stream, &rotation, error);
}

enum status plain_rotary_backward(struct stream *stream, const struct rotary_backward_args *args,
                                  struct error *error)
{
    const struct layer_ops *layer = stream->device->backend->layer;
    struct rotary_backward_args rotation = {
        .shape = rotation_of(args->shape), .gradient = args->gradient, .stride = args->stride};
    TRY(layer->rotary_backward(stream, &rotation, error));
    if (args->shape.query_weight == NULL) {
        return STATUS_OK;
    }
    struct rotary_backward_args norm = *args;
    struct band band;
    TRY(plan_head_norm(stream, &norm.shape, &band, error));
    while (band_next(&band)) {
        norm.shape.row_count = band.row_count;
        norm.input = band_of(&band, args->input, args->stride, args->shape.type);
        norm.gradient = band_of(&band, args->gradient, args->stride, args->shape.type);
        TRY(layer->rotary_backward(stream, &norm, error));
    }
    return STATUS_OK;
}

/* Matrices of one type and size. */
struct gating {
    struct stream *stream;
    enum element_type type;
    size_t row_count;
    size_t width;
};

static enum status apply(const struct gating *gating, struct strided target,
                         enum pointwise_function function, struct strided left,
                         struct strided right, struct error *error)
{
    struct pointwise_args args = {
        function, gating->row_count, gating->width, gating->type, gating->type, target, left,
        right};
    return gating->stream->device->backend->elementary->pointwise(gating->stream, &args, error);
}

static struct strided values_beside(const struct gating *gating, struct strided gates)
{
    return (struct strided){
        arena_within(gates.elements, gating->width * element_size(gating->type)), gates.stride};
}

/* SiLU, then multiply. */
enum status plain_swiglu_forward(struct stream *stream, const struct swiglu_forward_args *args,
                                 struct error *error)
{
    struct gating gating = {stream, args->type, args->row_count, args->width};
    struct strided gates = {(void *)args->input, 2 * args->width};
    struct strided output = {args->output, args->width};
    TRY(apply(&gating, output, POINTWISE_SILU, gates, gates, error));
    return apply(&gating, output, POINTWISE_MULTIPLY, output, values_beside(&gating, gates), error);
}

/* The gradients of the product and of SiLU, and the forward pass again. The values' gradient and
 * the output each replace what the other is made from, so one of them is copied into place. */
enum status plain_swiglu_backward(struct stream *stream, const struct swiglu_backward_args *args,
                                  struct error *error)
{
    size_t width = args->width;
    size_t row_bytes = width * element_size(args->type);
    struct band band;
    TRY(band_plan(stream, args->row_count, 2 * row_bytes, &band, error));
    while (band_next(&band)) {
        struct gating gating = {stream, args->type, band.row_count, width};
        struct strided gates = {band_of(&band, args->input, 2 * width, args->type), 2 * width};
        struct strided values = values_beside(&gating, gates);
        struct strided incoming = {band_of(&band, args->output_gradient, width, args->type), width};
        struct strided silu = {band.scratch, width};
        struct strided product = {arena_within(band.scratch, band.row_count * row_bytes), width};
        struct copy_args rebuilt = {incoming.elements, product.elements,
                                    band.row_count * row_bytes};
        TRY(apply(&gating, silu, POINTWISE_SILU, gates, gates, error));
        TRY(apply(&gating, product, POINTWISE_MULTIPLY, incoming, values, error));
        TRY(apply(&gating, gates, POINTWISE_SILU_GRADIENT, gates, product, error));
        TRY(apply(&gating, product, POINTWISE_MULTIPLY, silu, values, error));
        TRY(apply(&gating, values, POINTWISE_MULTIPLY, incoming, silu, error));
        TRY(stream->device->backend->runtime->copy(stream, &rebuilt, error));
    }
    return STATUS_OK;
}

/* Log-softmax in fp32, the losses, and the gradient. */
enum status plain_cross_entropy(struct stream *stream, const struct cross_entropy_args *args,
                                struct error *error)
{
    const struct elementary_ops *elementary = stream->device->backend->elementary;
    struct band band;
    TRY(band_plan(stream, args->row_count, args->width * sizeof(float), &band, error));
    while (band_next(&band)) {
        void *logits = band_of(&band, args->logits, args->width, args->type);
        struct log_softmax_args softmax = {args->type, band.row_count, args->width, logits,
                                           band.scratch};
        struct log_loss_args loss = {
            .type = args->type,
            .row_count = band.row_count,
            .width = args->width,
            .log_probabilities = softmax.log_probabilities,
            .targets = args->targets + band.first_row,
            .smoothing = args->smoothing,
            .losses = args->losses + band.first_row,
            .smoothed_losses = band_of(&band, args->smoothed_losses, 1, ELEMENT_FP32),
            .weights = band_of(&band, args->weights, 1, ELEMENT_FP32),
            .gradient = logits,
        };
        TRY(elementary->log_softmax(stream, &softmax, error));
        TRY(elementary->log_loss(stream, &loss, error));
        if (args->weights != NULL) {
            TRY(elementary->log_loss_gradient(stream, &loss, error));
        }
    }
    return STATUS_OK;
}
