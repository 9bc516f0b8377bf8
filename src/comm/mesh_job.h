/* A mesh from start to end: open it, arrange it, attach a device; then detach and close it. Every
 * rank makes these calls, and all take NULL, which is what a rank on its own gets. */
#pragma once

#include "comm/launcher.h"
#include "comm/mesh.h"
#include "comm/watch.h"
#include "device/device.h"

/* Starts MPI and the watch, unless there is only one rank. The functions on the host work from here
 * on. */
enum status mesh_open(const struct launcher *launcher, const struct watch_orders *orders,
                      struct mesh **mesh, struct error *error);

/* The same among some of the ranks, where the caller has started MPI and keeps watch itself. Each
 * member calls it with the same list, and its place in that is its rank in the mesh. */
enum status mesh_convene(struct ranks *ranks, const int *members, int member_count,
                         struct mesh **mesh, struct error *error);
void mesh_close(struct mesh *mesh);

/* NULL where there is none. */
struct watch *mesh_watch(const struct mesh *mesh);

/* Until this, every rank is a data rank. */
void mesh_arrange(struct mesh *mesh, const struct layout *layout);

/* Makes the groups along each axis, which on a GPU take all their memory now. Detach before the
 * device is closed, even if this fails. */
enum status mesh_attach(struct mesh *mesh, struct device *device, struct error *error);
void mesh_detach(struct mesh *mesh);

/* The ranks on this one's node, and its place among them. */
struct neighbourhood {
    int index;
    int count;
};

struct neighbourhood mesh_neighbourhood(const struct mesh *mesh);

/* The name of a rank's node, and MPI's name and version. The mesh is not NULL. */
const char *mesh_host(const struct mesh *mesh, int rank);
const char *mesh_library(const struct mesh *mesh);

/* mesh_agree for the end of a stage, which a rank that fails reaches by leaving out the rest of
 * it. The others then fail at their next mesh_agree, and so come here too; if they are waiting for
 * it elsewhere, the watch ends the job with its error. */
enum status mesh_regroup(struct mesh *mesh, enum status status, struct error *error);
