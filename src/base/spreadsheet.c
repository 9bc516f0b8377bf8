#include "base/spreadsheet.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/csv.h"
#include "base/input.h"
#include "base/memory.h"

#define LARGEST_FILE_BYTES GIB

struct reader {
    const struct spreadsheet_column *columns;
    struct spreadsheet *table;
    const char *rest;
    size_t line; /* of `rest` */
    char separator;
    size_t width;         /* of the header */
    size_t *places;       /* of each column in a row; `width` if it is not there */
    const char *repeated; /* a column that the header has twice */
    struct error *error;
};

static bool is_at_blank_line(const struct reader *reader)
{
    return strspn(reader->rest, SPREADSHEET_SEPARATORS " \"") >= strcspn(reader->rest, "\n");
}

/* Moves past `end`, which is a line feed or the end of the file. */
static void pass(struct reader *reader, const char *end)
{
    reader->line += input_line_at(reader->rest, (size_t)(end - reader->rest));
    reader->rest = end + (*end == '\n');
}

/* Returns whether anything is left. */
static bool pass_blank_lines(struct reader *reader)
{
    while (*reader->rest != '\0' && is_at_blank_line(reader)) {
        pass(reader, strchrnul(reader->rest, '\n'));
    }
    return *reader->rest != '\0';
}

/* The first with that name from `place` on, or else a place past the last. */
static size_t find_cell(const struct strings *cells, size_t place, const char *name)
{
    while (place < cells->count && strcasecmp(string_trim(cells->items[place]), name) != 0) {
        place++;
    }
    return place;
}

/* Takes the present line for the header, and returns how many of the columns it has. */
static size_t try_header(struct reader *reader, char separator)
{
    struct strings cells = {0};
    size_t found_count = 0;
    char *line = strndup(reader->rest, strcspn(reader->rest, "\n"));
    csv_take_row(line, separator, &cells);
    reader->separator = separator;
    reader->width = cells.count;
    reader->repeated = NULL;
    for (size_t column = 0; column < reader->table->column_count; column++) {
        const char *name = reader->columns[column].name;
        size_t place = find_cell(&cells, 0, name);
        if (find_cell(&cells, place + 1, name) < cells.count) {
            reader->repeated = name;
        }
        reader->places[column] = place;
        found_count += place < cells.count;
    }
    strings_destroy(&cells);
    free(line);
    return found_count;
}

/* The header is the first line with two of the names, since a title may hold one. */
static bool find_header(struct reader *reader)
{
    for (size_t count = 0; count <= SPREADSHEET_MOST_TITLE_LINES && pass_blank_lines(reader);
         count++) {
        for (const char *separator = SPREADSHEET_SEPARATORS; *separator != '\0'; separator++) {
            if (try_header(reader, *separator) >= 2) {
                return true;
            }
        }
        size_t length = strcspn(reader->rest, "\n");
        if (!spreadsheet_may_be_title(reader->rest, length)) {
            break;
        }
        pass(reader, reader->rest + length);
    }
    return false;
}

static enum status read_header(struct reader *reader)
{
    bool is_found = find_header(reader);
    struct text missing = {0};
    for (size_t column = 0; column < reader->table->column_count; column++) {
        if (!reader->columns[column].is_optional &&
            (!is_found || reader->places[column] == reader->width)) {
            text_separate(&missing, ", ");
            text_append(&missing, reader->columns[column].name);
        }
    }
    enum status status = STATUS_OK;
    if (missing.length > 0) {
        status = FAIL(reader->error, STATUS_BAD_INPUT,
                      "no header above the rows names %s; give the file as its program wrote it",
                      missing.data);
    } else if (reader->repeated != NULL) {
        status = FAIL(reader->error, STATUS_BAD_INPUT, "two columns are called %s; keep one",
                      reader->repeated);
    } else {
        pass(reader, strchrnul(reader->rest, '\n'));
    }
    text_destroy(&missing);
    return status;
}

static enum status add_cell(struct reader *reader, const struct spreadsheet_column *column,
                            char *cell)
{
    struct spreadsheet *table = reader->table;
    double value = NAN;
    if (column->kind == CELL_NAME) {
        for (char *letter = cell; *letter != '\0'; letter++) {
            *letter = (char)tolower((unsigned char)*letter);
        }
        strings_add(&table->names, cell);
    } else if (!spreadsheet_is_missing(cell, strlen(cell)) &&
               !spreadsheet_parse_number(cell, strlen(cell), column->kind, reader->separator,
                                         &value)) {
        return FAIL(reader->error, STATUS_BAD_INPUT,
                    "%s is '%.40s'; write a bare number, with no mark between thousands",
                    column->name, cell);
    }
    APPEND(table->numbers, table->number_count, value);
    return STATUS_OK;
}

static enum status add_row(struct reader *reader, const struct strings *cells)
{
    size_t width = cells->count;
    while (width > reader->width && *string_trim(cells->items[width - 1]) == '\0') {
        width--;
    }
    if (width != reader->width) {
        return FAIL(reader->error, STATUS_BAD_INPUT,
                    "the row has %zu cells, and the header %zu; mend or remove it", width,
                    reader->width);
    }
    for (size_t column = 0; column < reader->table->column_count; column++) {
        size_t place = reader->places[column];
        TRY(add_cell(reader, &reader->columns[column],
                     place < width ? string_trim(cells->items[place]) : (char[]){""}));
    }
    APPEND(reader->table->lines, reader->table->row_count, reader->line);
    return STATUS_OK;
}

static enum status read_rows(struct reader *reader)
{
    TRY(read_header(reader));
    while (pass_blank_lines(reader)) {
        struct strings cells = {0};
        const char *end = csv_take_row(reader->rest, reader->separator, &cells);
        enum status status = end != NULL
                                 ? add_row(reader, &cells)
                                 : FAIL(reader->error, STATUS_BAD_INPUT, "a quote is never closed");
        strings_destroy(&cells);
        TRY(status);
        pass(reader, end);
    }
    return STATUS_OK;
}

enum status spreadsheet_read(const char *path, const struct spreadsheet_column *columns,
                             size_t column_count, struct spreadsheet *table, struct error *error)
{
    struct text contents = {0};
    enum status status = input_read(path, LARGEST_FILE_BYTES, &contents, error);
    struct reader reader = {columns, table, text_string(&contents), .line = 1, .error = error};
    reader.places = memory_allocate(column_count, sizeof *reader.places);
    table->column_count = column_count;
    if (status == STATUS_OK && read_rows(&reader) != STATUS_OK) {
        error_prefix(error, "%s:%zu", path, reader.line);
        status = STATUS_BAD_INPUT;
    }
    free(reader.places);
    text_destroy(&contents);
    return status;
}

double spreadsheet_number(const struct spreadsheet *table, size_t row, size_t column)
{
    return table->numbers[row * table->column_count + column];
}

void spreadsheet_destroy(struct spreadsheet *table)
{
    strings_destroy(&table->names);
    free(table->lines);
    free(table->numbers);
    *table = (struct spreadsheet){0};
}
