/* The frame of a command that fills a record in a new run folder, and is judged by a spec. */
#pragma once

#include "cli/command.h"

struct judged_run {
    const char *name;      /* of its folder, by default */
    const char *spec_path; /* may be NULL */
    enum status (*fill)(struct invocation *invocation, const char *folder, struct error *error);
};

/* The folder's files appear when the run has finished, and else not at all. */
enum status judged_run(struct invocation *invocation, struct judged_run run, struct error *error);

/* The same with no duration, which would be taken for that of the tests that the run tells of. */
enum status judged_run_untimed(struct invocation *invocation, struct judged_run run,
                               struct error *error);

/* For a run whose files are worth keeping however it ends. */
enum status judged_run_in_place(struct invocation *invocation, struct judged_run run,
                                struct error *error);

/* For a command none of whose counts may be zero. */
enum status refuse_zero_counts(const struct invocation *invocation, struct error *error);
