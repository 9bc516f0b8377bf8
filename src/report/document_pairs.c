/* Pair tables as heat maps: one for each test, rail, variant and size, showing each pair's last
 * attempt. */
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "report/chart.h"
#include "report/document.h"
#include "result/name_index.h"
#include "result/pair_table.h"

enum {
    MOST_MAPS = 24,
    MOST_HOSTS = 4096,
};

static bool is_same_test(const struct pair_sample *left, const struct pair_sample *right)
{
    bool is_same_size = left->size_bytes == right->size_bytes ||
                        (isnan(left->size_bytes) && isnan(right->size_bytes));
    return is_same_size && string_equal(left->test, right->test) &&
           string_equal(left->rail, right->rail) && string_equal(left->variant, right->variant);
}

static const char *title_of(struct outline *outline, const struct pair_sample *sample)
{
    json_object *labels = pool_take_json(&outline->pool, json_object_new_object());
    json_set_number(labels, "size", sample->size_bytes);
    json_set_string(labels, "rail", sample->rail);
    json_set_string(labels, "variant", sample->variant);
    return outline_name(outline, sample->test, labels);
}

static struct cell cell_of(const struct pair_sample *sample)
{
    if (sample->outcome == PAIR_WRONG_DATA) {
        return (struct cell){CELL_WRONG_DATA, NAN};
    }
    bool is_measured = sample->outcome == PAIR_MEASURED && !isnan(sample->value);
    return (struct cell){is_measured ? CELL_MEASURED : CELL_INCOMPLETE, sample->value};
}

/* Wrong data is never cured by a repeat, and a repeat that did not finish hides no figure. */
static bool replaces(struct cell cell, int attempt, struct cell earlier, int earlier_attempt)
{
    if (cell.state == CELL_WRONG_DATA || earlier.state == CELL_WRONG_DATA) {
        return cell.state == CELL_WRONG_DATA;
    }
    return attempt >= earlier_attempt &&
           (cell.state == CELL_MEASURED || earlier.state != CELL_MEASURED);
}

static void draw_test(struct outline *outline, const struct pair_rows *rows,
                      const struct pair_sample *test, const struct name_index *positions,
                      struct text *charts)
{
    const struct strings *hosts = &positions->names;
    size_t side = hosts->count;
    struct cell *cells = memory_allocate(side * side, sizeof *cells);
    int *attempts = memory_allocate(side * side, sizeof *attempts);
    const char *unit = "";
    for (size_t index = 0; index < rows->count; index++) {
        const struct pair_sample *sample = &rows->items[index];
        if (!is_same_test(sample, test)) {
            continue;
        }
        size_t first = name_index_find(positions, sample->first);
        size_t second = name_index_find(positions, sample->second);
        size_t there = first * side + second;
        size_t back = second * side + first;
        if (replaces(cell_of(sample), sample->attempt, cells[there], attempts[there])) {
            cells[there] = cells[back] = cell_of(sample);
            attempts[there] = attempts[back] = sample->attempt;
        }
        unit = sample->unit != NULL ? sample->unit : unit;
    }
    chart_heat_map(charts, &(struct heat_map){title_of(outline, test), unit, hosts, hosts, cells});
    free(cells);
    free(attempts);
}

/* Returns how many rows belong to none of the first MOST_MAPS tests. */
static size_t list_tests(const struct pair_rows *rows, const struct pair_sample **tests,
                         size_t *test_count)
{
    size_t omitted_count = 0;
    for (size_t index = 0; index < rows->count; index++) {
        size_t test = 0;
        while (test < *test_count && !is_same_test(tests[test], &rows->items[index])) {
            test++;
        }
        if (test == MOST_MAPS) {
            omitted_count++;
        } else if (test == *test_count) {
            tests[(*test_count)++] = &rows->items[index];
        }
    }
    return omitted_count;
}

static void draw_maps(struct document *document, const struct pair_rows *rows)
{
    struct name_index hosts = pair_rows_index_hosts(rows);
    const struct pair_sample *tests[MOST_MAPS];
    size_t test_count = 0;
    size_t omitted_count =
        hosts.names.count <= MOST_HOSTS ? list_tests(rows, tests, &test_count) : rows->count;
    struct text charts = {0};
    for (size_t index = 0; index < test_count; index++) {
        draw_test(document->outline, rows, tests[index], &hosts, &charts);
    }
    document->markup->charts(&document->page, text_string(&charts));
    if (omitted_count > 0) {
        document_paragraph(document, "%zu more rows are in the pair table.", omitted_count);
    }
    text_destroy(&charts);
    name_index_destroy(&hosts);
}

void document_write_pairs(struct document *document, const struct table *const *tables,
                          size_t count)
{
    const char *run = tables[0]->run;
    document_heading(document, 2, "Pairs of nodes%s%s", run != NULL ? ", in " : "",
                     run != NULL ? run : "");
    struct pair_rows rows = {0};
    for (size_t index = 0; index < count; index++) {
        struct error error;
        struct path path = path_join(document->folder, tables[index]->path);
        if (pair_table_read(path.text, &rows, &error) != STATUS_OK) {
            document->markup->caution(&document->page, error.message);
        }
    }
    draw_maps(document, &rows);
    pair_rows_destroy(&rows);
}
