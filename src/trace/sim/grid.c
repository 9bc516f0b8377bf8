/* The sorted points form a tree with a level for each axis, laid out breadth first so that a node's
 * children lie side by side. A reading descends it, and splits its weight between two children at
 * each level. */
#include "trace/sim/grid.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

struct grid_node {
    double at;
    double value; /* of a leaf */
    size_t first; /* of its children; until it has them, of its points */
    size_t count;
};

struct weighted_node {
    const struct grid_node *node;
    double weight;
};

void cost_grid_add(struct cost_grid *grid, struct grid_point point)
{
    APPEND(grid->points, grid->point_count, point);
}

static int compare_points(const void *left, const void *right)
{
    const double *first = ((const struct grid_point *)left)->at;
    const double *second = ((const struct grid_point *)right)->at;
    for (size_t axis = 0; axis < GRID_MOST_AXES; axis++) {
        if (first[axis] != second[axis]) {
            return first[axis] < second[axis] ? -1 : 1;
        }
    }
    return 0;
}

/* Gives a node a child for each value that its points have on the axis. Returns the new number of
 * nodes. */
static size_t branch(struct cost_grid *grid, struct grid_node *parent, size_t axis,
                     size_t node_count)
{
    size_t first_child = node_count;
    for (size_t index = parent->first; index < parent->first + parent->count; index++) {
        const struct grid_point *point = &grid->points[index];
        if (node_count == first_child || grid->nodes[node_count - 1].at != point->at[axis]) {
            grid->nodes[node_count++] = (struct grid_node){.at = point->at[axis], .first = index};
        }
        struct grid_node *child = &grid->nodes[node_count - 1];
        child->count++;
        child->value += (point->value - child->value) / (double)child->count;
        grid->greatest[axis] = fmax(grid->greatest[axis], point->at[axis]);
    }
    parent->first = first_child;
    parent->count = node_count - first_child;
    return node_count;
}

void cost_grid_seal(struct cost_grid *grid)
{
    qsort(grid->points, grid->point_count, sizeof *grid->points, compare_points);
    grid->nodes = memory_allocate(1 + grid->axis_count * grid->point_count, sizeof *grid->nodes);
    grid->nodes[0].count = grid->point_count;
    size_t node_count = 1;
    size_t parent = 0;
    for (size_t axis = 0; axis < grid->axis_count; axis++) {
        for (size_t level_end = node_count; parent < level_end; parent++) {
            node_count = branch(grid, &grid->nodes[parent], axis, node_count);
        }
    }
}

/* The last of the nodes that is not above `at`, or else the first. */
static const struct grid_node *find_below(const struct grid_node *nodes, size_t count, double at)
{
    while (count > 1) {
        size_t half = count / 2;
        nodes += nodes[half].at <= at ? half : 0;
        count -= half;
    }
    return nodes;
}

/* Returns how many children it has put in `shares`: one or two. */
static size_t share_weight(const struct cost_grid *grid, struct weighted_node parent, double at,
                           struct weighted_node *shares)
{
    const struct grid_node *children = &grid->nodes[parent.node->first];
    size_t count = parent.node->count;
    const struct grid_node *low = find_below(children, count, at);
    if (count == 1 || at <= low->at) {
        shares[0] = (struct weighted_node){low, parent.weight};
        return 1;
    }
    const struct grid_node *high = low + 1;
    if (high == children + count) {
        high = low;
        low = find_below(children, count - 1, high->at / 2);
    }
    double fraction = (at - low->at) / (high->at - low->at);
    shares[0] = (struct weighted_node){low, parent.weight * (1 - fraction)};
    shares[1] = (struct weighted_node){high, parent.weight * fraction};
    return 2;
}

double cost_grid_read(const struct cost_grid *grid, const double *at, bool *is_beyond)
{
    struct weighted_node visited[2 << GRID_MOST_AXES];
    visited[0] = (struct weighted_node){grid->nodes, 1};
    size_t count = 1;
    size_t next = 0;
    for (size_t axis = 0; axis < grid->axis_count; axis++) {
        *is_beyond |= at[axis] > grid->greatest[axis];
        for (size_t level_end = count; next < level_end; next++) {
            count += share_weight(grid, visited[next], at[axis], visited + count);
        }
    }
    double value = 0;
    for (; next < count; next++) {
        value += visited[next].weight * visited[next].node->value;
    }
    return value > 0 ? value : 0;
}

void cost_grid_destroy(struct cost_grid *grid)
{
    free(grid->points);
    free(grid->nodes);
    *grid = (struct cost_grid){.axis_count = grid->axis_count};
}
