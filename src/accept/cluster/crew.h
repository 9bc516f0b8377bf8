/* The leader's hold on the ranks: who they are, what each is doing, and whether any is lost.
 *
 * The leader never blocks on a rank. It pings them all, and one that stays silent past the deadline
 * breaks the crew, as a signal does: every wait then returns false, and the run winds up. */
#pragma once

#include "accept/job.h"
#include "accept/reporter.h"
#include "accept/supervisor.h"
#include "comm/ranks.h"

/* A rank. */
struct mate {
    size_t host;
    json_object *hello; /* NULL until it has spoken */
    double heard_s;
    json_object *answer; /* to the latest ping */
    bool is_busy;
    bool is_lost;
    struct ending ending; /* of its latest job */
    double ended_s;
};

struct host {
    const char *name;
    int *ranks; /* the first speaks for the host */
    size_t rank_count;
};

struct crew {
    /* Set before crew_assemble. */
    struct ranks *ranks;
    const struct job *job; /* the leader's own, with the run folder */
    struct reporter *reporter;
    struct supervisor *signals;
    double deadline_s;

    struct mate *mates;
    struct host *hosts; /* in the natural order of their names */
    size_t host_count;
    json_object *nodes; /* each host's environment, as in the record */
    bool drops_skipped; /* leave out of the record the checks that a host was told to skip */
    void (*on_note)(void *context, int rank, json_object *note); /* may be NULL */
    void *context;

    bool is_broken;
    struct error why_broken;
    double pinged_s;
    double shown_s;
};

/* Waits until every rank has said who it is, and puts the hosts in the record. */
bool crew_assemble(struct crew *crew, const char *launcher_name);

/* Tells the ranks to leave, and frees what the crew holds. */
void crew_dismiss(struct crew *crew);

/* A job for a host, with no devices and no errand. */
struct job crew_job(const struct crew *crew, size_t host, const char *name);

/* The job's output is kept as nodes/HOST/logs/LOG.log. It is killed after `silence_s` without a
 * heartbeat. */
void crew_order(struct crew *crew, int rank, const struct job *job, const char *log,
                double silence_s);
void crew_cancel(struct crew *crew, int rank);

/* Takes in what has arrived, or sleeps a moment. Call it in any loop that waits. */
bool crew_listen(struct crew *crew);

/* Until no rank is busy. */
bool crew_wait(struct crew *crew);

/* Refreshes every rank's stages, and gives up on any that does not answer at once. */
bool crew_call_roll(struct crew *crew);

/* Records that a rank is at fault, as the check `rank` of its host, and breaks the crew. */
void crew_blame(struct crew *crew, int rank, enum check_status status, const char *format, ...)
    PRINTF_LIKE(4);
void crew_break(struct crew *crew, const char *format, ...) PRINTF_LIKE(2);

/* Puts a group of hosts in the record, as the subject `name`. */
void crew_report_group(struct crew *crew, const char *name, const struct strings *hosts);

void crew_show_progress(struct crew *crew, const char *activity, double remaining_s);
