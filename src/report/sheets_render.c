/* Sheets on a terminal and in a report. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "report/sheets.h"

enum {
    MOST_WRAPPED_LINES = 4,
};

struct recommendation {
    const char *summary; /* NULL if there is none */
    const char *command;
    const char *advice;
};

static struct recommendation recommendation_of(struct outline *outline)
{
    json_object *stored = json_get(outline->record->environment, "recommendation");
    const char *subject = json_get_string(stored, "subject");
    const char *reason = json_get_string(stored, "reason");
    struct recommendation found = {NULL, json_get_string(stored, "command"),
                                   json_get_string(stored, "advice")};
    if (subject != NULL && reason != NULL && found.command != NULL && found.advice != NULL) {
        found.summary = pool_format(&outline->pool, "Take %s, %s", subject, reason);
    }
    return found;
}

/* 0 for a column with nothing in it. */
static int width_of(const struct grid *grid, size_t column, size_t column_count)
{
    size_t width = 0;
    for (size_t index = column; index < grid->cell_count; index += column_count) {
        size_t length = grid->cells[index] != NULL ? screen_width_of(grid->cells[index]) : 0;
        width = length > width ? length : width;
    }
    size_t heading = screen_width_of(grid->header[column]);
    return (int)(width > 0 && heading > width ? heading : width);
}

static void show_row(struct screen *screen, const char *const *cells, const int *widths,
                     size_t column_count)
{
    struct text line = {0};
    for (size_t column = 0; column < column_count; column++) {
        bool is_words = column == 0 || column + 1 == column_count;
        if (widths[column] > 0) {
            const char *cell = cells[column] != NULL ? cells[column] : "";
            int bytes = widths[column] + (int)(strlen(cell) - screen_width_of(cell));
            text_format(&line, "  %*s", is_words ? -bytes : bytes, cell);
        }
    }
    text_append_printable(screen->text, text_string(&line));
    text_destroy(&line);
    screen_end_line(screen);
}

static void show_grid(struct screen *screen, const struct sheet *sheet)
{
    struct grid shown = sheet->grid;
    const struct grid *grid = &shown;
    size_t column_count = 1;
    while (grid->header[column_count] != NULL) {
        column_count++;
    }
    if (sheet->most_shown_rows > 0 && sheet->most_shown_rows * column_count < shown.cell_count) {
        shown.cell_count = sheet->most_shown_rows * column_count;
    }
    int *widths = memory_allocate(column_count + 1, sizeof *widths);
    for (size_t column = 0; column < column_count; column++) {
        widths[column] = width_of(grid, column, column_count);
    }
    for (size_t start = 0; start < grid->cell_count; start += column_count) {
        if (start == 0) {
            show_row(screen, grid->header, widths, column_count);
        }
        show_row(screen, grid->cells + start, widths, column_count);
    }
    if (shown.cell_count < sheet->grid.cell_count) {
        text_format(screen->text, "  and %zu more in the report",
                    (sheet->grid.cell_count - shown.cell_count) / column_count);
        screen_end_line(screen);
    }
    free(widths);
}

void sheet_show(struct screen *screen, const struct sheet *sheet)
{
    screen_wrap(screen, 0, MOST_WRAPPED_LINES,
                pool_format(&screen->outline.pool, "%s. %s", sheet->title,
                            sheet->caption != NULL ? sheet->caption : ""));
    show_grid(screen, sheet);
}

/* The command is never wrapped, so that it can be copied. */
void sheets_show(struct screen *screen)
{
    struct sheet *sheets = NULL;
    size_t count = sheets_gather(&screen->outline, &sheets);
    for (size_t index = 0; index < count; index++) {
        if (!sheets[index].is_only_in_report) {
            screen_end_line(screen);
            sheet_show(screen, &sheets[index]);
        }
        free(sheets[index].grid.cells);
    }
    free(sheets);
    struct recommendation recommendation = recommendation_of(&screen->outline);
    if (recommendation.summary != NULL) {
        screen_end_line(screen);
        screen_wrap(screen, 0, MOST_WRAPPED_LINES, recommendation.summary);
        text_append(screen->text, "  ");
        text_append_printable(screen->text, recommendation.command);
        screen_end_line(screen);
        screen_wrap(screen, 0, MOST_WRAPPED_LINES, recommendation.advice);
    }
}

void sheets_write(struct document *document)
{
    struct sheet *sheets = NULL;
    size_t count = sheets_gather(document->outline, &sheets);
    for (size_t index = 0; index < count; index++) {
        document_heading(document, 2, "%s", sheets[index].title);
        if (sheets[index].caption != NULL) {
            document_paragraph(document, "%s", sheets[index].caption);
        }
        document_write_grid(document, &sheets[index].grid);
    }
    free(sheets);
    struct recommendation recommendation = recommendation_of(document->outline);
    if (recommendation.summary != NULL) {
        document_heading(document, 2, "Recommendation");
        document_paragraph(document, "%s", recommendation.summary);
        document->markup->code(&document->page, recommendation.command);
        document_paragraph(document, "%s", recommendation.advice);
    }
}
