/* CSV: reading the numeric tables of a run folder, and quoting cells for writing. */
#pragma once

#include "base/text.h"

/* A header and rows, as assay writes series and matrices. Start it as `{0}`. */
struct csv {
    struct strings header;
    struct strings first_cells; /* the first cell of each row, as text */
    double *numbers;            /* row by row; NaN where a cell is empty or not a number */
    size_t number_count;
};

/* Cells may be quoted, as csv_append_text quotes them. A last line without its line feed is
 * dropped: it was being written when its run was killed. */
enum status csv_read(const char *path, struct csv *csv, struct error *error);

/* Adds the cells of the row at `rest`, and returns the line feed or the end after it. NULL if a
 * quote is left open. It stops adding once there are over a million. */
const char *csv_take_row(const char *rest, char separator, struct strings *cells);

/* The number of columns if none has the name. */
size_t csv_column(const struct csv *csv, const char *name);

double csv_number(const struct csv *csv, size_t row, size_t column);
void csv_destroy(struct csv *csv);

/* Appends a comma and the next cell of a row: a number, or nothing for NaN. */
void csv_append_next(struct text *line, double value, int decimals);

/* Appends one text cell, made printable. One that a spreadsheet would run as a formula is guarded
 * by a leading apostrophe; a negative number is not. */
void csv_append_text(struct text *line, const char *cell);

/* An unquoted cell as it was before that guard. csv_read does this itself. */
const char *csv_without_guard(const char *cell);
