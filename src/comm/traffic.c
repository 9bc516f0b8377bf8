/* Collectives on device memory, and their times.
 *
 * Each lies between two events, which are read long after, when its place in the lane is needed or
 * the step is over; so timing holds nothing up. A third event marks where the model's stream came
 * to need a started one. What ran before that was hidden, and the rest exposed.
 *
 * Every rank hands its collectives to NCCL from one thread and in the program's order, which is
 * what keeps several communicators on two streams from deadlock. A CPU has no second engine, and a
 * thread that spun in MPI would take a core from the model, so there a started collective runs when
 * it is awaited: the ranks then meet as seldom as they can. */
#include "comm/traffic.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "comm/mesh_state.h"
#include "device/timeline.h"

enum status lane_create(struct device *device, struct lane **lane, struct error *error)
{
    *lane = memory_allocate(1, sizeof **lane);
    for (size_t index = 0; index < LANE_LENGTH; index++) {
        struct consignment *item = &(*lane)->ring[index];
        TRY(device->runtime.event_create(device, &item->ready, error));
        TRY(device->runtime.event_create(device, &item->needed, error));
        TRY(device->runtime.event_create(device, &item->begin, error));
        TRY(device->runtime.event_create(device, &item->end, error));
    }
    return STATUS_OK;
}

void lane_destroy(struct device *device, struct lane *lane)
{
    for (size_t index = 0; lane != NULL && index < LANE_LENGTH; index++) {
        const struct consignment *item = &lane->ring[index];
        struct event *events[] = {item->ready, item->needed, item->begin, item->end};
        for (size_t which = 0; which < COUNT_OF(events) && events[which] != NULL; which++) {
            device->runtime.event_destroy(events[which]);
        }
    }
    free(lane);
}

double transmission_bytes(const struct transmission *transmission, int rank_count)
{
    double part_bytes = (double)(transmission->part_length * element_size(transmission->type));
    switch (transmission->collective) {
    case COLLECTIVE_ALL_REDUCE:
        return 2 * part_bytes * (rank_count - 1) / rank_count;
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_SENDRECV:
        return part_bytes;
    default:
        return part_bytes * (rank_count - 1);
    }
}

static struct consignment *item_at(struct lane *lane, uint64_t number)
{
    return &lane->ring[number % LANE_LENGTH];
}

/* Counts the oldest of the lane, which has been awaited. */
static enum status retire(struct mesh *mesh, struct lane *lane, struct error *error)
{
    const struct runtime_ops *runtime = &mesh->device->runtime;
    const struct consignment *item = item_at(lane, lane->retired_count++);
    const struct transmission *transmission = &item->transmission;
    struct flow flow = {.calls = 1};
    double lead_s = 0;
    TRY(runtime->event_elapsed(item->begin, item->end, &flow.time_s, error));
    if (item->is_on_host) {
        mesh->traffic.host_s += flow.time_s;
        return STATUS_OK;
    }
    if (lane == mesh->started) {
        TRY(runtime->event_elapsed(item->begin, item->needed, &lead_s, error));
    }
    flow.bytes = transmission_bytes(transmission, mesh_size(mesh, transmission->axis));
    flow.exposed_s = fmax(flow.time_s - fmax(lead_s, 0), 0);
    struct flow *total = &mesh->traffic.flows[transmission->axis][transmission->collective];
    flow_add(total, &flow);
    return STATUS_OK;
}

static enum status issue(struct mesh *mesh, struct lane *lane,
                         const struct transmission *transmission, struct consignment **item,
                         struct error *error)
{
    if (lane->issued_count - lane->retired_count == LANE_LENGTH) {
        TRY(retire(mesh, lane, error));
    }
    *item = item_at(lane, lane->issued_count++);
    (*item)->transmission = *transmission;
    (*item)->is_on_host = false;
    return STATUS_OK;
}

static enum status transmit(struct mesh *mesh, struct stream *stream,
                            const struct consignment *item, struct error *error)
{
    const struct runtime_ops *runtime = &mesh->device->runtime;
    const struct transmission *transmission = &item->transmission;
    struct collective_args args = {.communicator = mesh->groups[transmission->axis],
                                   .collective = transmission->collective,
                                   .type = transmission->type,
                                   .send = transmission->send,
                                   .receive = transmission->receive,
                                   .part_length = transmission->part_length};
    TRY(runtime->event_record(stream, item->begin, error));
    timeline_begin(
        stream, (struct activity){
                    .name = collective_names[transmission->collective],
                    .kind = ACTIVITY_COMMUNICATION,
                    .bytes = transmission_bytes(transmission, mesh_size(mesh, transmission->axis)),
                    .shape = {transmission->part_length},
                });
    enum status status = mesh_communicate(mesh, stream, &args, error);
    timeline_end(stream);
    TRY(status);
    return runtime->event_record(stream, item->end, error);
}

