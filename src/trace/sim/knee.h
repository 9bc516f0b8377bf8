/* The knee: the greatest rho at which a fleet keeps its objectives and its queue does not diverge.
 * Loads worth measuring on a real server are fixed shares of it. */
#pragma once

#include "trace/sim/fleet.h"

#define KNEE_ATTAINMENT 90.0 /* percent of the requests must meet every objective */

struct knee_search {
    const struct fleet *fleet;
    const struct paired_trace *trace;
    const struct objectives *objectives;
    struct progress *progress; /* may be NULL */
};

/* Adds the `knee.*` measurements, and writes every load that it tried as a table. */
enum status knee_find(const struct knee_search *search, const char *folder, struct record *record,
                      struct error *error);
