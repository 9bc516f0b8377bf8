/* The workload of GRPO: a step plays groups of episodes with the weights as they are, and learns
 * from how each did against its group.
 *
 * The cursor counts tasks. Ranks take whole groups, and an episode's draws depend only on the seed
 * and its number, so the rank count does not change what is played. */
#pragma once

#include "tasks/rl/history.h"
#include "tasks/rl/rollout.h"
#include "train/loop.h"

struct grpo {
    /* Set by the caller. */
    struct workload workload; /* by grpo_workload */
    struct policy policy;
    struct rollout rollout; /* whose engine reads the policy's own weights */
    struct history history;
    struct loop *loop;
    size_t group_count; /* of a step, on all ranks */
    size_t group_size;
    size_t round_steps; /* whose episodes are all played at once, before the first of them */

    /* This rank's episodes of the round, step after step. */
    struct episode *episodes;
    size_t episode_count;
    uint64_t first_step;
    uint64_t end_step;
};

struct workload grpo_workload(const struct language *language);

/* The most episodes that a rank plays at once. */
size_t grpo_most_episodes(const struct grpo *grpo, const struct mesh *mesh);

void grpo_destroy(struct grpo *grpo);
