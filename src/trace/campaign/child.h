/* Starting the programs that a campaign runs. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

struct child_settings {
    char *const *words; /* the program's path and its arguments; NULL-terminated */
    const char *folder; /* that it starts in */
    int output;         /* the descriptor for its standard output, or -1 to drop that */
    int errors;
    bool leads_group; /* it is then out of reach of Ctrl-C, and its children are known by it */
};

/* It reads nothing, and has no other descriptor of ours. Unless it leads a group, it is killed if
 * we are: a step must not go on writing into a campaign that has been resumed. */
enum status child_start(const struct child_settings *settings, pid_t *process, struct error *error);

/* As a shell gives it: 128 and up for a signal. */
int child_exit_status(int wait_status);
