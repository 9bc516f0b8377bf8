/* How the ranks of a training job share its work. It is only arithmetic, so a job can be planned
 * with no ranks at hand.
 *
 * Tensor ranks are neighbours, since they talk the most; context ranks come next, and data ranks
 * last. The ranks with one tensor index hold the same weights, and shard them in runs of `shard`.
 */
#pragma once

#include <stdbool.h>

struct layout {
    int rank_count;
    int tensor;  /* --tp */
    int context; /* --cp */
    int shard;   /* --fsdp; it divides rank_count / tensor */
};

/* A rank has one group along each axis. */
enum axis {
    AXIS_TENSOR,
    AXIS_CONTEXT,
    AXIS_DATA,    /* these take different samples */
    AXIS_SHARD,   /* these hold the shards of one copy of the weights */
    AXIS_REPLICA, /* these hold the same shard */
    AXIS_COUNT,
};

/* NULL-terminated. */
extern const char *const axis_names[];

int layout_size(const struct layout *layout, enum axis axis);

/* Whether collectives run along the axis. Each that does costs a GPU a communicator's buffers. Data
 * ranks have none of their own: their gradients are summed among shards and replicas. */
bool layout_transmits(const struct layout *layout, enum axis axis);

/* A rank's place in its group. */
int layout_index(const struct layout *layout, enum axis axis, int rank);

/* The rank that has the place `index` in the group of `rank`. */
int layout_member(const struct layout *layout, enum axis axis, int rank, int index);
