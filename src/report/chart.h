/* Charts as inline SVG. Each call appends one <figure>, styled by html.c, whose size is bounded
 * whatever it is given. Value axes start at zero. */
#pragma once

#include "base/csv.h"
#include "report/outline.h"

/* A bar for each subject, with its floor and ceiling. Of many, the lowest and highest are shown. */
void chart_bars(struct text *page, const struct figure *figure);

struct chart_line {
    const char *label;
    const struct csv *table;
    size_t column;
};

/* What the first column of each line's table holds. */
enum chart_axis {
    AXIS_SECONDS,
    AXIS_PLAIN, /* numbers with no unit, such as steps */
    AXIS_PERCENT,
    AXIS_BYTES, /* drawn by its logarithm, like the next */
    AXIS_BATCH,
};

/* A long line is thinned to each stretch's lowest and highest point, so no dip is lost. Of many
 * lines, those that end lowest are named, over a grey sample of the others. */
void chart_lines(struct text *page, const char *title, enum chart_axis axis,
                 const struct chart_line *lines, size_t count);

/* From best to worst. */
enum cell_state {
    CELL_EMPTY,
    CELL_MEASURED,
    CELL_INCOMPLETE,
    CELL_WRONG_DATA,
};

struct cell {
    enum cell_state state;
    double value; /* higher is better */
};

struct heat_map {
    const char *title;
    const char *unit;
    const struct strings *rows;
    const struct strings *columns;
    const struct cell *cells; /* row by row */
};

/* Cells well below the median are red. Many rows are drawn in blocks, each as its worst cell, so
 * that one bad link among a thousand nodes still shows. */
void chart_heat_map(struct text *page, const struct heat_map *map);
