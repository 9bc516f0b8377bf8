/* Who is who, and what passes between the ranks' hosts. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "comm/mesh_state.h"
#include "device/timeline.h"

struct mesh *mesh_imagine(const struct layout *layout, int rank)
{
    struct mesh *mesh = memory_allocate(1, sizeof *mesh);
    mesh->layout = *layout;
    mesh->rank = rank;
    return mesh;
}

void mesh_destroy(struct mesh *mesh)
{
    free(mesh);
}

struct layout mesh_layout(const struct mesh *mesh)
{
    return mesh != NULL ? mesh->layout : (struct layout){1, 1, 1, 1};
}

int mesh_rank(const struct mesh *mesh)
{
    return mesh != NULL ? mesh->rank : 0;
}

int mesh_size(const struct mesh *mesh, enum axis axis)
{
    return mesh != NULL ? layout_size(&mesh->layout, axis) : 1;
}

int mesh_index(const struct mesh *mesh, enum axis axis)
{
    return mesh != NULL ? layout_index(&mesh->layout, axis, mesh->rank) : 0;
}

enum status mesh_communicate(struct mesh *mesh, struct stream *stream,
                             const struct collective_args *args, struct error *error)
{
    const char *name = collective_names[args->collective];
    if (args->communicator == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "there are no other ranks for this %s", name);
    }
    enum axis axis = AXIS_COUNT - 1;
    while (axis > 0 && mesh->groups[axis] != args->communicator) {
        axis--;
    }
    watch_enter(mesh->watch, mesh->side_stream != NULL ? VENTURE_ON_GPU : VENTURE_ON_CPU, name,
                axis_names[axis]);
    enum status status = args->communicator->run(stream, args, error);
    watch_leave(mesh->watch);
    return status;
}

static enum status exchange(struct mesh *mesh, const struct collective_args *args,
                            struct error *error)
{
    if (args->communicator == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "an imagined mesh has no ranks to talk to");
    }
    struct consignment *pause = NULL;
    TRY(mesh_pause(mesh, &pause, error));
    watch_enter(mesh->watch, VENTURE_ON_HOST, "an exchange between the hosts", NULL);
    enum status status = args->communicator->run(NULL, args, error);
    watch_leave(mesh->watch);
    return status == STATUS_OK ? mesh_go_on(mesh, pause, error) : status;
}

static enum status gather(struct mesh *mesh, struct communicator *communicator, const void *own,
                          size_t size_bytes, void *all, struct error *error)
{
    struct collective_args args = {.communicator = communicator,
                                   .collective = COLLECTIVE_ALL_GATHER,
                                   .type = ELEMENT_INT8,
                                   .send = own,
                                   .receive = all,
                                   .part_length = size_bytes};
    return exchange(mesh, &args, error);
}

static enum status broadcast(struct mesh *mesh, struct communicator *communicator, int root,
                             void *bytes, size_t size_bytes, struct error *error)
{
    struct collective_args args = {.communicator = communicator,
                                   .collective = COLLECTIVE_BROADCAST,
                                   .type = ELEMENT_INT8,
                                   .send = bytes,
                                   .receive = bytes,
                                   .part_length = size_bytes,
                                   .root = root};
    return exchange(mesh, &args, error);
}

enum status mesh_gather(struct mesh *mesh, const void *own, size_t size_bytes, void *all,
                        struct error *error)
{
    if (mesh == NULL) {
        memmove(all, own, size_bytes);
        return STATUS_OK;
    }
    timeline_begin_on_host(
        mesh->device, (struct activity){.name = "host exchange", .kind = ACTIVITY_COMMUNICATION});
    enum status status = gather(mesh, mesh->world, own, size_bytes, all, error);
    timeline_end_on_host(mesh->device);
    return status;
}

/* MPI does not promise that an all-reduce rounds alike on every rank. */
enum status mesh_sum(struct mesh *mesh, double *values, size_t count, struct error *error)
{
    if (mesh == NULL || count == 0) {
        return STATUS_OK;
    }
    size_t rank_count = (size_t)mesh->layout.rank_count;
    double *all = memory_allocate(rank_count * count, sizeof *all);
    enum status status = mesh_gather(mesh, values, count * sizeof *values, all, error);
    for (size_t index = 0; status == STATUS_OK && index < count; index++) {
        values[index] = 0;
        for (size_t rank = 0; rank < rank_count; rank++) {
            values[index] += all[rank * count + index];
        }
    }
    free(all);
    return status;
}

enum status mesh_share(struct mesh *mesh, int root, struct text *text, struct error *error)
{
    if (mesh == NULL) {
        return STATUS_OK;
    }
    size_t length = text->length;
    TRY(broadcast(mesh, mesh->world, root, &length, sizeof length, error));
    if (mesh->rank != root) {
        text_destroy(text);
        *text = (struct text){memory_allocate(length + 1, 1), length, length + 1};
    }
    return length > 0 ? broadcast(mesh, mesh->world, root, text->data, length, error) : STATUS_OK;
}

struct ballot {
    int status;
    int is_regrouping;
};

/* Gives every rank the error of `first`, which names it unless all have the same. */
static enum status share_failure(struct mesh *mesh, int first, struct ballot *ballots,
                                 enum status status, struct error *error)
{
    struct error failure = {0};
    if (mesh->rank == first) {
        error_format(&failure, "%s", error->message);
    }
    TRY(broadcast(mesh, mesh->council, first, &failure, sizeof failure, error));
    bool is_alike = status != STATUS_OK && string_equal(error->message, failure.message);
    struct ballot own = {.status = is_alike ? (int)status : STATUS_OK};
    TRY(gather(mesh, mesh->council, &own, sizeof own, ballots, error));
    for (int rank = 0; rank < mesh->layout.rank_count; rank++) {
        is_alike &= ballots[rank].status != STATUS_OK;
    }
    *error = failure;
    if (!is_alike) {
        error_prefix(error, "rank %d on %s", first, mesh_host(mesh, first));
    }
    return (enum status)ballots[first].status;
}

static enum status vote(struct mesh *mesh, struct ballot own, bool *are_all_regrouping,
                        struct error *error)
{
    int rank_count = mesh->layout.rank_count;
    struct ballot *ballots = memory_allocate((size_t)rank_count, sizeof *ballots);
    enum status status = gather(mesh, mesh->council, &own, sizeof own, ballots, error);
    int first = rank_count;
    *are_all_regrouping = true;
    for (int rank = rank_count - 1; status == STATUS_OK && rank >= 0; rank--) {
        first = ballots[rank].status != STATUS_OK ? rank : first;
        *are_all_regrouping &= ballots[rank].is_regrouping != 0;
    }
    if (first < rank_count) {
        status = share_failure(mesh, first, ballots, (enum status)own.status, error);
    }
    free(ballots);
    return status;
}

enum status mesh_agree(struct mesh *mesh, enum status status, struct error *error)
{
    bool unused = false;
    return mesh != NULL ? vote(mesh, (struct ballot){(int)status, false}, &unused, error) : status;
}

enum status mesh_regroup(struct mesh *mesh, enum status status, struct error *error)
{
    if (mesh == NULL) {
        return status;
    }
    mesh->metered_stream = NULL; /* a step may have been cut short */
    watch_confess(mesh->watch, status, error);
    for (bool has_ended = false; !has_ended;) {
        status = vote(mesh, (struct ballot){(int)status, true}, &has_ended, error);
    }
    watch_confess(mesh->watch, STATUS_OK, NULL);
    return status;
}
