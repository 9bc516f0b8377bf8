/* What `sft` and `rl` share: a run folder that keeps its settings, so that --resume needs no other
 * flag. `settings` are the invocation's own or its borrowed ones, whichever are those of sft. */
#pragma once

#include "cli/training_job.h"
#include "tasks/sft.h"

/* --resume on a new or empty folder starts the run, so a job can be queued again unchanged. */
enum status tuning_job_take_folder(struct training_job *job, const struct sft_settings *settings,
                                   struct error *error);

/* If the run goes on in its folder, fills in what no flag has given. */
enum status tuning_job_recall(struct training_job *job, struct sft_settings *settings,
                              struct error *error);

struct sft tuning_job_start(const struct training_job *job, struct sft_settings *settings);

/* Stores the settings of the record, once it is described. */
enum status tuning_job_store(const struct training_job *job, struct error *error);
