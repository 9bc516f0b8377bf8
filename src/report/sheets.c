#include "report/sheets.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "result/lookup.h"

enum {
    MOST_COLUMNS = 10,
    MOST_REMARKS = 3,
    LONGEST_BAR = 40,
    MOST_SHOWN_LAYOUTS = 12,
};

/* A row for each subject of a kind, and a column for each of some measurements. */
struct form {
    const char *title;
    const char *kind;
    const char *header[MOST_COLUMNS + 3];
    struct column {
        const char *name;
        double scale;
        int decimals;                      /* -1 for four digits */
    } columns[MOST_COLUMNS];               /* it is shown if any subject has the first */
    const char *remarks[MOST_REMARKS + 1]; /* the measurements whose details end a row */
};

static const struct form forms[] = {
    {"Agreement",
     "point",
     {"Point", "Relative error", "Remark"},
     {{"sweep.fusion_error", 1, -1}},
     {"sweep.fusion_error"}},
    {"Speed",
     "point",
     {"Point", "Step ms", "Spread %", "s/sample", "Samples/s", "Tokens/s", "Speed-up", "MFU %",
      "Remark"},
     {{"sweep.step_time", 1e3, -1},
      {"sweep.step_time.spread", 1, 1},
      {"sweep.s_per_sample", 1, -1},
      {"sweep.samples_per_s", 1, -1},
      {"sweep.tokens_per_s", 1, 0},
      {"sweep.speedup", 1, 2},
      {"sweep.mfu", 1, 1}},
     {"sweep.fits", "sweep.share_of_best", "sweep.speedup"}},
    {"Memory",
     "point",
     {"Point", "Planned GiB", "Measured GiB", "Headroom GiB", "Longest", "Padding %", "Remark"},
     {{"sweep.planned_memory", 1, -1},
      {"sweep.peak_memory", 1, -1},
      {"sweep.headroom", 1, -1},
      {"sweep.longest", 1, 0},
      {"sweep.padding_waste", 1, 1}},
     {"sweep.fits"}},
    {"Layouts, as predicted",
     "layout",
     {"Layout", "GiB a GPU", "Passes", "Step ms", "Compute ms", "Exposed ms", "Sent GB", "Tokens/s",
      "Remark"},
     {{"sweep.planned_memory", 1, -1},
      {"sweep.predicted.passes", 1, 0},
      {"sweep.predicted.step_time", 1e3, -1},
      {"sweep.predicted.compute", 1e3, -1},
      {"sweep.predicted.exposed", 1e3, -1},
      {"sweep.predicted.sent", 1, -1},
      {"sweep.predicted.tokens_per_s", 1, 0}},
     {"sweep.fits"}},
    {"Cells: medians as replayed, and how far the simulator is off",
     "cell",
     {"Cell", "Requests/s", "TTFT ms", "TPOT ms", "E2E ms", "In SLO %", "TTFT off %", "E2E off %",
      "Remark"},
     {{"serve.requests_per_s", 1, 2},
      {"serve.ttft.p50", 1, -1},
      {"serve.tpot.p50", 1, -1},
      {"serve.e2e.p50", 1, -1},
      {"serve.slo_attainment", 1, 1},
      {"compare.ttft.p50.error", 1, 1},
      {"compare.e2e.p50.error", 1, 1}},
     {"campaign.replay_failures"}},
};

static const char *show(struct outline *outline, const struct column *column,
                        const struct measurement *item)
{
    if (item == NULL || item->absence != ABSENCE_NONE) {
        return NULL;
    }
    double value = item->value * column->scale;
    return column->decimals < 0 ? pool_copy(&outline->pool, number_show(value).text)
                                : pool_format(&outline->pool, "%.*f", column->decimals, value);
}

