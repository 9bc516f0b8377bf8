#include "report/terminal.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "report/screen.h"
#include "report/sheets.h"

enum {
    HEIGHT = 40,
    MARGIN = 13, /* the longest verdict, and a gap */
    MOST_WRAPPED_LINES = 4,
    MOST_CAUTIONS = 4,
    MOST_NAMED_NODES = 4,
    MOST_SHARED_ROWS = 8,    /* of gates, among all the findings */
    MOST_RESERVED_LINES = 6, /* for the titles of the findings that are still to come */
    FOOTER_LINES = 4,
};

static void begin_with_verdict(struct screen *screen, enum verdict verdict)
{
    const char *colour =
        verdict >= VERDICT_UNREACHABLE ? "31" : (verdict == VERDICT_PASS ? "32" : "33");
    const char *name = verdict_names[verdict];
    if (screen->has_colour) {
        text_format(screen->text, "\033[1;%sm", colour);
    }
    for (const char *letter = name; *letter != '\0'; letter++) {
        text_format(screen->text, "%c", toupper((unsigned char)*letter));
    }
    text_format(screen->text, "%s%*s", screen->has_colour ? "\033[0m" : "",
                MARGIN - (int)strlen(name), "");
}

static void show_detail(struct screen *screen, const char *label, const char *detail)
{
    if (detail != NULL && *detail != '\0') {
        text_format(screen->text, "%*s: ", MARGIN - 2, label);
        screen_wrap(screen, MARGIN, MOST_WRAPPED_LINES, detail);
    }
}

static void show_aside(struct screen *screen, size_t most_lines, const char *string)
{
    text_format(screen->text, "%*s", MARGIN, "");
    screen_wrap(screen, MARGIN, most_lines, string);
}

/* Says of the gate only what the finding's title does not. */
static const char *describe_gate(struct outline *outline, const struct finding *finding,
                                 const struct gate *gate)
{
    const char *name = finding->has_one_name ? "" : outline_name(outline, gate->name, gate->labels);
    const char *subject = finding->has_one_subject ? "" : outline_gate_subject(outline, gate);
    return pool_format(&outline->pool, "%s%s%s%s%s", name,
                       *name != '\0' && *subject != '\0' ? " on " : "", subject,
                       *name != '\0' || *subject != '\0' ? ": " : "", gate->reason);
}

static void show_title(struct screen *screen, const struct finding *finding)
{
    begin_with_verdict(screen, finding->gates[0]->verdict);
    screen_wrap(screen, MARGIN, 1, finding->title);
}

/* Names the subjects of the gates that have no row, if the title left some out. */
static void show_rest(struct screen *screen, const struct finding *finding, size_t start)
{
    struct outline *outline = &screen->outline;
    struct text line = {0};
    text_format(&line, "and %zu more", finding->gate_count - start);
    const char *previous = NULL;
    bool names_them = !finding->titles_every_subject;
    for (size_t index = start; names_them && index < finding->gate_count; index++) {
        const char *subject = outline_gate_subject(outline, finding->gates[index]);
        if (!string_equal(subject, previous)) {
            text_format(&line, "%s%s", previous == NULL ? ": " : ", ", subject);
        }
        previous = subject;
    }
    show_aside(screen, 2, text_string(&line));
    text_destroy(&line);
}

static void show_finding(struct screen *screen, const struct finding *finding, size_t most_rows)
{
    struct outline *outline = &screen->outline;
    const struct gate *first = finding->gates[0];
    screen_end_line(screen);
    show_title(screen, finding);
    for (size_t index = 0; index < finding->gate_count && index < most_rows; index++) {
        text_format(screen->text, "%*s", MARGIN, index == 0 ? "found: " : "");
        screen_wrap_hanging(screen, MARGIN, finding->gate_count > 1 ? 2 : 0, MOST_WRAPPED_LINES,
                            describe_gate(outline, finding, finding->gates[index]));
    }
    if (finding->gate_count > most_rows) {
        show_rest(screen, finding, most_rows);
    }
    show_detail(screen, "waiver", first->waiver);
    show_detail(screen, "cause", first->waiver == NULL ? first->cause : NULL);
    show_detail(screen, "next", first->waiver == NULL ? first->next_step : NULL);
}