static enum status require_device(const struct mesh *mesh, struct error *error)
{
    if (mesh == NULL || mesh->device == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "a collective needs other ranks");
    }
    return STATUS_OK;
}

enum status mesh_run(struct mesh *mesh, struct stream *stream,
                     const struct transmission *transmission, struct error *error)
{
    struct consignment *item = NULL;
    TRY(require_device(mesh, error));
    TRY(issue(mesh, mesh->direct, transmission, &item, error));
    mesh->direct->awaited_count++;
    return transmit(mesh, stream, item, error);
}

enum status mesh_start(struct mesh *mesh, struct stream *stream,
                       const struct transmission *transmission, uint64_t *ticket,
                       struct error *error)
{
    TRY(require_device(mesh, error));
    const struct runtime_ops *runtime = &mesh->device->runtime;
    struct lane *lane = mesh->started;
    struct consignment *item = NULL;
    if (lane->issued_count - lane->awaited_count == LANE_LENGTH) {
        TRY(mesh_await(mesh, stream, lane->awaited_count + 1, error));
    }
    TRY(issue(mesh, lane, transmission, &item, error));
    *ticket = lane->issued_count;
    if (mesh->side_stream == NULL) {
        return STATUS_OK;
    }
    TRY(runtime->event_record(stream, item->ready, error));
    TRY(runtime->event_await(mesh->side_stream, item->ready, error));
    return transmit(mesh, mesh->side_stream, item, error);
}

static enum status wait_for(struct mesh *mesh, struct stream *stream,
                            const struct consignment *item, struct error *error)
{
    timeline_begin(
        stream, (struct activity){.name = "wait for overlapped", .kind = ACTIVITY_COMMUNICATION});
    enum status status = mesh->device->runtime.event_await(stream, item->end, error);
    timeline_end(stream);
    return status;
}

enum status mesh_await(struct mesh *mesh, struct stream *stream, uint64_t ticket,
                       struct error *error)
{
    if (ticket == 0) {
        return STATUS_OK;
    }
    TRY(require_device(mesh, error));
    const struct runtime_ops *runtime = &mesh->device->runtime;
    struct lane *lane = mesh->started;
    while (lane->awaited_count < ticket) {
        const struct consignment *item = item_at(lane, lane->awaited_count++);
        TRY(runtime->event_record(stream, item->needed, error));
        TRY(mesh->side_stream != NULL ? wait_for(mesh, stream, item, error)
                                      : transmit(mesh, stream, item, error));
    }
    return STATUS_OK;
}

/* The host may wait while a GPU still works, or waits for the same rank in a collective. Events on
 * the model's stream count only what the wait adds. */
enum status mesh_pause(struct mesh *mesh, struct consignment **item, struct error *error)
{
    if (mesh->metered_stream == NULL) {
        return STATUS_OK;
    }
    TRY(issue(mesh, mesh->direct, &(struct transmission){0}, item, error));
    mesh->direct->awaited_count++;
    (*item)->is_on_host = true;
    return mesh->device->runtime.event_record(mesh->metered_stream, (*item)->begin, error);
}

enum status mesh_go_on(struct mesh *mesh, const struct consignment *item, struct error *error)
{
    return item != NULL ? mesh->device->runtime.event_record(mesh->metered_stream, item->end, error)
                        : STATUS_OK;
}

static enum status retire_awaited(struct mesh *mesh, struct lane *lane, struct error *error)
{
    while (lane->retired_count < lane->awaited_count) {
        TRY(retire(mesh, lane, error));
    }
    return STATUS_OK;
}

enum status mesh_take_traffic(struct mesh *mesh, struct traffic *total, struct error *error)
{
    if (mesh == NULL || mesh->device == NULL) {
        return STATUS_OK;
    }
    TRY(retire_awaited(mesh, mesh->direct, error));
    TRY(retire_awaited(mesh, mesh->started, error));
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
            flow_add(&total->flows[axis][collective], &mesh->traffic.flows[axis][collective]);
        }
    }
    total->host_s += mesh->traffic.host_s;
    mesh->traffic = (struct traffic){0};
    mesh->metered_stream = NULL;
    return STATUS_OK;
}

enum status mesh_meter_traffic(struct mesh *mesh, struct stream *stream, struct error *error)
{
    struct traffic earlier = {0};
    TRY(mesh_take_traffic(mesh, &earlier, error));
    if (mesh != NULL && mesh->device != NULL) {
        mesh->metered_stream = stream;
    }
    return STATUS_OK;
}

void flow_add(struct flow *total, const struct flow *flow)
{
    total->calls += flow->calls;
    total->bytes += flow->bytes;
    total->time_s += flow->time_s;
    total->exposed_s += flow->exposed_s;
}
