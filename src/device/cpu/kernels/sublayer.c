/* Threads share a matrix by rows, as in layer.c. */
#include "device/cpu/kernels/mask.h"
#include "device/cpu/kernels/row.h"
#include "device/cpu/kernels/softmax.h"

static void embed_forward_row(const struct embed_forward_args *args, struct mask mask, size_t row)
{
    size_t width = args->width;
    struct row token = row_at(args->table, args->table_type, (size_t)args->ids[row] * width, width);
    struct row position =
        row_of_floats(args->position_table + (size_t)args->positions[row] * width, width);
    struct row residual = row_of_floats(args->stream + row * width, width);
    struct row output = row_at(args->output, args->type, row * width, width);
    for (size_t column = 0; column < width; column += LANES) {
        vector sum = args->scale * row_load(token, column) + row_load(position, column);
        sum *= mask_factors(mask, row * width + column);
        row_store(residual, column, sum);
        row_store(output, column, sum);
    }
}

static enum status embed_forward(struct stream *stream, const struct embed_forward_args *args,
                                 struct error *error)
{
    (void)error;
    struct mask mask = mask_of(&args->dropout);
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        embed_forward_row(args, mask, row);
    }
    return STATUS_OK;
}

static void embed_backward_row(const struct embed_backward_args *args, struct mask mask, size_t row)
{
    size_t width = args->width;
    struct row residual = row_of_floats(args->stream_gradient + row * width, width);
    struct row incoming = row_at(args->output_gradient, args->type, row * width, width);
    for (size_t column = 0; column < width; column += LANES) {
        vector sum = row_load(residual, column) + row_load(incoming, column);
        row_store(residual, column, sum * mask_factors(mask, row * width + column) * args->scale);
    }
}

static enum status embed_backward(struct stream *stream, const struct embed_backward_args *args,
                                  struct error *error)
{
    (void)error;
    struct mask mask = mask_of(&args->dropout);
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        embed_backward_row(args, mask, row);
    }
    return STATUS_OK;
}

/* From the differences, since the mean of the squares would lose a small spread. */
static float variance_about(struct row values, float mean)
{
    vector squares = vector_of(0);
    for (size_t column = 0; column < values.width; column += LANES) {
        vector difference = row_load_or(values, column, mean) - mean;
        squares = vector_multiply_add(difference, difference, squares);
    }
    return vector_sum(squares) / (float)values.width;
}

static void layer_norm_forward_row(const struct layer_norm_forward_args *args, struct mask mask,
                                   size_t row)
{
    size_t width = args->width;
    struct row weight = row_of_floats(args->weight, width);
    struct row bias = row_of_floats(args->bias, width);
    struct row residual = row_of_floats(args->stream + row * width, width);
    struct row branch = row_if_present(args->branch, args->type, row * width, width);
    struct row normalised = row_if_present(args->normalised, args->type, row * width, width);
    struct row output = row_at(args->output, args->type, row * width, width);
    vector total = vector_of(0);
    for (size_t column = 0; column < width; column += LANES) {
        vector sum = row_load(residual, column);
        if (branch.elements != NULL) {
            sum += row_load(branch, column) * mask_factors(mask, row * width + column);
            row_store(residual, column, sum);
        }
        total += sum;
    }
    float mean = vector_sum(total) / (float)width;
    float scale = 1 / sqrtf(variance_about(residual, mean) + args->epsilon);
    for (size_t column = 0; column < width; column += LANES) {
        vector value = (row_load(residual, column) - mean) * scale;
        vector result =
            vector_multiply_add(value, row_load(weight, column), row_load(bias, column));
        row_store_if_present(normalised, column, value);
        row_store(residual, column, result);
        row_store(output, column, result);
    }
    if (args->scales != NULL) {
        args->scales[row] = scale;
    }
}

static enum status layer_norm_forward(struct stream *stream,
                                      const struct layer_norm_forward_args *args,
                                      struct error *error)
{
    (void)error;
    struct mask mask = mask_of(&args->dropout);
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        layer_norm_forward_row(args, mask, row);
    }
    return STATUS_OK;
}

