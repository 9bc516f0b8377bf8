/* Products of bf16 or fp16 matrices in fp32, for processors on which oneDNN has none.
 *
 * A thread takes one patch of the output, and keeps its sums in fp32 until the whole depth is in.
 * It widens the inputs a slice of the depth at a time, straight into the layout that the tiles
 * read. Only the slice's depth shapes a sum, so the patches can be sized for the threads. */
#include <omp.h>

#include "device/cpu/kernels/patch.h"
#include "device/cpu/kernels/tile.h"

#define SLICE_DEPTH ((size_t)192)
#define BAND_ROWS ((size_t)96) /* of the left side, which stay in the second-level cache */
#define PATCH_ROWS (8 * BAND_ROWS)
#define PATCH_COLUMNS ((size_t)384)

struct workspace {
    float left[BAND_ROWS * SLICE_DEPTH];
    float right[PATCH_COLUMNS / PANEL][SLICE_DEPTH * PANEL];
    float sums[PATCH_COLUMNS / PANEL][PATCH_ROWS * PANEL];
};

_Static_assert(sizeof(struct workspace) <= CPU_SCRATCH_BYTES, "a patch fits a thread's scratch");

/* A part of the product. */
struct extent {
    size_t row;
    size_t column;
    size_t step;
    size_t rows;
    size_t columns;
    size_t depth;
};

struct job {
    const struct matmul_shape *shape;
    struct block left; /* as stored */
    struct block right;
    struct block output;
};

static void widen_right(const struct job *job, struct extent slice, struct workspace *space)
{
    for (size_t start = 0; start < slice.columns; start += PANEL) {
        size_t column = slice.column + start;
        size_t width = least_of(PANEL, slice.columns - start);
        float *panel = space->right[start / PANEL];
        if (job->shape->right_transposed) {
            block_to_panel(block_part(job->right, column, slice.step, width, slice.depth), panel);
        } else {
            block_widen(block_part(job->right, slice.step, column, slice.depth, width), panel,
                        PANEL);
        }
    }
}

static void multiply_band(const struct job *job, struct extent slice, size_t band_start,
                          struct workspace *space)
{
    bool is_transposed = job->shape->left_transposed;
    size_t row = slice.row + band_start;
    struct tile_product product = {
        .rows = least_of(BAND_ROWS, slice.rows - band_start),
        .depth = slice.depth,
        .left = space->left,
        .left_row_stride = is_transposed ? 1 : SLICE_DEPTH,
        .left_depth_stride = is_transposed ? BAND_ROWS : 1,
        .right_stride = PANEL,
        .output_stride = PANEL,
        .accumulate = slice.step > 0,
    };
    if (is_transposed) {
        block_widen(block_part(job->left, slice.step, row, slice.depth, product.rows), space->left,
                    BAND_ROWS);
    } else {
        block_widen(block_part(job->left, row, slice.step, product.rows, slice.depth), space->left,
                    SLICE_DEPTH);
    }
    for (size_t start = 0; start < slice.columns; start += PANEL) {
        product.columns = least_of(PANEL, slice.columns - start);
        product.right = space->right[start / PANEL];
        product.output = space->sums[start / PANEL] + band_start * PANEL;
        tile_multiply(&product);
    }
}

static void store_patch(const struct job *job, struct extent patch, const struct workspace *space)
{
    for (size_t row = 0; row < patch.rows; row++) {
        struct row line = block_row(job->output, patch.row + row);
        for (size_t start = 0; start < patch.columns; start += PANEL) {
            size_t width = least_of(PANEL, patch.columns - start);
            struct row target = row_part(line, patch.column + start, width);
            struct row sums = row_of_floats(space->sums[start / PANEL] + row * PANEL, width);
            row_write(target, sums, job->shape->accumulate);
        }
    }
}

static void multiply_patch(const struct job *job, struct extent patch, struct workspace *space)
{
    struct extent slice = patch;
    for (slice.step = 0; slice.step < patch.depth; slice.step += SLICE_DEPTH) {
        slice.depth = least_of(SLICE_DEPTH, patch.depth - slice.step);
        widen_right(job, slice, space);
        for (size_t band_start = 0; band_start < patch.rows; band_start += BAND_ROWS) {
            multiply_band(job, slice, band_start, space);
        }
    }
    store_patch(job, patch, space);
}

void VARIANT(cpu_multiply_widened)(struct stream *stream, const struct matmul_shape *shape,
                                   const struct matmul_args *args)
{
    enum element_type type = precision_input_type(shape->precision);
    size_t right_stride = matmul_right_stride(shape);
    struct job job = {
        .shape = shape,
        .left = {(void *)args->left, type, .stride = matmul_left_stride(shape)},
        .right = {(void *)args->right, type, .stride = right_stride},
        .output = {args->output, shape->output_type, .stride = matmul_output_stride(shape)},
    };
    int thread_count = threads_for(stream, shape->rows * shape->columns * shape->depth / LANES);
    struct patch_size size =
        patch_choose((struct patch_size){shape->rows, shape->columns},
                     (struct patch_size){PATCH_ROWS, PATCH_COLUMNS},
                     (struct patch_size){TILE_ROWS, PANEL}, (size_t)thread_count);
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(thread_count)
    for (size_t row = 0; row < shape->rows; row += size.rows) {
        for (size_t column = 0; column < shape->columns; column += size.columns) {
            struct extent patch = {.row = row,
                                   .column = column,
                                   .rows = least_of(size.rows, shape->rows - row),
                                   .columns = least_of(size.columns, shape->columns - column),
                                   .depth = shape->depth};
            multiply_patch(&job, patch, cpu_scratch(stream, omp_get_thread_num()));
        }
    }
}
