/* There are no phases: a sequence has a length, of which some is computed, and a step closes the
 * gap. Planning does all the bookkeeping, as if the step had already run, and so counts a token
 * that is yet to be drawn. That is what lets a second plan follow at once. Committing only removes
 * the sequences that have reached their length. */
#include "sched/scheduler.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/counts.h"
#include "base/memory.h"
#include "sched/block_pool.h"

struct sequence {
    TAILQ_ENTRY(sequence) neighbours; /* among the running, or in the queue */
    void *owner;
    size_t length;
    size_t most_length;
    size_t computed;
    bool is_running;
    bool was_preempted;
    bool is_prefilled;
    struct share *shares[SCHEDULER_MOST_PLANS]; /* in each open plan, or NULL */

    int32_t *blocks;
    size_t block_count;
    size_t named_count; /* of its first blocks, which are in the cache */
    uint64_t *hashes;
    size_t hash_count;
};

TAILQ_HEAD(sequences, sequence);

/* Why the head of the queue did not fit. Until that changes, its prefix is not looked up again. */
struct refusal {
    const struct sequence *sequence;
    size_t wanted_free_count;
    size_t hit_count;
};

struct scheduler {
    struct scheduler_settings settings;
    struct block_pool pool;
    struct sequences running;
    struct sequences waiting;
    struct refusal refusal;
    struct plan plans[SCHEDULER_MOST_PLANS];
    uint64_t planned_count;
    uint64_t committed_count;
    struct scheduler_counts counts;
};

static size_t blocks_for(const struct scheduler *scheduler, size_t token_count)
{
    return (token_count + scheduler->settings.block_size - 1) / scheduler->settings.block_size;
}

struct scheduler *scheduler_create(const struct scheduler_settings *settings)
{
    struct scheduler *scheduler = memory_allocate(1, sizeof *scheduler);
    scheduler->settings = *settings;
    scheduler->pool = block_pool_create(settings->block_count);
    TAILQ_INIT(&scheduler->running);
    TAILQ_INIT(&scheduler->waiting);
    for (size_t index = 0; index < SCHEDULER_MOST_PLANS; index++) {
        scheduler->plans[index].shares =
            memory_allocate(settings->most_sequences, sizeof(struct share));
    }
    return scheduler;
}

static void destroy_sequence(struct sequence *sequence)
{
    free(sequence->blocks);
    free(sequence->hashes);
    free(sequence);
}

static void destroy_sequences(struct sequences *sequences)
{
    struct sequence *next = NULL;
    for (struct sequence *sequence = TAILQ_FIRST(sequences); sequence != NULL; sequence = next) {
        next = TAILQ_NEXT(sequence, neighbours);
        destroy_sequence(sequence);
    }
}

void scheduler_destroy(struct scheduler *scheduler)
{
    if (scheduler == NULL) {
        return;
    }
    destroy_sequences(&scheduler->running);
    destroy_sequences(&scheduler->waiting);
    for (size_t index = 0; index < SCHEDULER_MOST_PLANS; index++) {
        free(scheduler->plans[index].shares);
    }
    block_pool_destroy(&scheduler->pool);
    free(scheduler);
}

size_t scheduler_most_length(const struct scheduler_settings *settings)
{
    return settings->block_count * settings->block_size + 1;
}

struct sequence *scheduler_add(struct scheduler *scheduler, const struct scheduler_request *request)
{
    struct sequence *sequence = memory_allocate(1, sizeof *sequence);
    size_t most_blocks = blocks_for(scheduler, request->most_length);
    sequence->owner = request->owner;
    sequence->length = request->prompt_length;
    sequence->most_length = request->most_length;
    sequence->is_prefilled = request->is_prefilled;
    sequence->blocks = memory_resize(NULL, most_blocks, sizeof *sequence->blocks);
    sequence->hashes = memory_resize(NULL, most_blocks, sizeof *sequence->hashes);
    TAILQ_INSERT_TAIL(&scheduler->waiting, sequence, neighbours);
    scheduler->counts.waiting++;
    return sequence;
}

static void cache_full_blocks(struct scheduler *scheduler, struct sequence *sequence)
{
    while (sequence->named_count < sequence->hash_count &&
           (sequence->named_count + 1) * scheduler->settings.block_size <= sequence->computed) {
        size_t index = sequence->named_count++;
        block_pool_name(&scheduler->pool, sequence->blocks[index], sequence->hashes[index]);
    }
}

