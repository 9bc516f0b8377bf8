/* Large fp32 products, after Goto and van de Geijn (2008), for the shapes that training has.
 *
 * The depth is taken a slice at a time. A thread copies a block of the right side into panels that
 * stay in its second-level cache, and passes strips of the left side along them. A layer is only
 * hundreds wide, so waiting for a strip would show, and the tiles of one fetch the next meanwhile.
 *
 * Cores are seldom equally fast, so strips that can be read where they lie are handed out a few at
 * a time. Those of a transposed left side must be copied, and reading another core's copy is slow,
 * so there each thread keeps to a patch of the output.
 *
 * Only the depth shapes a sum, so the bits are the same for any number of threads. */
#include <omp.h>

#include "device/cpu/kernels/patch.h"
#include "device/cpu/kernels/strip.h"

#define DEEPEST_SLICE ((size_t)576)
#define BLOCK_FLOATS ((size_t)65536) /* half of the second-level cache, on Zen 2 and 3 */
#define PATCH_ROWS (256 * STRIP_ROWS)
#define TURNS_PER_THREAD ((size_t)32)
#define SHORTEST_TURN ((size_t)24) /* strips, which repay the copying of a block */

struct workspace {
    float panels[BLOCK_FLOATS];
    float strips[PATCH_ROWS * DEEPEST_SLICE];
};

_Static_assert(sizeof(struct workspace) <= CPU_SCRATCH_BYTES, "a patch fits a thread's scratch");

/* A part of the product. */
struct part {
    struct lines rows;    /* of the left side */
    struct lines columns; /* of the right */
    float *output;
    size_t output_stride;
    bool accumulate;
};

static struct lines some_lines(struct lines lines, size_t first, size_t count)
{
    lines.count = least_of(count, lines.count - first);
    lines.elements += lines.lie_across ? first : first * lines.stride;
    return lines;
}

static struct lines some_steps(struct lines lines, size_t first, size_t count)
{
    lines.depth = least_of(count, lines.depth - first);
    lines.elements += lines.lie_across ? first * lines.stride : first;
    return lines;
}

static struct part rows_of(struct part part, size_t first, size_t count)
{
    part.rows = some_lines(part.rows, first, count);
    part.output += first * part.output_stride;
    return part;
}

static struct part columns_of(struct part part, size_t first, size_t count)
{
    part.columns = some_lines(part.columns, first, count);
    part.output += first;
    return part;
}

static struct part slice_of(struct part part, size_t first, size_t count)
{
    part.rows = some_steps(part.rows, first, count);
    part.columns = some_steps(part.columns, first, count);
    part.accumulate |= first > 0;
    return part;
}

/* The size of the fewest equal pieces that cover `total`, each a multiple of `unit`. */
static size_t even_piece(size_t total, size_t largest, size_t unit)
{
    return round_up(divide_up(total, divide_up(total, largest / unit * unit)), unit);
}

static size_t slice_depth(struct part part)
{
    return even_piece(part.rows.depth, DEEPEST_SLICE, LINE_FLOATS);
}

static size_t block_width(struct part slice)
{
    return even_piece(slice.columns.count, BLOCK_FLOATS / slice.rows.depth, STRIP_COLUMNS);
}

/* `copy` is that of the strip from `row` on, or NULL to read it where it lies. */
static void multiply_strip(const struct part *block, size_t row, const float *copy,
                           const float *panels)
{
    struct lines rows = block->rows;
    size_t floats_per_row = copy != NULL ? rows.depth : rows.stride;
    struct strip_product tile = {
        .rows = least_of(STRIP_ROWS, rows.count - row),
        .depth = rows.depth,
        .left = copy != NULL ? copy : rows.elements + row * rows.stride,
        .left_stride = copy != NULL ? 0 : rows.stride,
        .output_stride = block->output_stride,
        .accumulate = block->accumulate,
    };
    for (size_t column = 0; column < block->columns.count; column += STRIP_COLUMNS) {
        tile.columns = least_of(STRIP_COLUMNS, block->columns.count - column);
        tile.panel = panels + column * rows.depth;
        tile.ahead = (STRIP_ROWS + column / STRIP_COLUMNS % STRIP_ROWS) * floats_per_row;
        tile.output = block->output + row * block->output_stride + column;
        strip_multiply(&tile);
    }
}

