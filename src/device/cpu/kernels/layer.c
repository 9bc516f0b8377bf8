/* Threads share a matrix by rows. A row is read again rather than kept, since it is then in cache.
 */
#include "device/cpu/kernels/slabs.h"
#include "device/cpu/kernels/softmax.h"

static enum status check_width(const struct device *device, size_t width, struct error *error)
{
    (void)device;
    return slabs_check_norm(width, error);
}

/* For operations that do not take fp16, so that their loops are compiled without a test for it. */
ALWAYS_INLINE enum element_type fp32_or_bf16(enum element_type type)
{
    return type == ELEMENT_FP32 ? ELEMENT_FP32 : ELEMENT_BF16;
}

static float norm_scale(float sum_of_squares, size_t width, float epsilon)
{
    return 1 / sqrtf(sum_of_squares / (float)width + epsilon);
}

/* The gradient of a norm's input. `gradient` is that of the normalised row, and `overlap` the mean
 * of its product with that row. */
ALWAYS_INLINE vector through_norm(vector gradient, vector normalised, float overlap, float scale)
{
    return scale * (gradient - overlap * normalised);
}

ALWAYS_INLINE vector load_sum(struct row residual, struct row branch, size_t column)
{
    vector sum = row_load(residual, column);
    return branch.elements != NULL ? sum + row_load(branch, column) : sum;
}

static void norm_forward_row(const struct norm_forward_args *args, size_t row)
{
    size_t width = args->width;
    enum element_type type = fp32_or_bf16(args->type);
    struct row weight = row_of_floats(args->weight, width);
    struct row residual = row_at(args->residual, ELEMENT_FP32, row * width, width);
    struct row branch = row_if_present(args->branch, type, row * width, width);
    struct row sums = row_if_present(args->sum, ELEMENT_FP32, row * width, width);
    struct row normalised = row_if_present(args->normalised, type, row * width, width);
    struct row output = row_at(args->output, type, row * width, width);
    vector squares = vector_of(0);
    for (size_t column = 0; column < width; column += LANES) {
        vector sum = load_sum(residual, branch, column);
        squares = vector_multiply_add(sum, sum, squares);
    }
    float scale = norm_scale(vector_sum(squares), width, args->epsilon);
    for (size_t column = 0; column < width; column += LANES) {
        vector sum = load_sum(residual, branch, column);
        row_store_if_present(sums, column, sum);
        row_store_if_present(normalised, column, sum * scale);
        row_store(output, column, sum * scale * row_load(weight, column));
    }
    if (args->scales != NULL) {
        args->scales[row] = scale;
    }
}

static enum status norm_forward(struct stream *stream, const struct norm_forward_args *args,
                                struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        norm_forward_row(args, row);
    }
    return STATUS_OK;
}

static void norm_backward_row(const struct norm_backward_args *args, size_t row, float *weight_sums)
{
    size_t width = args->width;
    enum element_type type = fp32_or_bf16(args->type);
    struct row weights = row_of_floats(args->weight, width);
    struct row normalised = row_at(args->normalised, type, row * width, width);
    struct row incoming = row_at(args->output_gradient, type, row * width, width);
    struct row residual = row_at(args->residual_gradient, ELEMENT_FP32, row * width, width);
    struct row branch = row_if_present(args->branch_gradient, type, row * width, width);
    struct row output = row_if_present(args->output, type, row * width, width);
    vector products = vector_of(0);
    for (size_t column = 0; column < width; column += LANES) {
        vector gradient = row_load(incoming, column);
        vector value = row_load(normalised, column);
        products = vector_multiply_add(gradient * row_load(weights, column), value, products);
        row_accumulate(row_of_floats(weight_sums, width), column, gradient * value);
    }
    float overlap = vector_sum(products) / (float)width;
    float scale = args->scales[row];
    for (size_t column = 0; column < width; column += LANES) {
        vector weight = row_load(weights, column);
        vector value = row_load(normalised, column);
        vector gradient = through_norm(row_load(incoming, column) * weight, value, overlap, scale);
        if (!args->is_first) {
            gradient += row_load(residual, column);
        }
        row_store(residual, column, gradient);
        row_store_if_present(branch, column, gradient);
        row_store_if_present(output, column, value * weight);
    }
}

