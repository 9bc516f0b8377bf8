/* How the ranks of `assay fabric`, and of `assay accept` under a launcher, work together.
 *
 * Each rank is a supervisor and one worker, which starts MPI and then follows orders (follower.h).
 * The worker of rank 0 also has a thread that gives them (crew.h), and its supervisor keeps the one
 * run folder; no file system need be shared. An order is a job. It runs in a worker of its own,
 * since NCCL reads its variables once in a process, and can only be stopped by killing it.
 *
 * Orders, on the first channel:
 *     {"ping": true}
 *     {"job": JOB, "log": "logs/NAME.log", "silence_s": N}
 *     {"cancel": true}
 *     {"part": "finish" | "abandon"}             the second without waiting for lost ranks
 * Reports, on the second:
 *     {"hello": {...}}                           once: who the rank is
 *     {"alive": {"SUBJECT": "STAGE"}, "remaining_s": N}      answers a ping
 *     {"fragment": {...}} and {"note": {...}}    from the job, as in supervisor.h
 *     {"ended": {"status": "", "reason": "", "suspended": false}}
 *     FILE_MARK, a path, a line feed, and the bytes that the job has added to that file */
#pragma once

#include "accept/checks.h"

enum channel {
    CHANNEL_ORDERS,
    CHANNEL_REPORTS,
};

#define FILE_MARK '>'

/* What a job's `check` can be, beside the name of a check. */
#define ERRAND_RANK "rank"
#define ERRAND_EXCHANGE "exchange"
#define ERRAND_PORTS_BEFORE "ports-before"
#define ERRAND_LOOP_BACK "loop-back"
#define ERRAND_PERFTEST "perftest"
#define ERRAND_PORTS_AFTER "ports-after"

/* These three run in a thread of the rank's own worker. */
#define ERRAND_CAMPAIGN "campaign"
#define ERRAND_MPI_EXCHANGE "mpi-exchange"
#define ERRAND_DRILL "drill"

/* The ranks that the job's errand lists as "members". The caller frees them. */
int *errand_members(const struct job *job, int *count);

check_step rank_run;
check_step contender_run;
check_step rdma_run_one_end;

struct ranks;

enum status contender_run_with_mpi(const struct job *job, struct ranks *ranks,
                                   struct reporter *reporter, struct error *error);
