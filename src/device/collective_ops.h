/* The collective family: devices that work together, in one process or in many. */
#pragma once

#include "device/element.h"
#include "device/runtime_ops.h"

enum collective {
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_ALLTOALL,
    COLLECTIVE_SENDRECV, /* each rank to the next, in a ring */
    COLLECTIVE_COUNT,
};

/* A buffer is one part of `part_length` numbers, or one such part for each rank. */
static inline bool collective_sends_parts(enum collective collective)
{
    return collective == COLLECTIVE_REDUCE_SCATTER || collective == COLLECTIVE_ALLTOALL;
}

static inline bool collective_receives_parts(enum collective collective)
{
    return collective == COLLECTIVE_ALL_GATHER || collective == COLLECTIVE_ALLTOALL;
}

static inline bool collective_adds(enum collective collective)
{
    return collective == COLLECTIVE_ALL_REDUCE || collective == COLLECTIVE_REDUCE_SCATTER;
}

/* The buffers are apart, or in place as NCCL means it: an all-reduce or a broadcast has one buffer
 * for both, and the single part of an all-gather or a reduce-scatter is this rank's own among the
 * many. Sums are of fp32, bf16 or fp16. */
struct collective_args {
    struct communicator *communicator;
    enum collective collective;
    enum element_type type;
    const void *send;
    void *receive;
    size_t part_length;
    int root; /* of a broadcast */
};

/* One rank's place among the others. Each kind of communicator starts with this, whether a back
 * end or MPI made it. */
struct communicator {
    int rank;
    int rank_count;
    enum status (*run)(struct stream *stream, const struct collective_args *args,
                       struct error *error);
    void (*destroy)(struct communicator *communicator);
};

/* Where ranks find each other. It is text, so that any channel can carry it. */
struct rendezvous {
    char text[272];
};

struct collective_ops {
    /* One process makes it, and must live until every rank has joined. */
    enum status (*rendezvous)(struct rendezvous *rendezvous, struct error *error);

    /* Returns once all have joined, so each rank needs a thread of its own. */
    enum status (*join)(struct device *device, const struct rendezvous *rendezvous, int rank,
                        int rank_count, struct communicator **communicator, struct error *error);

    /* Fails once a link has broken under a collective that was started, which then never ends.
     * Any thread may ask at any time. NULL where ranks have no links that can break. */
    enum status (*check)(const struct communicator *communicator, struct error *error);
};
