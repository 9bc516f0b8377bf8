#include "device/cpu/kernels/slabs.h"

enum {
    MOST_SLABS = 64,
    LEAST_HEIGHT = 16, /* so that adding the slabs up is a small part of the work */
    WIDEST_PASS = SLABS_WIDEST / MOST_SLABS,
};

struct slabs slabs_plan(const struct stream *stream, size_t row_count, size_t width)
{
    size_t most = width > WIDEST_PASS ? SLABS_WIDEST / width : MOST_SLABS;
    size_t height = divide_up(row_count, most);
    height = height > LEAST_HEIGHT ? height : LEAST_HEIGHT;
    return (struct slabs){divide_up(row_count, height), row_count, height, width,
                          cpu_scratch(stream, 0)};
}

struct slab slabs_start(const struct slabs *slabs, size_t index)
{
    struct slab slab = {.first_row = index * slabs->height,
                        .end_row = least_of((index + 1) * slabs->height, slabs->row_count),
                        .sums = row_of_floats(slabs->sums + index * slabs->width, slabs->width)};
    row_clear(slab.sums);
    return slab;
}

void slabs_add_up(const struct slabs *slabs, size_t first, struct row totals)
{
    for (size_t index = 0; totals.elements != NULL && index < slabs->count; index++) {
        row_add(totals, row_of_floats(slabs->sums + index * slabs->width + first, totals.width));
    }
}

static void sum_slab(const struct column_sums *sums, size_t first_column, struct slab slab)
{
    size_t width = slab.sums.width;
    struct row partial = row_of_floats(slab.sums.elements, width);
    for (size_t row = slab.first_row; row < slab.end_row; row++) {
        size_t start = row * sums->width + first_column;
        struct row terms = row_at(sums->matrix, sums->type, start, width);
        for (size_t column = 0; column < width; column += LANES) {
            row_accumulate(partial, column, row_load(terms, column));
        }
    }
}

void add_column_sums(const struct stream *stream, const struct column_sums *sums)
{
    for (size_t column = 0; column < sums->width; column += WIDEST_PASS) {
        size_t width = least_of(WIDEST_PASS, sums->width - column);
        struct slabs slabs = slabs_plan(stream, sums->row_count, width);
#pragma omp parallel for num_threads(threads_for(stream, sums->row_count *width))
        for (size_t index = 0; index < slabs.count; index++) {
            sum_slab(sums, column, slabs_start(&slabs, index));
        }
        slabs_add_up(&slabs, 0, row_of_floats(sums->totals + column, width));
    }
}
