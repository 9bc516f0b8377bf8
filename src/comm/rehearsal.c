/* NCCL connects two ranks, takes their buffers and loads a kernel when it first needs to. Running
 * each collective once makes it do so before the device's memory is planned, and finds a link that
 * does not work before a model is loaded. */
#include "base/memory.h"
#include "comm/mesh_state.h"

/* Of all the parts together: enough for NCCL to use the protocol of large messages. */
#define MESSAGE_BYTES (4 * MIB)

static const struct {
    enum axis axis;
    enum collective collective;
} repertoire[] = {
    {AXIS_TENSOR, COLLECTIVE_ALL_GATHER},    {AXIS_TENSOR, COLLECTIVE_REDUCE_SCATTER},
    {AXIS_TENSOR, COLLECTIVE_ALL_REDUCE},    {AXIS_TENSOR, COLLECTIVE_BROADCAST},
    {AXIS_CONTEXT, COLLECTIVE_ALLTOALL},     {AXIS_SHARD, COLLECTIVE_ALL_GATHER},
    {AXIS_SHARD, COLLECTIVE_REDUCE_SCATTER}, {AXIS_SHARD, COLLECTIVE_ALL_REDUCE},
    {AXIS_SHARD, COLLECTIVE_BROADCAST},      {AXIS_REPLICA, COLLECTIVE_ALL_REDUCE},
};

/* `scratch` has room for two messages. What they hold does not matter. */
static enum status rehearse(struct mesh *mesh, void *scratch, struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(repertoire); index++) {
        enum axis axis = repertoire[index].axis;
        struct collective_args args = {
            .communicator = mesh->groups[axis],
            .collective = repertoire[index].collective,
            .type = ELEMENT_FP32,
            .send = scratch,
            .receive = (char *)scratch + MESSAGE_BYTES,
            .part_length = MESSAGE_BYTES / sizeof(float) / (size_t)mesh_size(mesh, axis),
        };
        if (args.communicator != NULL) {
            TRY(mesh_communicate(mesh, mesh->side_stream, &args, error));
            TRY(mesh->device->runtime.synchronize(mesh->side_stream, error));
        }
    }
    return STATUS_OK;
}

enum status mesh_rehearse(struct mesh *mesh, struct error *error)
{
    struct device *device = mesh->device;
    void *scratch = NULL;
    TRY(device->runtime.allocate(device, MEMORY_DEVICE, 2 * MESSAGE_BYTES, &scratch, error));
    enum status status = rehearse(mesh, scratch, error);
    device->runtime.release(device, MEMORY_DEVICE, scratch);
    return status;
}
