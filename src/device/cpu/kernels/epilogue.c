/* A product's bias and ReLU, in one pass over its output. */
#include "device/cpu/kernels/row.h"

void VARIANT(cpu_finish_product)(struct stream *stream, const struct matmul_shape *shape,
                                 const struct matmul_args *args)
{
    size_t width = shape->columns;
    size_t stride = matmul_output_stride(shape);
    struct row bias = row_at(args->bias, shape->output_type, 0, width);
    vector least = vector_of(shape->epilogue == EPILOGUE_BIAS_RELU ? 0 : -INFINITY);
#pragma omp parallel for num_threads(threads_for(stream, shape->rows *width))
    for (size_t row = 0; row < shape->rows; row++) {
        struct row values = row_at(args->output, shape->output_type, row * stride, width);
        for (size_t column = 0; column < width; column += LANES) {
            row_store(values, column,
                      vector_max(least, row_load(values, column) + row_load(bias, column)));
        }
    }
}
