/* Ending a job whose ranks cannot end it themselves.
 *
 * A collective cannot be called off, and the rank that would have to give up may be the one that is
 * stuck. So each rank has a thread that sends its pulse to rank 0, whose thread looks for a mishap
 * (mishap.h), has it reported, and aborts the job. The last rank does the same for rank 0. */
#pragma once

#include "comm/mishap.h"
#include "comm/ranks.h"
#include "probe/sysfs.h"

struct watch;

struct watch_orders {
    double timeout_s;

    /* These two run on the watch's thread. */
    int (*stop_signal)(void); /* the one that has told the process to stop, or 0 */

    /* Returns the job's exit status. The rank's own thread gets no further than its next call of
     * this file, and the process is killed if the report takes more than a minute. */
    int (*report)(void *context, const struct mishap *mishap);
    void *context;
};

/* `hosts` has each rank's. Both it and `ranks` must outlive the watch. */
enum status watch_start(struct ranks *ranks, const struct attribute *hosts,
                        const struct watch_orders *orders, struct watch **watch,
                        struct error *error);

/* The rest take NULL, and then do nothing. */
void watch_stop(struct watch *watch);
void watch_instruct(struct watch *watch, const struct watch_orders *orders);

/* For failures that the rank's own thread cannot see, since it is waiting. `inspect` runs on the
 * watch's thread, before each pulse, until another or NULL takes its place. */
void watch_inspect(struct watch *watch, enum status (*inspect)(void *context, struct error *error),
                   void *context);

enum venture {
    VENTURE_ON_HOST,
    VENTURE_ON_CPU,
    VENTURE_ON_GPU, /* which returns before it is done */
};

/* Round whatever waits for other ranks. `axis` is the name of one, or NULL. */
void watch_enter(struct watch *watch, enum venture venture, const char *what, const char *axis);
void watch_leave(struct watch *watch);

/* Says that this rank has failed and the others may not know; STATUS_OK takes that back. */
void watch_confess(struct watch *watch, enum status status, const struct error *error);
