#include "trace/sim/fleet.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

const char *const router_names[] = {"round-robin", "least-loaded", "session", NULL};

enum {
    REQUESTS_BETWEEN_PROGRESS = 1024,
};

struct routing {
    const struct fleet *fleet;
    struct replica **replicas;
    size_t next;            /* in turn; it also breaks ties */
    struct replica **homes; /* of each session; NULL before its first request */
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

static int compare_sessions(const void *left, const void *right)
{
    uint64_t first = *(const uint64_t *)left;
    uint64_t second = *(const uint64_t *)right;
    return (first > second) - (first < second);
}

/* For each request, a number below their count that only those of its session share. */
static size_t *number_sessions(const struct paired_trace *trace)
{
    size_t count = trace->request_count;
    uint64_t *sorted = memory_allocate(count, sizeof *sorted);
    size_t *numbers = memory_allocate(count, sizeof *numbers);
    for (size_t index = 0; index < count; index++) {
        sorted[index] = trace->requests[index].session;
    }
    qsort(sorted, count, sizeof *sorted, compare_sessions);
    for (size_t index = 0; index < count; index++) {
        const uint64_t *found = bsearch(&trace->requests[index].session, sorted, count,
                                        sizeof *sorted, compare_sessions);
        numbers[index] = (size_t)(found - sorted);
    }
    free(sorted);
    return numbers;
}

static struct replica *route(struct routing *routing, double time_s, size_t session)
{
    switch (routing->fleet->router) {
    case ROUTER_LEAST_LOADED:
        return least_loaded(routing, time_s);
    case ROUTER_SESSION:
        if (routing->homes[session] == NULL) {
            routing->homes[session] = least_loaded(routing, time_s);
        }
        return routing->homes[session];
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
    size_t *sessions = number_sessions(trace);
    while (outcomes->count < count) {
        outcomes_add(outcomes, &(struct outcome){0});
    }
    for (size_t number = 0; number < fleet->replica_count; number++) {
        routing.replicas[number] = replica_create(&context, (uint32_t)number);
    }
    double started_s = clock_now_s();
    for (size_t index = 0; index < count; index++) {
        const struct paired_request *request = &trace->requests[index];
        struct replica *replica = route(&routing, request->arrival_s, sessions[index]);
        visits[index] = (struct visit){.request = request, .outcome = &outcomes->items[index]};
        replica_advance(replica, request->arrival_s);
        replica_submit(replica, &visits[index]);
        show_progress(watch->progress, started_s, index, count);
    }
    for (size_t number = 0; number < fleet->replica_count; number++) {
        replica_advance(routing.replicas[number], INFINITY);
        replica_destroy(routing.replicas[number]);
    }
    free(sessions);
    free(visits);
    free(routing.homes);
    free(routing.replicas);
    return context.totals;
}
