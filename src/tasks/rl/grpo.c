#include "tasks/rl/grpo.h"

#include "base/clock.h"
#include "train/stop.h"

/* The first of a step's groups that is a rank's. */
static size_t first_group(const struct grpo *grpo, const struct mesh *mesh, int rank)
{
    return grpo->group_count * (size_t)rank / (size_t)mesh_size(mesh, AXIS_DATA);
}

size_t grpo_most_episodes(const struct grpo *grpo, const struct mesh *mesh)
{
    size_t rank_count = (size_t)mesh_size(mesh, AXIS_DATA);
    return (grpo->group_count + rank_count - 1) / rank_count * grpo->group_size * grpo->round_steps;
}

/* Playing needs no other rank, so each breaks off by itself, and they agree on it afterwards. */
static enum status attend(void *loop, size_t over_count, size_t count, struct error *error)
{
    (void)over_count;
    (void)count;
    TRY(loop_attend(loop, error));
    return stop_signal() == 0 ? STATUS_OK : FAIL(error, STATUS_SYSTEM, "interrupted");
}

/* Rounds end at multiples of their length, so a resumed run has the same ones after its first. */
static void plan_round(struct grpo *grpo, uint64_t first_task)
{
    const struct mesh *mesh = grpo->workload.compute->mesh;
    size_t first = first_group(grpo, mesh, mesh_rank(mesh));
    size_t own_count = first_group(grpo, mesh, mesh_rank(mesh) + 1) - first;
    uint64_t step = grpo->loop->state.step;
    uint64_t end = step - step % grpo->round_steps + grpo->round_steps;
    grpo_destroy(grpo);
    grpo->first_step = step;
    grpo->end_step = end < grpo->loop->step_count ? end : grpo->loop->step_count;
    grpo->episode_count = (grpo->end_step - step) * own_count * grpo->group_size;
    grpo->episodes = episodes_create(0, grpo->episode_count);
    for (size_t index = 0; index < grpo->episode_count; index++) {
        size_t group = index / grpo->group_size;
        uint64_t task =
            first_task + group / own_count * grpo->group_count + first + group % own_count;
        grpo->episodes[index].task = task;
        grpo->episodes[index].number = task * grpo->group_size + index % grpo->group_size;
    }
}

/* An environment that fails costs none of the steps so far. */
static enum status play_round(struct grpo *grpo, struct error *error)
{
    struct rollout *rollout = &grpo->rollout;
    rollout->onlooker = (struct onlooker){attend, grpo->loop};
    profile_enter_section(&grpo->loop->profile, "rollouts");
    engine_forget(rollout->engine);
    enum status status = rollout_play(rollout, grpo->episodes, grpo->episode_count, error);
    TRY(loop_heed_signal(grpo->loop, error));
    status = mesh_agree(grpo->workload.compute->mesh, status, error);
    if (status != STATUS_OK) {
        return status == STATUS_BAD_INPUT ? loop_halt(grpo->loop, error) : status;
    }
    profile_enter_section(&grpo->loop->profile, NULL);
    for (size_t index = 0; index < grpo->episode_count; index += grpo->group_size) {
        objective_rank_group(&grpo->episodes[index], grpo->group_size);
    }
    return STATUS_OK;
}

static enum status differentiate(struct workload *workload, struct cursor *cursor,
                                 struct block_hooks hooks, struct work *work, struct error *error)
{
    struct grpo *grpo = (struct grpo *)workload;
    uint64_t done_count = grpo->loop->state.step;
    struct history_step step = {.step = done_count + 1,
                                .group_size = grpo->group_size,
                                .has_reference = grpo->policy.reference != NULL};
    if (done_count >= grpo->end_step) {
        double started_s = clock_now_s();
        plan_round(grpo, cursor->position);
        TRY(play_round(grpo, error));
        step.rollout_s = clock_now_s() - started_s;
    }
    step.count = grpo->episode_count / (grpo->end_step - grpo->first_step);
    step.episodes = grpo->episodes + (done_count - grpo->first_step) * step.count;
    TRY(policy_differentiate(&grpo->policy, step.episodes, step.count, hooks, work, &step.sums,
                             error));
    cursor->position += grpo->group_count;
    return history_add(&grpo->history, &step, error);
}

struct workload grpo_workload(const struct language *language)
{
    struct workload workload = language->workload;
    workload.differentiate = differentiate;
    workload.evaluate = NULL;
    return workload;
}

void grpo_destroy(struct grpo *grpo)
{
    episodes_destroy(grpo->episodes, grpo->episode_count);
    grpo->episodes = NULL;
    grpo->episode_count = 0;
}
