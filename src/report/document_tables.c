/* The record's CSV tables in a report. Series are line charts, one set for each node and run, and
 * matrices are heat maps; a fleet shows those of its worst nodes. Sweeps of one name share a chart.
 * A markup without charts gets only the matrices, as tables. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "report/chart.h"
#include "report/document.h"
#include "result/name_index.h"

enum {
    MOST_CHARTED_NODES = 6,
    MOST_SECTIONS = 32,
    MOST_SWEEP_CHARTS = 24,
};

/* Tables that are drawn together. */
struct section {
    const struct table **tables;
    size_t count;
};

static bool read_table(struct document *document, const struct table *table, struct csv *csv)
{
    struct error error;
    if (csv_read(path_join(document->folder, table->path).text, csv, &error) != STATUS_OK) {
        document->markup->caution(&document->page, error.message);
        csv_destroy(csv);
        return false;
    }
    return true;
}

static const char *node_of(struct outline *outline, const struct table *table)
{
    return pool_format(&outline->pool, "%.*s", (int)strcspn(table->subject, "/"), table->subject);
}

static bool is_sweep(const struct table *table)
{
    return table->kind == TABLE_ROWS && json_first_member(table->charts) != NULL;
}

/* Sweeps of one subject are told apart by their titles, less the words that all start with. */
static const char *line_label(struct outline *outline, const struct section *section, size_t index)
{
    const struct table *table = section->tables[index];
    if (!is_sweep(table)) {
        return subject_short_name(table->subject);
    }
    const struct table *before = section->tables[index > 0 ? index - 1 : section->count - 1];
    const struct table *after = section->tables[(index + 1) % section->count];
    const struct table *twin = string_equal(before->subject, table->subject) ? before : after;
    if (!string_equal(twin->subject, table->subject) || string_equal(twin->title, table->title)) {
        return outline_subject(outline, table->subject, table->run);
    }
    size_t start = 0;
    for (size_t same = 0; table->title[same] != '\0' && table->title[same] == twin->title[same];) {
        start = table->title[same++] == ' ' ? same : start;
    }
    return table->title + start;
}

static enum chart_axis axis_of(const struct table *table, const struct csv *contents)
{
    if (is_sweep(table)) {
        return csv_column(contents, "batch") == 0 ? AXIS_BATCH : AXIS_BYTES;
    }
    if (csv_column(contents, "percentile") == 0) {
        return AXIS_PERCENT;
    }
    bool is_plain = csv_column(contents, "step") == 0 || csv_column(contents, "rho") == 0;
    return is_plain ? AXIS_PLAIN : AXIS_SECONDS;
}

static void draw_lines(struct document *document, const struct section *section,
                       struct text *charts)
{
    struct outline *outline = document->outline;
    const struct table *first = section->tables[0];
    struct csv *contents = memory_allocate(section->count, sizeof *contents);
    struct chart_line *lines = memory_allocate(section->count, sizeof *lines);
    for (size_t index = 0; index < section->count; index++) {
        read_table(document, section->tables[index], &contents[index]);
    }
    JSON_FOR_EACH (chart, first->charts) {
        size_t line_count = 0;
        for (size_t index = 0; index < section->count; index++) {
            size_t column = csv_column(&contents[index], json_member_key(chart));
            if (column < contents[index].header.count) {
                lines[line_count++] = (struct chart_line){line_label(outline, section, index),
                                                          &contents[index], column};
            }
        }
        const char *title = json_get_string(first->charts, json_member_key(chart));
        title = title != NULL ? title : json_member_key(chart);
        if (is_sweep(first)) {
            title = pool_format(&outline->pool, "%s: %s", first->name, title);
        }
        chart_lines(charts, title, axis_of(first, &contents[0]), lines, line_count);
    }
    for (size_t index = 0; index < section->count; index++) {
        csv_destroy(&contents[index]);
    }
    free(contents);
    free(lines);
}

static void write_matrix_rows(struct document *document, const struct csv *matrix)
{
    size_t width = matrix->header.count;
    const char **header = memory_allocate(width + 1, sizeof *header);
    const char **cells = memory_allocate(width, sizeof *cells);
    memcpy(header, matrix->header.items, width * sizeof *header);
    document->markup->begin_table(&document->page, header);
    for (size_t row = 0; row < matrix->first_cells.count; row++) {
        cells[0] = matrix->first_cells.items[row];
        for (size_t column = 1; column < width; column++) {
            cells[column] = pool_copy(&document->outline->pool,
                                      number_show(csv_number(matrix, row, column)).text);
        }
        document->markup->row(&document->page, header, cells);
    }
    document->markup->end_table(&document->page);
    free(header);
    free(cells);
}

static void draw_matrix(const struct csv *matrix, struct text *charts)
{
    struct strings columns = {matrix->header.items + 1, matrix->header.count - 1};
    size_t count = matrix->first_cells.count * columns.count;
    struct cell *cells = memory_allocate(count, sizeof *cells);
    for (size_t index = 0; index < count; index++) {
        double value = csv_number(matrix, index / columns.count, 1 + index % columns.count);
        cells[index] = (struct cell){isnan(value) ? CELL_EMPTY : CELL_MEASURED, value};
    }
    chart_heat_map(charts, &(struct heat_map){"", "", &matrix->first_cells, &columns, cells});
    free(cells);
}

