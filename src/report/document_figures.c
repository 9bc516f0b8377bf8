/* The headline figures in a report: collectives as a table with their ceilings, and the others as
 * bars, or as a table where the markup has no charts. */
#include <math.h>

#include "base/number.h"
#include "report/chart.h"
#include "report/document.h"

enum {
    MOST_CHARTS = 48,
    MOST_COLLECTIVE_ROWS = 200,
    MOST_FORMULAS = 12,
};

static const char *number_cell(struct outline *outline, double value)
{
    return isnan(value) ? NULL : pool_copy(&outline->pool, number_show(value).text);
}

static const char *label_cell(struct outline *outline, json_object *labels, const char *key)
{
    return number_cell(outline, json_get_number(labels, key));
}

static const char *subjects_cell(struct outline *outline, const struct figure *figure)
{
    return figure->point_count == 1
               ? figure->points[0].label
               : pool_format(&outline->pool, "%zu of them", figure->point_count);
}

static struct summary ceilings_of(const struct figure *figure)
{
    struct summary ceilings = {NAN, NAN, NAN};
    for (size_t index = 0; index < figure->point_count; index++) {
        ceilings.minimum = fmin(ceilings.minimum, figure->points[index].ceiling);
        ceilings.maximum = fmax(ceilings.maximum, figure->points[index].ceiling);
    }
    return ceilings;
}

static void add_collective(struct outline *outline, const struct figure *figure, struct grid *grid)
{
    const struct measurement *first = figure->points[0].measurement;
    json_object *others = pool_take_json(&outline->pool, json_object_new_object());
    json_merge(others, first->labels);
    json_object_object_del(others, "nodes");
    json_object_object_del(others, "gpus_per_node");
    struct summary ceilings = ceilings_of(figure);
    const char *share = pool_format(&outline->pool, "%s%%", outline_range(outline, figure->share));
    const char *cells[] = {
        first->name,
        label_cell(outline, first->labels, "nodes"),
        label_cell(outline, first->labels, "gpus_per_node"),
        outline_labels(outline, others),
        subjects_cell(outline, figure),
        outline_range(outline, figure->summary),
        number_cell(outline, figure->minimum),
        isnan(ceilings.minimum) ? NULL : outline_range(outline, ceilings),
        isnan(figure->share.median) ? NULL : share,
        figure->is_judged ? verdict_names[figure->worst] : NULL,
        figure->origin != ORIGIN_MEASURED ? origin_names[figure->origin] : NULL,
    };
    grid_add(grid, cells);
}

/* How each ceiling was worked out, once. */
static void write_formulas(struct document *document)
{
    const struct record *record = document->outline->record;
    struct strings written = {0};
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *item = &record->measurements[index];
        if (string_starts_with(item->name, "ceiling.") && item->detail != NULL &&
            written.count < MOST_FORMULAS && !strings_contain(&written, item->detail)) {
            strings_add(&written, item->detail);
            document_statement(document, item->name, item->detail);
        }
    }
    strings_destroy(&written);
}

void document_write_collectives(struct document *document)
{
    static const char *const header[] = {"Collective", "Nodes",   "Ranks a node", "Size",
                                         "Subject",    "GB/s",    "Target",       "Ceiling",
                                         "Of ceiling", "Verdict", "Origin",       NULL};
    struct outline *outline = document->outline;
    struct grid grid = {.header = header};
    size_t count = 0;
    for (size_t index = 0; index < outline->figure_count; index++) {
        if (figure_is_collective(&outline->figures[index]) && count++ < MOST_COLLECTIVE_ROWS) {
            add_collective(outline, &outline->figures[index], &grid);
        }
    }
    if (count > 0) {
        document_heading(document, 2, "Collectives");
        document_write_grid(document, &grid);
        document_note_omitted(document, count, MOST_COLLECTIVE_ROWS);
        write_formulas(document);
    }
}

/* One bar with nothing to measure it against says less than its number, and bars start at zero. */
static bool is_worth_a_chart(const struct figure *figure)
{
    if (figure->summary.minimum < 0 || figure->minimum < 0) {
        return false;
    }
    return figure->point_count > 1 || !isnan(figure->minimum) || !isnan(figure->points[0].ceiling);
}

static void add_figure(struct outline *outline, const struct figure *figure, struct grid *grid)
{
    const struct measurement *first = figure->points[0].measurement;
    bool needs_detail =
        figure->point_count == 1 && (figure->origin == ORIGIN_DERIVED || first->interval != NULL);
    const char *cells[] = {
        figure->name,
        subjects_cell(outline, figure),
        outline_range(outline, figure->summary),
        figure->point_count > 2 ? number_cell(outline, figure->summary.median) : NULL,
        figure->unit,
        number_cell(outline, figure->minimum),
        figure->is_judged ? verdict_names[figure->worst] : NULL,
        origin_names[figure->origin],
        needs_detail ? first->detail : NULL,
    };
    grid_add(grid, cells);
}

void document_write_figures(struct document *document)
{
    static const char *const header[] = {"Measurement", "Subject", "Value",  "Median", "Unit",
                                         "Minimum",     "Verdict", "Origin", "Detail", NULL};
    struct outline *outline = document->outline;
    struct grid grid = {.header = header};
    struct text charts = {0};
    size_t chart_count = 0;
    size_t row_count = 0;
    bool is_all_charted = true;
    for (size_t index = 0; index < outline->figure_count; index++) {
        const struct figure *figure = &outline->figures[index];
        bool is_charted = document->markup->charts != NULL && is_worth_a_chart(figure) &&
                          chart_count++ < MOST_CHARTS;
        if (is_charted) {
            chart_bars(&charts, figure);
        }
        if (!figure_is_collective(figure) && row_count++ < MOST_FOLDED_ROWS) {
            add_figure(outline, figure, &grid);
            is_all_charted &= is_charted;
        }
    }
    if (chart_count + row_count > 0) {
        document_heading(document, 2, "Figures");
    }
    if (chart_count > 0) {
        document_paragraph(document, "A dashed line marks the spec's minimum and a solid one the "
                                     "ceiling. A pale bar has no limit.");
        document->markup->charts(&document->page, text_string(&charts));
    }
    bool is_folded = is_all_charted && row_count > 0;
    if (is_folded) {
        document->markup->begin_fold(&document->page, "Figures as a table");
    }
    document_write_grid(document, &grid);
    document_note_omitted(document, row_count, MOST_FOLDED_ROWS);
    if (is_folded) {
        document->markup->end_fold(&document->page);
    }
    text_destroy(&charts);
}
