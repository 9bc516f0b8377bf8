/* The record's environment in a report, whatever it holds: a list of objects becomes a table, and
 * anything else rows of names and values. The environments of several nodes are folded, so that
 * only their differences repeat. */
#include <stdlib.h>

#include "base/memory.h"
#include "report/document.h"
#include "result/environment_census.h"

enum {
    MOST_LISTED_VALUES = 32,
    MOST_NAMED_PLACES = 3,
};

static const char *const pair_header[] = {"Item", "Value", NULL};

static bool is_object(json_object *value)
{
    return json_object_is_type(value, json_type_object);
}

static const char *show(struct document *document, json_object *value)
{
    if (!json_object_is_type(value, json_type_array)) {
        return json_object_get_string(value);
    }
    struct strings items = {0};
    for (size_t index = 0; index < json_length(value); index++) {
        const char *item = json_object_get_string(json_at(value, index));
        strings_add(&items, item != NULL ? item : "");
    }
    const char *list = outline_list(document->outline, &items, MOST_LISTED_VALUES);
    strings_destroy(&items);
    return json_length(value) > 0 ? list : "none";
}

static void add_pairs(struct document *document, const char *prefix, json_object *object,
                      struct grid *grid, size_t *count)
{
    JSON_FOR_EACH (member, object) {
        json_object *value = json_member_value(member);
        const char *name = pool_format(&document->outline->pool, "%s%s%s", prefix,
                                       *prefix != '\0' ? " / " : "", json_member_key(member));
        if (is_object(value)) {
            add_pairs(document, name, value, grid, count);
        } else if ((*count)++ < MOST_FOLDED_ROWS) {
            grid_add(grid, (const char *[]){name, show(document, value)});
        }
    }
}

static void write_pairs(struct document *document, json_object *object)
{
    struct grid grid = {.header = pair_header};
    size_t count = 0;
    add_pairs(document, "", object, &grid, &count);
    document_write_grid(document, &grid);
    document_note_omitted(document, count, MOST_FOLDED_ROWS);
}

static void write_list(struct document *document, json_object *list, size_t most_rows)
{
    struct strings columns = {0};
    for (size_t index = 0; index < json_length(list) && index < most_rows; index++) {
        JSON_FOR_EACH (member, json_at(list, index)) {
            if (!strings_contain(&columns, json_member_key(member))) {
                strings_add(&columns, json_member_key(member));
            }
        }
    }
    const char **header = memory_allocate(columns.count + 1, sizeof *header);
    const char **cells = memory_allocate(columns.count + 1, sizeof *cells);
    for (size_t column = 0; column < columns.count; column++) {
        header[column] = columns.items[column];
    }
    struct grid grid = {.header = header};
    for (size_t index = 0; index < json_length(list) && index < most_rows; index++) {
        for (size_t column = 0; column < columns.count; column++) {
            cells[column] = show(document, json_get(json_at(list, index), header[column]));
        }
        grid_add(&grid, cells);
    }
    document_write_grid(document, &grid);
    document_note_omitted(document, json_length(list), most_rows);
    free(header);
    free(cells);
    strings_destroy(&columns);
}

/* Adds a row for each item on which the hosts agree, or for each on which they do not. */
static void add_census_rows(struct document *document, bool wants_agreement, struct grid *grid)
{
    struct census census = census_of_record(document->outline->record);
    struct strings items = {0};
    census_list_items(&census, &items);
    for (size_t index = 0; index < items.count; index++) {
        json_object *values = census_values(&census, items.items[index]);
        int known_count =
            json_object_object_length(values) - (json_get(values, ITEM_UNKNOWN) != NULL);
        if ((known_count == 1) == wants_agreement) {
            struct text description = {0};
            census_describe(values, &description);
            const char *cells[] = {pool_copy(&document->outline->pool, items.items[index]),
                                   pool_take_text(&document->outline->pool, &description)};
            grid_add(grid, cells);
        }
    }
    strings_destroy(&items);
    census_destroy(&census);
}

static bool has_several_environments(const struct record *record)
{
    return record->member_count > 0 || json_get(record->environment, "nodes") != NULL;
}

/* What `diff` found, with what is the same last. */
static void write_comparison(struct document *document, json_object *comparison)
{
    static const char *const states[] = {"different", "unknown", "same"};
    const char *header[] = {"Item", "State", "A", "B", NULL};
    json_object *rows = json_get(comparison, "items");
    struct grid grid = {.header = header};
    for (size_t state = 0; state < COUNT_OF(states); state++) {
        for (size_t index = 0; index < json_length(rows); index++) {
            json_object *row = json_at(rows, index);
            const char *cells[] = {json_get_string(row, "item"), json_get_string(row, "state"),
                                   json_get_string(row, "a"), json_get_string(row, "b")};
            if (string_equal(cells[1], states[state])) {
                grid_add(&grid, cells);
            }
        }
    }
    document_heading(document, 2, "Item by item");
    document_write_grid(document, &grid);
}

