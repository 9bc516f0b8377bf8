/* `assay trace simulate`: what a deployment would make of a trace, by the engine's own scheduler
 * and a table of step costs. docs/simulating.md describes the model. */
#pragma once

#include "trace/paired.h"
#include "trace/service.h"

#define LEDGER_FILE "steps.csv"

enum router {
    ROUTER_ROUND_ROBIN,
    ROUTER_LEAST_LOADED, /* to the replica with the fewest unfinished requests */
    ROUTER_SESSION,      /* a session's first request in that way, and the others after it */
};

extern const char *const router_names[]; /* NULL-terminated */

/* NULL, and a number that is not above zero, leave a setting to the replay, then to the table of
 * costs, then to its default. */
struct deployment_settings {
    const char *replay;       /* a replay's run folder, for what it learnt of its server */
    const char *model_config; /* a config.json, its folder, or the name of a preset */
    const char *costs;        /* a table's folder */
    const char *gpu;          /* a card's spec, for a roofline where there is no table */
    int64_t block_count;      /* as the server reports it */
    int64_t block_size;
    int64_t most_sequences;
    int64_t most_step_tokens;
    int64_t most_length;
    int64_t tensor_ranks;
    int64_t replica_count;
    int router;
    double link_gbytes_per_s;
    double link_latency_us; /* zero counts as given only beside the last */
    bool forgoes_prefix_cache;
    bool forgoes_planning_ahead;
};

struct simulate_settings {
    struct deployment_settings deployment;
    struct objectives objectives;
    bool writes_ledger;
    bool finds_knee; /* it adds knee.rho, labelled with the `load` low, middle or near-knee */
    struct progress *progress; /* may be NULL */
};

/* Writes OUTCOMES_FILE and the tables into `folder`, and fills the record, which the caller judges.
 * Bad input writes nothing. */
enum status simulate_run(const struct simulate_settings *settings, const struct paired_trace *trace,
                         const char *folder, struct record *record, struct error *error);
