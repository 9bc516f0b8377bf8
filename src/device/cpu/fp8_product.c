/* FP8 products in fp32. A thread takes a patch of the output, and decodes its operands a slice of
 * the depth at a time. */
#include <omp.h>
#include <string.h>

#include "device/cpu/convert.h"
#include "device/cpu/fp8.h"

enum {
    CODE_COUNT = 256,
    PATCH_SIDE = 64,
    SLICE_DEPTH = 128,
};

struct operand {
    const uint8_t *codes;
    size_t line_count;
    size_t stride;
    float values[CODE_COUNT];
};

struct workspace {
    float left[SLICE_DEPTH][PATCH_SIDE];
    float right[SLICE_DEPTH][PATCH_SIDE];
    float sums[PATCH_SIDE][PATCH_SIDE];
};

static struct operand operand_of(const void *codes, enum element_type type, size_t line_count,
                                 size_t stride)
{
    struct operand operand = {codes, line_count, stride, {0}};
    for (size_t index = 0; index < CODE_COUNT; index++) {
        uint8_t code = (uint8_t)index;
        operand.values[index] = (float)element_load(&code, type, 0);
    }
    return operand;
}

/* Lines past the last are zeros. */
static void decode_slice(const struct operand *operand, size_t first_line, size_t first_step,
                         size_t depth, float slice[SLICE_DEPTH][PATCH_SIDE])
{
    for (size_t line = 0; line < PATCH_SIDE; line++) {
        bool is_within = first_line + line < operand->line_count;
        size_t start = (first_line + line) * operand->stride + first_step;
        for (size_t step = 0; step < depth; step++) {
            slice[step][line] = is_within ? operand->values[operand->codes[start + step]] : 0;
        }
    }
}

static void multiply_slice(struct workspace *space, size_t depth)
{
    for (size_t row = 0; row < PATCH_SIDE; row++) {
        for (size_t step = 0; step < depth; step++) {
            float factor = space->left[step][row];
#pragma omp simd
            for (size_t column = 0; column < PATCH_SIDE; column++) {
                space->sums[row][column] += factor * space->right[step][column];
            }
        }
    }
}

static void store_patch(const struct matmul_shape *shape, const struct matmul_args *args,
                        size_t first_row, size_t first_column, const struct workspace *space)
{
    double scale = (double)*args->left_scale * *args->right_scale;
    for (size_t row = 0; row < PATCH_SIDE && first_row + row < shape->rows; row++) {
        size_t start = (first_row + row) * matmul_output_stride(shape) + first_column;
        for (size_t column = 0; column < PATCH_SIDE && first_column + column < shape->columns;
             column++) {
            double earlier = shape->accumulate
                                 ? element_load(args->output, shape->output_type, start + column)
                                 : 0;
            element_store(args->output, shape->output_type, start + column,
                          earlier + scale * space->sums[row][column]);
        }
    }
}

void cpu_multiply_fp8(struct stream *stream, const struct matmul_shape *shape,
                      const struct matmul_args *args)
{
    struct operand left =
        operand_of(args->left, matmul_left_type(shape), shape->rows, matmul_left_stride(shape));
    struct operand right = operand_of(args->right, ELEMENT_FP8_E4M3, shape->columns, shape->depth);
#pragma omp parallel for collapse(2) num_threads(stream->device->facts.thread_count)
    for (size_t row = 0; row < shape->rows; row += PATCH_SIDE) {
        for (size_t column = 0; column < shape->columns; column += PATCH_SIDE) {
            struct workspace *space = cpu_scratch(stream, omp_get_thread_num());
            memset(space->sums, 0, sizeof space->sums);
            for (size_t step = 0; step < shape->depth; step += SLICE_DEPTH) {
                size_t depth =
                    shape->depth - step < SLICE_DEPTH ? shape->depth - step : SLICE_DEPTH;
                decode_slice(&left, row, step, depth, space->left);
                decode_slice(&right, column, step, depth, space->right);
                multiply_slice(space, depth);
            }
            store_patch(shape, args, row, column, space);
        }
    }
}
