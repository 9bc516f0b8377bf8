/* Most steps only decode the same sequences as the step before, each one token further on. Such a
 * stretch is priced at its ends and along the straight line between them, since reading a table
 * takes far longer than planning a step. */
#include "trace/sim/replica.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

enum {
    STRETCH_STEPS = 64,
};

/* With this bit, a hash is no block of any prompt. */
#define OWN_BLOCK (UINT64_C(1) << 63)

struct queued_step {
    const struct plan *plan;
    double end_s;
};

struct stretch {
    struct step_work last; /* of the step before */
    struct price price;
    double rise_s; /* from one step to the next */
    size_t steps_left;
};

struct replica {
    struct replica_context *context;
    uint32_t number;
    struct scheduler *scheduler;
    STAILQ_HEAD(, visit) incoming;
    size_t load;

    double now_s;
    double intake_free_s;
    double device_free_s;
    struct queued_step steps[SCHEDULER_MOST_PLANS];
    uint64_t launched_count;
    uint64_t finished_count;

    struct stretch stretch;
    struct chunk *chunks;
    uint64_t own_block_count;
};

struct replica *replica_create(struct replica_context *context, uint32_t number)
{
    const struct scheduler_settings *limits = &context->settings->limits;
    struct replica *replica = memory_allocate(1, sizeof *replica);
    replica->context = context;
    replica->number = number;
    replica->scheduler = scheduler_create(limits);
    replica->chunks = memory_allocate(limits->most_sequences, sizeof *replica->chunks);
    STAILQ_INIT(&replica->incoming);
    return replica;
}

void replica_destroy(struct replica *replica)
{
    replica->context->totals.preemptions += scheduler_counts(replica->scheduler).preemptions;
    scheduler_destroy(replica->scheduler);
    free(replica->chunks);
    free(replica);
}

size_t replica_load(const struct replica *replica)
{
    return replica->load;
}

/* A server reads and parses one request at a time. */
void replica_submit(struct replica *replica, struct visit *visit)
{
    const struct paired_request *request = visit->request;
    *visit->outcome = (struct outcome){
        .id = request->id,
        .due_s = request->arrival_s,
        .sent_s = request->arrival_s,
        .input_tokens = request->input_tokens,
        .replica = replica->number,
    };
    replica->intake_free_s =
        fmax(replica->intake_free_s, request->arrival_s) +
        linear_cost_s(replica->context->settings->costs.intake, request->input_tokens);
    visit->taken_in_s = replica->intake_free_s;
    STAILQ_INSERT_TAIL(&replica->incoming, visit, next);
    replica->load++;
}

/* Blocks that hold output are cached too, though only their own sequence, after a preemption, can
 * find them. */
static void name_blocks(struct replica *replica, const struct paired_request *request,
                        struct sequence *sequence)
{
    size_t block_size = replica->context->settings->limits.block_size;
    size_t count = ((size_t)request->input_tokens + request->output_tokens) / block_size;
    uint64_t *hashes = memory_resize(NULL, count + 1, sizeof *hashes);
    size_t named = paired_block_ids(replica->context->trace, request, block_size, hashes);
    while (named < count) {
        hashes[named++] = OWN_BLOCK | replica->own_block_count++;
    }
    scheduler_add_hashes(replica->scheduler, sequence, hashes, count);
    free(hashes);
}

static void take_in(struct replica *replica)
{
    const struct replica_context *context = replica->context;
    for (struct visit *visit = STAILQ_FIRST(&replica->incoming);
         visit != NULL && visit->taken_in_s <= replica->now_s;
         visit = STAILQ_FIRST(&replica->incoming)) {
        const struct paired_request *request = visit->request;
        struct scheduler_request lengths = {
            .prompt_length = request->input_tokens,
            .most_length = (size_t)request->input_tokens + request->output_tokens,
            .owner = visit->outcome,
            .is_prefilled = context->trace->mode == WORKLOAD_DECODE_ONLY,
        };
        STAILQ_REMOVE_HEAD(&replica->incoming, next);
        struct sequence *sequence = scheduler_add(replica->scheduler, &lengths);
        if (context->settings->caches_prefixes) {
            name_blocks(replica, request, sequence);
        }
    }
}

static struct step_work work_of(const struct plan *plan, struct chunk *chunks)
{
    struct step_work work = {.token_count = plan->token_count, .chunks = chunks};
    for (size_t index = 0; index < plan->share_count; index++) {
        const struct share *share = &plan->shares[index];
        if (share->token_count > 1) {
            chunks[work.chunk_count++] = (struct chunk){share->token_count, share->first};
            continue;
        }
        work.decode_count++;
        work.decode_context += share->first;
        if (share->first > work.longest_context) {
            work.longest_context = share->first;
        }
    }
    return work;
}

