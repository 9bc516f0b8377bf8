#include "trace/sim/step_table.h"

#include <math.h>

#include "base/file.h"
#include "base/json_quoted.h"
#include "base/memory.h"

#define FORMAT_NAME "assay step costs"
#define LARGEST_NUMBER 1e12

const char *const planning_names[] = {"ahead", "in-turn", "blocking", NULL};

static const char *const decode_columns[] = {"sequences", "longest", "others_share", NULL};
static const char *const prefill_columns[] = {"tokens", "context", NULL};

struct step_table step_table_create(void)
{
    return (struct step_table){
        .decode.axis_count = COUNT_OF(decode_columns) - 1,
        .prefill.axis_count = COUNT_OF(prefill_columns) - 1,
        .beside.axis_count = COUNT_OF(decode_columns) - 1,
    };
}

void step_table_destroy(struct step_table *table)
{
    cost_grid_destroy(&table->decode);
    cost_grid_destroy(&table->prefill);
    cost_grid_destroy(&table->beside);
    pool_destroy(&table->pool);
}

static void write_grid(json_object *file, const char *key, const struct cost_grid *grid,
                       const char *const *columns)
{
    json_object *rows = json_add_array(file, key);
    for (size_t index = 0; index < grid->point_count; index++) {
        const struct grid_point *point = &grid->points[index];
        json_object *row = json_append_object(rows);
        for (size_t axis = 0; columns[axis] != NULL; axis++) {
            json_set_number(row, columns[axis], point->at[axis]);
        }
        json_set_number(row, "time_us", round(1e3 * point->value) / 1e3);
    }
}

enum status step_table_write(const struct step_table *table, const char *folder,
                             struct error *error)
{
    TRY(folder_create(folder, error));
    json_object *file = json_object_new_object();
    json_set_string(file, "format", FORMAT_NAME);
    json_set_number(file, "version", STEP_TABLE_VERSION);
    json_set_string(file, "engine", table->engine);
    json_set_number(file, "tp", (double)table->tensor_ranks);
    json_set_string(file, "method", table->method);
    json_set_string(file, "device", table->device);
    json_set_string(file, "model", table->model);
    json_set(file, "model_config", table->has_shape ? model_shape_to_json(&table->shape) : NULL);
    json_set_string(file, "planning", planning_names[table->planning]);
    json_set_number(file, "kv_blocks", (double)table->limits.block_count);
    json_set_number(file, "block_size", (double)table->limits.block_size);
    json_set_number(file, "max_num_seqs", (double)table->limits.most_sequences);
    json_set_number(file, "max_num_batched_tokens", (double)table->limits.most_step_tokens);
    json_set_number(file, "intake_us", round(1e9 * table->intake.fixed_s) / 1e3);
    json_set_number(file, "intake_us_per_token", round(1e12 * table->intake.token_s) / 1e6);
    write_grid(file, "decode", &table->decode, decode_columns);
    write_grid(file, "prefill", &table->prefill, prefill_columns);
    write_grid(file, "beside", &table->beside, decode_columns);
    enum status status = json_write_file(path_join(folder, STEP_TABLE_FILE).text, file, error);
    json_object_put(file);
    return status;
}

static enum status read_number(json_object *object, const char *key, double *value,
                               struct error *error)
{
    *value = json_quoted_number(json_get(object, key));
    return *value >= 0 && *value <= LARGEST_NUMBER
               ? STATUS_OK
               : FAIL(error, STATUS_BAD_INPUT, "%s must be a number from 0 up", key);
}

static enum status read_count(json_object *file, const char *key, size_t *count,
                              struct error *error)
{
    double value = 0;
    TRY(read_number(file, key, &value, error));
    *count = (size_t)value;
    return value == floor(value) ? STATUS_OK
                                 : FAIL(error, STATUS_BAD_INPUT, "%s must be a whole number", key);
}

static enum status read_point(json_object *row, const char *const *columns,
                              struct grid_point *point, struct error *error)
{
    for (size_t axis = 0; columns[axis] != NULL; axis++) {
        TRY(read_number(row, columns[axis], &point->at[axis], error));
    }
    return read_number(row, "time_us", &point->value, error);
}

static enum status read_grid(json_object *file, const char *key, struct cost_grid *grid,
                             const char *const *columns, struct error *error)
{
    json_object *rows = json_get(file, key);
    for (size_t index = 0; index < json_length(rows); index++) {
        struct grid_point point = {0};
        if (read_point(json_at(rows, index), columns, &point, error) != STATUS_OK) {
            error_prefix(error, "row %zu of %s", index + 1, key);
            return STATUS_BAD_INPUT;
        }
        cost_grid_add(grid, point);
    }
    if (grid->point_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "%s has no rows; run assay trace profile again", key);
    }
    cost_grid_seal(grid);
    return STATUS_OK;
}

static const char *read_name(json_object *file, const char *key, struct step_table *table)
{
    const char *name = json_get_string(file, key);
    return name != NULL ? pool_copy(&table->pool, name) : NULL;
}