/* Returns whether the subject has the form's first measurement. */
static bool add_row(struct outline *outline, const struct form *form, const char *subject,
                    struct grid *grid)
{
    const char *cells[MOST_COLUMNS + 2] = {subject};
    size_t count = 1;
    for (const struct column *column = form->columns; column->name != NULL; column++) {
        cells[count++] =
            show(outline, column, record_find_measurement(outline->record, column->name, subject));
    }
    for (const char *const *name = form->remarks; *name != NULL && cells[count] == NULL; name++) {
        const struct measurement *item = record_find_measurement(outline->record, *name, subject);
        cells[count] = item != NULL ? item->detail : NULL;
    }
    if (cells[1] != NULL || cells[count] != NULL) {
        grid_add(grid, cells);
    }
    return record_find_measurement(outline->record, form->columns[0].name, subject) != NULL;
}

static void fill_form(struct outline *outline, const struct form *form, struct sheet **sheets,
                      size_t *count)
{
    const struct record *record = outline->record;
    struct sheet sheet = {.title = form->title, .grid.header = form->header};
    sheet.most_shown_rows = string_equal(form->kind, "layout") ? MOST_SHOWN_LAYOUTS : 0;
    bool has_figures = false;
    for (size_t index = 0; index < record->subject_count; index++) {
        if (string_equal(record->subjects[index].kind, form->kind)) {
            has_figures |= add_row(outline, form, record->subjects[index].name, &sheet.grid);
        }
    }
    if (has_figures) {
        APPEND(*sheets, *count, sheet);
    } else {
        free(sheet.grid.cells);
    }
}

static bool is_bin_of(const struct measurement *item, const struct measurement *band)
{
    double own = fmax(json_get_number(item->labels, "max-length"), 0);
    return string_equal(item->name, "sweep.lengths.histogram") &&
           own == fmax(json_get_number(band->labels, "max-length"), 0);
}

static struct sheet make_histogram(struct outline *outline, const struct measurement *band)
{
    static const char *const header[] = {"Length", "Samples", "Share", NULL};
    static const char bar[LONGEST_BAR + 1] = "########################################";
    const struct record *record = outline->record;
    struct pool *pool = &outline->pool;
    struct sheet sheet = {
        outline_name(outline, "Lengths", band->labels), band->detail, {.header = header}, 0, false};
    double total = 0;
    for (size_t index = 0; index < record->measurement_count; index++) {
        total +=
            is_bin_of(&record->measurements[index], band) ? record->measurements[index].value : 0;
    }
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *bin = &record->measurements[index];
        if (is_bin_of(bin, band)) {
            struct summary ends = {json_get_number(bin->labels, "from"), NAN,
                                   json_get_number(bin->labels, "to")};
            int length = (int)fmin(fmax(ceil(LONGEST_BAR * bin->value / total), 0), LONGEST_BAR);
            const char *cells[] = {
                outline_range(outline, ends),
                pool_copy(pool, number_show(bin->value).text),
                pool_format(pool, "%.*s%s%s", length, bar, bin->detail != NULL ? " " : "",
                            bin->detail != NULL ? bin->detail : ""),
            };
            grid_add(&sheet.grid, cells);
        }
    }
    return sheet;
}

size_t sheets_gather(struct outline *outline, struct sheet **sheets)
{
    const struct record *record = outline->record;
    size_t count = 0;
    sheets_add_ranks(outline, sheets, &count);
    sheets_add_profiles(outline, sheets, &count);
    bool has_forms = record_is_made_by(record, "sweep") || record_is_made_by(record, "trace");
    if (!has_forms || record->member_count > 0) {
        return count;
    }
    for (size_t index = 0; index < record->measurement_count; index++) {
        if (string_equal(record->measurements[index].name, "sweep.band.samples")) {
            APPEND(*sheets, count, make_histogram(outline, &record->measurements[index]));
        }
    }
    for (size_t index = 0; index < COUNT_OF(forms); index++) {
        fill_form(outline, &forms[index], sheets, &count);
    }
    return count;
}
