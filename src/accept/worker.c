#include "accept/worker.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "accept/checks.h"
#include "accept/cluster/errands.h"
#include "accept/supervisor.h"
#include "base/memory.h"
#include "base/progress.h"

/* The jobs of a cluster's run that are not whole checks. */
static const struct errand {
    const char *name;
    check_step *run;
} errands[] = {
    {ERRAND_RANK, rank_run},
    {ERRAND_EXCHANGE, contender_run},
    {ERRAND_PORTS_BEFORE, ports_remember},
    {ERRAND_LOOP_BACK, rdma_loop_back},
    {ERRAND_PERFTEST, rdma_run_one_end},
    {ERRAND_PORTS_AFTER, ports_compare},
};

static check_step *find_step(const struct job *job)
{
    for (size_t index = 0; index < COUNT_OF(errands); index++) {
        if (string_equal(errands[index].name, job->check)) {
            return errands[index].run;
        }
    }
    const struct check_type *type = check_type_find(job->check);
    return type == NULL ? NULL : (job->is_preparing ? type->prepare : type->run);
}

static enum status run_job(json_object *object, struct error *error)
{
    struct job job;
    TRY(job_from_json(object, &job, error));
    check_step *step = find_step(&job);
    if (step == NULL || fcntl(WORKER_DESCRIPTOR, F_SETFD, FD_CLOEXEC) != 0) {
        return FAIL(error, STATUS_BAD_INPUT, "not a job: workers are started by assay accept");
    }
    struct reporter reporter = {WORKER_DESCRIPTOR, PTHREAD_MUTEX_INITIALIZER, NULL, NULL};
    struct error failure;
    bool has_failed = step(&job, &reporter, &failure) != STATUS_OK;
    if (has_failed) {
        progress_say(&(struct progress){0}, "%s", failure.message);
    }
    report_end(&reporter, has_failed ? failure.message : NULL);
    return STATUS_OK;
}

enum status worker_run(const char *job_text, struct error *error)
{
    /* No burn outlives a supervisor that was killed outright. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "assay-worker");
    /* So that cuda:N counts GPUs as nvidia-smi does, unless the user has chosen otherwise. */
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 0);
    json_object *object = NULL;
    TRY(json_parse("the job", job_text, &object, error));
    enum status status = run_job(object, error);
    json_object_put(object);
    return status;
}
