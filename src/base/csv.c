#include "base/csv.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/input.h"
#include "base/memory.h"
#include "base/number.h"

#define LARGEST_CSV_BYTES GIB
#define MOST_COLUMNS 1000000
#define MOST_ROWS 100000000

/* Moves past one cell, to the separator, line feed or end after it. NULL if a quote is left open.
 */
static const char *read_cell(const char *rest, char separator, struct text *cell)
{
    for (bool is_doubled = false; *rest == '"'; is_doubled = true) {
        const char *closing = strchr(rest + 1, '"');
        if (closing == NULL) {
            return NULL;
        }
        text_append(cell, is_doubled ? "\"" : "");
        text_append_bytes(cell, rest + 1, (size_t)(closing - rest - 1));
        rest = closing + 1;
    }
    size_t length = strcspn(rest, (const char[]){separator, '\n', '\0'});
    text_append_bytes(cell, rest, length);
    return rest + length;
}

const char *csv_take_row(const char *rest, char separator, struct strings *cells)
{
    for (;; rest++) {
        struct text cell = {0};
        rest = read_cell(rest, separator, &cell);
        if (cells->count <= MOST_COLUMNS) { /* one more shows that there are too many */
            strings_add(cells, csv_without_guard(text_string(&cell)));
        }
        text_destroy(&cell);
        if (rest == NULL || *rest != separator) {
            return rest;
        }
    }
}

static enum status add_row(struct csv *csv, struct strings *cells, struct error *error)
{
    if (cells->count > MOST_COLUMNS || csv->first_cells.count == MOST_ROWS) {
        return FAIL(error, STATUS_BAD_INPUT, "the table passes the limit of %d columns or %d rows",
                    MOST_COLUMNS, MOST_ROWS);
    }
    if (csv->header.count == 0) {
        csv->header = *cells;
        *cells = (struct strings){0};
        return STATUS_OK;
    }
    if (cells->count != csv->header.count) {
        return FAIL(error, STATUS_BAD_INPUT, "expected %zu cells, as in the header",
                    csv->header.count);
    }
    strings_add(&csv->first_cells, cells->items[0]);
    for (size_t index = 0; index < cells->count; index++) {
        double value = NAN;
        bool is_number = number_parse(cells->items[index], &value);
        APPEND(csv->numbers, csv->number_count, is_number ? value : NAN);
    }
    return STATUS_OK;
}

static enum status parse(const char *path, const char *contents, struct csv *csv,
                         struct error *error)
{
    const char *row = contents + strspn(contents, "\n");
    while (strchr(row, '\n') != NULL) {
        struct strings cells = {0};
        const char *end = csv_take_row(row, ',', &cells);
        enum status status = STATUS_OK;
        if (end == NULL) {
            status = FAIL(error, STATUS_BAD_INPUT, "a quote is never closed");
        } else if (*end == '\n') {
            status = add_row(csv, &cells, error);
        }
        strings_destroy(&cells);
        if (status != STATUS_OK) {
            error_prefix(error, "%s:%zu", path, input_line_at(contents, (size_t)(row - contents)));
            return status;
        }
        row = end + strspn(end, "\n");
    }
    return STATUS_OK;
}

enum status csv_read(const char *path, struct csv *csv, struct error *error)
{
    struct text contents = {0};
    enum status status = input_read(path, LARGEST_CSV_BYTES, &contents, error);
    if (status == STATUS_OK) {
        status = parse(path, text_string(&contents), csv, error);
    }
    text_destroy(&contents);
    return status;
}

size_t csv_column(const struct csv *csv, const char *name)
{
    size_t column = 0;
    while (column < csv->header.count && !string_equal(csv->header.items[column], name)) {
        column++;
    }
    return column;
}

double csv_number(const struct csv *csv, size_t row, size_t column)
{
    bool is_inside = row < csv->first_cells.count && column < csv->header.count;
    return is_inside ? csv->numbers[row * csv->header.count + column] : NAN;
}

void csv_destroy(struct csv *csv)
{
    strings_destroy(&csv->header);
    strings_destroy(&csv->first_cells);
    free(csv->numbers);
    *csv = (struct csv){0};
}

void csv_append_next(struct text *line, double value, int decimals)
{
    text_append(line, ",");
    if (!isnan(value)) {
        text_format(line, "%.*f", decimals, value);
    }
}

/* Apostrophes in front are passed over, so that a cell which only looks guarded reads back whole.
 */
static bool needs_guard(const char *cell)
{
    const char *start = cell + strspn(cell, "' \t");
    bool is_number = start == cell && *start == '-' && number_parse(cell, &(double){0});
    return *start != '\0' && strchr("=+-@", *start) != NULL && !is_number;
}

const char *csv_without_guard(const char *cell)
{
    bool is_guarded = cell[0] == '\'' && (cell[1] == '\t' || needs_guard(cell));
    return cell + is_guarded;
}

/* In much of the world a spreadsheet splits at semicolons, so those are quoted too. */
void csv_append_text(struct text *line, const char *cell)
{
    struct text printable = {0};
    text_append_printable(&printable, cell);
    cell = text_string(&printable);
    bool needs_quotes = strpbrk(cell, ",;\"") != NULL;
    text_append(line, needs_quotes ? "\"" : "");
    text_append(line, needs_guard(cell) ? "'" : "");
    for (; *cell != '\0'; cell++) {
        text_append_bytes(line, cell, 1);
        if (*cell == '"') {
            text_append(line, "\"");
        }
    }
    text_append(line, needs_quotes ? "\"" : "");
    text_destroy(&printable);
}
