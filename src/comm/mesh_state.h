/* What the files of the mesh share. Private to this folder. */
#pragma once

#include "comm/mesh_job.h"
#include "comm/ranks.h"
#include "comm/traffic.h"
#include "probe/sysfs.h"

enum {
    LANE_LENGTH = 512,
};

/* A collective on its way, until its times have been read. */
struct consignment {
    struct transmission transmission;
    bool is_on_host;      /* an exchange between hosts, which has only the last two events */
    struct event *ready;  /* on the model's stream, when it was started */
    struct event *needed; /* on the model's stream, when it was awaited */
    struct event *begin;
    struct event *end;
};

/* Collectives that run in order. The nth, from 0, is at n modulo the length. */
struct lane {
    struct consignment ring[LANE_LENGTH];
    uint64_t issued_count;
    uint64_t awaited_count;
    uint64_t retired_count;
};

struct mesh {
    struct layout layout;
    int rank;

    /* The rest is zero in an imagined mesh. */
    struct ranks *ranks;
    struct ranks own_ranks;  /* unless they are the caller's */
    int *members;            /* each rank's number in MPI */
    struct attribute *hosts; /* and its node */
    struct watch *watch;
    struct communicator *world;
    struct communicator *council; /* for agreeing alone, which a failing rank does out of turn */

    /* While a device is attached. */
    struct device *device;
    struct communicator *groups[AXIS_COUNT]; /* NULL where nothing is transmitted */
    struct stream *side_stream;              /* NULL on a CPU */
    struct lane *direct;
    struct lane *started;
    struct stream *metered_stream; /* the model's, during a step */
    struct traffic traffic;
};

/* Runs a collective of one of the groups on a stream, under the watch. */
enum status mesh_communicate(struct mesh *mesh, struct stream *stream,
                             const struct collective_args *args, struct error *error);

/* Runs each collective that the layout uses on the side stream of a GPU, and counts none. */
enum status mesh_rehearse(struct mesh *mesh, struct error *error);

/* Round an exchange between the hosts. `item` is left NULL outside a step. */
enum status mesh_pause(struct mesh *mesh, struct consignment **item, struct error *error);
enum status mesh_go_on(struct mesh *mesh, const struct consignment *item, struct error *error);

/* Destroy the lane even if this fails. NULL is allowed there. */
enum status lane_create(struct device *device, struct lane **lane, struct error *error);
void lane_destroy(struct device *device, struct lane *lane);
