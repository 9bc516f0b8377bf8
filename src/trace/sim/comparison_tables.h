/* The tables of a comparison: each request's errors, and for each side the distributions and the
 * queue's curve, which a report draws over one another. */
#pragma once

#include "result/record.h"
#include "trace/sim/matching.h"

extern const char *const side_subjects[SIDE_COUNT];

enum status comparison_write_tables(const struct matching *matching, const char *folder,
                                    struct record *record, struct error *error);
