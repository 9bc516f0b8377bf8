#include "result/pair_table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/csv.h"
#include "base/input.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/suggest.h"

#define HEADER "first,second,test,rail,variant,size,attempt,value,unit,outcome,detail\n"
#define LARGEST_TABLE_BYTES (4 * GIB)

enum column {
    FIRST,
    SECOND,
    TEST,
    RAIL,
    VARIANT,
    SIZE,
    ATTEMPT,
    VALUE,
    UNIT,
    OUTCOME,
    DETAIL,
    COLUMN_COUNT,
};

const char *const pair_outcome_names[] = {"measured", "wrong_data", "incomplete", NULL};

static void append_text(struct text *table, const char *cell)
{
    csv_append_text(table, cell != NULL ? cell : "");
    text_append(table, ",");
}

static void append_number(struct text *table, double number)
{
    text_format(table, "%s,", isnan(number) ? "" : number_show_exactly(number).text);
}

void pair_table_append_header(struct text *table)
{
    text_append(table, HEADER);
}

void pair_table_append_row(struct text *table, const struct pair_sample *sample)
{
    append_text(table, sample->first);
    append_text(table, sample->second);
    append_text(table, sample->test);
    append_text(table, sample->rail);
    append_text(table, sample->variant);
    append_number(table, sample->size_bytes);
    append_number(table, sample->attempt);
    append_number(table, sample->value);
    append_text(table, sample->unit);
    append_text(table, pair_outcome_names[sample->outcome]);
    csv_append_text(table, sample->detail != NULL ? sample->detail : "");
    text_append(table, "\n");
}

/* A place in a table whose cells are unquoted and cut apart where they lie. */
struct cursor {
    char *next;
    size_t line;
};

/* Returns what ended the cell: a comma, a line feed, or NUL at the end of the file. */
static char take_cell(struct cursor *cursor, const char **cell)
{
    char *start = cursor->next;
    char *from = start;
    char *to = start;
    bool is_quoted = false;
    for (; *from != '\0' && (is_quoted || (*from != ',' && *from != '\n')); from++) {
        if (*from != '"') {
            cursor->line += *from == '\n';
            *to++ = *from;
        } else if (is_quoted && from[1] == '"') {
            *to++ = *from++;
        } else {
            is_quoted = !is_quoted;
        }
    }
    char ending = *from;
    cursor->next = ending != '\0' ? from + 1 : from;
    cursor->line += ending == '\n';
    *to = '\0';
    *cell = *start != '\0' ? csv_without_guard(start) : NULL;
    return ending;
}

static enum status parse_amount(const char *name, const char *cell, double *amount,
                                struct error *error)
{
    *amount = NAN;
    if (cell != NULL && (!number_parse(cell, amount) || *amount < 0)) {
        return FAIL(error, STATUS_BAD_INPUT, "the %s '%.40s' is not a number from 0 up", name,
                    cell);
    }
    return STATUS_OK;
}

static enum status parse_row(const char *const *cells, struct pair_sample *sample,
                             struct error *error)
{
    *sample = (struct pair_sample){
        .first = cells[FIRST],
        .second = cells[SECOND],
        .test = cells[TEST],
        .rail = cells[RAIL],
        .variant = cells[VARIANT],
        .unit = cells[UNIT],
        .detail = cells[DETAIL],
    };
    if (sample->first == NULL || sample->second == NULL || sample->test == NULL ||
        string_equal(sample->first, sample->second)) {
        return FAIL(error, STATUS_BAD_INPUT, "a row needs two different hosts and a test");
    }
    uint64_t attempt = 0;
    if (cells[ATTEMPT] == NULL || !number_parse_unsigned(cells[ATTEMPT], &attempt) ||
        attempt > INT32_MAX) {
        return FAIL(error, STATUS_BAD_INPUT, "the attempt is not a whole number");
    }
    sample->attempt = (int)attempt;
    int outcome = string_index(pair_outcome_names, cells[OUTCOME]);
    if (outcome < 0) {
        suggest_among("outcome", cells[OUTCOME] != NULL ? cells[OUTCOME] : "", pair_outcome_names,
                      error);
        return STATUS_BAD_INPUT;
    }
    sample->outcome = (enum pair_outcome)outcome;
    TRY(parse_amount("size", cells[SIZE], &sample->size_bytes, error));
    return parse_amount("value", cells[VALUE], &sample->value, error);
}

static enum status read_row(struct cursor *cursor, struct pair_rows *rows, struct error *error)
{
    const char *cells[COLUMN_COUNT] = {NULL};
    size_t count = 0;
    char ending = ',';
    while (ending == ',' && count < COLUMN_COUNT) {
        ending = take_cell(cursor, &cells[count++]);
    }
    if (ending == '\0') {
        rows->cut_count++;
        return STATUS_OK;
    }
    if (count == 1 && cells[FIRST] == NULL) {
        return STATUS_OK;
    }
    if (count != COLUMN_COUNT || ending != '\n') {
        return FAIL(error, STATUS_BAD_INPUT, "expected %d cells, as in the header", COLUMN_COUNT);
    }
    struct pair_sample sample;
    TRY(parse_row(cells, &sample, error));
    APPEND(rows->items, rows->count, sample);
    return STATUS_OK;
}

enum status pair_table_read(const char *path, struct pair_rows *rows, struct error *error)
{
    struct text text = {0};
    enum status status = input_read(path, LARGEST_TABLE_BYTES, &text, error);
    char *contents = text_release(&text);
    APPEND(rows->contents.items, rows->contents.count, contents);
    TRY(status);
    if (!string_starts_with(contents, HEADER)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s:1: this is not the header of a pair table", path);
    }
    size_t earlier_count = rows->count;
    struct cursor cursor = {contents + strlen(HEADER), 2};
    while (*cursor.next != '\0') {
        size_t line = cursor.line;
        if (read_row(&cursor, rows, error) != STATUS_OK) {
            rows->count = earlier_count;
            error_prefix(error, "%s:%zu", path, line);
            return STATUS_BAD_INPUT;
        }
    }
    return STATUS_OK;
}

struct name_index pair_rows_index_hosts(const struct pair_rows *rows)
{
    struct name_index seen = {0};
    for (size_t index = 0; index < rows->count; index++) {
        name_index_add(&seen, rows->items[index].first);
        name_index_add(&seen, rows->items[index].second);
    }
    strings_sort(&seen.names);
    struct name_index sorted = {0};
    for (size_t index = 0; index < seen.names.count; index++) {
        name_index_add(&sorted, seen.names.items[index]);
    }
    name_index_destroy(&seen);
    return sorted;
}

void pair_rows_destroy(struct pair_rows *rows)
{
    free(rows->items);
    strings_destroy(&rows->contents);
    *rows = (struct pair_rows){0};
}
