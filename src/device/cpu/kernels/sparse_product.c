/* Large fp32 products that pass over the zeros of one input. ReLU leaves half of its outputs zero
 * in a new model, and four of an FFN's six products read those, or their gradients.
 *
 * The sparse input is taken as the left one, so a product whose right one is sparse is computed
 * transposed. A thread takes a patch of the output, and the depth a slice at a time. One word says
 * which of a row's factors in that slice are not zero, and each of those adds one row of a panel to
 * sums in registers. No load serves two rows, so the panel must stay in the first-level cache.
 *
 * An element is summed from zero in the order of the depth, so the bits are the same for any number
 * of threads, and do not depend on the other rows. */
#include <omp.h>

#include "device/cpu/kernels/patch.h"
#include "device/cpu/kernels/tile.h"

/* Thirteen sums and a factor fit AVX2's registers, and five such panels cover 512 columns. */
#define SUM_VECTORS ((size_t)13)
#define SUM_COLUMNS (SUM_VECTORS * LANES)

/* A panel is then 20 KB, which leaves room in the cache for the rows that pass. */
#define SLICE_DEPTH ((size_t)48)

#define PATCH_ROWS ((size_t)640)
#define PATCH_PANELS ((size_t)5)
#define SQUARE ((size_t)64) /* the side of what is transposed at a time */

#define FETCHES_PER_ROW ((size_t)2)
#define MOST_FETCHES (FETCHES_PER_ROW * PATCH_PANELS * PATCH_ROWS)

/* The cache lines of the next slice. They lie too far apart for the processor to foresee, so they
 * are fetched a few at a time during this one. */
struct fetches {
    size_t count;
    size_t done;
    const float *lines[MOST_FETCHES];
};

struct workspace {
    float panel[SLICE_DEPTH * SUM_COLUMNS];
    float factors[PATCH_ROWS][SLICE_DEPTH];
    float sums[PATCH_PANELS][PATCH_ROWS][SUM_COLUMNS];
    uint64_t nonzeros[PATCH_ROWS];
    struct fetches fetches;
};

_Static_assert(sizeof(struct workspace) <= CPU_SCRATCH_BYTES, "a patch fits a thread's scratch");

/* A matrix, which is `stored` or its transpose. */
struct view {
    struct block stored;
    bool is_transposed;
};

/* output = left x right, where the left has the zeros. */
struct sparse_product {
    struct view left;
    struct view right;
    struct view output;
    bool accumulate;
};

static struct view transpose_of(struct view view)
{
    view.is_transposed = !view.is_transposed;
    return view;
}

static size_t height_of(struct view view)
{
    return view.is_transposed ? view.stored.width : view.stored.height;
}

static size_t width_of(struct view view)
{
    return height_of(transpose_of(view));
}

/* At most `count` of them. */
static struct view rows_of(struct view view, size_t first, size_t count)
{
    struct block stored = view.stored;
    count = least_of(count, height_of(view) - first);
    view.stored = view.is_transposed ? block_part(stored, 0, first, stored.height, count)
                                     : block_part(stored, first, 0, count, stored.width);
    return view;
}

static struct view columns_of(struct view view, size_t first, size_t count)
{
    return transpose_of(rows_of(transpose_of(view), first, count));
}

/* It may write on to the next multiple of QUAD rows, and of LANES columns. */
static void view_read(struct view view, float *target, size_t target_stride)
{
    if (!view.is_transposed) {
        block_widen(view.stored, target, target_stride);
        return;
    }
    float square[SQUARE * SQUARE];
    for (size_t row = 0; row < height_of(view); row += SQUARE) {
        for (size_t column = 0; column < width_of(view); column += SQUARE) {
            struct block part = columns_of(rows_of(view, row, SQUARE), column, SQUARE).stored;
            block_widen(part, square, SQUARE);
            floats_transpose(square, SQUARE, part.height, part.width,
                             target + row * target_stride + column, target_stride);
        }
    }
}

static void block_write(struct block block, float *source, size_t source_stride, bool accumulate)
{
    for (size_t row = 0; row < block.height; row++) {
        struct row values = row_of_floats(source + row * source_stride, block.width);
        row_write(block_row(block, row), values, accumulate);
    }
}

static void view_write(struct view view, float *source, size_t source_stride, bool accumulate)
{
    if (!view.is_transposed) {
        block_write(view.stored, source, source_stride, accumulate);
        return;
    }
    float square[SQUARE * SQUARE];
    for (size_t row = 0; row < height_of(view); row += SQUARE) {
        for (size_t column = 0; column < width_of(view); column += SQUARE) {
            struct block part = columns_of(rows_of(view, row, SQUARE), column, SQUARE).stored;
            floats_transpose(source + row * source_stride + column, source_stride, part.width,
                             part.height, square, SQUARE);
            block_write(part, square, SQUARE, accumulate);
        }
    }
}

/* A NaN is not zero. */
static void find_nonzeros(struct workspace *space, size_t row_count, size_t depth)
{
    uint64_t within = (UINT64_C(1) << depth) - 1;
    for (size_t row = 0; row < row_count; row++) {
        uint64_t nonzeros = 0;
#pragma GCC unroll 16
        for (size_t step = 0; step < SLICE_DEPTH; step += LANES) {
            nonzeros |= vector_lanes_where(vector_load(&space->factors[row][step]) != 0) << step;
        }
        space->nonzeros[row] = nonzeros & within;
    }
}

static void fetches_add(struct fetches *fetches, struct block block)
{
    size_t count = fetches->count;
    for (size_t row = 0; row < block.height; row++) {
        const float *elements = block_row(block, row).elements;
        for (size_t column = 0; column < block.width && count < MOST_FETCHES;
             column += LINE_FLOATS) {
            fetches->lines[count++] = elements + column;
        }
    }
    fetches->count = count;
}