/* With as many of its gates as leave `reserved` lines free. Returns false if not even one does. */
static bool try_finding(struct screen *screen, const struct finding *finding, size_t reserved)
{
    size_t room = screen_lines_left(screen);
    size_t length = screen->text->length;
    size_t line_count = screen->line_count;
    size_t rows = MOST_SHARED_ROWS / screen->outline.finding_count;
    rows = screen->height == SIZE_MAX ? finding->gate_count : (rows > 2 ? rows : 2);
    for (; rows > 0; rows--) {
        show_finding(screen, finding, rows);
        if (screen->line_count - line_count + reserved <= room) {
            return true;
        }
        screen->text->length = length;
        screen->text->data[length] = '\0';
        screen->line_count = line_count;
    }
    return false;
}

/* The worst in full, then titles alone, then a count. */
static void show_findings(struct screen *screen)
{
    struct outline *outline = &screen->outline;
    size_t index = 0;
    for (; index < outline->finding_count; index++) {
        size_t later = outline->finding_count - index - 1;
        size_t reserved = later < MOST_RESERVED_LINES ? later + (later > 0) : MOST_RESERVED_LINES;
        if (!try_finding(screen, &outline->findings[index], reserved)) {
            screen_end_line(screen);
            break;
        }
    }
    while (index < outline->finding_count &&
           (screen_lines_left(screen) > 1 || index + 1 == outline->finding_count)) {
        show_title(screen, &outline->findings[index++]);
    }
    if (index < outline->finding_count) {
        show_aside(screen, 1,
                   pool_format(&outline->pool, "and %zu more findings in the report",
                               outline->finding_count - index));
    }
}

static const char *remark_on(struct outline *outline, const struct figure *figure)
{
    struct text remark = {0};
    if (!isnan(figure->share.median)) {
        text_format(&remark, "%s%% of ceiling", outline_range(outline, figure->share));
    }
    if (figure_is_collective(figure) && isnan(figure->minimum)) {
        text_separate(&remark, ", ");
        text_append(&remark, "no floor");
    }
    json_object *interval =
        figure->point_count == 1 ? figure->points[0].measurement->interval : NULL;
    if (interval != NULL) {
        text_separate(&remark, ", ");
        text_format(&remark, "95%% interval %s to %s",
                    number_show(json_number(json_at(interval, 0))).text,
                    number_show(json_number(json_at(interval, 1))).text);
    }
    if (figure->origin != ORIGIN_MEASURED) {
        text_separate(&remark, ", ");
        text_append(&remark, origin_names[figure->origin]);
    }
    return pool_take_text(&outline->pool, &remark);
}

static int wider(int width, const char *string)
{
    int length = (int)strnlen(string, SCREEN_WIDTH);
    return length > width ? length : width;
}

/* Adds a cell for each figure, aligned with the others, and returns the widest one's width. */
static int lay_out_figures(struct outline *outline, struct strings *cells)
{
    int name_width = 0;
    int range_width = 0;
    int unit_width = 0;
    for (size_t index = 0; index < outline->figure_count; index++) {
        const struct figure *figure = &outline->figures[index];
        name_width = wider(name_width, figure->name);
        range_width = wider(range_width, outline_range(outline, figure->summary));
        unit_width = wider(unit_width, figure->unit);
    }
    const int widest_name = 60; /* a longer one pushes only its own figure aside */
    name_width = name_width < widest_name ? name_width : widest_name;
    int width = 0;
    for (size_t index = 0; index < outline->figure_count; index++) {
        const struct figure *figure = &outline->figures[index];
        const char *remark = remark_on(outline, figure);
        const char *cell =
            pool_format(&outline->pool, "%-*s  %*s %-*s%s%s", name_width, figure->name, range_width,
                        outline_range(outline, figure->summary), unit_width, figure->unit,
                        *remark != '\0' ? "  " : "", remark);
        strings_add(cells, cell);
        width = wider(width, cell);
    }
    return width;
}

/* A derived figure comes with its arithmetic, where there is room for all of them. */
static void show_arithmetic(struct screen *screen, const struct figure *figure)
{
    const size_t most_lines = 2;
    const char *detail = figure->points[0].measurement->detail;
    if (figure->origin == ORIGIN_DERIVED && figure->point_count == 1 && detail != NULL) {
        text_append(screen->text, "      ");
        screen_wrap(screen, strlen("      "), most_lines, detail);
    }
}

