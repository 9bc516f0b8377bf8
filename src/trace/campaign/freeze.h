/* The promise that a held-out window makes: nothing that decides its verdict was chosen after a
 * look at it. Before the first look, the checksums of all that are written down, and from then on a
 * campaign that differs from them is refused. */
#pragma once

#include "trace/campaign/steps.h"

#define FROZEN_FILE "frozen.json" /* in a deployment's folder */

/* Refuses a campaign file that differs from what was frozen, if anything was. */
enum status freeze_check(const struct steps *steps, const struct deployment_plan *plan,
                         struct error *error);

/* Freezes the deployment, or checks it in full if that is done already. `costs` is the table that
 * the campaign made, or NULL. The checksums are set in the record's environment, under `frozen`. */
enum status freeze(const struct steps *steps, const struct deployment_plan *plan, const char *costs,
                   struct record *record, struct error *error);

/* The folder of all that belongs to a deployment, below the campaign's. */
struct path deployment_folder(const struct deployment_plan *plan);