static enum status norm_backward(struct stream *stream, const struct norm_backward_args *args,
                                 struct error *error)
{
    TRY(slabs_check_norm(args->width, error));
    struct slabs slabs = slabs_plan(stream, args->row_count, args->width);
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t index = 0; index < slabs.count; index++) {
        struct slab slab = slabs_start(&slabs, index);
        for (size_t row = slab.first_row; row < slab.end_row; row++) {
            norm_backward_row(args, row, slab.sums.elements);
        }
    }
    slabs_add_up(&slabs, 0, row_of_floats(args->weight_gradient, args->width));
    return STATUS_OK;
}

static size_t rotary_width(const struct rotary_shape *shape)
{
    return (shape->query_heads + shape->key_heads) * shape->head_size;
}

static struct row head_weight(const struct rotary_shape *shape, size_t head)
{
    return row_of_floats(head < shape->query_heads ? shape->query_weight : shape->key_weight,
                         shape->head_size);
}

/* By the angles of `row`: forward for a direction of 1, and back for -1. */
ALWAYS_INLINE void rotate(const struct rotary_shape *shape, size_t row, float direction,
                          struct row source, struct row target)
{
    size_t half = shape->head_size / 2;
    const float *angles = shape->angles + (size_t)shape->positions[row] * shape->head_size;
    for (size_t column = 0; column < half; column += LANES) {
        vector cosine = row_load(row_of_floats(angles, half), column);
        vector sine = direction * row_load(row_of_floats(angles + half, half), column);
        vector first = row_load(row_part(source, 0, half), column);
        vector second = row_load(row_part(source, half, half), column);
        row_store(row_part(target, 0, half), column, first * cosine - second * sine);
        row_store(row_part(target, half, half), column, second * cosine + first * sine);
    }
}

static void normalise_head(struct row input, struct row weight, float epsilon, struct row output)
{
    float scale = norm_scale(row_dot(input, input), input.width, epsilon);
    for (size_t column = 0; column < input.width; column += LANES) {
        row_store(output, column, row_load(input, column) * scale * row_load(weight, column));
    }
}

static void rotary_forward_row(const struct rotary_forward_args *args, size_t row)
{
    const struct rotary_shape *shape = &args->shape;
    size_t size = shape->head_size;
    float storage[CPU_LARGEST_HEAD];
    struct row normalised = {storage, ELEMENT_FP32, size};
    for (size_t head = 0; head < shape->query_heads + shape->key_heads; head++) {
        struct row input =
            row_at(args->input, shape->type, row * args->input_stride + head * size, size);
        struct row output =
            row_at(args->output, shape->type, row * args->output_stride + head * size, size);
        if (shape->query_weight != NULL) {
            normalise_head(input, head_weight(shape, head), shape->epsilon, normalised);
            input = normalised;
        }
        rotate(shape, row, 1, input, output);
    }
}

static enum status rotary_forward(struct stream *stream, const struct rotary_forward_args *args,
                                  struct error *error)
{
    (void)error;
    size_t row_count = args->shape.row_count;
#pragma omp parallel for num_threads(threads_for(stream, row_count *rotary_width(&args->shape)))
    for (size_t row = 0; row < row_count; row++) {
        rotary_forward_row(args, row);
    }
    return STATUS_OK;
}

static void normalise_head_backward(struct row input, struct row weight, float epsilon,
                                    struct row incoming, struct row input_gradient,
                                    struct row weight_gradient)
{
    float scale = norm_scale(row_dot(input, input), input.width, epsilon);
    vector products = vector_of(0);
    for (size_t column = 0; column < input.width; column += LANES) {
        vector product = row_load(incoming, column) * (row_load(input, column) * scale);
        row_accumulate(weight_gradient, column, product);
        products = vector_multiply_add(product, row_load(weight, column), products);
    }
    float overlap = vector_sum(products) / (float)input.width;
    for (size_t column = 0; column < input.width; column += LANES) {
        vector gradient = row_load(incoming, column) * row_load(weight, column);
        vector normalised = row_load(input, column) * scale;
        row_store(input_gradient, column, through_norm(gradient, normalised, overlap, scale));
    }
}