static enum status read_heading(json_object *file, struct step_table *table, struct error *error)
{
    double version = json_quoted_number(json_get(file, "version"));
    if (!string_equal(json_get_string(file, "format"), FORMAT_NAME) || !(version >= 1)) {
        return FAIL(
            error, STATUS_BAD_INPUT,
            "it is no table that assay trace profile wrote, which has the format \"" FORMAT_NAME
            "\" and a version");
    }
    if (version > STEP_TABLE_VERSION) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the table is of version %g, and this assay reads up to %d; use a newer assay",
                    version, STEP_TABLE_VERSION);
    }
    table->engine = read_name(file, "engine", table);
    table->method = read_name(file, "method", table);
    table->device = read_name(file, "device", table);
    table->model = read_name(file, "model", table);
    const char *planning = json_get_string(file, "planning");
    int choice = planning != NULL ? string_index(planning_names, planning) : -1;
    TRY(read_count(file, "tp", &table->tensor_ranks, error));
    if (table->engine == NULL || table->method == NULL || choice < 0 || table->tensor_ranks == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "engine, method, planning or tp is missing or wrong; run assay trace profile "
                    "again");
    }
    table->planning = (enum planning)choice;
    json_object *config = json_get(file, "model_config");
    table->has_shape = config != NULL;
    return table->has_shape ? model_shape_parse("model_config", config, &table->shape, error)
                            : STATUS_OK;
}

static enum status read_all(json_object *file, struct step_table *table, struct error *error)
{
    double intake_us = 0;
    double token_us = 0;
    TRY(read_heading(file, table, error));
    TRY(read_count(file, "kv_blocks", &table->limits.block_count, error));
    TRY(read_count(file, "block_size", &table->limits.block_size, error));
    TRY(read_count(file, "max_num_seqs", &table->limits.most_sequences, error));
    TRY(read_count(file, "max_num_batched_tokens", &table->limits.most_step_tokens, error));
    TRY(read_number(file, "intake_us", &intake_us, error));
    TRY(read_number(file, "intake_us_per_token", &token_us, error));
    table->intake = (struct linear_cost){intake_us / 1e6, token_us / 1e6};
    TRY(read_grid(file, "decode", &table->decode, decode_columns, error));
    TRY(read_grid(file, "prefill", &table->prefill, prefill_columns, error));
    return read_grid(file, "beside", &table->beside, decode_columns, error);
}

enum status step_table_read(const char *folder, struct step_table *table, struct error *error)
{
    struct path path = path_join(folder, STEP_TABLE_FILE);
    json_object *file = NULL;
    TRY(json_read_file(path.text, &file, error));
    enum status status = read_all(file, table, error);
    if (status != STATUS_OK) {
        error_prefix(error, "%s", path.text);
    }
    json_object_put(file);
    return status;
}

static double decodes_us(const struct cost_grid *grid, const struct step_work *work,
                         bool *is_beyond)
{
    double others = (double)(work->decode_context - work->longest_context);
    double room = (double)((work->decode_count - 1) * work->longest_context);
    const double at[] = {(double)work->decode_count, (double)work->longest_context,
                         room > 0 ? others / room : 0};
    return cost_grid_read(grid, at, is_beyond);
}

static double chunk_us(const struct step_table *table, size_t token_count, size_t context,
                       bool *is_beyond)
{
    const double at[] = {(double)token_count, (double)context};
    return cost_grid_read(&table->prefill, at, is_beyond);
}

/* A chunk's time without its attention. Attending to itself is half the work of attending to a
 * context of its own length. */
static double body_us(const struct step_table *table, size_t token_count, bool *is_beyond)
{
    bool is_context_beyond = false;
    double alone_us = chunk_us(table, token_count, 0, is_beyond);
    double context_us = chunk_us(table, token_count, token_count, &is_context_beyond) - alone_us;
    return alone_us - fmin(fmax(context_us, 0) / 2, alone_us);
}

/* In a step that prefills, our GPU kernel does not split a decode's context, so the longest keeps a
 * few multiprocessors busy for far longer than it takes to read. The chunks' attention runs on the
 * others meanwhile, and so that much of it is free. */
static double idle_beside_us(const struct step_table *table, size_t longest_context)
{
    if (!string_equal(table->method, "measured") || table->planning == PLANNING_BLOCKING) {
        return 0;
    }
    bool is_beyond = false;
    const double longest[] = {1, (double)longest_context, 0};
    const double shortest[] = {1, 0, 0};
    double waiting_us = cost_grid_read(&table->beside, longest, &is_beyond) -
                        cost_grid_read(&table->beside, shortest, &is_beyond);
    double reading_us = cost_grid_read(&table->decode, longest, &is_beyond) -
                        cost_grid_read(&table->decode, shortest, &is_beyond);
    return fmax(waiting_us - reading_us, 0);
}

/* All the tokens go through the layers together, and each chunk has its own attention. */
struct price step_table_price(const void *source, const struct step_work *work)
{
    const struct step_table *table = source;
    bool is_beyond = false;
    if (work->chunk_count == 0) {
        double time_us = decodes_us(&table->decode, work, &is_beyond);
        return (struct price){time_us / 1e6, is_beyond};
    }
    double time_us = body_us(table, work->token_count, &is_beyond);
    double attention_us = 0;
    for (size_t index = 0; index < work->chunk_count; index++) {
        const struct chunk *chunk = &work->chunks[index];
        double whole_us = chunk_us(table, chunk->token_count, chunk->context, &is_beyond);
        attention_us += fmax(whole_us - body_us(table, chunk->token_count, &is_beyond), 0);
    }
    if (work->decode_count > 0) {
        time_us += decodes_us(&table->beside, work, &is_beyond);
        attention_us = fmax(attention_us - idle_beside_us(table, work->longest_context), 0);
    }
    return (struct price){(time_us + attention_us) / 1e6, is_beyond};
}
