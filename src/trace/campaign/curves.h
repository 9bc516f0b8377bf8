/* A stage's latencies against its loads, as replayed and as simulated, for the campaign's report.
 */
#pragma once

#include "trace/campaign/cell.h"
#include "trace/sim/matching.h"

/* Start it as `{0}`. */
struct load_curves {
    struct text rows[SIDE_COUNT];
};

/* Cells come in the order of their loads. */
void load_curves_add(struct load_curves *curves, struct cell cell, const struct record *comparison);

/* Writes a table for each side below the campaign's `folder`. `cell` is any of the stage's. */
enum status load_curves_write(const struct load_curves *curves, struct cell cell,
                              const char *folder, struct record *record, struct error *error);

void load_curves_destroy(struct load_curves *curves);
