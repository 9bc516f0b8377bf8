#include "trace/sim/layer_table.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/spreadsheet.h"

#define LARGEST_CELL 1e12

struct table_file {
    const char *name;
    bool is_by_layer; /* a column names one */
    size_t axis_count;
    const char *axes[GRID_MOST_AXES];
};

static const struct table_file dense_file = {LAYER_TABLE_FILE, true, 1, {"tokens"}};
static const struct table_file per_sequence_file = {"per_sequence.csv", true, 1, {"sequences"}};
static const struct table_file experts_file = {
    "moe.csv", false, 2, {"tokens", "activated_experts"}};
static const struct table_file attention_file = {
    "attention.csv", false, 4, {"prefill_chunk", "kv_prefill", "n_decode", "kv_decode"}};

struct reading {
    const char *folder;
    double layer_count;
    struct record *record;
};

/* The columns are the axes, then the time, and then any layer. */
static enum status read_table(const char *path, const struct table_file *file,
                              struct spreadsheet *table, struct error *error)
{
    struct spreadsheet_column columns[GRID_MOST_AXES + 2];
    size_t count = 0;
    for (; count < file->axis_count; count++) {
        columns[count] = (struct spreadsheet_column){file->axes[count], CELL_COUNT, false};
    }
    columns[count++] = (struct spreadsheet_column){"time_us", CELL_NUMBER, false};
    if (file->is_by_layer) {
        columns[count++] = (struct spreadsheet_column){"layer", CELL_NAME, false};
    }
    return spreadsheet_read(path, columns, count, table, error);
}

static enum status read_cell(const struct spreadsheet *table, size_t row, size_t column,
                             const char *name, double *value, struct error *error)
{
    *value = spreadsheet_number(table, row, column);
    return *value >= 0 && *value <= LARGEST_CELL
               ? STATUS_OK
               : FAIL(error, STATUS_BAD_INPUT, "line %zu: %s must be a number from 0 up",
                      table->lines[row], name);
}

static size_t count_rows_of(const struct spreadsheet *table, const char *layer)
{
    size_t count = 0;
    for (size_t row = 0; row < table->row_count; row++) {
        count += string_equal(table->names.items[row], layer);
    }
    return count;
}

/* Any name is a layer whose time is added, so a misspelt one, or a row of totals, must be caught by
 * having far fewer rows than the others. */
static enum status check_layers(const struct spreadsheet *table, struct error *error)
{
    char *const *layers = table->names.items;
    size_t usual_count = count_rows_of(table, layers[table->row_count / 2]);
    for (size_t row = 0; row < table->row_count; row++) {
        bool is_new = row == 0 || !string_equal(layers[row], layers[row - 1]);
        if (is_new &&
            (*layers[row] == '\0' || 2 * count_rows_of(table, layers[row]) < usual_count)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "line %zu: its layer has no name, or far fewer rows than the others; "
                        "correct the name, or remove the row",
                        table->lines[row]);
        }
    }
    return STATUS_OK;
}

static enum status read_points(const struct spreadsheet *table, const struct table_file *file,
                               struct cost_grid *grid, struct error *error)
{
    if (table->row_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "it has no rows; copy the whole table");
    }
    if (file->is_by_layer) {
        TRY(check_layers(table, error));
    }
    for (size_t row = 0; row < table->row_count; row++) {
        struct grid_point point = {0};
        for (size_t axis = 0; axis < file->axis_count; axis++) {
            TRY(read_cell(table, row, axis, file->axes[axis], &point.at[axis], error));
        }
        TRY(read_cell(table, row, file->axis_count, "time_us", &point.value, error));
        cost_grid_add(grid, point);
    }
    return STATUS_OK;
}

static double calls_in_step(const struct reading *reading, const struct table_file *file,
                            const char *layer)
{
    if (file == &per_sequence_file || string_equal(layer, "embedding") ||
        string_equal(layer, "final_layernorm")) {
        return 1;
    }
    return string_equal(layer, "layernorm") ? 2 * reading->layer_count : reading->layer_count;
}

/* Adds one layer's curve to `sums`, which has a place for each of the file's rows. */
static void add_layer(const struct spreadsheet *table, const struct cost_grid *rows,
                      const char *layer, double calls, double *sums)
{
    struct cost_grid curve = {.axis_count = 1};
    for (size_t row = 0; row < rows->point_count; row++) {
        if (string_equal(table->names.items[row], layer)) {
            cost_grid_add(&curve, rows->points[row]);
        }
    }
    cost_grid_seal(&curve);
    for (size_t row = 0; row < rows->point_count; row++) {
        bool is_beyond = false;
        sums[row] += calls * cost_grid_read(&curve, rows->points[row].at, &is_beyond);
    }
    cost_grid_destroy(&curve);
}

