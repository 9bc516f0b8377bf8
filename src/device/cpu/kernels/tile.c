#include "device/cpu/kernels/tile.h"

enum {
    LINE_BYTES = 64,
    PREFETCH_ROWS = 8,
    STRIP = 64, /* of columns that are transposed at a time */
};

/* `vector_count` is a constant at each call, so the loops unroll and the sums stay in registers. */
ALWAYS_INLINE void multiply_tile(const struct tile_product *product, size_t first_row,
                                 size_t first_column, size_t vector_count)
{
    const float *left = product->left + first_row * product->left_row_stride;
    const float *right = product->right + first_column;
    vector sums[TILE_ROWS][TILE_VECTORS] = {0};
#pragma GCC unroll 2
    for (size_t step = 0; step < product->depth; step++) {
#pragma GCC unroll 4
        for (size_t row = 0; row < TILE_ROWS; row++) {
            vector factor = vector_of(left[row * product->left_row_stride]);
#pragma GCC unroll 3
            for (size_t part = 0; part < vector_count; part++) {
                vector term = vector_load(right + part * LANES);
                sums[row][part] = vector_multiply_add(factor, term, sums[row][part]);
            }
        }
        left += product->left_depth_stride;
        right += product->right_stride;
    }
    float *output = product->output + first_row * product->output_stride + first_column;
#pragma GCC unroll 4
    for (size_t row = 0; row < TILE_ROWS; row++) {
#pragma GCC unroll 3
        for (size_t part = 0; part < vector_count; part++) {
            float *target = output + row * product->output_stride + part * LANES;
            vector sum = sums[row][part];
            vector_store(target, product->accumulate ? sum + vector_load(target) : sum);
        }
    }
}

ALWAYS_INLINE void multiply_columns(struct tile_product product, size_t column, size_t vector_count)
{
    for (size_t row = 0; row < product.rows; row += TILE_ROWS) {
        multiply_tile(&product, row, column, vector_count);
    }
}

void tile_multiply(const struct tile_product *product)
{
    for (size_t column = 0; column < product->columns; column += PANEL) {
        switch (divide_up(product->columns - column, LANES)) {
        case 1:
            multiply_columns(*product, column, 1);
            break;
        case 2:
            multiply_columns(*product, column, 2);
            break;
        default:
            multiply_columns(*product, column, TILE_VECTORS);
        }
    }
}

/* Short rows that lie a page apart defeat the processor's own prefetching. */
ALWAYS_INLINE void block_prefetch(struct block block, size_t row)
{
    if (row >= block.height) {
        return;
    }
    const char *bytes = block_row(block, row).elements;
    for (size_t offset = 0; offset < block.width * element_size(block.type); offset += LINE_BYTES) {
        __builtin_prefetch(bytes + offset);
    }
}

void block_widen(struct block block, float *target, size_t target_stride)
{
    for (size_t row = 0; row < block.height; row++) {
        struct row source = block_row(block, row);
        block_prefetch(block, row + PREFETCH_ROWS);
        for (size_t column = 0; column < block.width; column += LANES) {
            vector_store(target + row * target_stride + column, row_load(source, column));
        }
    }
    for (size_t row = block.height; row % TILE_ROWS != 0; row++) {
        row_clear(row_of_floats(target + row * target_stride, round_up(block.width, LANES)));
    }
}

void floats_transpose(const float *source, size_t source_stride, size_t height, size_t width,
                      float *target, size_t target_stride)
{
    for (size_t row = 0; row < height; row += QUAD) {
        for (size_t column = 0; column < width; column += QUAD) {
            transpose_quads(source + row * source_stride + column, source_stride,
                            target + column * target_stride + row, target_stride);
        }
    }
}

void block_to_panel(struct block block, float *panel)
{
    float strip[PANEL * STRIP];
    memset(strip + block.height * STRIP, 0, (PANEL - block.height) * STRIP * sizeof *strip);
    for (size_t column = 0; column < block.width; column += STRIP) {
        size_t width = least_of(STRIP, block.width - column);
        block_widen(block_part(block, 0, column, block.height, width), strip, STRIP);
        floats_transpose(strip, STRIP, PANEL, width, panel + column * PANEL, PANEL);
    }
}

void block_from_panel(struct block block, const float *panel)
{
    float strip[PANEL * STRIP];
    for (size_t column = 0; column < block.width; column += STRIP) {
        size_t width = least_of(STRIP, block.width - column);
        floats_transpose(panel + column * PANEL, PANEL, width, block.height, strip, STRIP);
        for (size_t row = 0; row < block.height; row++) {
            row_copy(row_part(block_row(block, row), column, width),
                     row_of_floats(strip + row * STRIP, width));
        }
    }
}
