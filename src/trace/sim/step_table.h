/* assay's own table of step costs, measured on its engine or fitted to a replay, and its file.
 *
 * It times whole steps, collectives and launches included. Decodes are described by their number,
 * the longest context among them, and the mean context of the others as a share of that, since a
 * kernel that waits for one long sequence is slower than the total of the contexts would say. */
#pragma once

#include "base/pool.h"
#include "trace/sim/costs.h"
#include "trace/sim/grid.h"
#include "trace/sim/model_shape.h"

#define STEP_TABLE_FILE "costs.json"
#define OWN_ENGINE "assay"

enum {
    STEP_TABLE_VERSION = 1,
};

/* Of one replica. Zero is unknown. */
struct engine_limits {
    size_t block_count; /* as the engine reports it */
    size_t block_size;
    size_t most_sequences;
    size_t most_step_tokens;
};

/* Times in the grids are microseconds. */
struct step_table {
    const char *engine;
    const char *method; /* "measured" or "fitted" */
    const char *device; /* may be NULL, like the next */
    const char *model;
    bool has_shape;
    struct model_shape shape;
    size_t tensor_ranks;
    enum planning planning;
    struct engine_limits limits; /* those that it was made under */
    struct linear_cost intake;

    struct cost_grid decode;  /* a step of decodes alone */
    struct cost_grid prefill; /* a step of one chunk: by its tokens and its context */
    struct cost_grid beside;  /* what decodes add to a step that prefills, beyond their tokens */
    struct pool pool;
};

/* Its grids are empty. */
struct step_table step_table_create(void);
void step_table_destroy(struct step_table *table);

/* The grids must be sealed. */
enum status step_table_write(const struct step_table *table, const char *folder,
                             struct error *error);

/* Fills a table that was just created. One of a newer version is refused. */
enum status step_table_read(const char *folder, struct step_table *table, struct error *error);

/* For `struct costs`. */
struct price step_table_price(const void *source, const struct step_work *work);
