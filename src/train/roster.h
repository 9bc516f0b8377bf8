/* The ranks of a training job: the device that each has, and where on its node it runs. */
#pragma once

#include "comm/mesh.h"
#include "comm/placement.h"
#include "result/record.h"

/* The subject of what is measured of several ranks together. */
#define JOB_SUBJECT "job"

/* It passes between ranks, so it has no pointers. */
struct post {
    char subject[160]; /* "node1/gpu3" */
    char model[128];
    char model_id[8];
    char nccl_host[64]; /* NCCL_HOSTID */
    struct place place;
    bool is_unplaced; /* hwloc could not be read */
};

/* Start it as `{0}`. It is empty for a rank on its own. */
struct roster {
    struct post *posts; /* by rank */
    int count;
    struct error problem; /* why a rank is unplaced; else empty */
};

/* Moves this rank to its place, before it opens its device. `gpu_address` is empty for a CPU. It
 * refuses ranks that cannot work together. Every rank calls it, and the next. */
enum status roster_place(struct roster *roster, struct mesh *mesh, const char *gpu_address,
                         struct error *error);

/* Tells every rank which device the others have opened. It may give the device another name. */
enum status roster_complete(struct roster *roster, struct mesh *mesh, const struct subject *device,
                            struct error *error);
void roster_destroy(struct roster *roster);

/* The ranks on this one's GPU, itself among them; 1 on a CPU. */
int roster_count_sharers(const struct roster *roster, int rank);

/* Adds the job, its nodes and its devices to the record, with `layout` and `placement`. */
void roster_describe(const struct roster *roster, const struct mesh *mesh, struct record *record);
