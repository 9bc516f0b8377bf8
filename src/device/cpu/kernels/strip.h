/* The innermost work of product.c: a strip of the left side times a panel of the right.
 *
 * Beside tile.h's, this tile is taller and narrower, so it reads a third less of the panel, which
 * here comes from the second-level cache. */
#pragma once

#include "device/cpu/kernels/row.h"

/* Twelve sums, two loads and two broadcasts fill AVX2's sixteen registers. */
#define STRIP_ROWS ((size_t)6)
#define STRIP_VECTORS ((size_t)2)
#define STRIP_COLUMNS (STRIP_VECTORS * LANES)

/* output[rows][columns] = left[rows][depth] x panel[depth][columns], of at most one tile. An
 * element is summed from zero in the order of the depth. */
struct strip_product {
    size_t rows;
    size_t columns;
    size_t depth;
    const float *left;  /* always of STRIP_ROWS rows */
    size_t left_stride; /* between rows; 0 if it is packed, as [depth][STRIP_ROWS] */
    const float *panel; /* always [depth][STRIP_COLUMNS] */
    size_t ahead;       /* `depth` floats, from this far past `left`, are fetched meanwhile */
    float *output;
    size_t output_stride;
    bool accumulate;
};

#define strip_multiply VARIANT(strip_multiply)
void strip_multiply(const struct strip_product *product);

/* Lines that a product sums along, such as the rows of its left side. */
struct lines {
    const float *elements;
    size_t count;
    size_t depth;
    size_t stride;
    bool lie_across; /* stored as [depth][count], and not as [count][depth] */
};

/* These copy lines into groups [depth][STRIP_ROWS] or [depth][STRIP_COLUMNS], and fill the last
 * group with zeros. */
#define lines_to_strips VARIANT(lines_to_strips)
#define lines_to_panels VARIANT(lines_to_panels)
void lines_to_strips(struct lines lines, float *strips);
void lines_to_panels(struct lines lines, float *panels);
