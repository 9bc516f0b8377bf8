#include "comm/mesh_job.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "comm/mesh_state.h"
#include "probe/host.h"

/* Takes over `members`. */
static enum status meet(struct mesh *mesh, struct ranks *ranks, int *members, struct error *error)
{
    int count = mesh->layout.rank_count;
    struct attribute host = host_name("");
    mesh->ranks = ranks;
    mesh->members = members;
    mesh->hosts = memory_allocate((size_t)count, sizeof *mesh->hosts);
    TRY(ranks->ops->join(ranks, members, count, &mesh->world, error));
    TRY(ranks->ops->join(ranks, members, count, &mesh->council, error));
    mesh->rank = mesh->world->rank;
    return mesh_gather(mesh, &host, sizeof host, mesh->hosts, error);
}

static enum status start(struct mesh *mesh, const struct launcher *launcher,
                         const struct watch_orders *orders, struct error *error)
{
    TRY(ranks_start(launcher, &mesh->own_ranks, error));
    int *members = memory_allocate((size_t)launcher->rank_count, sizeof *members);
    for (int rank = 0; rank < launcher->rank_count; rank++) {
        members[rank] = rank;
    }
    TRY(meet(mesh, &mesh->own_ranks, members, error));
    return watch_start(mesh->ranks, mesh->hosts, orders, &mesh->watch, error);
}

/* Without a word to the other ranks, which may never come. */
static void abandon(struct mesh **mesh)
{
    free((*mesh)->members);
    free((*mesh)->hosts);
    mesh_destroy(*mesh);
    *mesh = NULL;
}

enum status mesh_open(const struct launcher *launcher, const struct watch_orders *orders,
                      struct mesh **mesh, struct error *error)
{
    *mesh = NULL;
    if (launcher->rank_count == 1) {
        return STATUS_OK;
    }
    /* NCCL would otherwise take its buffers at first use, after the memory has been planned. */
    setenv("NCCL_RUNTIME_CONNECT", "0", 0);
    *mesh = mesh_imagine(&(struct layout){launcher->rank_count, 1, 1, 1}, 0);
    enum status status = start(*mesh, launcher, orders, error);
    if (status != STATUS_OK) {
        abandon(mesh);
    }
    return status;
}

enum status mesh_convene(struct ranks *ranks, const int *members, int member_count,
                         struct mesh **mesh, struct error *error)
{
    int *copy = memory_allocate((size_t)member_count, sizeof *copy);
    memcpy(copy, members, (size_t)member_count * sizeof *copy);
    *mesh = mesh_imagine(&(struct layout){member_count, 1, 1, 1}, 0);
    enum status status = meet(*mesh, ranks, copy, error);
    if (status != STATUS_OK) {
        abandon(mesh);
    }
    return status;
}

void mesh_close(struct mesh *mesh)
{
    if (mesh == NULL) {
        return;
    }
    watch_stop(mesh->watch);
    mesh->world->destroy(mesh->world);
    mesh->council->destroy(mesh->council);
    if (mesh->ranks == &mesh->own_ranks) {
        mesh->ranks->ops->finish(mesh->ranks);
    }
    abandon(&mesh);
}

struct watch *mesh_watch(const struct mesh *mesh)
{
    return mesh != NULL ? mesh->watch : NULL;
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

const char *mesh_library(const struct mesh *mesh)
{
    return mesh->ranks->library;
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
        members[index] = mesh->members[layout_member(&mesh->layout, axis, mesh->rank, index)];
    }
    watch_enter(mesh->watch, VENTURE_ON_HOST, "joining MPI", axis_names[axis]);
    enum status status =
        mesh->ranks->ops->join(mesh->ranks, members, size, &mesh->groups[axis], error);
    watch_leave(mesh->watch);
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
        watch_enter(mesh->watch, VENTURE_ON_HOST, "joining NCCL", axis_names[axis]);
        status = ops->join(mesh->device, &all[layout_member(&mesh->layout, axis, mesh->rank, 0)],
                           index, mesh_size(mesh, axis), &mesh->groups[axis], error);
        watch_leave(mesh->watch);
    }
    free(all);
    return status;
}

/* Runs on the watch's thread, while the groups stay as they are. */
static enum status check_links(void *context, struct error *error)
{
    const struct mesh *mesh = context;
    const struct collective_ops *ops = mesh->device->backend->collective;
    for (enum axis axis = 0; ops->check != NULL && axis < AXIS_COUNT; axis++) {
        if (mesh->groups[axis] != NULL && ops->check(mesh->groups[axis], error) != STATUS_OK) {
            error_prefix(error, "along the %s axis", axis_names[axis]);
            return STATUS_DEVICE;
        }
    }
    return STATUS_OK;
}

enum status mesh_attach(struct mesh *mesh, struct device *device, struct error *error)
{
    if (mesh == NULL) {
        return STATUS_OK;
    }
    mesh->device = device;
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        if (layout_transmits(&mesh->layout, axis)) {
            TRY(is_on_cpu(mesh) ? join_by_mpi(mesh, axis, error)
                                : join_by_device(mesh, axis, error));
        }
    }
    TRY(lane_create(device, &mesh->direct, error));
    TRY(lane_create(device, &mesh->started, error));
    if (is_on_cpu(mesh)) {
        return STATUS_OK;
    }
    watch_inspect(mesh->watch, check_links, mesh);
    TRY(device->runtime.stream_create(device, &mesh->side_stream, error));
    return mesh_rehearse(mesh, error);
}

void mesh_detach(struct mesh *mesh)
{
    if (mesh == NULL || mesh->device == NULL) {
        return;
    }
    watch_inspect(mesh->watch, NULL, NULL);
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        struct communicator *group = mesh->groups[axis];
        mesh->groups[axis] = NULL;
        if (group != NULL) {
            watch_enter(mesh->watch, VENTURE_ON_HOST, "leaving the group", axis_names[axis]);
            group->destroy(group);
            watch_leave(mesh->watch);
        }
    }
    if (mesh->side_stream != NULL) {
        mesh->device->runtime.stream_destroy(mesh->side_stream);
    }
    lane_destroy(mesh->device, mesh->direct);
    lane_destroy(mesh->device, mesh->started);
    mesh->device = NULL;
    mesh->side_stream = NULL;
    mesh->metered_stream = NULL;
    mesh->direct = NULL;
    mesh->started = NULL;
}
