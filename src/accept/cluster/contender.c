/* One rank's side of a bout (see bout.h). Its errand is
 *     {"schedule": {...}, "first_rank": N, "rendezvous": "", "variables": {...}, "keeps_log": true}
 * or, for MPI, the schedule and "members": [RANK, ...]. Given no rendezvous, it makes one. */
#include <stdio.h>
#include <stdlib.h>

#include "accept/cluster/errands.h"
#include "accept/exchange.h"
#include "comm/ranks.h"

struct contender {
    const struct job *job;
    struct reporter *reporter;
    struct ranks *ranks;
};

static enum status on_timing(void *context, const struct timing *timing, struct error *error)
{
    (void)error;
    const struct contender *contender = context;
    json_object *note = json_object_new_object();
    json_set_number(note, "point", (double)timing->point);
    json_set_number(note, "rank", timing->rank);
    json_set_string(note, "subject", timing->subject);
    json_set_number(note, "time_s", timing->time_s);
    json_set_number(note, "wrong", (double)timing->wrong_count);
    report_note(contender->reporter, note);
    return STATUS_OK;
}

static enum status join_members(void *context, struct communicator **communicator,
                                struct error *error)
{
    const struct contender *contender = context;
    int count = 0;
    int *members = errand_members(contender->job, &count);
    enum status status =
        contender->ranks->ops->join(contender->ranks, members, count, communicator, error);
    free(members);
    return status;
}

static enum status contend(struct contender *contender, const struct rendezvous *rendezvous,
                           struct error *error)
{
    json_object *errand = contender->job->errand;
    struct schedule schedule = schedule_from_json(json_get(errand, "schedule"));
    struct exchange exchange = {
        .schedule = &schedule,
        .first_rank = json_object_get_int(json_get(errand, "first_rank")),
        .rendezvous = rendezvous,
        .join = join_members,
        .on_timing = on_timing,
        .context = contender,
    };
    enum status status = exchange_run(contender->job, contender->reporter, &exchange, error);
    schedule_destroy(&schedule);
    return status;
}

static enum status make_rendezvous(const struct job *job, struct reporter *reporter,
                                   struct rendezvous *rendezvous, struct error *error)
{
    const struct backend *backend = NULL;
    report_stage(reporter, job->host, "making a place to meet");
    TRY(backend_load(job->targets[0].backend, &backend, error));
    TRY(backend->collective->rendezvous(rendezvous, error));
    json_object *note = json_object_new_object();
    json_set_string(note, "rendezvous", rendezvous->text);
    report_note(reporter, note);
    report_stage(reporter, job->host, "");
    return STATUS_OK;
}

enum status contender_run(const struct job *job, struct reporter *reporter, struct error *error)
{
    if (job->target_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "the job names no device");
    }
    JSON_FOR_EACH (variable, json_get(job->errand, "variables")) {
        setenv(json_member_key(variable), json_object_get_string(json_member_value(variable)), 1);
    }
    if (json_object_get_boolean(json_get(job->errand, "keeps_log"))) {
        exchange_keep_log();
    } else {
        setenv("NCCL_DEBUG", "WARN", 0);
    }
    struct rendezvous rendezvous;
    const char *given = json_get_string(job->errand, "rendezvous");
    if (given != NULL) {
        snprintf(rendezvous.text, sizeof rendezvous.text, "%s", given);
    } else {
        TRY(make_rendezvous(job, reporter, &rendezvous, error));
    }
    return contend(&(struct contender){job, reporter, NULL}, &rendezvous, error);
}

enum status contender_run_with_mpi(const struct job *job, struct ranks *ranks,
                                   struct reporter *reporter, struct error *error)
{
    return contend(&(struct contender){job, reporter, ranks}, NULL, error);
}
