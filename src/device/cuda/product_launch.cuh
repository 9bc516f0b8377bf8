/* The host's side of product.cuh. */
#pragma once

#include "device/cuda/launch.cuh"
#include "device/cuda/product_kernels.h"
#include "device/cuda/product_pieces.cuh"

namespace product
{

/* Of a matrix without gaps. */
inline status map_boxes(CUtensorMap *map, const void *elements, corner size, corner box,
                        error *error)
{
    tiled_matrix matrix = {
        const_cast<void *>(elements), size.column, size.row, size.column, box.row, box.column};
    return plain_map_create(&matrix, map, error);
}

inline status map_pieces(CUtensorMap *map, const void *elements, unsigned row_count, unsigned width,
                         error *error)
{
    return map_boxes(map, elements, {width, row_count}, {PIECE_COLUMNS, PIECE_ROWS}, error);
}

template <typename Epilogue>
status describe_operands(operands *operands, const fused_product_shape &shape, const void *left,
                         const void *right, error *error)
{
    unsigned row_count = shape.row_count;
    unsigned width = shape.width;
    unsigned depth = shape.depth;
    size_t band_bytes = PAIR * TILE_ROWS * shape.depth * sizeof(__nv_bfloat16);
    operands->width = width;
    operands->band_count = divide_up(row_count, PAIR * TILE_ROWS);
    operands->group_bands =
        std::clamp<size_t>((Epilogue::CACHED_MIB << 20) / band_bytes, 1, operands->band_count);
    operands->column_count = divide_up(width, tile_width(Epilogue::RIGHT));
    operands->step_count = divide_up(depth, STEP_DEPTH);
    TRY(map_boxes(&operands->left, left, {depth, row_count}, {STEP_DEPTH, TILE_ROWS}, error));
    if (Epilogue::RIGHT == RIGHT_BY_ROWS) {
        return map_boxes(&operands->right, right, {width, depth},
                         {PANEL_COLUMNS, STEP_DEPTH / PAIR}, error);
    }
    return map_boxes(&operands->right, right,
                     {depth, Epilogue::RIGHT == RIGHT_IN_HALVES ? 2 * width : width},
                     {STEP_DEPTH, TILE_COLUMNS / PAIR}, error);
}

template <typename Epilogue>
status multiply(stream *stream, const fused_product_shape &shape, const void *left,
                const void *right, const Epilogue &epilogue, error *error)
{
    operands operands;
    TRY(cuda_select(stream->device, error));
    TRY(describe_operands<Epilogue>(&operands, shape, left, right, error));
    unsigned clusters = std::min<size_t>(multiprocessor_count(stream) / PAIR,
                                         operands.band_count * operands.column_count);
    cudaLaunchAttribute pairing = {};
    pairing.id = cudaLaunchAttributeClusterDimension;
    pairing.val.clusterDim = {PAIR, 1, 1};
    cudaLaunchConfig_t config = {clusters * PAIR,
                                 BLOCK_THREADS,
                                 sizeof(storage<Epilogue>),
                                 reinterpret_cast<cuda_stream *>(stream)->handle,
                                 &pairing,
                                 1};
    TRY(cuda_check(cudaFuncSetAttribute(kernel<Epilogue>,
                                        cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        sizeof(storage<Epilogue>)),
                   "reserve shared memory", error));
    return cuda_check(cudaLaunchKernelEx(&config, kernel<Epilogue>, operands, epilogue),
                      "launch a kernel", error);
}

} // namespace product