/* In two columns where they fit, and as many as the findings have left room for. */
static void show_figures(struct screen *screen)
{
    struct outline *outline = &screen->outline;
    if (outline->figure_count == 0 || screen_lines_left(screen) < 3) {
        return;
    }
    screen_end_line(screen);
    struct strings cells = {0};
    int width = lay_out_figures(outline, &cells);
    bool has_room_for_arithmetic = 3 * cells.count <= screen_lines_left(screen);
    size_t column_count = !has_room_for_arithmetic && 2 * (width + 2) <= SCREEN_WIDTH ? 2 : 1;
    size_t row_count = (cells.count + column_count - 1) / column_count;
    row_count = row_count <= screen_lines_left(screen) ? row_count : screen_lines_left(screen) - 1;
    for (size_t row = 0; row < row_count; row++) {
        bool has_second = column_count == 2 && row + row_count < cells.count;
        text_append(screen->text, "  ");
        screen_wrap(screen, 2, 1,
                    has_second ? pool_format(&outline->pool, "%-*s  %s", width, cells.items[row],
                                             cells.items[row + row_count])
                               : cells.items[row]);
        if (has_room_for_arithmetic) {
            show_arithmetic(screen, &outline->figures[row]);
        }
    }
    if (row_count * column_count < cells.count) {
        text_format(screen->text, "  and %zu more figures in the report",
                    cells.count - row_count * column_count);
        screen_end_line(screen);
    }
    strings_destroy(&cells);
}

/* "Nodes: 2 fail (node3, node9), 1022 with no finding of their own." */
static void show_nodes(struct screen *screen)
{
    struct outline *outline = &screen->outline;
    if (outline->node_count < 2 || outline->nodes[0].worst == VERDICT_PASS) {
        return;
    }
    struct text line = {0};
    size_t index = 0;
    while (index < outline->node_count && outline->nodes[index].worst != VERDICT_PASS) {
        enum verdict verdict = outline->nodes[index].worst;
        struct strings names = {0};
        for (; index < outline->node_count && outline->nodes[index].worst == verdict; index++) {
            strings_add(&names, outline->nodes[index].node);
        }
        text_format(&line, "%s%zu %s (%s)", line.length > 0 ? ", " : "Nodes: ", names.count,
                    verdict_names[verdict], outline_list(outline, &names, MOST_NAMED_NODES));
        strings_destroy(&names);
    }
    if (index < outline->node_count) {
        text_format(&line, ", %zu with no finding of their own", outline->node_count - index);
    }
    text_append(&line, ".");
    show_aside(screen, 3, text_string(&line));
    text_destroy(&line);
}

static void show_header(struct screen *screen)
{
    struct outline *outline = &screen->outline;
    const struct strings *cautions = &outline->cautions;
    begin_with_verdict(screen, outline->record->verdict);
    screen_wrap(screen, MARGIN, 1, outline->title);
    for (size_t index = 0; index < cautions->count && index < MOST_CAUTIONS; index++) {
        show_aside(screen, 2, cautions->items[index]);
    }
    if (cautions->count > MOST_CAUTIONS) {
        show_aside(screen, 1,
                   pool_format(&outline->pool, "and %zu more notes in the report",
                               cautions->count - MOST_CAUTIONS));
    }
    show_nodes(screen);
}

/* The path is never cut or wrapped, so that it can be copied. */
static void show_footer(struct screen *screen, const char *folder)
{
    struct outline *outline = &screen->outline;
    double duration_s = outline->record->duration_s;
    const char *duration =
        isnan(duration_s) ? "" : pool_format(&outline->pool, " The run took %.0f s.", duration_s);
    screen_end_line(screen);
    screen_wrap(screen, 0, 1,
                pool_format(&outline->pool, "Gates: %s.%s", outline->gate_counts, duration));
    if (folder != NULL) {
        text_append(screen->text, "Report: ");
        text_append_printable(screen->text, path_join(folder, "report.html").text);
        screen_end_line(screen);
    }
}

void terminal_render(const struct record *record, const char *folder, bool has_colour,
                     struct text *text)
{
    struct screen screen = {text, outline_create(record), has_colour, 0,
                            folder != NULL ? HEIGHT - FOOTER_LINES : SIZE_MAX};
    show_header(&screen);
    show_findings(&screen);
    show_figures(&screen);
    sheets_show(&screen);
    show_footer(&screen, folder);
    outline_destroy(&screen.outline);
}

void terminal_render_placement(const struct record *record, struct text *text)
{
    struct screen screen = {text, outline_create(record), false, 0, SIZE_MAX};
    struct sheet sheet = sheet_of_placement(&screen.outline, MOST_OPEN_ROWS);
    if (sheet.grid.cell_count > 0) {
        sheet_show(&screen, &sheet);
    }
    free(sheet.grid.cells);
    outline_destroy(&screen.outline);
}

void terminal_wrap(const char *paragraph, struct text *text)
{
    screen_wrap(&(struct screen){.text = text}, 0, HEIGHT, paragraph);
}
