/* Starting and stopping a deployment's server, by the user's own commands.
 *
 * `start` may go on running, or leave a daemon or a container behind and exit with 0. It is stopped
 * by `stop`, and whatever is then left of its process group by SIGTERM and at last SIGKILL. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "trace/campaign/agenda.h"
#include "trace/campaign/child.h"
#include "trace/replay/target.h"

/* Set the first four members, and start the rest as zero. */
struct host {
    const struct agenda *agenda;
    const struct deployment_plan *plan;
    struct path log; /* gets what the commands write, less the API key */
    struct progress *progress;

    struct target target;
    bool is_started;
    pid_t group;
    struct sentry sentry;
    FILE *output; /* an unnamed file, on its way to the log */
    off_t logged_bytes;
};

/* Returns once the server answers. Without a `start` it only checks that it does. */
enum status host_start(struct host *host, struct error *error);

/* Brings the log up to date. */
void host_write_log(struct host *host);

/* Does nothing to a server that it did not start. */
void host_stop(struct host *host);

/* Stops it too. */
void host_close(struct host *host);
