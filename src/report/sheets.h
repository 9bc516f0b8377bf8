/* A record as tables: a sweep's, with a row for each point, a profile, or a job's ranks. The
 * terminal and the reports show the same ones. */
#pragma once

#include "report/document.h"
#include "report/screen.h"

/* Its first and its last column are words, and the others numbers. */
struct sheet {
    const char *title;
    const char *caption; /* may be NULL */
    struct grid grid;
    size_t most_shown_rows; /* on a terminal; 0 for all */
    bool is_only_in_report;
};

/* Returns their number, which is 0 for any other record. Their strings are the outline's, and the
 * caller frees the array and each grid's cells. */
size_t sheets_gather(struct outline *outline, struct sheet **sheets);

/* The parts of that which have files of their own. */
void sheets_add_profiles(struct outline *outline, struct sheet **sheets, size_t *count);
void sheets_add_ranks(struct outline *outline, struct sheet **sheets, size_t *count);

/* It has no cells if the record has no placement. */
struct sheet sheet_of_placement(struct outline *outline, size_t most_rows);

void sheet_show(struct screen *screen, const struct sheet *sheet);

/* These two end with the record's recommendation, if it has one. */
void sheets_show(struct screen *screen);
void sheets_write(struct document *document);
