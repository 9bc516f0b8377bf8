/* Step costs from LLMServingSim's profiles of vLLM, which time each layer on one rank: dense.csv,
 * per_sequence.csv, attention.csv and, for a mixture of experts, moe.csv. They hold no collectives,
 * and name neither their engine nor their model. */
#pragma once

#include "result/record.h"
#include "trace/sim/costs.h"
#include "trace/sim/grid.h"
#include "trace/sim/model_shape.h"

#define LAYER_TABLE_FILE "dense.csv" /* by which a folder is known */

/* Times are microseconds, of all the model's layers together. Start it as `{0}`. */
struct layer_table {
    struct model_shape shape;
    struct cost_grid dense;        /* by tokens */
    struct cost_grid per_sequence; /* by sequences */
    struct cost_grid attention;    /* by prefilled tokens, their context, decodes and theirs */
    struct cost_grid experts;      /* by tokens and experts used; it may have no points */
};

/* The files become the record's inputs. Destroy the table even on failure. */
enum status layer_table_read(const char *folder, const struct model_shape *shape,
                             size_t tensor_ranks, struct layer_table *table, struct record *record,
                             struct error *error);

void layer_table_destroy(struct layer_table *table);

/* For `struct costs`. */
struct price layer_table_price(const void *source, const struct step_work *work);
