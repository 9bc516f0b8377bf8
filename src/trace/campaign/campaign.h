/* `assay trace campaign`: from a raw trace to a verdict on the simulator, for each deployment.
 * docs/replaying.md is its manual. */
#pragma once

#include "result/record.h"
#include "trace/campaign/agenda.h"

/* In the order that they are run for a deployment. */
enum stage {
    STAGE_CANARY,
    STAGE_CALIBRATION,
    STAGE_HELD_OUT,
    STAGE_COUNT,
};

extern const char *const stage_names[]; /* NULL-terminated */

/* Whether a folder is one that a campaign has begun in. */
bool campaign_is_in(const char *folder);

/* Does what `folder` does not hold already, up to the end of `last_stage`, and fills the record,
 * which the caller judges. What goes wrong with one deployment is in the record, and the others are
 * still run. */
enum status campaign_conduct(const struct agenda *agenda, enum stage last_stage, const char *folder,
                             struct record *record, struct error *error);