static void write_matrix(struct document *document, const struct table *table, struct text *charts)
{
    struct csv matrix = {0};
    read_table(document, table, &matrix);
    bool has_cells = matrix.first_cells.count > 0 && matrix.header.count > 1;
    if (has_cells && document->markup->charts != NULL) {
        draw_matrix(&matrix, charts);
    } else if (has_cells && matrix.first_cells.count <= MOST_OPEN_ROWS) {
        write_matrix_rows(document, &matrix);
    } else {
        document_paragraph(document, "The matrix is in %s.", table->path);
    }
    csv_destroy(&matrix);
}

static void show_charts(struct document *document, struct text *charts)
{
    if (charts->length > 0) {
        document->markup->charts(&document->page, text_string(charts));
    }
    text_destroy(charts);
}

static void write_node_section(struct document *document, const struct section *section)
{
    struct outline *outline = document->outline;
    const struct table *first = section->tables[0];
    if (outline->node_count > 1 || outline->names_runs) {
        document_heading(document, 2, "%s: %s", first->title,
                         outline_subject(outline, node_of(outline, first), first->run));
    } else {
        document_heading(document, 2, "%s", first->title);
    }
    struct text charts = {0};
    if (first->kind == TABLE_MATRIX) {
        write_matrix(document, first, &charts);
    } else {
        draw_lines(document, section, &charts);
    }
    show_charts(document, &charts);
}

static bool is_among_worst_nodes(struct outline *outline, const struct table *table)
{
    const char *node = node_of(outline, table);
    for (size_t index = MOST_CHARTED_NODES; index < outline->node_count; index++) {
        if (string_equal(outline->nodes[index].node, node)) {
            return false;
        }
    }
    return true;
}

static void write_node_sections(struct document *document, const struct section *sections,
                                size_t count)
{
    size_t shown_count = 0;
    size_t omitted_count = 0;
    for (size_t index = 0; index < count; index++) {
        const struct table *first = sections[index].tables[0];
        bool is_drawn = first->kind == TABLE_SERIES && document->markup->charts != NULL;
        if (first->kind != TABLE_MATRIX && !is_drawn) {
            continue;
        }
        if (shown_count < MOST_SECTIONS && is_among_worst_nodes(document->outline, first)) {
            write_node_section(document, &sections[index]);
            shown_count++;
        } else {
            omitted_count += sections[index].count;
        }
    }
    if (omitted_count > 0) {
        document_paragraph(document,
                           "Those are of the nodes that stand worst; %zu more tables are "
                           "in the folder.",
                           omitted_count);
    }
}

static void write_sweeps(struct document *document, const struct section *sections, size_t count)
{
    struct text charts = {0};
    size_t sweep_count = 0;
    for (size_t index = 0; index < count; index++) {
        if (!is_sweep(sections[index].tables[0])) {
            continue;
        }
        if (sweep_count++ == 0) {
            bool is_of_training = string_equal(sections[index].tables[0]->name, "sweep");
            document_heading(document, 2, is_of_training ? "By batch" : "By message size");
        }
        if (sweep_count <= MOST_SWEEP_CHARTS) {
            draw_lines(document, &sections[index], &charts);
        }
    }
    show_charts(document, &charts);
    document_note_omitted(document, sweep_count, MOST_SWEEP_CHARTS);
}

/* The caller frees it. Tables with one key make one section. */
static char *section_key(const struct table *table)
{
    const char *run = table->run != NULL ? table->run : "";
    switch (table->kind) {
    case TABLE_SERIES:
        return string_format("series\n%s\n%s\n%.*s", table->name, run,
                             (int)strcspn(table->subject, "/"), table->subject);
    case TABLE_PAIRS:
        return string_format("pairs\n%s", run);
    case TABLE_ROWS:
        return string_format("rows\n%s\n%d", table->name, is_sweep(table));
    default:
        return string_format("matrix\n%s", table->path);
    }
}

static int compare_subjects(const void *left, const void *right)
{
    const struct table *first = *(const struct table *const *)left;
    const struct table *second = *(const struct table *const *)right;
    int order = strverscmp(first->subject, second->subject);
    return order != 0 ? order : (first > second) - (first < second);
}

static size_t gather_sections(const struct record *record, struct section **sections)
{
    struct name_index positions = {0};
    size_t count = 0;
    for (size_t index = 0; index < record->table_count; index++) {
        char *key = section_key(&record->tables[index]);
        size_t position = name_index_add(&positions, key);
        free(key);
        if (position >= count) {
            APPEND(*sections, count, (struct section){0});
        }
        APPEND((*sections)[position].tables, (*sections)[position].count, &record->tables[index]);
    }
    name_index_destroy(&positions);
    return count;
}

void document_write_tables(struct document *document)
{
    struct section *sections = NULL;
    size_t count = gather_sections(document->outline->record, &sections);
    for (size_t index = 0; index < count; index++) {
        struct section *section = &sections[index];
        if (section->tables[0]->kind != TABLE_PAIRS) {
            qsort(section->tables, section->count, sizeof *section->tables, compare_subjects);
        } else if (document->markup->charts != NULL) {
            document_write_pairs(document, section->tables, section->count);
        }
    }
    if (document->markup->charts != NULL) {
        write_sweeps(document, sections, count);
    }
    write_node_sections(document, sections, count);
    for (size_t index = 0; index < count; index++) {
        free(sections[index].tables);
    }
    free(sections);
}
