/* How threads share a product: by rectangles of its output. */
#pragma once

#include "device/cpu/kernels/row.h"

struct patch_size {
    size_t rows;
    size_t columns;
};

/* Even patches, in multiples of `unit`, as large as will keep every thread busy to the end. */
static inline struct patch_size patch_choose(struct patch_size whole, struct patch_size largest,
                                             struct patch_size unit, size_t thread_count)
{
    size_t down = divide_up(whole.rows, largest.rows);
    size_t across = divide_up(whole.columns, largest.columns);
    while (down * across < 4 * thread_count && down * across % thread_count != 0) {
        bool is_tall = whole.rows / down > whole.columns / across;
        down += is_tall;
        across += !is_tall;
    }
    return (struct patch_size){round_up(divide_up(whole.rows, down), unit.rows),
                               round_up(divide_up(whole.columns, across), unit.columns)};
}
