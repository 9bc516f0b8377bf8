/* Sums down the columns of a matrix that threads share by rows. Each slab of rows has sums of its
 * own, which are then added in order. The slabs depend on the shape alone, so the bits are the same
 * for any number of threads. */
#pragma once

#include "device/cpu/kernels/row.h"

struct slabs {
    size_t count;
    size_t row_count;
    size_t height;
    size_t width; /* of one slab's sums */
    float *sums;  /* in the stream's scratch */
};

struct slab {
    size_t first_row;
    size_t end_row;
    struct row sums;
};

#define SLABS_WIDEST (CPU_SCRATCH_BYTES / sizeof(float))

/* `width` is at most SLABS_WIDEST. */
#define slabs_plan VARIANT(slabs_plan)
struct slabs slabs_plan(const struct stream *stream, size_t row_count, size_t width);

/* With its sums cleared. */
#define slabs_start VARIANT(slabs_start)
struct slab slabs_start(const struct slabs *slabs, size_t index);

/* Adds every slab's sums, from column `first` on, to `totals`, unless those are left out. */
#define slabs_add_up VARIANT(slabs_add_up)
void slabs_add_up(const struct slabs *slabs, size_t first, struct row totals);

/* totals += the sum of the matrix's rows. */
struct column_sums {
    enum element_type type;
    size_t row_count;
    size_t width;
    const void *matrix;
    float *totals;
};

#define add_column_sums VARIANT(add_column_sums)
void add_column_sums(const struct stream *stream, const struct column_sums *sums);

static inline enum status slabs_check_norm(size_t width, struct error *error)
{
    if (width > SLABS_WIDEST) {
        return FAIL(error, STATUS_UNSUPPORTED, "a norm on the CPU is at most %zu wide, not %zu",
                    SLABS_WIDEST, width);
    }
    return STATUS_OK;
}
