/* The one scheduler: continuous batching, chunked prefill, paged blocks, a prefix cache and
 * preemption, by the rules of vLLM's V1 scheduler with its first-come policy.
 *
 * It sees lengths and the hashes of blocks, and knows nothing of tokens, tensors or clocks. Its
 * driver adds sequences, plans a step, carries the step out, and commits it. The driver may plan
 * one more step before that, if it carries steps out in order. A step costs time in proportion to
 * the running sequences and to the blocks that change hands.
 *
 *   - Running sequences go first, oldest first. Each gets what it lacks, within the step's budget.
 *   - When blocks run out the youngest is preempted: it loses its blocks, keeps its output, and
 *     goes to the front of the queue. Nobody is admitted in such a step.
 *   - Otherwise the queue is admitted in order, while all that a sequence has so far would fit.
 *   - An admitted sequence shares the longest run of cached blocks that leaves a token to compute.
 *   - A full block is cached as soon as it is planned, so a later sequence in the same step may
 *     share it: a step must write all its keys and values before it reads any.
 *   - A sequence's blocks are freed last first, so that prefixes stay cached longest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SCHEDULER_MOST_PLANS = 2, /* that are not yet committed */
};

/* Every count is above zero. */
struct scheduler_settings {
    size_t block_size;  /* in tokens */
    size_t block_count; /* vLLM's count includes one more, which it never hands out */
    size_t most_sequences;
    size_t most_step_tokens;
};

struct scheduler_request {
    size_t prompt_length;
    size_t most_length; /* with its output; above `prompt_length` */
    void *owner;        /* not NULL */
    bool is_prefilled;  /* all but its prompt's last token is computed elsewhere, once */
};

/* One sequence's part of a step: `token_count` tokens from position `first` on. */
struct share {
    void *owner; /* NULL once the sequence is cancelled, which may be after the step was planned */
    size_t first;
    size_t token_count;
    bool yields;   /* they are its last so far, so the step gives it a new token */
    bool ends;     /* and that token is its last: committing the step removes the sequence */
    bool is_first; /* the sequence's very first share, whose `first` is its hit in the cache */

    const int32_t *blocks; /* all of its own, in order; to be read before the next call here */
    size_t block_count;
    struct sequence *sequence;
};

struct plan {
    struct share *shares;
    size_t share_count;
    size_t token_count;
};

struct scheduler_counts {
    size_t running;
    size_t waiting;
    size_t used_blocks;

    /* Since it was made. A sequence's prompt counts when it is first admitted. */
    uint64_t prompt_tokens;
    uint64_t cached_tokens;
    uint64_t preemptions;
};

struct scheduler;

struct scheduler *scheduler_create(const struct scheduler_settings *settings);
void scheduler_destroy(struct scheduler *scheduler);

/* The greatest `most_length` that could ever run. A sequence's last token needs no place. */
size_t scheduler_most_length(const struct scheduler_settings *settings);

/* Puts a sequence at the back of the queue. It lasts until it ends or is cancelled. */
struct sequence *scheduler_add(struct scheduler *scheduler,
                               const struct scheduler_request *request);

/* Gives the hashes of a sequence's next full blocks, of its prompt or its output, whenever they are
 * known. A hash stands for a block and all before it. Blocks without one are never shared. */
void scheduler_add_hashes(struct scheduler *scheduler, struct sequence *sequence,
                          const uint64_t *hashes, size_t count);

/* Removes a sequence before its length is reached, and frees its blocks at once. */
void scheduler_cancel(struct scheduler *scheduler, struct sequence *sequence);

/* NULL if there is nothing to do before the next commit. The plan lasts until it is committed. */
const struct plan *scheduler_plan(struct scheduler *scheduler);

/* The oldest plan has been carried out. */
void scheduler_commit(struct scheduler *scheduler);

/* Empties the prefix cache. No sequence may be running. */
void scheduler_forget(struct scheduler *scheduler);

struct scheduler_counts scheduler_counts(const struct scheduler *scheduler);
