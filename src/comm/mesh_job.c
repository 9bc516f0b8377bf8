#include "comm/mesh_job.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "comm/mesh_state.h"
#include "probe/host.h"

static enum status meet(struct mesh *mesh, struct error *error)
{
    struct ranks *ranks = &mesh->ranks;
    int *members = memory_allocate((size_t)ranks->count, sizeof *members);
    for (int rank = 0; rank < ranks->count; rank++) {
        members[rank] = rank;
    }
    enum status status = ranks->ops->join(ranks, members, ranks->count, &mesh->world, error);
    if (status == STATUS_OK) {
        status = ranks->ops->join(ranks, members, ranks->count, &mesh->council, error);
    }
    free(members);
    TRY(status);
    struct attribute host = host_name("");
    mesh->hosts = memory_allocate((size_t)ranks->count, sizeof *mesh->hosts);
    return mesh_gather(mesh, &host, sizeof host, mesh->hosts, error);
}

enum status mesh_open(const struct launcher *launcher, struct mesh **mesh, struct error *error)
{
    *mesh = NULL;
    if (launcher->rank_count == 1) {
        return STATUS_OK;
    }
    /* NCCL would otherwise take its buffers at first use, after the memory has been planned. */
    setenv("NCCL_RUNTIME_CONNECT", "0", 0);
    struct layout layout = {launcher->rank_count, 1, 1, 1};
    struct mesh *opened = mesh_imagine(&layout, launcher->rank);
    enum status status = ranks_start(launcher, &opened->ranks, error);
    if (status == STATUS_OK) {
        status = meet(opened, error);
    }
    if (status != STATUS_OK) { /* leaving MPI would wait for ranks that may never come */
        free(opened->hosts);
        mesh_destroy(opened);
        return status;
    }
    *mesh = opened;
    return STATUS_OK;
}

void mesh_close(struct mesh *mesh)
{
    if (mesh == NULL) {
        return;
    }
    mesh->world->destroy(mesh->world);
    mesh->council->destroy(mesh->council);
    mesh->ranks.ops->finish(&mesh->ranks);
    free(mesh->hosts);
    mesh_destroy(mesh);
}

void mesh_arrange(struct mesh *mesh, const struct layout *layout)
{
    if (mesh != NULL) {
        mesh->layout = *layout;
    }
}

struct neighbourhood mesh_neighbourhood(const struct mesh *mesh)
{
    if (mesh == NULL) {
        return (struct neighbourhood){0, 1};
    }
    struct neighbourhood node = {0};
    for (int rank = 0; rank < mesh->layout.rank_count; rank++) {
        if (string_equal(mesh_host(mesh, rank), mesh_host(mesh, mesh->rank))) {
            node.index += rank < mesh->rank;
            node.count++;
        }
    }
    return node;
}

const char *mesh_host(const struct mesh *mesh, int rank)
{
    return mesh->hosts[rank].text;
}

static bool is_on_cpu(const struct mesh *mesh)
{
    return string_equal(mesh->device->backend->kind, "cpu");
}

static enum status join_by_mpi(struct mesh *mesh, enum axis axis, struct error *error)
{
    int size = mesh_size(mesh, axis);
    int *members = memory_allocate((size_t)size, sizeof *members);
    for (int index = 0; index < size; index++) {
        members[index] = layout_member(&mesh->layout, axis, mesh->rank, index);
    }
    enum status status =
        mesh->ranks.ops->join(&mesh->ranks, members, size, &mesh->groups[axis], error);
    free(members);
    return status;
}

/* The first member of each group makes its rendezvous. */
static enum status join_by_device(struct mesh *mesh, enum axis axis, struct error *error)
{
    const struct collective_ops *ops = mesh->device->backend->collective;
    int index = mesh_index(mesh, axis);
    struct rendezvous own = {0};
    TRY(mesh_agree(mesh, index == 0 ? ops->rendezvous(&own, error) : STATUS_OK, error));
    struct rendezvous *all = memory_allocate((size_t)mesh->layout.rank_count, sizeof *all);
    enum status status = mesh_gather(mesh, &own, sizeof own, all, error);
    if (status == STATUS_OK) {
        status = ops->join(mesh->device, &all[layout_member(&mesh->layout, axis, mesh->rank, 0)],
                           index, mesh_size(mesh, axis), &mesh->groups[axis], error);
    }
    free(all);
    return status;
}

/* A communicator costs a GPU some hundred MiB, so axes with the same members share one. Those of
 * activations keep their own, or they would queue behind the weights and gradients. */
static struct communicator *find_twin(const struct mesh *mesh, enum axis axis)
{
    const struct layout *layout = &mesh->layout;
    for (enum axis other = AXIS_DATA; other < axis; other++) {
        if (layout_size(layout, other) == layout_size(layout, axis) &&
            layout_member(layout, other, 0, 1) == layout_member(layout, axis, 0, 1)) {
            return mesh->groups[other];
        }
    }
    return NULL;
}

enum status mesh_attach(struct mesh *mesh, struct device *device, struct error *error)
{
    if (mesh == NULL) {
        return STATUS_OK;
    }
    mesh->device = device;
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        mesh->groups[axis] = find_twin(mesh, axis);
        if (mesh->groups[axis] == NULL && mesh_size(mesh, axis) > 1) {
            TRY(is_on_cpu(mesh) ? join_by_mpi(mesh, axis, error)
                                : join_by_device(mesh, axis, error));
        }
    }
    TRY(lane_create(device, &mesh->direct, error));
    TRY(lane_create(device, &mesh->started, error));
    return is_on_cpu(mesh) ? STATUS_OK
                           : device->runtime.stream_create(device, &mesh->side_stream, error);
}

void mesh_detach(struct mesh *mesh)
{
    if (mesh == NULL || mesh->device == NULL) {
        return;
    }
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        struct communicator *group = mesh->groups[axis];
        for (enum axis twin = axis; twin < AXIS_COUNT; twin++) {
            mesh->groups[twin] = mesh->groups[twin] != group ? mesh->groups[twin] : NULL;
        }
        if (group != NULL) {
            group->destroy(group);
        }
    }
    if (mesh->side_stream != NULL) {
        mesh->device->runtime.stream_destroy(mesh->side_stream);
    }
    lane_destroy(mesh->device, mesh->direct);
    lane_destroy(mesh->device, mesh->started);
    mesh->device = NULL;
    mesh->side_stream = NULL;
    mesh->direct = NULL;
    mesh->started = NULL;
}