static void multiply_patch(struct part patch, struct workspace *space)
{
    size_t depth = slice_depth(patch);
    for (size_t step = 0; step < patch.rows.depth; step += depth) {
        struct part slice = slice_of(patch, step, depth);
        size_t width = block_width(slice);
        lines_to_strips(slice.rows, space->strips);
        for (size_t column = 0; column < slice.columns.count; column += width) {
            struct part block = columns_of(slice, column, width);
            lines_to_panels(block.columns, space->panels);
            for (size_t row = 0; row < block.rows.count; row += STRIP_ROWS) {
                multiply_strip(&block, row, space->strips + row * block.rows.depth, space->panels);
            }
        }
    }
}

static size_t turn_length(size_t task_count)
{
    size_t share = divide_up(task_count, (size_t)omp_get_num_threads());
    return least_of(share, round_up(divide_up(share, TURNS_PER_THREAD), SHORTEST_TURN));
}

/* This and the next share their work among the threads that call them. */
static void share_patches(struct part whole, struct workspace *space)
{
    struct patch_size all = {whole.rows.count, whole.columns.count};
    struct patch_size size =
        patch_choose(all, (struct patch_size){PATCH_ROWS, all.columns},
                     (struct patch_size){STRIP_ROWS, STRIP_COLUMNS}, (size_t)omp_get_num_threads());
#pragma omp for collapse(2) schedule(dynamic) nowait
    for (size_t row = 0; row < all.rows; row += size.rows) {
        for (size_t column = 0; column < all.columns; column += size.columns) {
            multiply_patch(columns_of(rows_of(whole, row, size.rows), column, size.columns), space);
        }
    }
}

static void share_strips(struct part slice, struct workspace *space)
{
    size_t width = block_width(slice);
    size_t strip_count = divide_up(slice.rows.count, STRIP_ROWS);
    size_t task_count = strip_count * divide_up(slice.columns.count, width);
    size_t copied_column = SIZE_MAX;
#pragma omp for schedule(dynamic, turn_length(task_count))
    for (size_t task = 0; task < task_count; task++) {
        size_t row = task % strip_count * STRIP_ROWS;
        size_t column = task / strip_count * width;
        struct part block = columns_of(slice, column, width);
        if (column != copied_column) {
            lines_to_panels(block.columns, space->panels);
            copied_column = column;
        }
        bool is_whole = row + STRIP_ROWS <= block.rows.count;
        if (!is_whole) {
            lines_to_strips(some_lines(block.rows, row, STRIP_ROWS), space->strips);
        }
        multiply_strip(&block, row, is_whole ? NULL : space->strips, space->panels);
    }
}

void VARIANT(cpu_multiply_floats)(struct stream *stream, const struct matmul_shape *shape,
                                  const struct matmul_args *args)
{
    if (args->zeros != ZEROS_IN_NEITHER) {
        VARIANT(cpu_multiply_sparse)(stream, shape, args);
        return;
    }
    size_t right_stride = matmul_right_stride(shape);
    struct part whole = {
        .rows = {args->left, shape->rows, shape->depth, matmul_left_stride(shape),
                 shape->left_transposed},
        .columns = {args->right, shape->columns, shape->depth, right_stride,
                    !shape->right_transposed},
        .output = args->output,
        .output_stride = matmul_output_stride(shape),
        .accumulate = shape->accumulate,
    };
    size_t depth = slice_depth(whole);
#pragma omp parallel num_threads(threads_for(stream, shape->rows * shape->columns * depth / LANES))
    {
        struct workspace *space = cpu_scratch(stream, omp_get_thread_num());
        if (shape->left_transposed) {
            share_patches(whole, space);
        } else {
            for (size_t step = 0; step < shape->depth; step += depth) {
                share_strips(slice_of(whole, step, depth), space);
            }
        }
    }
}
