/* A function of up to four variables, known at some points and linear between them.
 *
 * The points need not fill a box: each value of the first variable has values of its own for the
 * second, and so on. Below a variable's first value the function is level. Above its last it goes
 * on along the line through the last value and the nearest to half of it, since the last two may
 * differ by little but noise. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    GRID_MOST_AXES = 4,
};

struct grid_point {
    double at[GRID_MOST_AXES]; /* zero past the grid's axes */
    double value;
};

/* Start it with `axis_count` set, add the points in any order, and seal it. */
struct cost_grid {
    size_t axis_count;
    struct grid_point *points;
    size_t point_count;

    /* Set by sealing. */
    double greatest[GRID_MOST_AXES];
    struct grid_node *nodes;
};

void cost_grid_add(struct cost_grid *grid, struct grid_point point);

/* It must have a point. Those at one place count as their mean. */
void cost_grid_seal(struct cost_grid *grid);

/* Never below zero. Sets `*is_beyond` if a variable is above all that the grid has for it. */
double cost_grid_read(const struct cost_grid *grid, const double *at, bool *is_beyond);

void cost_grid_destroy(struct cost_grid *grid);
