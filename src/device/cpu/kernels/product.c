/* Large fp32 products, after Goto and van de Geijn (2008), for the shapes that training has.
 *
 * A thread takes a patch of the output, and goes through the depth a slice at a time. It copies a
 * block of the right side into panels that stay in its second-level cache, and passes each strip of
 * the left side along them. A strip is read where it lies, unless the left side is transposed.
 *
 * A layer is only hundreds wide, so an element comes from memory for little arithmetic, and waiting
 * for it would show. Each tile therefore fetches a little of the next strip. Only the depth shapes
 * a sum, so the bits are the same for any number of threads.
 */
#include <omp.h>

#include "device/cpu/kernels/patch.h"
#include "device/cpu/kernels/strip.h"

#define DEEPEST_SLICE ((size_t)576)
#define BLOCK_FLOATS ((size_t)65536) /* half of the second-level cache, on Zen 2 and 3 */
#define PATCH_ROWS (256 * STRIP_ROWS)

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
    lines.count = smaller(count, lines.count - first);
    lines.elements += lines.lie_across ? first : first * lines.stride;
    return lines;
}

static struct lines some_steps(struct lines lines, size_t first, size_t count)
{
    lines.depth = smaller(count, lines.depth - first);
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

/* The rows before this one are read where they lie. A last strip that is not whole cannot be. */
static size_t first_packed_row(struct lines rows)
{
    return rows.lie_across ? 0 : rows.count - rows.count % STRIP_ROWS;
}

static void multiply_block(struct part block, const struct workspace *space)
{
    struct lines rows = block.rows;
    size_t first_packed = first_packed_row(rows);
    struct strip_product tile = {
        .depth = rows.depth, .output_stride = block.output_stride, .accumulate = block.accumulate};
    for (size_t row = 0; row < rows.count; row += STRIP_ROWS) {
        bool is_packed = row >= first_packed;
        size_t floats_per_row = is_packed ? rows.depth : rows.stride;
        tile.rows = smaller(STRIP_ROWS, rows.count - row);
        tile.left = is_packed ? space->strips + (row - first_packed) * rows.depth
                              : rows.elements + row * rows.stride;
        tile.left_stride = is_packed ? 0 : rows.stride;
        for (size_t column = 0; column < block.columns.count; column += STRIP_COLUMNS) {
            tile.columns = smaller(STRIP_COLUMNS, block.columns.count - column);
            tile.panel = space->panels + column * rows.depth;
            tile.ahead = (STRIP_ROWS + column / STRIP_COLUMNS % STRIP_ROWS) * floats_per_row;
            tile.output = block.output + row * block.output_stride + column;
            strip_multiply(&tile);
        }
    }
}

static void multiply_slice(struct part slice, struct workspace *space)
{
    size_t first_packed = first_packed_row(slice.rows);
    if (first_packed < slice.rows.count) {
        lines_to_strips(some_lines(slice.rows, first_packed, slice.rows.count), space->strips);
    }
    size_t width = even_piece(slice.columns.count, BLOCK_FLOATS / slice.rows.depth, STRIP_COLUMNS);
    for (size_t column = 0; column < slice.columns.count; column += width) {
        struct part block = columns_of(slice, column, width);
        lines_to_panels(block.columns, space->panels);
        multiply_block(block, space);
    }
}

static void multiply_patch(struct part patch, struct workspace *space)
{
    size_t depth = even_piece(patch.rows.depth, DEEPEST_SLICE, LINE_FLOATS);
    for (size_t step = 0; step < patch.rows.depth; step += depth) {
        multiply_slice(slice_of(patch, step, depth), space);
    }
}

void VARIANT(cpu_multiply_floats)(struct stream *stream, const struct matmul_shape *shape,
                                  const struct matmul_args *args)
{
    size_t right_stride = shape->right_transposed ? shape->depth : shape->columns;
    struct part whole = {
        .rows = {args->left, shape->rows, shape->depth, matmul_left_stride(shape),
                 shape->left_transposed},
        .columns = {args->right, shape->columns, shape->depth, right_stride,
                    !shape->right_transposed},
        .output = args->output,
        .output_stride = matmul_output_stride(shape),
        .accumulate = shape->accumulate,
    };
    int thread_count = threads_for(stream, shape->rows * shape->columns * shape->depth / LANES);
    struct patch_size size =
        patch_choose(shape, (struct patch_size){PATCH_ROWS, shape->columns},
                     (struct patch_size){STRIP_ROWS, STRIP_COLUMNS}, (size_t)thread_count);
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(thread_count)
    for (size_t row = 0; row < shape->rows; row += size.rows) {
        for (size_t column = 0; column < shape->columns; column += size.columns) {
            multiply_patch(columns_of(rows_of(whole, row, size.rows), column, size.columns),
                           cpu_scratch(stream, omp_get_thread_num()));
        }
    }
}
