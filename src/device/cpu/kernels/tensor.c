#include "device/cpu/kernels/slabs.h"
#include "device/random.h"

enum {
    BLOCK_ELEMENTS = 4096,
    BLOCK_BYTES = 65536,
};

static enum status clear(struct stream *stream, const struct clear_args *args, struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->size_bytes / sizeof(float)))
    for (size_t start = 0; start < args->size_bytes; start += BLOCK_BYTES) {
        memset((char *)args->target + start, 0, least_of(BLOCK_BYTES, args->size_bytes - start));
    }
    return STATUS_OK;
}

static void convert_block(struct row target, struct row source, float scale)
{
    for (size_t column = 0; column < target.width; column += LANES) {
        row_store(target, column, scale * row_load(source, column));
    }
}

static enum status convert(struct stream *stream, const struct convert_args *args,
                           struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->count))
    for (size_t start = 0; start < args->count; start += BLOCK_ELEMENTS) {
        size_t width = least_of(BLOCK_ELEMENTS, args->count - start);
        convert_block(row_at(args->target, args->target_type, start, width),
                      row_at(args->source, args->source_type, start, width), args->scale);
    }
    return STATUS_OK;
}

static enum status initialise(struct stream *stream, const struct initialise_args *args,
                              struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->count))
    for (size_t start = 0; start < args->count; start += BLOCK_ELEMENTS) {
        size_t width = least_of(BLOCK_ELEMENTS, args->count - start);
        float values[BLOCK_ELEMENTS];
        for (size_t index = 0; index < width; index++) {
            uint64_t position = args->base_index + start + index;
            double draw = args->is_flat ? random_flat(args->seed, position)
                                        : random_bell(args->seed, position);
            values[index] = (float)(args->mean + args->deviation * draw);
        }
        row_copy(row_at(args->target, args->type, start, width), row_of_floats(values, width));
    }
    return STATUS_OK;
}

static enum status gather(struct stream *stream, const struct gather_args *args,
                          struct error *error)
{
    (void)error;
    size_t width = args->width;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count *width))
    for (size_t row = 0; row < args->row_count; row++) {
        struct row target = row_at(args->target, args->target_type, row * width, width);
        if (args->rows[row] < 0) {
            row_clear(target);
        } else {
            size_t start = (size_t)args->rows[row] * width;
            row_copy(target, row_at(args->source, args->source_type, start, width));
        }
    }
    return STATUS_OK;
}

static int32_t destination(const struct scatter_args *args, size_t place)
{
    return args->rows[args->order[place]];
}

/* Adds every source row that goes where the one at place `first` of the order does. */
static void scatter_run(const struct scatter_args *args, size_t first)
{
    int32_t row = destination(args, first);
    struct row target = row_of_floats(args->target + (size_t)row * args->width, args->width);
    for (size_t place = first; place < args->row_count && destination(args, place) == row;
         place++) {
        const float *source = args->source + (size_t)args->order[place] * args->width;
        row_add(target, row_of_floats(source, args->width));
    }
}

static enum status scatter(struct stream *stream, const struct scatter_args *args,
                           struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t place = 0; place < args->row_count; place++) {
        if (place == 0 || destination(args, place) != destination(args, place - 1)) {
            scatter_run(args, place);
        }
    }
    return STATUS_OK;
}

static enum status add_bias(struct stream *stream, const struct bias_args *args,
                            struct error *error)
{
    (void)error;
#pragma omp parallel for num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        row_add(row_at(args->matrix, args->type, row * args->width, args->width),
                row_of_floats(args->vector, args->width));
    }
    return STATUS_OK;
}

static enum status sum_rows(struct stream *stream, const struct bias_args *args,
                            struct error *error)
{
    (void)error;
    add_column_sums(stream, &(struct column_sums){.type = args->type,
                                                  .row_count = args->row_count,
                                                  .width = args->width,
                                                  .matrix = args->matrix,
                                                  .totals = args->vector});
    return STATUS_OK;
}

const struct tensor_ops VARIANT(cpu_tensor_ops) = {
    .clear = clear,
    .convert = convert,
    .initialise = initialise,
    .gather = gather,
    .scatter = scatter,
    .add_bias = add_bias,
    .sum_rows = sum_rows,
};