/* `weight_sums` has the gradient of the queries' weight, and then of the keys'. */
static void rotary_backward_row(const struct rotary_backward_args *args, size_t row,
                                float *weight_sums)
{
    const struct rotary_shape *shape = &args->shape;
    size_t size = shape->head_size;
    float storage[CPU_LARGEST_HEAD];
    struct row unrotated = {storage, ELEMENT_FP32, size};
    for (size_t head = 0; head < shape->query_heads + shape->key_heads; head++) {
        size_t start = row * args->stride + head * size;
        struct row gradient = row_at(args->gradient, shape->type, start, size);
        if (shape->query_weight == NULL) {
            rotate(shape, row, -1, gradient, gradient);
            continue;
        }
        rotate(shape, row, -1, gradient, unrotated);
        float *weight_gradient = head < shape->query_heads ? weight_sums : weight_sums + size;
        normalise_head_backward(row_at(args->input, shape->type, start, size),
                                head_weight(shape, head), shape->epsilon, unrotated, gradient,
                                row_of_floats(weight_gradient, size));
    }
}

static enum status rotary_backward(struct stream *stream, const struct rotary_backward_args *args,
                                   struct error *error)
{
    (void)error;
    const struct rotary_shape *shape = &args->shape;
    size_t size = shape->head_size;
    struct slabs slabs = slabs_plan(stream, shape->row_count, 2 * size);
#pragma omp parallel for num_threads(threads_for(stream, shape->row_count *rotary_width(shape)))
    for (size_t index = 0; index < slabs.count; index++) {
        struct slab slab = slabs_start(&slabs, index);
        for (size_t row = slab.first_row; row < slab.end_row; row++) {
            rotary_backward_row(args, row, slab.sums.elements);
        }
    }
    if (shape->query_weight != NULL) {
        slabs_add_up(&slabs, 0, row_of_floats(args->query_weight_gradient, size));
        slabs_add_up(&slabs, size, row_of_floats(args->key_weight_gradient, size));
    }
    return STATUS_OK;
}

static enum status swiglu_forward(struct stream *stream, const struct swiglu_forward_args *args,
                                  struct error *error)
{
    (void)error;
    size_t width = args->width;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count *width))
    for (size_t row = 0; row < args->row_count; row++) {
        enum element_type type = fp32_or_bf16(args->type);
        struct row gates = row_at(args->input, type, 2 * row * width, width);
        struct row values = row_part(gates, width, width);
        struct row output = row_at(args->output, type, row * width, width);
        for (size_t column = 0; column < width; column += LANES) {
            row_prefetch_ahead(gates, column);
            row_prefetch_ahead(values, column);
            row_prefetch_ahead(output, column);
            vector gate = row_load(gates, column);
            row_store(output, column, gate * vector_sigmoid(gate) * row_load(values, column));
        }
    }
    return STATUS_OK;
}

static enum status swiglu_backward(struct stream *stream, const struct swiglu_backward_args *args,
                                   struct error *error)
{
    (void)error;
    size_t width = args->width;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count *width))
    for (size_t row = 0; row < args->row_count; row++) {
        enum element_type type = fp32_or_bf16(args->type);
        struct row gates = row_at(args->input, type, 2 * row * width, width);
        struct row values = row_part(gates, width, width);
        struct row outputs = row_at(args->output_gradient, type, row * width, width);
        for (size_t column = 0; column < width; column += LANES) {
            row_prefetch_ahead(gates, column);
            row_prefetch_ahead(values, column);
            row_prefetch_ahead(outputs, column);
            vector gate = row_load(gates, column);
            vector value = row_load(values, column);
            vector incoming = row_load(outputs, column);
            vector opening = vector_sigmoid(gate);
            vector silu = gate * opening;
            vector slope = opening + silu * (1 - opening);
            row_store(gates, column, incoming * value * slope);
            row_store(values, column, incoming * silu);
            row_store(outputs, column, silu * value);
        }
    }
    return STATUS_OK;
}

