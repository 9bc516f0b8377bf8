/* `assay trace profile`: a table of step costs, measured on this device with assay's own engine. */
#pragma once

#include "tasks/inference.h"

/* The settings' `most_length` is how far the contexts go, and may pass the model's positions. The
 * table is written into `folder`, and the caller judges the record. */
enum status cost_measure_run(const struct inference_settings *settings, const char *folder,
                             struct record *record, struct error *error);
