/* Threads share a matrix by rows, and a run of elements by blocks. */
#include "device/cpu/kernels/mask.h"
#include "device/cpu/kernels/softmax.h"

enum {
    BLOCK_ELEMENTS = 4096,
};

ALWAYS_INLINE vector apply(enum pointwise_function function, vector left, vector right)
{
    if (function == POINTWISE_ADD) {
        return left + right;
    }
    if (function == POINTWISE_MULTIPLY) {
        return left * right;
    }
    vector opening = vector_sigmoid(left);
    vector silu = left * opening;
    return function == POINTWISE_SILU ? silu : right * (opening + silu * (1 - opening));
}

static void pointwise_row(const struct pointwise_args *args, size_t row)
{
    size_t width = args->width;
    enum pointwise_function function = args->function;
    struct row target = row_at(args->target.elements, args->type, row * args->target.stride, width);
    struct row left = row_at(args->left.elements, args->type, row * args->left.stride, width);
    struct row right = left;
    if (function != POINTWISE_SILU) {
        right = row_at(args->right.elements, args->right_type, row * args->right.stride, width);
    }
    for (size_t column = 0; column < width; column += LANES) {
        row_store(target, column, apply(function, row_load(left, column), row_load(right, column)));
    }
}

static enum status pointwise(struct stream *stream, const struct pointwise_args *args,
                             struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        pointwise_row(args, row);
    }
    return STATUS_OK;
}

static enum status dropout(struct stream *stream, const struct dropout_args *args,
                           struct error *error)
{
    (void)error;
    struct mask mask = mask_of(&args->dropout);
#pragma omp parallel for num_threads(threads_for(stream, args->count))
    for (size_t start = 0; start < args->count; start += BLOCK_ELEMENTS) {
        size_t width = least_of(BLOCK_ELEMENTS, args->count - start);
        struct row source = row_at(args->source, args->type, start, width);
        struct row target = row_at(args->target, args->type, start, width);
        for (size_t column = 0; column < width; column += LANES) {
            row_store(target, column,
                      row_load(source, column) * mask_factors(mask, start + column));
        }
    }
    return STATUS_OK;
}

static enum status log_softmax(struct stream *stream, const struct log_softmax_args *args,
                               struct error *error)
{
    (void)error;
    size_t width = args->width;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        struct row logits = row_at(args->logits, args->type, row * width, width);
        struct row output = row_of_floats(args->log_probabilities + row * width, width);
        float largest = largest_logit(logits);
        float log_sum = (float)log(sum_exponentials(logits, largest, false));
        for (size_t column = 0; column < width; column += LANES) {
            row_store(output, column, (row_load(logits, column) - largest) - log_sum);
        }
    }
    return STATUS_OK;
}

static double mean_of(struct row values)
{
    double total = 0;
    for (size_t start = 0; start < values.width; start += SHORT_RUN) {
        size_t end = least_of(start + SHORT_RUN, values.width);
        vector sum = vector_of(0);
        for (size_t column = start; column < end; column += LANES) {
            sum += row_load(values, column);
        }
        total += vector_sum(sum);
    }
    return total / (double)values.width;
}

static void log_loss_row(const struct log_loss_args *args, size_t row)
{
    struct row values = row_of_floats(args->log_probabilities + row * args->width, args->width);
    int32_t target = args->targets[row];
    double loss = 0;
    if (target >= 0) {
        loss = (size_t)target < args->width ? -row_get(values, (size_t)target) : NAN;
    }
    args->losses[row] = (float)loss;
    if (args->smoothed_losses == NULL) {
        return;
    }
    if (target >= 0 && args->smoothing != 0) {
        loss = (1 - (double)args->smoothing) * loss - args->smoothing * mean_of(values);
    }
    args->smoothed_losses[row] = (float)loss;
}

static enum status log_loss(struct stream *stream, const struct log_loss_args *args,
                            struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        log_loss_row(args, row);
    }
    return STATUS_OK;
}

static void log_loss_gradient_row(const struct log_loss_args *args, size_t row)
{
    size_t width = args->width;
    struct row values = row_of_floats(args->log_probabilities + row * width, width);
    struct row gradient = row_at(args->gradient, args->type, row * width, width);
    int32_t target = args->targets[row];
    if (target < 0 || (size_t)target >= width) {
        row_clear(gradient);
        return;
    }
    float weight = args->weights[row];
    float share = args->smoothing / (float)width;
    for (size_t column = 0; column < width; column += LANES) {
        row_store(gradient, column, weight * (vector_exp(row_load(values, column)) - share));
    }
    float excess = expm1f(row_get(values, (size_t)target)) - (share - args->smoothing);
    row_set(gradient, (size_t)target, weight * excess);
}

static enum status log_loss_gradient(struct stream *stream, const struct log_loss_args *args,
                                     struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        log_loss_gradient_row(args, row);
    }
    return STATUS_OK;
}

static enum status clip(struct stream *stream, const struct clip_args *args, struct error *error)
{
    (void)error;
    float factor = adamw_clip_factor(args->step);
#pragma omp parallel for num_threads(threads_for(stream, args->count))
    for (size_t start = 0; start < args->count; start += BLOCK_ELEMENTS) {
        size_t width = least_of(BLOCK_ELEMENTS, args->count - start);
        struct row gradient = row_of_floats(args->gradient + start, width);
        struct row clipped = row_of_floats(args->clipped + start, width);
        for (size_t column = 0; column < width; column += LANES) {
            row_store(clipped, column, factor * row_load(gradient, column));
        }
    }
    adamw_step_once_clipped(args->step, args->clipped_step);
    return STATUS_OK;
}

const struct elementary_ops VARIANT(cpu_elementary_ops) = {
    .pointwise = pointwise,
    .dropout = dropout,
    .log_softmax = log_softmax,
    .log_loss = log_loss,
    .log_loss_gradient = log_loss_gradient,
    .clip = clip,
};
