#include "cli/training_job.h"

#include <stdlib.h>

#include "base/clock.h"
#include "result/judge.h"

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
    TRY(mesh_open(&job.launcher, &job.mesh, error));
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
    mesh_arrange(job->mesh, &layout);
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

enum status training_job_begin(struct training_job *job, struct error *error)
{
    if (!training_job_leads(job)) {
        return STATUS_OK;
    }
    return spec_store(job->spec, job->folder.path.text, job->invocation->record, error);
}

enum status training_job_conclude(struct training_job *job, struct error *error)
{
    if (!training_job_leads(job)) {
        return STATUS_OK;
    }
    return invocation_conclude(job->invocation, job->spec, &job->folder, job->started_s, error);
}
