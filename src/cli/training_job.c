#include "cli/training_job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tasks/session.h"
#include "train/stop.h"

/* For a mishap outside the training, or one that rank 0 cannot report. */
static int say_mishap(void *context, const struct mishap *mishap)
{
    (void)context;
    struct progress progress = progress_start();
    progress.is_drawn = progress.is_terminal;
    progress_say(&progress, "assay: %s", mishap->reason.message);
    return mishap->status == STATUS_BAD_INPUT ? EXIT_USAGE : EXIT_INCOMPLETE;
}

/* The rank's own thread may be anywhere, so its record is left alone. */
static int publish_mishap(void *context, const struct mishap *mishap)
{
    const struct training_job *job = context;
    struct invocation invocation = *job->invocation;
    struct error error;
    say_mishap(NULL, mishap);
    invocation.record = record_create();
    if (session_rebuild(job->loop, mishap, invocation.record, &error) != STATUS_OK ||
        invocation_conclude(&invocation, job->spec, &job->folder, job->started_s, &error) !=
            STATUS_OK) {
        progress_say(&(struct progress){0}, "assay: there is no result: %s", error.message);
    }
    record_destroy(invocation.record);
    return EXIT_INCOMPLETE;
}

/* With a loop, a mishap leaves a result. */
static void instruct_watch(struct training_job *job, double timeout_s, const struct loop *loop)
{
    struct watch_orders orders = {timeout_s, stop_signal, say_mishap, job};
    if (loop != NULL) {
        job->loop = loop;
        orders.report = publish_mishap;
    }
    watch_instruct(mesh_watch(job->mesh), &orders);
}

enum status training_job_run(struct invocation *invocation,
                             enum status (*run_rank)(struct training_job *job, struct error *error),
                             struct error *error)
{
    struct training_job job = {
        .invocation = invocation, .folder.lock = -1, .started_s = clock_now_s()};
    TRY(launcher_detect(&job.launcher, error));
    if (job.launcher.name != NULL) {
        setenv("NO_COLOR", "1", 1); /* mpirun gives a terminal even where it writes to a file */
    }
    struct watch_orders orders = {DEFAULT_RANK_TIMEOUT_S, stop_signal, say_mishap, NULL};
    TRY(mesh_open(&job.launcher, &orders, &job.mesh, error));
    enum status status = mesh_regroup(job.mesh, run_rank(&job, error), error);
    run_folder_release(&job.folder);
    spec_destroy(job.spec);
    mesh_close(job.mesh);

    /* A launcher kills the job when any rank fails, which could cut the first one's last words. */
    return training_job_leads(&job) ? status : STATUS_OK;
}

bool training_job_leads(const struct training_job *job)
{
    return job->launcher.rank == 0;
}

enum status training_job_configure(struct training_job *job, const struct rank_flags *flags,
                                   const char *spec_path, struct error *error)
{
    struct layout layout;
    TRY(rank_flags_lay_out(flags, job->launcher.rank_count, &layout, error));
    if (flags->timeout_s > 0 && flags->timeout_s < LEAST_RANK_TIMEOUT_S) {
        return FAIL(error, STATUS_BAD_INPUT, "--rank-timeout must be at least %g s",
                    LEAST_RANK_TIMEOUT_S);
    }
    mesh_arrange(job->mesh, &layout);
    job->timeout_s = flags->timeout_s > 0 ? flags->timeout_s : DEFAULT_RANK_TIMEOUT_S;
    instruct_watch(job, job->timeout_s, NULL);
    return spec_load(spec_path, &job->spec, error);
}

static enum status follow_to_folder(struct training_job *job, struct error *error)
{
    struct text path = {0};
    text_append(&path, job->folder.path.text);
    enum status status = mesh_share(job->mesh, 0, &path, error);
    job->folder.path = path_format("%s", text_string(&path));
    text_destroy(&path);
    if (status == STATUS_OK && !file_is_folder(job->folder.path.text)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the run folder %s cannot be seen from here; choose an --out on a file system "
                    "that all nodes share",
                    job->folder.path.text);
    }
    return status;
}

enum status training_job_take_folder(struct training_job *job, const char *path, const char *stem,
                                     bool goes_on, struct error *error)
{
    enum status status = STATUS_OK;
    if (training_job_leads(job)) {
        status = goes_on ? run_folder_reopen(path, &job->folder, error)
                         : run_folder_claim(path, stem, &job->folder, error);
    }
    TRY(mesh_regroup(job->mesh, status, error));
    return mesh_regroup(job->mesh, follow_to_folder(job, error), error);
}

static enum status train(struct training_job *job, const struct training_stage *stage,
                         struct error *error)
{
    struct record *record = job->invocation->record;
    if (!training_job_leads(job)) {
        return stage->run(stage->context, job->spec, record, error);
    }
    TRY(spec_store(job->spec, job->folder.path.text, record, error));
    instruct_watch(job, job->timeout_s, stage->loop);
    enum status status = stage->run(stage->context, job->spec, record, error);

    /* Sealing the folder reads the whole model, which no timeout can allow for. */
    instruct_watch(job, INFINITY, NULL);
    TRY(status);
    return invocation_conclude(job->invocation, job->spec, &job->folder, job->started_s, error);
}

enum status training_job_train(struct training_job *job, const struct training_stage *stage,
                               struct error *error)
{
    enum status status = mesh_regroup(job->mesh, train(job, stage, error), error);
    instruct_watch(job, job->timeout_s, NULL);
    return status;
}
