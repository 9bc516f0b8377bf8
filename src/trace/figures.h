/* Measurements of one trace, for audit, window and pair. */
#pragma once

#include "result/record.h"

/* Fill in `record`, and `labels` where measurements are to have them. */
struct trace_figures {
    struct record *record;
    const char *subject;
    json_object *labels;
};

/* Adds the subject, which is named for the last part of the path. */
struct trace_figures trace_figures_begin(struct record *record, const char *path);

/* The same, with a label that belongs to the record. It takes over `value`. */
struct trace_figures trace_figures_labelled(const struct trace_figures *figures, const char *label,
                                            json_object *value);

/* A value that is not finite is added as not applicable. `unit` and `detail` may be NULL. */
void trace_figure(const struct trace_figures *figures, const char *name, double value,
                  const char *unit, const char *detail);

/* The same, and shown in the summary. */
void trace_headline(const struct trace_figures *figures, const char *name, double value,
                    const char *unit, const char *detail);

/* Times are kept to the microsecond: seconds since 1970, as a double, hold little more. */
double trace_round_time(double time_s);
