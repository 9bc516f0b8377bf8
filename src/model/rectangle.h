/* Rectangles of a logical tensor, as ranks and files hold them: each lies row after row, with no
 * gaps. Copying from one to another is copying their overlap. */
#pragma once

#include <stddef.h>

struct rectangle {
    size_t first_row;
    size_t first_column;
    size_t rows;
    size_t columns;
};

size_t rectangle_area(struct rectangle rectangle);

/* Where an overlap's runs start among one rectangle's elements. */
struct spacing {
    size_t first;
    size_t stride;
};

/* The elements that two rectangles share, as `count` runs of `length`. Both are 0 for none. */
struct overlap {
    size_t count;
    size_t length;
    struct spacing source;
    struct spacing target;
};

/* With a run for each row. */
struct overlap rectangles_overlap(struct rectangle source, struct rectangle target);

/* As a single run, if the runs lie end to end in both rectangles. */
struct overlap overlap_joined(struct overlap overlap);

size_t run_start(struct spacing spacing, size_t run);
