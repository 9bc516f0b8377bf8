/* What the two halves of deployment.h share. */
#pragma once

#include "trace/sim/deployment.h"

struct opening {
    const struct deployment_settings *settings;
    const struct paired_trace *trace;
    struct deployment *deployment;
    struct record *record;
};

/* Sets the model's shape, if the settings name one. */
enum status opening_read_model(const struct opening *opening, struct error *error);

/* Sets the costs and the title. A table may also set the tensor ranks, the engine and its
 * planning. */
enum status opening_find_costs(const struct opening *opening, struct error *error);
