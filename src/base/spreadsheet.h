/* Another program's CSV, which may have been through a spreadsheet. base/csv.h reads our own.
 *
 * Commas, semicolons, tabs or bars part the cells, and title lines may stand above the header.
 * Columns are found by name, in any order and letter case. A number may have a decimal comma. The
 * trace readers stream their rows, and take only these rules from here. */
#pragma once

#include "base/text.h"

#define SPREADSHEET_SEPARATORS ",;\t|"

enum {
    SPREADSHEET_MOST_TITLE_LINES = 10,
};

enum cell_kind {
    CELL_NUMBER,
    CELL_COUNT, /* a number that has no fraction to write */
    CELL_NAME,  /* of the row; at most one column */
};

/* Whether a line that is no header may be passed over: one with several numbers is a row. */
bool spreadsheet_may_be_title(const char *line, size_t length);

/* Whether a cell is empty, or says so as pandas, R and databases do. */
bool spreadsheet_is_missing(const char *cell, size_t length);

/* As number_parse, with a decimal point or comma. It refuses what could as well be thousands:
 * "1,024" unless it is a CELL_NUMBER between semicolons, and there a CELL_COUNT of "1.024". */
bool spreadsheet_parse_number(const char *cell, size_t length, enum cell_kind kind, char separator,
                              double *value);

struct spreadsheet_column {
    const char *name;
    enum cell_kind kind;
    bool is_optional;
};

/* The columns that were asked for, in that order. Start it as `{0}`. */
struct spreadsheet {
    size_t column_count;
    size_t row_count;
    size_t *lines;        /* of each row in the file */
    struct strings names; /* of each row, in lower case, if a column has them */
    double *numbers;
    size_t number_count;
};

/* A cell that is neither missing nor a number is an error. Destroy the table even on failure. */
enum status spreadsheet_read(const char *path, const struct spreadsheet_column *columns,
                             size_t column_count, struct spreadsheet *table, struct error *error);

/* NaN where the cell, or an optional column, is missing. */
double spreadsheet_number(const struct spreadsheet *table, size_t row, size_t column);

void spreadsheet_destroy(struct spreadsheet *table);
