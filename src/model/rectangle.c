#include "model/rectangle.h"

#include "base/counts.h"

size_t rectangle_area(struct rectangle rectangle)
{
    return rectangle.rows * rectangle.columns;
}

static struct spacing spacing_from(struct rectangle rectangle, size_t row, size_t column)
{
    size_t first =
        (row - rectangle.first_row) * rectangle.columns + column - rectangle.first_column;
    return (struct spacing){first, rectangle.columns};
}

struct overlap rectangles_overlap(struct rectangle source, struct rectangle target)
{
    size_t row = most_of(source.first_row, target.first_row);
    size_t column = most_of(source.first_column, target.first_column);
    size_t end_row = least_of(source.first_row + source.rows, target.first_row + target.rows);
    size_t end_column =
        least_of(source.first_column + source.columns, target.first_column + target.columns);
    if (end_row <= row || end_column <= column) {
        return (struct overlap){0};
    }
    return (struct overlap){end_row - row, end_column - column, spacing_from(source, row, column),
                            spacing_from(target, row, column)};
}

struct overlap overlap_joined(struct overlap overlap)
{
    if (overlap.count > 1 && overlap.source.stride == overlap.length &&
        overlap.target.stride == overlap.length) {
        overlap.length *= overlap.count;
        overlap.count = 1;
    }
    return overlap;
}

size_t run_start(struct spacing spacing, size_t run)
{
    return spacing.first + run * spacing.stride;
}
