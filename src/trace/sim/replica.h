/* One engine on a virtual clock. It drives the scheduler as serve/engine.c does: it takes in the
 * requests that have come, plans as far ahead as it may, and waits for its oldest step. So a
 * request that comes during a step is seen when that ends, and runs after the one already queued.
 */
#pragma once

#include <sys/queue.h>

#include "sched/scheduler.h"
#include "trace/latencies.h"
#include "trace/paired.h"
#include "trace/sim/costs.h"

struct replica_settings {
    struct scheduler_settings limits;
    struct costs costs;
    enum planning planning;
    bool caches_prefixes;
};

/* Sums over the steps of all replicas. */
struct step_totals {
    uint64_t steps;
    uint64_t preemptions;
    double busy_s;
    double extrapolated_s;
    size_t most_used_blocks; /* in any one replica */
};

struct ledger_entry {
    uint32_t replica;
    double start_s;
    struct price price;
    const struct step_work *work;
    struct scheduler_counts counts; /* once the step was planned */
};

/* What all the replicas of a simulation share. */
struct replica_context {
    const struct replica_settings *settings;
    const struct paired_trace *trace;
    struct token_gaps *gaps; /* may be NULL, like the next */
    void (*note_step)(void *ledger, const struct ledger_entry *entry);
    void *ledger;
    struct step_totals totals;
};

/* A request on its way through a replica, which fills in its outcome. */
struct visit {
    const struct paired_request *request;
    struct outcome *outcome;

    /* The replica's own. */
    double taken_in_s;
    STAILQ_ENTRY(visit) next;
};

struct replica;

struct replica *replica_create(struct replica_context *context, uint32_t number);
void replica_destroy(struct replica *replica);

/* Does all that happens before `time_s`, which may be infinite. */
void replica_advance(struct replica *replica, double time_s);

/* Hands over a request, at its time of arrival, to a replica that has not advanced past that. */
void replica_submit(struct replica *replica, struct visit *visit);

/* The requests that it has been given and has not finished. */
size_t replica_load(const struct replica *replica);