static struct price look_up(const struct costs *costs, const struct step_work *work)
{
    struct price price = costs->price(costs->source, work);
    price.time_s += linear_cost_s(costs->collectives, work->token_count);
    return price;
}

static bool follows_on(const struct step_work *last, const struct step_work *work)
{
    return last->chunk_count == 0 && work->chunk_count == 0 &&
           work->decode_count == last->decode_count &&
           work->decode_context == last->decode_context + last->decode_count &&
           work->longest_context == last->longest_context + 1;
}

static struct price price_step(struct stretch *stretch, const struct costs *costs,
                               const struct step_work *work)
{
    if (!follows_on(&stretch->last, work)) {
        *stretch = (struct stretch){.last = *work, .price = look_up(costs, work)};
        return stretch->price;
    }
    if (stretch->steps_left == 0) {
        struct step_work later = stretch->last;
        later.decode_context += STRETCH_STEPS * later.decode_count;
        later.longest_context += STRETCH_STEPS;
        stretch->price = look_up(costs, &stretch->last);
        stretch->rise_s = (look_up(costs, &later).time_s - stretch->price.time_s) / STRETCH_STEPS;
        stretch->steps_left = STRETCH_STEPS;
    }
    stretch->last = *work;
    stretch->steps_left--;
    stretch->price.time_s += stretch->rise_s;
    return stretch->price;
}

static void launch(struct replica *replica, const struct plan *plan)
{
    struct replica_context *context = replica->context;
    struct step_work work = work_of(plan, replica->chunks);
    struct ledger_entry entry = {
        .replica = replica->number,
        .start_s =
            replica->now_s > replica->device_free_s ? replica->now_s : replica->device_free_s,
        .price = price_step(&replica->stretch, &context->settings->costs, &work),
        .work = &work,
        .counts = scheduler_counts(replica->scheduler),
    };
    replica->device_free_s = entry.start_s + entry.price.time_s;
    replica->steps[replica->launched_count++ % SCHEDULER_MOST_PLANS] =
        (struct queued_step){plan, replica->device_free_s};

    struct step_totals *totals = &context->totals;
    totals->steps++;
    totals->busy_s += entry.price.time_s;
    totals->extrapolated_s += entry.price.is_extrapolated ? entry.price.time_s : 0;
    if (entry.counts.used_blocks > totals->most_used_blocks) {
        totals->most_used_blocks = entry.counts.used_blocks;
    }
    if (context->note_step != NULL) {
        context->note_step(context->ledger, &entry);
    }
}

static void launch_all(struct replica *replica)
{
    bool is_in_turn = replica->context->settings->planning == PLANNING_IN_TURN;
    uint64_t most_open = is_in_turn ? 1 : SCHEDULER_MOST_PLANS;
    while (replica->launched_count - replica->finished_count < most_open) {
        const struct plan *plan = scheduler_plan(replica->scheduler);
        if (plan == NULL) {
            return;
        }
        launch(replica, plan);
    }
}

static void give_token(struct replica *replica, struct outcome *outcome)
{
    if (outcome->output_tokens++ == 0) {
        outcome->first_token_s = replica->now_s;
    } else if (replica->context->gaps != NULL) {
        token_gaps_add(replica->context->gaps, replica->now_s - outcome->ended_s);
    }
    outcome->ended_s = replica->now_s;
}

static void finish_oldest(struct replica *replica)
{
    const struct plan *plan = replica->steps[replica->finished_count++ % SCHEDULER_MOST_PLANS].plan;
    for (size_t index = 0; index < plan->share_count; index++) {
        const struct share *share = &plan->shares[index];
        struct outcome *outcome = share->owner;
        if (share->is_first) {
            outcome->cached_tokens = (double)share->first;
        }
        if (share->yields) {
            give_token(replica, outcome);
        }
        replica->load -= share->ends;
    }
    scheduler_commit(replica->scheduler);
}

/* When the engine next has control: it has a step's tokens, or is idle and gets a request. */
static double next_turn_s(const struct replica *replica)
{
    if (replica->launched_count == replica->finished_count) {
        const struct visit *visit = STAILQ_FIRST(&replica->incoming);
        return visit != NULL ? visit->taken_in_s : INFINITY;
    }
    return replica->context->settings->planning == PLANNING_BLOCKING
               ? replica->device_free_s
               : replica->steps[replica->finished_count % SCHEDULER_MOST_PLANS].end_s;
}

void replica_advance(struct replica *replica, double time_s)
{
    while (next_turn_s(replica) < time_s) {
        replica->now_s = next_turn_s(replica);
        if (replica->launched_count > replica->finished_count) {
            finish_oldest(replica);
        }
        take_in(replica);
        launch_all(replica);
    }
}
