/* What the record of `assay trace profile` says of its table, however that was made. */
#pragma once

#include "result/record.h"
#include "trace/sim/step_table.h"

#define COSTS_SUBJECT "costs"

/* Writes the table into the run folder, and adds the subject, its check and some sample times. */
enum status cost_figures_publish(const struct step_table *table, enum origin origin,
                                 const char *folder, struct record *record, struct error *error);
