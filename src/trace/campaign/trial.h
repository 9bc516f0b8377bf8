/* One deployment's part of a campaign: its canary, its calibration and its held-out window. */
#pragma once

#include "trace/campaign/campaign.h"
#include "trace/campaign/steps.h"

#define WINDOW_STEP "window"

void trial_declare(const struct deployment_plan *plan, struct record *record);

/* Ends the checks of the cells that have not run, saying why. */
void trial_abandon(const struct deployment_plan *plan, const char *reason, struct record *record);

/* WINDOW_STEP must be done. Every cell's check is ended, and no server is left running. */
void trial_run(const struct deployment_plan *plan, enum stage last_stage, struct steps *steps,
               struct record *record);
