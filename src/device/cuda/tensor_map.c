/* The engine checks each coordinate against a fixed size, but a run of rows may end anywhere. So a
 * ragged map has two coordinates that both step by a row: the run's end, and a place in a window of
 * `rows` rows that closes there. The map's origin is one window before the matrix, and no copy
 * reaches below its own run. */
#include "device/cuda/tensor_map.h"

#include <cudaTypedefs.h>

enum {
    ELEMENT_BYTES = 2,
    MOST_RANK = 4,
    ENCODER_VERSION = 12000,
};

/* The dimensions, from the innermost out. */
struct dimensions {
    void *origin;
    unsigned rank;
    cuuint64_t sizes[MOST_RANK];
    cuuint64_t stride_bytes[MOST_RANK - 1];
    cuuint32_t tile[MOST_RANK];
};

static enum status create(const struct dimensions *dimensions, CUtensorMap *map,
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

    const cuuint32_t steps[MOST_RANK] = {1, 1, 1, 1};
    CUtensorMapSwizzle swizzle = dimensions->tile[0] == PANEL_COLUMNS ? CU_TENSOR_MAP_SWIZZLE_128B
                                                                      : CU_TENSOR_MAP_SWIZZLE_64B;
    CUresult result = encode(map, CU_TENSOR_MAP_DATA_TYPE_UINT16, dimensions->rank,
                             dimensions->origin, dimensions->sizes, dimensions->stride_bytes,
                             dimensions->tile, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != CUDA_SUCCESS) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the driver refuses a tensor map of %zu rows of %zu bytes (error %d)",
                    (size_t)dimensions->sizes[1], (size_t)dimensions->stride_bytes[0], (int)result);
    }
    return STATUS_OK;
}

enum status ragged_map_create(const struct tiled_matrix *matrix, struct ragged_map *map,
                              struct error *error)
{
    size_t row_bytes = matrix->stride * ELEMENT_BYTES;
    struct dimensions dimensions = {
        .origin = (char *)matrix->elements - matrix->rows * row_bytes,
        .rank = 4,
        .sizes = {PANEL_COLUMNS, matrix->rows, matrix->columns / PANEL_COLUMNS, matrix->rows + 1},
        .stride_bytes = {row_bytes, (size_t)PANEL_COLUMNS * ELEMENT_BYTES, row_bytes},
        .tile = {PANEL_COLUMNS, matrix->tile_rows, matrix->tile_columns / PANEL_COLUMNS, 1},
    };
    map->rows = (int)matrix->rows;
    return create(&dimensions, &map->map, error);
}

enum status plain_map_create(const struct tiled_matrix *matrix, CUtensorMap *map,
                             struct error *error)
{
    struct dimensions dimensions = {
        .origin = matrix->elements,
        .rank = 2,
        .sizes = {matrix->columns, matrix->rows},
        .stride_bytes = {matrix->stride * ELEMENT_BYTES},
        .tile = {matrix->tile_columns, matrix->tile_rows},
    };
    return create(&dimensions, map, error);
}
