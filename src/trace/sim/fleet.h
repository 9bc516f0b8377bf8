/* Replicas behind a router, given a trace's requests at their times. */
#pragma once

#include "trace/sim/replica.h"
#include "trace/simulate.h"

struct fleet {
    struct replica_settings replica;
    size_t replica_count;
    enum router router;
};

/* What may be asked of a simulation besides its outcomes. Any member may be NULL. */
struct fleet_watch {
    struct token_gaps *gaps;
    void (*note_step)(void *ledger, const struct ledger_entry *entry);
    void *ledger;
    struct progress *progress;
};

/* Every request must fit in a replica's cache. `outcomes` starts empty, and ends with one for each
 * request, in the trace's order. */
struct step_totals fleet_simulate(const struct fleet *fleet, const struct paired_trace *trace,
                                  const struct fleet_watch *watch, struct outcomes *outcomes);
