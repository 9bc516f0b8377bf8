/* The sheets of a run on several ranks, and of several runs that differ in their ranks. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "report/sheets.h"
#include "result/name_index.h"

enum {
    MOST_SHOWN_ROWS = 16, /* on a terminal */
    MOST_FIGURES = 5,
};

/* A row for each value of some labels, and a column for each of some measurements. Where several
 * fall in one cell, as those of all ranks do, it has their range. */
struct pivot {
    const char *title;
    const char *caption;
    const char *header[MOST_FIGURES + 3];
    const char *keys[2]; /* the labels for the first and the last column; NULL for the subject */
    struct {
        const char *name;
        double scale;
    } figures[MOST_FIGURES];
};

static const struct pivot pivots[] = {
    {"Ranks",
     "Times are of one step. Slowdown is of the busy time, against the other ranks' median.",
     {"Rank", "Busy ms", "Exposed ms", "Host wait ms", "Slowdown %", "Memory GiB", "Device"},
     {"rank", NULL},
     {{"rank.busy", 1e3},
      {"rank.exposed", 1e3},
      {"rank.host_wait", 1e3},
      {"rank.slowdown", 1},
      {"rank.peak_memory", 1}}},
    {"Communication",
     "Of one rank in one step. Hidden time runs beside arithmetic, and exposed time holds it up.",
     {"Collective", "Calls", "MB sent", "ms", "Hidden ms", "Exposed ms", "Axis"},
     {"collective", "axis"},
     {{"comm.calls", 1},
      {"comm.bytes", 1e-6},
      {"comm.time", 1e3},
      {"comm.hidden", 1e3},
      {"comm.exposed", 1e3}}},
};

struct row {
    const char *keys[2];
    struct summary cells[MOST_FIGURES];
};

static const char *text_of(json_object *object, const char *key)
{
    return json_object_get_string(json_get(object, key));
}

static void add_sheet(struct sheet sheet, struct sheet **sheets, size_t *count)
{
    sheet.most_shown_rows = MOST_SHOWN_ROWS;
    if (sheet.grid.cell_count > 0) {
        APPEND(*sheets, *count, sheet);
    }
}

static struct row start_row(struct outline *outline, const struct pivot *pivot,
                            const struct measurement *item)
{
    struct row row;
    for (size_t index = 0; index < COUNT_OF(row.keys); index++) {
        const char *key = pivot->keys[index] != NULL
                              ? text_of(item->labels, pivot->keys[index])
                              : outline_subject(outline, item->subject, NULL);
        row.keys[index] = key != NULL ? key : "";
    }
    for (size_t column = 0; column < MOST_FIGURES; column++) {
        row.cells[column] = (struct summary){NAN, NAN, NAN};
    }
    return row;
}

static size_t gather_rows(struct outline *outline, const struct pivot *pivot, struct row **rows)
{
    struct name_index positions = {0};
    size_t count = 0;
    for (size_t index = 0; index < outline->record->measurement_count; index++) {
        const struct measurement *item = &outline->record->measurements[index];
        for (size_t column = 0; column < MOST_FIGURES; column++) {
            if (!string_equal(item->name, pivot->figures[column].name)) {
                continue;
            }
            struct row row = start_row(outline, pivot, item);
            char *key = string_format("%s\n%s", row.keys[0], row.keys[1]);
            size_t position = name_index_add(&positions, key);
            free(key);
            if (position >= count) {
                APPEND(*rows, count, row);
            }
            struct summary *cell = &(*rows)[position].cells[column];
            cell->minimum = fmin(cell->minimum, item->value * pivot->figures[column].scale);
            cell->maximum = fmax(cell->maximum, item->value * pivot->figures[column].scale);
        }
    }
    name_index_destroy(&positions);
    return count;
}

static void add_pivot(struct outline *outline, const struct pivot *pivot, struct sheet **sheets,
                      size_t *count)
{
    struct sheet sheet = {
        .title = pivot->title, .caption = pivot->caption, .grid.header = pivot->header};
    struct row *rows = NULL;
    size_t row_count = gather_rows(outline, pivot, &rows);
    for (size_t index = 0; index < row_count && index < MOST_FOLDED_ROWS; index++) {
        const char *cells[MOST_FIGURES + 2] = {rows[index].keys[0]};
        for (size_t column = 0; column < MOST_FIGURES; column++) {
            struct summary cell = rows[index].cells[column];
            cells[column + 1] = isnan(cell.minimum) ? NULL : outline_range(outline, cell);
        }
        cells[MOST_FIGURES + 1] = rows[index].keys[1];
        grid_add(&sheet.grid, cells);
    }
    free(rows);
    add_sheet(sheet, sheets, count);
}

