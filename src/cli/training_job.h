/* What the commands that train share: the ranks, a run folder and a spec.
 *
 * Every rank runs the whole command. Only the first writes the folder's own files and the terminal,
 * and its exit status is the job's. */
#pragma once

#include "cli/command.h"
#include "comm/mesh_job.h"
#include "comm/rank_flags.h"
#include "train/loop.h"

struct training_job {
    struct invocation *invocation;
    struct launcher launcher;
    struct mesh *mesh;        /* NULL for a rank on its own */
    struct run_folder folder; /* only the first rank holds its lock */
    struct spec *spec;
    double started_s;
    double timeout_s;
    const struct loop *loop; /* for the watch */
};

/* Meets the other ranks, runs this one, and releases what the job holds. */
enum status training_job_run(struct invocation *invocation,
                             enum status (*run_rank)(struct training_job *job, struct error *error),
                             struct error *error);

bool training_job_leads(const struct training_job *job);

/* Lays the ranks out, and loads the spec. */
enum status training_job_configure(struct training_job *job, const struct rank_flags *flags,
                                   const char *spec_path, struct error *error);

/* The first rank reopens `path` if the run goes on in it, and else claims it as run_folder_claim
 * does. All ranks then have that folder, or that error. */
enum status training_job_take_folder(struct training_job *job, const char *path, const char *stem,
                                     bool goes_on, struct error *error);

/* A run that is prepared and described. */
struct training_stage {
    const struct loop *loop;
    enum status (*run)(void *context, const struct spec *spec, struct record *record,
                       struct error *error);
    void *context;
};

/* Runs it; then the first rank judges the record, publishes it and shows it. If a rank is lost on
 * the way, the result is rebuilt from the journal. */
enum status training_job_train(struct training_job *job, const struct training_stage *stage,
                               struct error *error);
