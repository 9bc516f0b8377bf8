/* A cell of a campaign: one deployment under one load, from one window. In the campaign's record it
 * is a subject with a check that is as long as its replay, the chief figures of its steps, and a
 * count of the gates they failed.
 */
#pragma once

#include "trace/campaign/agenda.h"
#include "trace/campaign/campaign.h"

struct cell {
    const struct deployment_plan *plan;
    enum stage stage;
    double rho;
};

/* The folder of its steps, below the campaign's. */
struct path cell_folder(struct cell cell);

/* Adds its subject, and its check as one that has not run. */
void cell_declare(struct cell cell, struct record *record);

/* Ends its check in that way, unless it has ended. */
void cell_end(struct cell cell, enum check_status status, const char *reason,
              struct record *record);

/* Each returns whether the result holds nothing against the cell. `is_cold` says that the server's
 * prefix cache was shown to be empty, or that the server had just started. */
bool cell_take_replay(struct cell cell, const struct record *replay, bool is_cold,
                      struct record *record);
bool cell_take_comparison(struct cell cell, const struct record *comparison, struct record *record);

/* For a step that is no cell's, such as the audit: whether it passed, as a subject of its own. */
bool cell_take_preliminary(const char *name, const struct record *result, struct record *record);
