/* The leader's side of the drill. */
#include <math.h>
#include <stdlib.h>

#include "accept/cluster/drill.h"
#include "accept/cluster/errands.h"
#include "accept/level.h"
#include "base/clock.h"
#include "base/memory.h"
#include "device/fault.h"
#include "result/group.h"

struct recruit {
    int rank;
    size_t host;
    struct target target;
};

struct squad {
    struct recruit *recruits;
    size_t count;
    struct strings hosts;
};

/* A host gives as many recruits as it has both ranks and usable devices of that kind. */
static struct squad enlist(const struct crew *crew, bool wants_gpus)
{
    struct squad squad = {0};
    for (size_t host = 0; host < crew->host_count; host++) {
        struct job job = crew_job(crew, host, NULL);
        targets_from_json(json_get(json_get(crew->nodes, job.host), "devices"), &job);
        size_t count = 0;
        for (size_t index = 0; job_has_gpus(&job) == wants_gpus && index < job.target_count;
             index++) {
            if (job.targets[index].backend != NULL && count < crew->hosts[host].rank_count) {
                struct recruit recruit = {crew->hosts[host].ranks[count++], host,
                                          job.targets[index]};
                APPEND(squad.recruits, squad.count, recruit);
            }
        }
        if (count > 0) {
            strings_add(&squad.hosts, job.host);
        }
    }
    return squad;
}

static void give_orders(struct crew *crew, const struct squad *squad, const char *group, int level)
{
    json_object *errand = json_object_new_object();
    json_object *members = json_add_array(errand, "members");
    json_set_string(errand, "group", group);
    for (size_t index = 0; index < squad->count; index++) {
        json_object_array_add(members, json_object_new_int(squad->recruits[index].rank));
    }
    /* This runs in the rank's own worker, which a planted crash or hang would take with it. */
    bool is_mild = crew->job->fault == FAULT_BIT_FLIP || crew->job->fault == FAULT_SLOW;
    for (size_t index = 0; index < squad->count; index++) {
        const struct recruit *recruit = &squad->recruits[index];
        struct job job = crew_job(crew, recruit->host, ERRAND_DRILL);
        job.targets[job.target_count++] = recruit->target;
        job.effort = level_effort(level, job_has_gpus(&job));
        job.fault = is_mild && index + 1 == squad->count ? crew->job->fault : -1;
        job.errand = errand;
        crew_order(crew, recruit->rank, &job, job.check, crew->deadline_s);
    }
    json_object_put(errand);
}

/* Appends what every rank is doing, and returns whether any is busy. One that has failed is blamed.
 */
static bool survey_squad(struct crew *crew, const struct squad *squad, struct text *stages)
{
    bool is_busy = false;
    for (size_t index = 0; index < squad->count && !crew->is_broken; index++) {
        int rank = squad->recruits[index].rank;
        const struct mate *mate = &crew->mates[rank];
        is_busy |= mate->is_busy;
        text_append(stages, json_to_line(json_get(mate->answer, "alive")));
        if (!mate->is_busy && mate->ending.status != CHECK_COMPLETED) {
            crew_blame(crew, rank, mate->ending.status, "could not train with the others: %s",
                       text_string(&mate->ending.reason));
        }
    }
    return is_busy;
}

static enum check_status await_end(struct crew *crew, const struct squad *squad)
{
    struct text known = {0};
    double moved_s = clock_now_s();
    bool is_stalled = false;
    for (bool is_busy = true; is_busy && !is_stalled && crew_listen(crew);) {
        struct text stages = {0};
        is_busy = survey_squad(crew, squad, &stages);
        moved_s = string_equal(stages.data, known.data) ? moved_s : clock_now_s();
        is_stalled = is_busy && clock_now_s() - moved_s > crew->deadline_s;
        text_destroy(&known);
        known = stages;
    }
    text_destroy(&known);
    if (is_stalled && crew_call_roll(crew)) {
        crew_break(
            crew, "no rank took a step in %g s; assay fabric --pairs can find a link that is stuck",
            crew->deadline_s);
        return CHECK_TIMED_OUT;
    }
    return crew->is_broken ? CHECK_INTERRUPTED : CHECK_COMPLETED;
}

static void hold_drill(struct crew *crew, const struct squad *squad, int level)
{
    struct path group = group_name(&squad->hosts);
    crew_report_group(crew, group.text, &squad->hosts);

    struct check check = {"cluster_training", group.text, CHECK_RUNNING, NULL, NAN, NULL, NULL};
    double started_s = clock_now_s();
    report_check(crew->reporter, &check);
    give_orders(crew, squad, group.text, level);
    check.status = await_end(crew, squad);
    check.reason = crew->is_broken ? crew->why_broken.message : NULL;
    check.duration_s = round(10 * (clock_now_s() - started_s)) / 10;
    report_check(crew->reporter, &check);
}

/* Among GPU nodes, one with only its CPU sits out. */
void drill_lead(struct crew *crew, int level)
{
    struct squad squad = enlist(crew, true);
    if (squad.count == 0) {
        squad = enlist(crew, false);
    }
    if (squad.hosts.count > 1) {
        hold_drill(crew, &squad, level);
    }
    free(squad.recruits);
    strings_destroy(&squad.hosts);
}