/* Rows go to the parts in equal runs, so the bits are the same for any number of threads. */
static size_t first_row_of(size_t part, size_t part_count, size_t row_count)
{
    return part * row_count / part_count;
}

static struct row part_of(float *parts, size_t part, size_t width)
{
    return row_of_floats(parts + part * width, width);
}

static void layer_norm_backward_row(const struct layer_norm_backward_args *args, struct mask mask,
                                    size_t row, size_t part)
{
    size_t width = args->width;
    struct row weight = row_of_floats(args->weight, width);
    struct row incoming = row_if_present(args->output_gradient, args->type, row * width, width);
    struct row normalised = row_at(args->normalised, args->type, row * width, width);
    struct row residual = row_of_floats(args->stream_gradient + row * width, width);
    struct row branch = row_at(args->branch_gradient, args->type, row * width, width);
    vector total = vector_of(0);
    vector products = vector_of(0);
    for (size_t column = 0; column < width; column += LANES) {
        vector arriving = args->is_first ? vector_of(0) : row_load(residual, column);
        if (incoming.elements != NULL) {
            arriving += row_load(incoming, column);
        }
        vector value = row_load(normalised, column);
        row_accumulate(part_of(args->weight_parts, part, width), column, arriving * value);
        row_accumulate(part_of(args->bias_parts, part, width), column, arriving);
        vector gradient = arriving * row_load(weight, column);
        row_store(residual, column, gradient);
        total += gradient;
        products = vector_multiply_add(gradient, value, products);
    }
    float mean = vector_sum(total) / (float)width;
    float overlap = vector_sum(products) / (float)width;
    float scale = args->scales[row];
    for (size_t column = 0; column < width; column += LANES) {
        vector centred = row_load(residual, column) - mean;
        vector gradient = scale * (centred - overlap * row_load(normalised, column));
        row_store(residual, column, gradient);
        vector kept = gradient * mask_factors(mask, row * width + column);
        row_store(branch, column, kept);
        row_accumulate(part_of(args->branch_parts, part, width), column, kept);
    }
}

static enum status layer_norm_backward(struct stream *stream,
                                       const struct layer_norm_backward_args *args,
                                       struct error *error)
{
    (void)error;
    size_t width = args->width;
    struct mask mask = mask_of(&args->dropout);
#pragma omp parallel for num_threads(threads_for(stream, args->row_count *width))
    for (size_t part = 0; part < args->part_count; part++) {
        size_t end = first_row_of(part + 1, args->part_count, args->row_count);
        row_clear(part_of(args->weight_parts, part, width));
        row_clear(part_of(args->bias_parts, part, width));
        row_clear(part_of(args->branch_parts, part, width));
        for (size_t row = first_row_of(part, args->part_count, args->row_count); row < end; row++) {
            layer_norm_backward_row(args, mask, row, part);
        }
    }
    return STATUS_OK;
}

static enum status relu_forward(struct stream *stream, const struct relu_args *args,
                                struct error *error)
{
    (void)error;
    size_t width = args->width;
    struct mask mask = mask_of(&args->dropout);
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        struct row values = row_at(args->activations, args->type, row * width, width);
        for (size_t column = 0; column < width; column += LANES) {
            vector positive = vector_max(vector_of(0), row_load(values, column));
            row_store(values, column, positive * mask_factors(mask, row * width + column));
        }
    }
    return STATUS_OK;
}

static void relu_backward_row(const struct relu_args *args, size_t row, struct row sums)
{
    size_t width = args->width;
    float factor = 1 / (1 - args->dropout.probability);
    struct row values = row_at(args->activations, args->type, row * width, width);
    struct row gradients = row_at(args->gradient, args->type, row * width, width);
    for (size_t column = 0; column < width; column += LANES) {
        vector_mask is_closed = row_load(values, column) == 0;
        vector passed =
            vector_select(is_closed, vector_of(0), factor * row_load(gradients, column));
        row_store(gradients, column, passed);
        row_accumulate(sums, column, passed);
    }
}

