/* `assay trace profile --from-replay`: a table of step costs for a server that can only be watched
 * from outside. */
#pragma once

#include "trace/simulate.h"

/* `deployment->replay` is a finished replay of `trace`, and the rest describes its server, with no
 * table and no card. `engine` names it, or is NULL to go by the replay. The table is written into
 * `folder`, which then serves as `costs`, and the caller judges the record. */
enum status cost_fit_run(const struct deployment_settings *deployment, const char *engine,
                         const struct paired_trace *trace, const char *folder,
                         struct record *record, struct error *error);
