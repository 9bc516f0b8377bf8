/* Starting the programs that a campaign runs. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

struct child_settings {
    char *const *words; /* the program's path and its arguments; NULL-terminated */
    const char *folder; /* that it starts in */
    int input;          /* the descriptor for its standard input, or -1 for nothing */
    int output;         /* for its standard output, or -1 to drop that */
    int errors;
    bool leads_group; /* it is then out of reach of Ctrl-C, and its children are known by it */
};

/* It has no other descriptor of ours. Unless it leads a group, it is killed if
 * we are: a step must not go on writing into a campaign that has been resumed. */
enum status child_start(const struct child_settings *settings, pid_t *process, struct error *error);

/* A shell that outlives us, to stop a server if we are killed before we can. Start it as `{0}`. */
struct sentry {
    pid_t process;
    int lifeline; /* a pipe, whose end it waits for */
};

/* If we die, it runs `stop` (which may be NULL) in `folder`, and sends SIGTERM to the group. */
enum status sentry_post(pid_t group, const char *stop, const char *folder, struct sentry *sentry,
                        struct error *error);

/* Does nothing to one that was not posted. */
void sentry_dismiss(struct sentry *sentry);

/* As a shell gives it: 128 and up for a signal. */
int child_exit_status(int wait_status);
