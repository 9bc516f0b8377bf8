/* From what the user says of a deployment to a fleet that can be simulated.
 *
 * A limit comes from its flag, else from a replay's server, else from the table of costs, else from
 * vLLM's defaults. What had to be guessed, and could be far off, is noted in the record. */
#pragma once

#include "trace/sim/fleet.h"
#include "trace/sim/layer_table.h"
#include "trace/sim/roofline.h"
#include "trace/sim/step_table.h"

/* It must not move once it is open. */
struct deployment {
    struct fleet fleet;
    struct engine_limits limits;
    size_t tensor_ranks;
    const char *engine;    /* may be NULL */
    const char *title;     /* for people; NULL without costs */
    struct record *replay; /* may be NULL */
    bool has_shape;
    struct model_shape shape;
    size_t guess_count;

    /* The source of its costs is one of these. */
    struct step_table steps;
    struct layer_table layers;
    struct roofline roofline;
};

/* Checks that every request of the trace can run. The record gets the inputs, the notes, and the
 * settings as they came out, and must outlive the deployment. Destroy it even on failure. */
enum status deployment_open(const struct deployment_settings *settings,
                            const struct paired_trace *trace, struct deployment *deployment,
                            struct record *record, struct error *error);

/* The same for a server whose costs are yet to be found: the caller sets those of the fleet.
 * `engine` may be NULL. */
enum status deployment_open_unpriced(const struct deployment_settings *settings, const char *engine,
                                     const struct paired_trace *trace,
                                     struct deployment *deployment, struct record *record,
                                     struct error *error);

void deployment_destroy(struct deployment *deployment);
