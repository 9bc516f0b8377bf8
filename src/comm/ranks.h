/* The ranks of a job: messages between them, and collectives on CPUs.
 *
 * Several ranks use MPI, through the module libassay-mpi.so, since MPI's ABI differs between
 * implementations. A single rank needs no MPI, and only ever talks to itself. All operations may be
 * called from several threads. */
#pragma once

#include "base/text.h"
#include "comm/launcher.h"
#include "device/collective_ops.h"

/* Raise it with any change to the table. */
#define RANKS_VERSION 2

/* The one symbol that the module exports, of type ranks_entry. */
#define RANKS_ENTRY_SYMBOL "assay_ranks"

enum {
    RANKS_CHANNEL_COUNT = 2,
};

struct ranks {
    const struct rank_ops *ops;
    int rank;
    int count;
    char library[256]; /* MPI's name and version; empty for a single rank */
    void *state;
};

struct rank_ops {
    int version;

    /* These two wait for every rank, for ever if one is lost. Each may be called once. */
    enum status (*start)(struct ranks *ranks, struct error *error);
    void (*finish)(struct ranks *ranks);

    /* Has the launcher end every rank, whatever it is doing, and leave with this status. */
    void (*abort)(struct ranks *ranks, int exit_status);

    /* Copies the bytes and never waits, so a lost rank holds nobody up. Messages from one thread to
     * one rank on one channel arrive in order. */
    void (*send)(struct ranks *ranks, int target, int channel, const void *bytes, size_t size);

    /* Returns false at once if nothing has arrived. One thread reads a channel. */
    bool (*receive)(struct ranks *ranks, int channel, int *source, struct text *message);

    /* Makes a communicator for host memory. Each member calls it with the same list. */
    enum status (*join)(struct ranks *ranks, const int *members, int member_count,
                        struct communicator **communicator, struct error *error);
};

typedef const struct rank_ops *ranks_entry(void);

/* Fails unless MPI agrees with the launcher on who is who. */
enum status ranks_start(const struct launcher *launcher, struct ranks *ranks, struct error *error);
