#include "device/cpu/kernels/row.h"

enum {
    BLOCK_ELEMENTS = 4096,
    SLAB_COUNT = 1024, /* fixed, so that the order of a sum is the same for any number of threads */
    SHORT_RUN = 256,   /* of squares that are summed in fp32, before they join a double */
};

static double sum_slab(const float *elements, size_t start, size_t end)
{
    double total = 0;
    for (; start < end; start += SHORT_RUN) {
        struct row run = row_of_floats(elements + start, least_of(SHORT_RUN, end - start));
        total += row_dot(run, run);
    }
    return total;
}

static enum status sum_squares(struct stream *stream, const struct sum_squares_args *args,
                               struct error *error)
{
    (void)error;
    size_t slab_length = round_up(divide_up(args->count, SLAB_COUNT), SHORT_RUN);
    size_t slab_count = divide_up(args->count, slab_length);
    double partial[SLAB_COUNT];
#pragma omp parallel for num_threads(threads_for(stream, args->count))
    for (size_t slab = 0; slab < slab_count; slab++) {
        size_t start = slab * slab_length;
        partial[slab] = sum_slab(args->elements, start, least_of(start + slab_length, args->count));
    }
    double total = 0;
    for (size_t slab = 0; slab < slab_count; slab++) {
        total += partial[slab];
    }
    *args->total = total;
    return STATUS_OK;
}

/* What is the same for every element. */
struct factors {
    float clip;
    float decay;
    float first_share; /* of the gradient, in each moment */
    float second_share;
    float beta2;
    float root_scale;
    float epsilon;
    float step_size;
};

static void update_block(const struct adamw_args *args, struct factors factors, size_t start)
{
    size_t width = least_of(BLOCK_ELEMENTS, args->count - start);
    struct row masters = row_of_floats(args->master + start, width);
    struct row gradients = row_of_floats(args->gradient + start, width);
    struct row firsts = row_of_floats(args->first_moment + start, width);
    struct row seconds = row_of_floats(args->second_moment + start, width);
    struct row working = row_if_present(args->working, args->working_type, start, width);
    for (size_t column = 0; column < width; column += LANES) {
        vector gradient = factors.clip * row_load(gradients, column);
        vector first = row_load(firsts, column);
        first += factors.first_share * (gradient - first);
        vector second = factors.beta2 * row_load(seconds, column);
        second += factors.second_share * gradient * gradient;
        vector divisor = vector_sqrt(second) * factors.root_scale + factors.epsilon;
        vector master = factors.decay * row_load(masters, column);
        master -= factors.step_size * (first / divisor);
        row_store(firsts, column, first);
        row_store(seconds, column, second);
        row_store(masters, column, master);
        row_store_if_present(working, column, master);
    }
}

static enum status adamw(struct stream *stream, const struct adamw_args *args, struct error *error)
{
    (void)error;
    const struct adamw_step *step = args->step;
    if (!isfinite(step->squared_norm)) {
        return STATUS_OK;
    }
    struct factors factors = {
        .clip = adamw_clip_factor(step),
        .decay = (float)(1 - (double)step->learning_rate * args->weight_decay),
        .first_share = (float)(1 - args->beta1),
        .second_share = (float)(1 - args->beta2),
        .beta2 = (float)args->beta2,
        .root_scale = 1 / sqrtf(step->second_correction),
        .epsilon = args->epsilon,
        .step_size = step->learning_rate / step->first_correction,
    };
#pragma omp parallel for num_threads(threads_for(stream, args->count))
    for (size_t start = 0; start < args->count; start += BLOCK_ELEMENTS) {
        update_block(args, factors, start);
    }
    return STATUS_OK;
}

const struct optimizer_ops VARIANT(cpu_optimizer_ops) = {
    .sum_squares = sum_squares,
    .adamw = adamw,
};