static enum status relu_backward(struct stream *stream, const struct relu_args *args,
                                 struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t part = 0; part < args->part_count; part++) {
        size_t end = first_row_of(part + 1, args->part_count, args->row_count);
        struct row sums = part_of(args->parts, part, args->width);
        row_clear(sums);
        for (size_t row = first_row_of(part, args->part_count, args->row_count); row < end; row++) {
            relu_backward_row(args, row, sums);
        }
    }
    return STATUS_OK;
}

static enum status sum_columns(struct stream *stream, const struct sum_columns_args *args,
                               struct error *error)
{
    for (size_t index = 0; index < args->count; index++) {
        const struct bias_args *item = &args->items[index];
        if (!args->accumulates) {
            row_clear(row_of_floats(item->vector, item->width));
        }
        TRY(stream->device->backend->tensor->sum_rows(stream, item, error));
    }
    return STATUS_OK;
}

/* The normal distribution function, and its density. */
struct normal {
    vector below;
    vector density;
};

/* By formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8. */
ALWAYS_INLINE struct normal normal_at(vector x)
{
    static const float factors[] = {1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F,
                                    0.319381530F};
    vector density = vector_exp(-0.5F * x * x) * (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
    vector ratio = 1 / (1 + 0.2316419F * vector_select(x < 0, -x, x));
    vector series = vector_of(0);
    for (size_t index = 0; index < sizeof factors / sizeof *factors; index++) {
        series = (series + factors[index]) * ratio;
    }
    vector tail = density * series;
    return (struct normal){vector_select(x < 0, tail, 1 - tail), density};
}

static enum status gelu_forward(struct stream *stream, const struct gelu_args *args,
                                struct error *error)
{
    (void)error;
    size_t width = args->width;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        struct row input = row_at(args->input, args->type, row * width, width);
        struct row output = row_at(args->output, args->type, row * width, width);
        for (size_t column = 0; column < width; column += LANES) {
            vector x = row_load(input, column);
            row_store(output, column, x * normal_at(x).below);
        }
    }
    return STATUS_OK;
}

static enum status gelu_backward(struct stream *stream, const struct gelu_args *args,
                                 struct error *error)
{
    (void)error;
    size_t width = args->width;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        struct row input = row_at(args->input, args->type, row * width, width);
        struct row gradient = row_at(args->output, args->type, row * width, width);
        for (size_t column = 0; column < width; column += LANES) {
            vector x = row_load(input, column);
            struct normal normal = normal_at(x);
            vector slope = vector_multiply_add(x, normal.density, normal.below);
            row_store(gradient, column, slope * row_load(gradient, column));
        }
    }
    return STATUS_OK;
}

static void best_logits_row(const struct best_logits_args *args, size_t row)
{
    struct row logits = row_at(args->logits, args->type, row * args->width, args->width);
    float *results = args->log_probabilities + row * (args->count + 1);
    rank_logits(logits, (struct ranking){args->count, 0, results, args->ids + row * args->count});
    results[args->count] = without_nans(vector_of(row_get(logits, (size_t)args->extra_id)))[0];
    float largest = results[0];
    double log_sum = largest + log(sum_exponentials(logits, largest, true));
    for (size_t place = 0; place <= args->count; place++) {
        if (results[place] > -INFINITY) {
            results[place] = (float)(results[place] - log_sum);
        }
    }
}

static enum status best_logits(struct stream *stream, const struct best_logits_args *args,
                               struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        best_logits_row(args, row);
    }
    return STATUS_OK;
}

const struct sublayer_ops VARIANT(cpu_sublayer_ops) = {
    .embed_forward = embed_forward,
    .embed_backward = embed_backward,
    .layer_norm_forward = layer_norm_forward,
    .layer_norm_backward = layer_norm_backward,
    .relu_forward = relu_forward,
    .relu_backward = relu_backward,
    .sum_columns = sum_columns,
    .gelu_forward = gelu_forward,
    .gelu_backward = gelu_backward,
    .best_logits = best_logits,
};