static void add_places(json_object *rows, size_t most_rows, struct grid *grid, size_t *row_count)
{
    for (size_t index = 0; index < json_length(rows); index++) {
        json_object *row = json_at(rows, index);
        const char *cells[] = {text_of(row, "device"),      text_of(row, "rank"),
                               text_of(row, "pci_address"), text_of(row, "cpus"),
                               text_of(row, "numa_nodes"),  text_of(row, "nic")};
        if ((*row_count)++ < most_rows) {
            grid_add(grid, cells);
        }
    }
}

struct sheet sheet_of_placement(struct outline *outline, size_t most_rows)
{
    static const char *const header[] = {"Device", "Rank",        "PCI address", "CPUs",
                                         "NUMA",   "Nearest NIC", NULL};
    json_object *environment = outline->record->environment;
    struct sheet sheet = {.title = "Placement", .grid.header = header};
    size_t row_count = 0;
    add_places(json_get(environment, "placement"), most_rows, &sheet.grid, &row_count);
    JSON_FOR_EACH (node, json_get(environment, "nodes")) {
        add_places(json_get(json_member_value(node), "placement"), most_rows, &sheet.grid,
                   &row_count);
    }
    if (row_count > most_rows) {
        sheet.caption = pool_format(&outline->pool, "The first %zu of %zu; result.json has all.",
                                    most_rows, row_count);
    }
    /* Training has shown it before its first step, and accept's screen is full. */
    sheet.is_only_in_report = !record_is_made_by(outline->record, "fabric");
    return sheet;
}

static const char *figure_of(struct outline *outline, const char *name, const char *run)
{
    for (size_t index = 0; index < outline->record->measurement_count; index++) {
        const struct measurement *item = &outline->record->measurements[index];
        if (string_equal(item->name, name) && string_equal(text_of(item->labels, "run"), run)) {
            return pool_copy(&outline->pool, number_show(item->value).text);
        }
    }
    return NULL;
}

static void add_scaling(struct outline *outline, json_object *series, struct sheet **sheets,
                        size_t *count)
{
    static const char *const header[] = {"Run",      "Ranks",    "Precision",
                                         "Tokens/s", "Speed-up", "Efficiency %",
                                         "MFU %",    "Layout",   NULL};
    const char *title = json_get_string(series, "title");
    json_object *runs = json_get(series, "runs");
    struct sheet sheet = {
        .title = pool_format(&outline->pool, "Scaling of %s", title != NULL ? title : "training"),
        .caption = "Speed-up is over the first row. Efficiency is a rank's speed over that in the "
                   "first row of the same precision.",
        .grid.header = header,
    };
    for (size_t index = 0; index < json_length(runs); index++) {
        json_object *row = json_at(runs, index);
        const char *run = text_of(row, "run");
        const char *cells[] = {
            run,
            text_of(row, "ranks"),
            text_of(row, "precision"),
            figure_of(outline, "train.tokens_per_s", run),
            figure_of(outline, "scaling.speedup", run),
            figure_of(outline, "scaling.efficiency", run),
            figure_of(outline, "train.mfu", run),
            text_of(row, "layout"),
        };
        grid_add(&sheet.grid, cells);
    }
    add_sheet(sheet, sheets, count);
}

void sheets_add_ranks(struct outline *outline, struct sheet **sheets, size_t *count)
{
    json_object *scaling = json_get(outline->record->environment, "scaling");
    for (size_t index = 0; index < json_length(scaling); index++) {
        add_scaling(outline, json_at(scaling, index), sheets, count);
    }
    if (outline->record->member_count > 0) {
        return;
    }
    add_sheet(sheet_of_placement(outline, MOST_OPEN_ROWS), sheets, count);
    for (size_t index = 0; index < COUNT_OF(pivots); index++) {
        add_pivot(outline, &pivots[index], sheets, count);
    }
}
