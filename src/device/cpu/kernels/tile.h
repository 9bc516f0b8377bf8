/* Small fp32 products that stay in one thread's cache, and the copies that feed them.
 *
 * A tile of TILE_ROWS x PANEL sums lives in registers. Each step of the depth loads one row of the
 * right side as vectors and broadcasts single elements of the left, so the left may lie either way
 * round, and the right is fastest as a panel: a matrix PANEL wide. */
#pragma once

#include "device/cpu/kernels/row.h"

/* Twelve sums, three loads and a broadcast fill AVX2's sixteen registers. */
#define TILE_ROWS ((size_t)4)
#define TILE_VECTORS ((size_t)3)
#define PANEL (TILE_VECTORS * LANES)

/* output[rows][columns] = left[rows][depth] x right[depth][columns]. The rows are rounded up to
 * TILE_ROWS and the columns to LANES, so the buffers must reach that far. An element is summed
 * from zero in the order of the depth, whatever the other sizes are. */
struct tile_product {
    size_t rows;
    size_t columns;
    size_t depth;
    const float *left;
    size_t left_row_stride;
    size_t left_depth_stride;
    const float *right;
    size_t right_stride;
    float *output;
    size_t output_stride;
    bool accumulate;
};

/* A rectangle within a caller's matrix of fp32, bf16 or fp16. */
struct block {
    void *elements;
    enum element_type type;
    size_t stride;
    size_t height;
    size_t width;
};

ALWAYS_INLINE struct row block_row(struct block block, size_t row)
{
    return row_at(block.elements, block.type, row * block.stride, block.width);
}

ALWAYS_INLINE struct block block_part(struct block block, size_t row, size_t column, size_t height,
                                      size_t width)
{
    void *corner = row_at(block.elements, block.type, row * block.stride + column, width).elements;
    return (struct block){corner, block.type, block.stride, height, width};
}

#define QUAD ((size_t)4)

typedef float quad __attribute__((vector_size(QUAD * sizeof(float))));

/* Four rows of four. Compilers turn the picking of lanes into shuffles. */
ALWAYS_INLINE void transpose_quads(const float *source, size_t source_stride, float *target,
                                   size_t target_stride)
{
    quad rows[QUAD];
    for (size_t row = 0; row < QUAD; row++) {
        memcpy(&rows[row], source + row * source_stride, sizeof(quad));
    }
    quad upper_left = {rows[0][0], rows[1][0], rows[0][1], rows[1][1]};
    quad upper_right = {rows[0][2], rows[1][2], rows[0][3], rows[1][3]};
    quad lower_left = {rows[2][0], rows[3][0], rows[2][1], rows[3][1]};
    quad lower_right = {rows[2][2], rows[3][2], rows[2][3], rows[3][3]};
    quad columns[QUAD] = {
        {upper_left[0], upper_left[1], lower_left[0], lower_left[1]},
        {upper_left[2], upper_left[3], lower_left[2], lower_left[3]},
        {upper_right[0], upper_right[1], lower_right[0], lower_right[1]},
        {upper_right[2], upper_right[3], lower_right[2], lower_right[3]},
    };
    for (size_t column = 0; column < QUAD; column++) {
        memcpy(target + column * target_stride, &columns[column], sizeof(quad));
    }
}

#define tile_multiply VARIANT(tile_multiply)
void tile_multiply(const struct tile_product *product);

/* Both sizes, which are the source's, are rounded up to QUAD. */
#define floats_transpose VARIANT(floats_transpose)
void floats_transpose(const float *source, size_t source_stride, size_t height, size_t width,
                      float *target, size_t target_stride);

/* Copies a block as floats, with zeros up to a multiple of TILE_ROWS rows and of LANES columns. */
#define block_widen VARIANT(block_widen)
void block_widen(struct block block, float *target, size_t target_stride);

/* Transposes a block of at most PANEL rows into a panel [width][PANEL], with zeros in the lanes
 * left over. The width is rounded up to TILE_ROWS. */
#define block_to_panel VARIANT(block_to_panel)
void block_to_panel(struct block block, float *panel);

/* The reverse. */
#define block_from_panel VARIANT(block_from_panel)
void block_from_panel(struct block block, const float *panel);
