#include "trace/sim/fleet.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "trace/key_map.h"

const char *const router_names[] = {"round-robin", "least-loaded", "session", NULL};

enum {
    REQUESTS_BETWEEN_PROGRESS = 1024,
};

struct routing {
    const struct fleet *fleet;
    struct replica **replicas;
    size_t next;             /* in turn; it also breaks ties */
    struct key_map sessions; /* their numbers, in the order that they came */
    struct replica **homes;  /* by those */
};

static struct replica *take_turn(struct routing *routing, size_t number)
{
    routing->next = number + 1 < routing->fleet->replica_count ? number + 1 : 0;
    return routing->replicas[number];
}

static struct replica *least_loaded(struct routing *routing, double time_s)
{
    size_t count = routing->fleet->replica_count;
    size_t best = routing->next;
    for (size_t offset = 0; offset < count; offset++) {
        size_t number = (routing->next + offset) % count;
        replica_advance(routing->replicas[number], time_s);
        if (replica_load(routing->replicas[number]) < replica_load(routing->replicas[best])) {
            best = number;
        }
    }
    return take_turn(routing, best);
}

static struct replica *home_of(struct routing *routing, const struct paired_request *request)
{
    size_t next = routing->sessions.count;
    size_t session = key_map_add(&routing->sessions, 0, request->session, next);
    if (session == next) {
        routing->homes[session] = least_loaded(routing, request->arrival_s);
    }
    return routing->homes[session];
}

static struct replica *route(struct routing *routing, const struct paired_request *request)
{
    switch (routing->fleet->router) {
    case ROUTER_LEAST_LOADED:
        return least_loaded(routing, request->arrival_s);
    case ROUTER_SESSION:
        return home_of(routing, request);
    default:
        return take_turn(routing, routing->next);
    }
}

static void show_progress(struct progress *progress, double started_s, size_t done, size_t count)
{
    if (progress != NULL && done > 0 && done % REQUESTS_BETWEEN_PROGRESS == 0) {
        double each_s = (clock_now_s() - started_s) / (double)done;
        progress_update(progress, "simulating", each_s * (double)(count - done));
    }
}

struct step_totals fleet_simulate(const struct fleet *fleet, const struct paired_trace *trace,
                                  const struct fleet_watch *watch, struct outcomes *outcomes)
{
    struct replica_context context = {&fleet->replica, trace, watch->gaps, watch->note_step,
                                      .ledger = watch->ledger};
    size_t count = trace->request_count;
    struct routing routing = {
        .fleet = fleet,
        .replicas = memory_allocate(fleet->replica_count, sizeof(struct replica *)),
        .homes = memory_allocate(count, sizeof(struct replica *)),
    };
    struct visit *visits = memory_allocate(count, sizeof *visits);
    while (outcomes->count < count) {
        outcomes_add(outcomes, &(struct outcome){0});
    }
    for (size_t number = 0; number < fleet->replica_count; number++) {
        routing.replicas[number] = replica_create(&context, (uint32_t)number);
    }
    double started_s = clock_now_s();
    for (size_t index = 0; index < count; index++) {
        const struct paired_request *request = &trace->requests[index];
        struct replica *replica = route(&routing, request);
        visits[index] = (struct visit){.request = request, .outcome = &outcomes->items[index]};
        replica_advance(replica, request->arrival_s);
        replica_submit(replica, &visits[index]);
        show_progress(watch->progress, started_s, index, count);
    }
    for (size_t number = 0; number < fleet->replica_count; number++) {
        replica_advance(routing.replicas[number], INFINITY);
        replica_destroy(routing.replicas[number]);
    }
    key_map_destroy(&routing.sessions);
    free(visits);
    free(routing.homes);
    free(routing.replicas);
    return context.totals;
}