void scheduler_add_hashes(struct scheduler *scheduler, struct sequence *sequence,
                          const uint64_t *hashes, size_t count)
{
    memcpy(sequence->hashes + sequence->hash_count, hashes, count * sizeof *hashes);
    sequence->hash_count += count;
    cache_full_blocks(scheduler, sequence);
}

static void stop_running(struct scheduler *scheduler, struct sequence *sequence)
{
    while (sequence->block_count > 0) {
        block_pool_release(&scheduler->pool, sequence->blocks[--sequence->block_count]);
    }
    sequence->named_count = 0;
    sequence->computed = 0;
    sequence->is_running = false;
    TAILQ_REMOVE(&scheduler->running, sequence, neighbours);
    scheduler->counts.running--;
}

static void leave_queue(struct scheduler *scheduler, struct sequence *sequence)
{
    TAILQ_REMOVE(&scheduler->waiting, sequence, neighbours);
    scheduler->counts.waiting--;
    scheduler->refusal.sequence = NULL;
}

void scheduler_cancel(struct scheduler *scheduler, struct sequence *sequence)
{
    for (size_t index = 0; index < SCHEDULER_MOST_PLANS; index++) {
        if (sequence->shares[index] != NULL) {
            sequence->shares[index]->owner = NULL;
            sequence->shares[index]->sequence = NULL;
        }
    }
    if (sequence->is_running) {
        stop_running(scheduler, sequence);
    } else {
        leave_queue(scheduler, sequence);
    }
    destroy_sequence(sequence);
}

static struct plan *open_plan(struct scheduler *scheduler)
{
    return &scheduler->plans[scheduler->planned_count % SCHEDULER_MOST_PLANS];
}

static size_t budget_left(struct scheduler *scheduler)
{
    return scheduler->settings.most_step_tokens - open_plan(scheduler)->token_count;
}

/* Where the sequence will have got to if it takes part in the step. */
static size_t reach_of(struct scheduler *scheduler, const struct sequence *sequence)
{
    return least_of(sequence->length, sequence->computed + budget_left(scheduler));
}

/* The blocks that it needs must be free. */
static struct share *give_share(struct scheduler *scheduler, struct sequence *sequence)
{
    struct plan *plan = open_plan(scheduler);
    size_t reach = reach_of(scheduler, sequence);
    struct share *share = &plan->shares[plan->share_count++];
    *share = (struct share){
        .owner = sequence->owner,
        .first = sequence->computed,
        .token_count = reach - sequence->computed,
        .yields = reach == sequence->length,
        .ends = reach + 1 == sequence->most_length,
        .blocks = sequence->blocks,
        .sequence = sequence,
    };
    while (sequence->block_count * scheduler->settings.block_size < reach) {
        sequence->blocks[sequence->block_count++] = block_pool_take(&scheduler->pool);
    }
    share->block_count = sequence->block_count;
    plan->token_count += share->token_count;
    sequence->shares[plan - scheduler->plans] = share;
    sequence->computed = reach;
    sequence->length += share->yields;
    cache_full_blocks(scheduler, sequence);
    return share;
}

/* Preempts the youngest until the sequence's share fits. False if that was the sequence itself. */
static bool make_room(struct scheduler *scheduler, const struct sequence *sequence)
{
    size_t reach = reach_of(scheduler, sequence);
    while ((sequence->block_count + scheduler->pool.free_count) * scheduler->settings.block_size <
           reach) {
        struct sequence *youngest = TAILQ_LAST(&scheduler->running, sequences);
        stop_running(scheduler, youngest);
        youngest->was_preempted = true;
        TAILQ_INSERT_HEAD(&scheduler->waiting, youngest, neighbours);
        scheduler->counts.waiting++;
        scheduler->counts.preemptions++;
        if (youngest == sequence) {
            return false;
        }
    }
    return true;
}

static void plan_running(struct scheduler *scheduler)
{
    for (struct sequence *sequence = TAILQ_FIRST(&scheduler->running);
         sequence != NULL && budget_left(scheduler) > 0;
         sequence = TAILQ_NEXT(sequence, neighbours)) {
        if (sequence->length == sequence->most_length) {
            continue; /* the step before this one gives its last token */
        }
        if (!make_room(scheduler, sequence)) {
            return;
        }
        give_share(scheduler, sequence);
    }
}