/* Gives each row the time of all layers at its size, which makes one curve of many. */
static void sum_layers(const struct reading *reading, const struct table_file *file,
                       const struct spreadsheet *table, struct cost_grid *rows)
{
    struct strings layers = {0};
    double *sums = memory_allocate(rows->point_count, sizeof *sums);
    for (size_t row = 0; row < rows->point_count; row++) {
        const char *layer = table->names.items[row];
        if (!strings_contain(&layers, layer)) {
            strings_add(&layers, layer);
            add_layer(table, rows, layer, calls_in_step(reading, file, layer), sums);
        }
    }
    for (size_t row = 0; row < rows->point_count; row++) {
        rows->points[row].value = sums[row];
    }
    free(sums);
    strings_destroy(&layers);
}

static enum status read_file(const struct reading *reading, const struct table_file *file,
                             double scale, struct cost_grid *grid, struct error *error)
{
    struct path path = path_join(reading->folder, file->name);
    TRY(record_add_file(reading->record, path.text, error));
    struct spreadsheet table = {0};
    grid->axis_count = file->axis_count;
    enum status status = read_table(path.text, file, &table, error);
    if (status == STATUS_OK && read_points(&table, file, grid, error) != STATUS_OK) {
        error_prefix(error, "%s", path.text);
        status = STATUS_BAD_INPUT;
    }
    if (status == STATUS_OK && file->is_by_layer) {
        sum_layers(reading, file, &table, grid);
    }
    spreadsheet_destroy(&table);
    TRY(status);
    for (size_t index = 0; index < grid->point_count; index++) {
        grid->points[index].value *= scale;
    }
    cost_grid_seal(grid);
    return STATUS_OK;
}

enum status layer_table_read(const char *folder, const struct model_shape *shape,
                             size_t tensor_ranks, struct layer_table *table, struct record *record,
                             struct error *error)
{
    struct reading reading = {folder, shape->layer_count, record};
    table->shape = *shape;
    TRY(read_file(&reading, &dense_file, 1, &table->dense, error));
    TRY(read_file(&reading, &per_sequence_file, 1, &table->per_sequence, error));
    TRY(read_file(&reading, &attention_file, shape->layer_count, &table->attention, error));
    if (shape->expert_count == 1) {
        return STATUS_OK;
    }
    if (!file_exists(path_join(folder, experts_file.name).text)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the model has experts, and %s has no %s; copy that of its profile at TP 1",
                    folder, experts_file.name);
    }
    /* Experts are profiled whole, and tensor ranks share the width of each. */
    return read_file(&reading, &experts_file, shape->layer_count / (double)tensor_ranks,
                     &table->experts, error);
}

void layer_table_destroy(struct layer_table *table)
{
    cost_grid_destroy(&table->dense);
    cost_grid_destroy(&table->per_sequence);
    cost_grid_destroy(&table->attention);
    cost_grid_destroy(&table->experts);
}

/* Attention within a chunk grows with the square of its length. Past the longest that was timed,
 * the rest of that square is counted as context, along which a straight line is right. */
static double attention_us(const struct layer_table *table, const struct step_work *work,
                           bool *is_beyond)
{
    double prefilled = (double)(work->token_count - work->decode_count);
    double context = fmax(prefilled - table->attention.greatest[0], 0) / 2;
    for (size_t index = 0; index < work->chunk_count; index++) {
        context += (double)work->chunks[index].context;
    }
    double decodes = (double)work->decode_count;
    const double at[] = {prefilled, context, decodes,
                         (double)work->decode_context / fmax(decodes, 1)};
    return cost_grid_read(&table->attention, at, is_beyond);
}

struct price layer_table_price(const void *source, const struct step_work *work)
{
    const struct layer_table *table = source;
    double tokens = (double)work->token_count;
    double sequences = (double)(work->chunk_count + work->decode_count);
    bool is_beyond = false;
    double time_us = attention_us(table, work, &is_beyond);
    time_us += cost_grid_read(&table->dense, &tokens, &is_beyond);
    time_us += cost_grid_read(&table->per_sequence, &sequences, &is_beyond);
    if (table->experts.point_count > 0) {
        const double at[] = {tokens, model_shape_experts_used(&table->shape, work->token_count)};
        time_us += cost_grid_read(&table->experts, at, &is_beyond);
    }
    return (struct price){time_us / 1e6, is_beyond};
}