/* Over a row of logits, each less the largest. */
struct logit_sums {
    double exponentials;
    double gaps; /* below the largest */
};

/* `keeps_exponentials` is a constant at each call, and leaves them in the logits' place. */
ALWAYS_INLINE struct logit_sums sum_logits(struct row logits, float largest,
                                           bool keeps_exponentials)
{
    struct logit_sums sums = {0, 0};
    for (size_t start = 0; start < logits.width; start += SHORT_RUN) {
        size_t end = least_of(start + SHORT_RUN, logits.width);
        vector exponentials = vector_of(0);
        vector gaps = vector_of(0);
        for (size_t column = start; column < end; column += LANES) {
            vector exponential = vector_exp(row_load_or(logits, column, -INFINITY) - largest);
            exponentials += exponential;
            gaps += largest - row_load_or(logits, column, largest);
            if (keeps_exponentials) {
                row_store(logits, column, exponential);
            }
        }
        sums.exponentials += vector_sum(exponentials);
        sums.gaps += vector_sum(gaps);
    }
    return sums;
}

struct row_losses {
    float plain;
    float smoothed;
};

static struct row_losses cross_entropy_row(const struct cross_entropy_args *args, size_t row)
{
    struct row logits = row_at(args->logits, args->type, row * args->width, args->width);
    if (args->targets[row] < 0) {
        if (args->weights != NULL) {
            row_clear(logits);
        }
        return (struct row_losses){0, 0};
    }
    size_t target = (size_t)args->targets[row];
    if (target >= args->width) {
        return (struct row_losses){NAN, NAN};
    }
    float largest = largest_logit(logits);
    double target_gap = (double)largest - row_get(logits, target);
    /* In 16 bits the exponentials would be rounded twice, so there they are worked out again. */
    bool keeps = args->weights != NULL && args->type == ELEMENT_FP32;
    struct logit_sums sums =
        keeps ? sum_logits(row_of_floats(logits.elements, logits.width), largest, true)
              : sum_logits(logits, largest, false);
    double total = sums.exponentials;
    double loss = log(total) + target_gap;
    double smoothing = args->smoothing;
    double smoothed = loss;
    if (smoothing != 0 && args->smoothed_losses != NULL) {
        smoothed =
            (1 - smoothing) * loss + smoothing * (log(total) + sums.gaps / (double)args->width);
    }
    if (args->weights != NULL) {
        double weight = args->weights[row];
        double share = smoothing / (double)args->width;
        float factor = (float)(weight / total);
        float offset = (float)(weight * share);
        for (size_t column = 0; column < logits.width; column += LANES) {
            vector value = row_load(logits, column);
            row_store(logits, column,
                      factor * (keeps ? value : vector_exp(value - largest)) - offset);
        }
        row_set(logits, target, (float)(weight * (expm1(-loss) - (share - smoothing))));
    }
    return (struct row_losses){(float)loss, (float)smoothed};
}

static enum status cross_entropy(struct stream *stream, const struct cross_entropy_args *args,
                                 struct error *error)
{
    (void)error;
    /* Rows without a target cost little, and come in runs. */
#pragma omp parallel for schedule(dynamic)                                                         \
    num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        struct row_losses losses = cross_entropy_row(args, row);
        args->losses[row] = losses.plain;
        if (args->smoothed_losses != NULL) {
            args->smoothed_losses[row] = losses.smoothed;
        }
    }
    return STATUS_OK;
}

const struct layer_ops VARIANT(cpu_layer_ops) = {
    .check_width = check_width,
    .norm_forward = norm_forward,
    .norm_backward = norm_backward,
    .rotary_forward = rotary_forward,
    .rotary_backward = rotary_backward,
    .swiglu_forward = swiglu_forward,
    .swiglu_backward = swiglu_backward,
    .cross_entropy = cross_entropy,
};
