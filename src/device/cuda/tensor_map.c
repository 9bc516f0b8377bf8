/* The engine checks each coordinate against a fixed size, but a run of rows may end anywhere. So a
 * ragged map has two coordinates that both step by a row: the run's end, and a place in a window of
 * `rows` rows that closes there. The map's origin is one window before the matrix, and no copy
 * reaches below its own run. */
#include "device/cuda/tensor_map.h"

#include <cudaTypedefs.h>

enum {
    ELEMENT_BYTES = 2,
    RANK = 4,
    ENCODER_VERSION = 12000,
};

enum status ragged_map_create(const struct tiled_matrix *matrix, struct ragged_map *map,
                              struct error *error)
{
    PFN_cuTensorMapEncodeTiled_v12000 encode = NULL;
#if CUDART_VERSION >= 12050
    cudaError_t outcome = cudaGetDriverEntryPointByVersion(
        "cuTensorMapEncodeTiled", (void **)&encode, ENCODER_VERSION, cudaEnableDefault, NULL);
#else
    cudaError_t outcome = cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", (void **)&encode,
                                                  cudaEnableDefault, NULL);
#endif
    TRY(cuda_check(outcome, "find the driver's encoder of tensor maps", error));

    size_t row_bytes = matrix->stride * ELEMENT_BYTES;
    const cuuint64_t sizes[RANK] = {PANEL_COLUMNS, matrix->rows, matrix->columns / PANEL_COLUMNS,
                                    matrix->rows + 1};
    const cuuint64_t strides[RANK - 1] = {row_bytes, (size_t)PANEL_COLUMNS * ELEMENT_BYTES,
                                          row_bytes};
    const cuuint32_t tile[RANK] = {PANEL_COLUMNS, matrix->tile_rows,
                                   matrix->tile_columns / PANEL_COLUMNS, 1};
    const cuuint32_t steps[RANK] = {1, 1, 1, 1};
    char *origin = (char *)matrix->elements - matrix->rows * row_bytes;
    map->rows = (int)matrix->rows;
    CUresult result =
        encode(&map->map, CU_TENSOR_MAP_DATA_TYPE_UINT16, RANK, origin, sizes, strides, tile, steps,
               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != CUDA_SUCCESS) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the driver refuses a tensor map of %zu x %zu elements (error %d)",
                    matrix->rows, matrix->columns, (int)result);
    }
    return STATUS_OK;
}
