/* The frame of a command that fills a record in a new run folder, and is judged by a spec. */
#pragma once

#include "cli/command.h"

struct judged_run {
    const char *name;      /* of its folder, by default */
    const char *spec_path; /* may be NULL */
    enum status (*fill)(struct invocation *invocation, const char *folder, struct error *error);
};

enum status judged_run(struct invocation *invocation, struct judged_run run, struct error *error);

/* For a command none of whose counts may be zero. */
enum status refuse_zero_counts(const struct invocation *invocation, struct error *error);