/* NO_BLOCK if the sequence's block at `index` is not cached, or must be computed anyway. */
static int32_t find_hit(const struct scheduler *scheduler, const struct sequence *sequence,
                        size_t index)
{
    bool may_hit = index < sequence->hash_count &&
                   (index + 1) * scheduler->settings.block_size < sequence->length;
    return may_hit ? block_pool_find(&scheduler->pool, sequence->hashes[index]) : NO_BLOCK;
}

/* Holds the sequence's cached prefix, unless the whole sequence would not fit. */
static bool claim_prefix(struct scheduler *scheduler, struct sequence *sequence)
{
    struct block_pool *pool = &scheduler->pool;
    struct refusal *refusal = &scheduler->refusal;
    if (refusal->sequence == sequence && pool->free_count < refusal->wanted_free_count &&
        find_hit(scheduler, sequence, refusal->hit_count) == NO_BLOCK) {
        return false;
    }
    size_t wanted_free_count = blocks_for(scheduler, sequence->length);
    size_t hit_count = 0;
    for (int32_t block = find_hit(scheduler, sequence, 0); block != NO_BLOCK;
         block = find_hit(scheduler, sequence, hit_count)) {
        sequence->blocks[hit_count++] = block;
        wanted_free_count -= !block_pool_is_free(pool, block);
    }
    if (pool->free_count < wanted_free_count) {
        *refusal = (struct refusal){sequence, wanted_free_count, hit_count};
        return false;
    }
    for (size_t index = 0; index < hit_count; index++) {
        block_pool_hold(pool, sequence->blocks[index]);
    }
    sequence->block_count = hit_count;
    sequence->named_count = hit_count;
    sequence->computed = hit_count * scheduler->settings.block_size;
    return true;
}

static void plan_waiting(struct scheduler *scheduler)
{
    struct scheduler_counts *counts = &scheduler->counts;
    while (counts->waiting > 0 && counts->running < scheduler->settings.most_sequences &&
           budget_left(scheduler) > 0) {
        struct sequence *sequence = TAILQ_FIRST(&scheduler->waiting);
        if (sequence->length == sequence->most_length || !claim_prefix(scheduler, sequence)) {
            return;
        }
        if (!sequence->was_preempted) {
            sequence->computed = sequence->is_prefilled ? sequence->length - 1 : sequence->computed;
            counts->prompt_tokens += sequence->length;
            counts->cached_tokens += sequence->computed;
        }
        leave_queue(scheduler, sequence);
        TAILQ_INSERT_TAIL(&scheduler->running, sequence, neighbours);
        sequence->is_running = true;
        counts->running++;
        give_share(scheduler, sequence)->is_first = !sequence->was_preempted;
    }
}

const struct plan *scheduler_plan(struct scheduler *scheduler)
{
    uint64_t open_count = scheduler->planned_count - scheduler->committed_count;
    if (open_count == SCHEDULER_MOST_PLANS) {
        return NULL;
    }
    struct plan *plan = open_plan(scheduler);
    uint64_t preemptions = scheduler->counts.preemptions;
    *plan = (struct plan){.shares = plan->shares};
    plan_running(scheduler);
    if (scheduler->counts.preemptions == preemptions) {
        plan_waiting(scheduler);
    }
    if (plan->share_count == 0) {
        return NULL;
    }
    scheduler->planned_count++;
    return plan;
}

void scheduler_commit(struct scheduler *scheduler)
{
    size_t place = scheduler->committed_count++ % SCHEDULER_MOST_PLANS;
    const struct plan *plan = &scheduler->plans[place];
    for (size_t index = 0; index < plan->share_count; index++) {
        const struct share *share = &plan->shares[index];
        if (share->sequence != NULL) {
            share->sequence->shares[place] = NULL;
            if (share->ends) {
                scheduler_cancel(scheduler, share->sequence);
            }
        }
    }
}

void scheduler_forget(struct scheduler *scheduler)
{
    block_pool_forget(&scheduler->pool);
}

struct scheduler_counts scheduler_counts(const struct scheduler *scheduler)
{
    struct scheduler_counts counts = scheduler->counts;
    counts.used_blocks = scheduler->pool.count - scheduler->pool.free_count;
    return counts;
}