void document_write_differences(struct document *document)
{
    const struct record *record = document->outline->record;
    json_object *comparison = json_get(record->environment, "comparison");
    if (comparison != NULL) {
        write_comparison(document, comparison);
    }
    struct grid grid = {.header = pair_header};
    if (has_several_environments(record)) {
        add_census_rows(document, false, &grid);
    }
    if (grid.cell_count > 0) {
        document_heading(document, 2, "Where the environments differ");
        document_write_grid(document, &grid);
    }
}

/* Files each set of facts that lies in or below an environment under its text, with its places. */
static void gather_nccl_use(json_object *environment, const char *place, json_object *groups)
{
    json_object *used = json_get(environment, "nccl_used");
    struct lh_entry *first = json_first_member(used);
    json_object *parts = json_object_new_object();
    if (first != NULL && is_object(json_member_value(first))) {
        json_merge(parts, used);
    } else if (first != NULL) {
        json_set(parts, "", json_object_get(used));
    }
    JSON_FOR_EACH (part, parts) {
        const char *key = json_to_line(json_member_value(part));
        json_object *group = json_get(groups, key);
        if (group == NULL) {
            group = json_add_object(groups, key);
            json_add_array(group, "where");
            json_merge(group, json_member_value(part));
        }
        const char *name = json_member_key(part);
        char *where =
            string_format("%s%s%s", place, *place != '\0' && *name != '\0' ? ": " : "", name);
        if (json_object_is_type(json_get(group, "where"), json_type_array)) {
            json_object_array_add(json_get(group, "where"), json_new_string(where));
        }
        free(where);
    }
    json_object_put(parts);
    JSON_FOR_EACH (run, json_get(environment, "runs")) {
        gather_nccl_use(json_member_value(run), json_member_key(run), groups);
    }
    JSON_FOR_EACH (node, json_get(environment, "nodes")) {
        gather_nccl_use(json_member_value(node), json_member_key(node), groups);
    }
}

void document_write_nccl_use(struct document *document)
{
    struct pool *pool = &document->outline->pool;
    json_object *groups = pool_take_json(pool, json_object_new_object());
    json_object *rows = pool_take_json(pool, json_object_new_array());
    gather_nccl_use(document->outline->record->environment, "", groups);
    JSON_FOR_EACH (group, groups) {
        json_object *row = json_member_value(group);
        json_object *places = json_get(row, "where");
        if (json_length(places) > MOST_NAMED_PLACES) {
            json_set_string(row, "where",
                            pool_format(pool, "%s and %zu more", show(document, json_at(places, 0)),
                                        json_length(places) - 1));
        }
        json_object_array_add(rows, json_object_get(row));
    }
    if (json_length(rows) > 0) {
        document_heading(document, 2, "What NCCL used");
    }
    if (json_length(rows) == 1) {
        json_object_object_del(json_at(rows, 0), "where");
        write_pairs(document, json_at(rows, 0));
    } else {
        write_list(document, rows, MOST_OPEN_ROWS);
    }
}

static void write_section(struct document *document, const char *name, json_object *section)
{
    if (is_object(json_at(section, 0))) {
        document_heading(document, 3, "%s", name);
        write_list(document, section, MOST_FOLDED_ROWS);
    } else if (json_first_member(section) != NULL) {
        document_heading(document, 3, "%s", name);
        write_pairs(document, section);
    } else {
        document_statement(document, name, is_object(section) ? "none" : show(document, section));
    }
}

void document_write_environment(struct document *document)
{
    static const char *const shown_elsewhere[] = {"runs",       "nodes",     "groups",  "nccl_used",
                                                  "comparison", "placement", "scaling", NULL};
    const struct record *record = document->outline->record;
    document->markup->begin_fold(&document->page, "Environment and settings");
    struct grid grid = {.header = pair_header};
    if (has_several_environments(record)) {
        add_census_rows(document, true, &grid);
    }
    if (grid.cell_count > 0) {
        document_paragraph(document, "What the nodes have in common. The whole inventory of each, "
                                     "with its serial numbers, is in result.json.");
        document_write_grid(document, &grid);
    }
    JSON_FOR_EACH (member, record->environment) {
        if (string_index(shown_elsewhere, json_member_key(member)) < 0) {
            write_section(document, json_member_key(member), json_member_value(member));
        }
    }
    write_section(document, "settings", record->settings);
    document->markup->end_fold(&document->page);
}