/* For the slice from `step` on, if there is one. */
static void fetches_plan(struct fetches *fetches, struct sparse_product patch, size_t step)
{
    fetches->count = 0;
    fetches->done = 0;
    if (step < width_of(patch.left)) {
        fetches_add(fetches, columns_of(patch.left, step, SLICE_DEPTH).stored);
        fetches_add(fetches, rows_of(patch.right, step, SLICE_DEPTH).stored);
    }
}

ALWAYS_INLINE void fetches_advance(struct fetches *fetches)
{
    size_t end = least_of(fetches->done + FETCHES_PER_ROW, fetches->count);
    for (size_t index = fetches->done; index < end; index++) {
        __builtin_prefetch(fetches->lines[index], 0, 2);
    }
    fetches->done = end;
}

/* Adds the panel's rows that `steps` names, each times its factor. */
ALWAYS_INLINE void add_terms(const float *panel, const float *factors, uint64_t steps,
                             bool is_first, float *totals)
{
    vector sums[SUM_VECTORS];
#pragma GCC unroll 13
    for (size_t part = 0; part < SUM_VECTORS; part++) {
        sums[part] = is_first ? vector_of(0) : vector_load(totals + part * LANES);
    }
    for (; steps != 0; steps &= steps - 1) {
        size_t step = (unsigned)__builtin_ctzll(steps);
        vector factor = vector_of(factors[step]);
#pragma GCC unroll 13
        for (size_t part = 0; part < SUM_VECTORS; part++) {
            vector term = vector_load(panel + step * SUM_COLUMNS + part * LANES);
            sums[part] = vector_multiply_add(factor, term, sums[part]);
        }
    }
#pragma GCC unroll 13
    for (size_t part = 0; part < SUM_VECTORS; part++) {
        vector_store(totals + part * LANES, sums[part]);
    }
}

static void add_slice(struct workspace *space, size_t panel, size_t row_count, bool is_first)
{
    for (size_t row = 0; row < row_count; row++) {
        fetches_advance(&space->fetches);
        add_terms(space->panel, space->factors[row], space->nonzeros[row], is_first,
                  space->sums[panel][row]);
    }
}

static void multiply_patch(struct sparse_product patch, struct workspace *space)
{
    size_t row_count = height_of(patch.output);
    size_t panel_count = divide_up(width_of(patch.output), SUM_COLUMNS);
    memset(space->panel, 0, sizeof space->panel); /* stale bits may be subnormal, which is slow */
    for (size_t step = 0; step < width_of(patch.left); step += SLICE_DEPTH) {
        struct view right = rows_of(patch.right, step, SLICE_DEPTH);
        view_read(columns_of(patch.left, step, SLICE_DEPTH), space->factors[0], SLICE_DEPTH);
        find_nonzeros(space, row_count, height_of(right));
        fetches_plan(&space->fetches, patch, step + SLICE_DEPTH);
        for (size_t panel = 0; panel < panel_count; panel++) {
            view_read(columns_of(right, panel * SUM_COLUMNS, SUM_COLUMNS), space->panel,
                      SUM_COLUMNS);
            add_slice(space, panel, row_count, step == 0);
        }
    }
    for (size_t panel = 0; panel < panel_count; panel++) {
        view_write(columns_of(patch.output, panel * SUM_COLUMNS, SUM_COLUMNS),
                   space->sums[panel][0], SUM_COLUMNS, patch.accumulate);
    }
}

static struct view view_of(const void *elements, size_t height, size_t width, size_t stride,
                           bool is_transposed)
{
    struct block stored = {(void *)elements, ELEMENT_FP32, stride, is_transposed ? width : height,
                           is_transposed ? height : width};
    return (struct view){stored, is_transposed};
}

static struct sparse_product product_of(const struct matmul_shape *shape,
                                        const struct matmul_args *args)
{
    size_t right_stride = matmul_right_stride(shape);
    struct view left = view_of(args->left, shape->rows, shape->depth, matmul_left_stride(shape),
                               shape->left_transposed);
    struct view right =
        view_of(args->right, shape->depth, shape->columns, right_stride, shape->right_transposed);
    struct view output =
        view_of(args->output, shape->rows, shape->columns, matmul_output_stride(shape), false);
    if (args->zeros == ZEROS_IN_RIGHT) {
        return (struct sparse_product){transpose_of(right), transpose_of(left),
                                       transpose_of(output), shape->accumulate};
    }
    return (struct sparse_product){left, right, output, shape->accumulate};
}

void VARIANT(cpu_multiply_sparse)(struct stream *stream, const struct matmul_shape *shape,
                                  const struct matmul_args *args)
{
    struct sparse_product whole = product_of(shape, args);
    struct patch_size all = {height_of(whole.output), width_of(whole.output)};
    int thread_count = threads_for(stream, all.rows * all.columns * shape->depth / LANES);
    struct patch_size size =
        patch_choose(all, (struct patch_size){PATCH_ROWS, PATCH_PANELS * SUM_COLUMNS},
                     (struct patch_size){QUAD, SUM_COLUMNS}, (size_t)thread_count);
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(thread_count)
    for (size_t row = 0; row < all.rows; row += size.rows) {
        for (size_t column = 0; column < all.columns; column += size.columns) {
            struct sparse_product patch = {
                .left = rows_of(whole.left, row, size.rows),
                .right = columns_of(whole.right, column, size.columns),
                .output = columns_of(rows_of(whole.output, row, size.rows), column, size.columns),
                .accumulate = whole.accumulate,
            };
            multiply_patch(patch, cpu_scratch(stream, omp_get_thread_num()));
        }
    }
}
