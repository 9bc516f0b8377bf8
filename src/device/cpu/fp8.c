/* Each operation makes its values twice: to find the scale, and to write the codes. */
#include "device/cpu/fp8.h"

#include "device/cpu/convert.h"

/* The values of an operation's matrix. */
struct source {
    size_t row_count;
    size_t width;
    float (*value_at)(const void *args, size_t row, size_t column);
    const void *args;
};

/* Infinite if any value is not finite. */
static float find_largest(const struct stream *stream, const struct source *source)
{
    float largest = 0;
#pragma omp parallel for reduction(max : largest) num_threads(stream->device->facts.thread_count)
    for (size_t row = 0; row < source->row_count; row++) {
        for (size_t column = 0; column < source->width; column++) {
            float magnitude = fabsf(source->value_at(source->args, row, column));
            largest = isnan(magnitude) ? INFINITY : fmaxf(largest, magnitude);
        }
    }
    return largest;
}

static void write_codes(const struct stream *stream, const struct source *source,
                        const struct fp8_matrix *target)
{
    uint8_t *by_rows = target->by_rows;
    uint8_t *by_columns = target->by_columns;
#pragma omp parallel for num_threads(stream->device->facts.thread_count)
    for (size_t row = 0; row < source->row_count; row++) {
        for (size_t column = 0; column < source->width; column++) {
            uint8_t code = 0;
            element_store(&code, target->type, 0,
                          source->value_at(source->args, row, column) / *target->scale);
            if (by_rows != NULL) {
                by_rows[row * source->width + column] = code;
            }
            if (by_columns != NULL) {
                by_columns[column * source->row_count + row] = code;
            }
        }
    }
}

static enum status write_matrix(const struct stream *stream, struct source source,
                                const struct fp8_matrix *target)
{
    *target->scale = fp8_scale_for(find_largest(stream, &source), target->type);
    write_codes(stream, &source, target);
    return STATUS_OK;
}

static float stored_at(const void *args, size_t row, size_t column)
{
    const struct fp8_cast_args *cast = args;
    return bf16_at(cast->source, row * cast->width + column);
}

static enum status cast(struct stream *stream, const struct fp8_cast_args *args,
                        struct error *error)
{
    (void)error;
    return write_matrix(stream, (struct source){args->row_count, args->width, stored_at, args},
                        &args->target);
}

static float weighted_at(const void *args, size_t row, size_t column)
{
    const struct norm_forward_args *norm = args;
    return bf16_at(norm->normalised, row * norm->width + column) * norm->weight[column];
}

static enum status norm_forward(struct stream *stream, const struct fp8_norm_forward_args *args,
                                struct error *error)
{
    const struct norm_forward_args *norm = &args->norm;
    TRY(stream->device->backend->layer->norm_forward(stream, norm, error));
    return write_matrix(stream, (struct source){norm->row_count, norm->width, weighted_at, norm},
                        &args->output);
}

static float residual_gradient_at(const void *args, size_t row, size_t column)
{
    const struct norm_backward_args *norm = args;
    return norm->residual_gradient[row * norm->width + column];
}

static enum status norm_backward(struct stream *stream, const struct fp8_norm_backward_args *args,
                                 struct error *error)
{
    const struct norm_backward_args *norm = &args->norm;
    TRY(stream->device->backend->layer->norm_backward(stream, norm, error));
    return write_matrix(stream,
                        (struct source){norm->row_count, norm->width, residual_gradient_at, norm},
                        &args->branch_gradient);
}

struct gated {
    float sigmoid;
    float activation;
    float value;
};

static struct gated gated_at(const void *input, size_t width, size_t row, size_t column)
{
    size_t index = 2 * row * width + column;
    float gate = bf16_at(input, index);
    float sigmoid = 1 / (1 + expf(-gate));
    return (struct gated){sigmoid, gate * sigmoid, bf16_at(input, index + width)};
}

static float swiglu_at(const void *args, size_t row, size_t column)
{
    const struct fp8_swiglu_forward_args *swiglu = args;
    struct gated gated = gated_at(swiglu->input, swiglu->width, row, column);
    return gated.activation * gated.value;
}

static enum status swiglu_forward(struct stream *stream, const struct fp8_swiglu_forward_args *args,
                                  struct error *error)
{
    (void)error;
    return write_matrix(stream, (struct source){args->row_count, args->width, swiglu_at, args},
                        &args->output);
}

static float swiglu_gradient_at(const void *args, size_t row, size_t column)
{
    const struct fp8_swiglu_backward_args *swiglu = args;
    bool is_gate = column < swiglu->width;
    size_t own = is_gate ? column : column - swiglu->width;
    struct gated gated = gated_at(swiglu->input, swiglu->width, row, own);
    float slope = gated.sigmoid + gated.activation * (1 - gated.sigmoid);
    return bf16_at(swiglu->output_gradient, row * swiglu->width + own) *
           (is_gate ? gated.value * slope : gated.activation);
}

static enum status swiglu_backward(struct stream *stream,
                                   const struct fp8_swiglu_backward_args *args, struct error *error)
{
    (void)error;
    struct fp8_swiglu_forward_args forward = {args->row_count, args->width, args->input,
                                              args->output};
    write_codes(stream, &(struct source){args->row_count, args->width, swiglu_at, &forward},
                &args->output);
    return write_matrix(stream,
                        (struct source){args->row_count, 2 * args->width, swiglu_gradient_at, args},
                        &args->input_gradient);
}

const struct fp8_ops cpu_fp8_ops = {cast, norm_forward, norm_backward, swiglu_forward,
                                    swiglu_backward};
