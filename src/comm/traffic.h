/* What a rank's collectives have moved, and what they have cost it. */
#pragma once

#include "comm/mesh.h"

/* Of one collective along one axis. */
struct flow {
    double calls;
    double bytes;     /* that this rank sends; see transmission_bytes */
    double time_s;    /* from start to end on its stream, so with any wait for the other ranks */
    double exposed_s; /* the part of that in which the model's stream had nothing else to do */
};

void flow_add(struct flow *total, const struct flow *flow);

struct traffic {
    struct flow flows[AXIS_COUNT][COLLECTIVE_COUNT];
    double host_s; /* in which the model's stream was idle for mesh_sum and its like */
};

/* What each of `rank_count` ranks sends, by the ring algorithms: for a whole of S bytes,
 * 2 S (n - 1) / n in an all-reduce, and S (n - 1) / n where there are parts. */
double transmission_bytes(const struct transmission *transmission, int rank_count);

/* Starts counting afresh, for a step whose arithmetic is on `stream`. */
enum status mesh_meter_traffic(struct mesh *mesh, struct stream *stream, struct error *error);

/* Waits for the collectives that have been run or awaited since, and adds them to `total`. */
enum status mesh_take_traffic(struct mesh *mesh, struct traffic *total, struct error *error);
