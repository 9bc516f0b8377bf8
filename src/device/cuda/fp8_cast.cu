/* A bf16 matrix to FP8, and the family's table. */
#include "device/cuda/fp8_tiles.cuh"

status cuda_fp8_cast(stream *stream, const fp8_cast_args *args, error *error)
{
    fp8_shape shape = {args->row_count, args->width};
    TRY(require_fp8_shape(shape, {args->source, args->target.by_rows, args->target.by_columns},
                          error));
    stored_source<__nv_bfloat16> source = {{shape, args->target},
                                           static_cast<const __nv_bfloat16 *>(args->source)};
    return write_tiles(source, stream, error);
}

const fp8_ops cuda_fp8_ops = {cuda_fp8_cast, cuda_fp8_norm_forward, cuda_fp8_norm_backward,
                              cuda_fp8_swiglu_forward, cuda_fp8_swiglu_backward};
