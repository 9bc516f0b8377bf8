/* Tensor maps, which tell sm_90's copy engine how a matrix lies in memory. hopper_copy.cuh has the
 * copies. Making one takes no time on the device and no memory, so launchers make them afresh. */
#pragma once

#include <cuda.h>

#include "device/cuda/cuda_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PANEL_COLUMNS = 64, /* 16-bit elements in the 128 bytes that are swizzled together */
};

/* A matrix of 16-bit elements, whose rows start on multiples of 16 bytes, and the size of the tiles
 * in which it is copied. For a ragged map, both widths are whole panels. */
struct tiled_matrix {
    void *elements;
    size_t stride;
    size_t rows;
    size_t columns;
    unsigned tile_rows;
    unsigned tile_columns;
};

/* Each copy names a run of rows, beyond whose end it reads zeros and writes nothing. */
struct ragged_map {
    CUtensorMap map;
    int rows;
};

enum status ragged_map_create(const struct tiled_matrix *matrix, struct ragged_map *map,
                              struct error *error);

/* For copies by column and row, of tiles that are a panel wide, or half of one. The matrix's width
 * may be any. */
enum status plain_map_create(const struct tiled_matrix *matrix, CUtensorMap *map,
                             struct error *error);

#ifdef __cplusplus
}
#endif
