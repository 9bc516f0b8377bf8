#include "device/cpu/kernels/strip.h"

#include "device/cpu/kernels/tile.h"

enum {
    STEPS_AT_ONCE = 4,
};

ALWAYS_INLINE void add_step(vector sums[STRIP_ROWS][STRIP_VECTORS], const float *left,
                            size_t row_stride, const float *panel)
{
#pragma GCC unroll 6
    for (size_t row = 0; row < STRIP_ROWS; row++) {
        vector factor = vector_of(left[row * row_stride]);
#pragma GCC unroll 2
        for (size_t part = 0; part < STRIP_VECTORS; part++) {
            vector term = vector_load(panel + part * LANES);
            sums[row][part] = vector_multiply_add(factor, term, sums[row][part]);
        }
    }
}

/* `step_stride` is a constant at each call. */
ALWAYS_INLINE void multiply_tile(struct strip_product tile, size_t row_stride, size_t step_stride)
{
    vector sums[STRIP_ROWS][STRIP_VECTORS] = {0};
#pragma GCC unroll 6
    for (size_t row = 0; row < STRIP_ROWS; row++) {
        prefetch_float(tile.output, row * tile.output_stride + STRIP_COLUMNS - 1);
    }
    size_t step = 0;
    for (; step + STEPS_AT_ONCE <= tile.depth; step += STEPS_AT_ONCE) {
        prefetch_float(tile.left, tile.ahead + step);
#pragma GCC unroll 4
        for (size_t next = step; next < step + STEPS_AT_ONCE; next++) {
            add_step(sums, tile.left + next * step_stride, row_stride,
                     tile.panel + next * STRIP_COLUMNS);
        }
    }
    for (; step < tile.depth; step++) {
        add_step(sums, tile.left + step * step_stride, row_stride,
                 tile.panel + step * STRIP_COLUMNS);
    }
#pragma GCC unroll 6
    for (size_t row = 0; row < STRIP_ROWS; row++) {
#pragma GCC unroll 2
        for (size_t part = 0; part < STRIP_VECTORS; part++) {
            float *target = tile.output + row * tile.output_stride + part * LANES;
            vector sum = sums[row][part];
            vector_store(target, tile.accumulate ? sum + vector_load(target) : sum);
        }
    }
}

static void multiply_whole_tile(const struct strip_product *product)
{
    if (product->left_stride == 0) {
        multiply_tile(*product, 1, STRIP_ROWS);
    } else {
        multiply_tile(*product, product->left_stride, 1);
    }
}

static void multiply_cut_tile(const struct strip_product *product)
{
    float sums[STRIP_ROWS * STRIP_COLUMNS];
    struct strip_product whole = *product;
    whole.output = sums;
    whole.output_stride = STRIP_COLUMNS;
    whole.accumulate = false;
    multiply_whole_tile(&whole);
    for (size_t row = 0; row < product->rows; row++) {
        struct row target =
            row_of_floats(product->output + row * product->output_stride, product->columns);
        struct row source = row_of_floats(sums + row * STRIP_COLUMNS, product->columns);
        row_write(target, source, product->accumulate);
    }
}

void strip_multiply(const struct strip_product *product)
{
    if (product->rows == STRIP_ROWS && product->columns == STRIP_COLUMNS) {
        multiply_whole_tile(product);
    } else {
        multiply_cut_tile(product);
    }
}
