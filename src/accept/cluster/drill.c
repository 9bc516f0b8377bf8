/* One rank's side of the drill. */
#include "accept/cluster/drill.h"

#include <math.h>
#include <stdlib.h>

#include "accept/cluster/errands.h"
#include "accept/team.h"
#include "accept/trainee.h"
#include "comm/mesh_job.h"
#include "train/replicas.h"

enum {
    STEPS_ALONE = 5,
    MOST_STEPS_TOGETHER = 20, /* each sends gigabytes, and the network may be a slow one */
};

struct drill {
    struct ranks *ranks;
    struct mesh *mesh;
    struct trainee trainee;
    double ideal_tokens_per_s; /* the sum of the ranks' own */
    struct tally replica_errors;
};

static enum status convene(struct drill *drill, struct station *station, struct error *error)
{
    int count = 0;
    int *members = errand_members(station->job, &count);
    station_stage(station, "meeting the other ranks");
    enum status status = mesh_convene(drill->ranks, members, count, &drill->mesh, error);
    free(members);
    return status == STATUS_OK ? mesh_attach(drill->mesh, station->device, error) : status;
}

static enum status train_twice(struct trainee *trainee, struct station *station, struct mesh *mesh,
                               size_t step_count, struct error *error)
{
    TRY(trainee_prepare(trainee, station, mesh, step_count, error));
    for (size_t repeat = 0; repeat < TRAINEE_REPEAT_COUNT; repeat++) {
        TRY(trainee_train(trainee, station, repeat, error));
    }
    return STATUS_OK;
}

static void report(struct station *station, const char *name, double value, const char *unit,
                   const char *detail)
{
    struct measurement measurement = {
        .name = name,
        .subject = json_get_string(station->job->errand, "group"),
        .value = value,
        .unit = unit,
        .detail = detail != NULL && *detail != '\0' ? detail : NULL,
        .is_headline = !string_equal(unit, "errors"),
    };
    report_measurement(station->reporter, &measurement);
}

static void report_figures(const struct drill *drill, struct station *station)
{
    const struct trainee *trainee = &drill->trainee;
    double rate = trainee_tokens_per_s(trainee);
    struct tally repeat_errors = trainee_compare_repeats(trainee);
    struct path shape = path_format("%s, on each of %d ranks", trainee_describe(trainee).text,
                                    mesh_layout(drill->mesh).rank_count);
    report(station, "cluster_training.tokens_per_s", rate, "tokens/s", shape.text);
    report(station, "cluster_training.efficiency", 100 * rate / drill->ideal_tokens_per_s, "%",
           "of the sum of the ranks' speeds alone");
    report(station, "cluster_training.loss_fall", trainee_loss_fall(trainee), "%", NULL);
    report(station, "cluster_training.repeat_errors", (double)repeat_errors.count, "errors",
           repeat_errors.first);
    report(station, "cluster_training.replica_errors", (double)drill->replica_errors.count,
           "errors", drill->replica_errors.first);
}

static enum status train(struct station *station, void *context, struct error *error)
{
    struct drill *drill = context;
    struct trainee *trainee = &drill->trainee;
    if (station->device->backend->layer == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "its back end has no kernels for models");
    }
    TRY(train_twice(trainee, station, NULL, STEPS_ALONE, error));
    drill->ideal_tokens_per_s = trainee_tokens_per_s(trainee);
    trainee_destroy(trainee);

    TRY(convene(drill, station, error));
    TRY(mesh_sum(drill->mesh, &drill->ideal_tokens_per_s, 1, error));
    TRY(train_twice(trainee, station, drill->mesh,
                    (size_t)fmin(station->job->effort.training_steps, MOST_STEPS_TOGETHER), error));
    bool do_agree = false;
    struct error difference = {0};
    TRY(replicas_compare(&trainee->language.workload, &trainee->language.optimizer, &do_agree,
                         &difference, error));
    tally_add(&drill->replica_errors, !do_agree, "%s", difference.message);
    if (mesh_rank(drill->mesh) == 0) {
        report_figures(drill, station);
    }
    mesh_detach(drill->mesh);
    mesh_close(drill->mesh);
    trainee_destroy(trainee);
    return STATUS_OK;
}

/* After a failure the model and the mesh are left as they are. Releasing them could wait for ranks
 * that are waiting for this one, and the leader is about to end them all. */
enum status drill_run(const struct job *job, struct ranks *ranks, struct reporter *reporter,
                      struct error *error)
{
    struct drill drill = {.ranks = ranks};
    struct team team = team_create(job, reporter);
    team_run_together(&team, train, &drill);
    return team_finish(&team, error);
}
