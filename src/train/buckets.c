#include "train/buckets.h"

#include "base/memory.h"

/* As in PyTorch's DistributedDataParallel. */
#define FULL_BYTES (25 * MIB)

enum {
    LEAST_BUCKETS = 8, /* so that a small model, or its adapters, still have some to overlap */
};

static struct transmission sum_of(const struct buckets *buckets, struct stretch stretch,
                                  enum axis axis)
{
    float *gradients = buckets->parameters->gradients + stretch.first;
    return (struct transmission){axis,      COLLECTIVE_ALL_REDUCE, ELEMENT_FP32, gradients,
                                 gradients, stretch.length};
}

/* The section whose only copies are replicas. */
static unsigned overlapped_section(const struct mesh *mesh)
{
    return mesh_size(mesh, AXIS_SHARD) > 1 ? SECTION_SHARDED : 0;
}

static enum status send_bucket(struct buckets *buckets, struct error *error)
{
    struct compute *compute = buckets->compute;
    struct transmission sum = sum_of(buckets, buckets->filling, AXIS_REPLICA);
    buckets->filling = (struct stretch){0};
    if (sum.part_length == 0 || mesh_size(compute->mesh, AXIS_REPLICA) == 1) {
        return STATUS_OK;
    }
    return mesh_start(compute->mesh, compute->stream, &sum, &buckets->ticket, error);
}

enum status buckets_add(struct buckets *buckets, const struct bundle *bundle, struct error *error)
{
    struct stretch *filling = &buckets->filling;
    if (!bundle->is_trainable || bundle->section != overlapped_section(buckets->compute->mesh)) {
        return STATUS_OK;
    }
    if (bundle->state.first + bundle->state.length != filling->first) {
        TRY(send_bucket(buckets, error));
    }
    *filling = (struct stretch){bundle->state.first, bundle->state.length + filling->length};
    bool is_full = filling->length * sizeof(float) >= FULL_BYTES ||
                   filling->length >= buckets->parameters->state_length / LEAST_BUCKETS;
    return is_full ? send_bucket(buckets, error) : STATUS_OK;
}

/* A sharded gradient is already the sum over its shard group. */
static int copies_along(const struct mesh *mesh, unsigned section, enum axis axis)
{
    bool is_cut = (axis == AXIS_TENSOR && !(section & SECTION_REPEATED)) ||
                  (axis == AXIS_SHARD && section & SECTION_SHARDED);
    return is_cut ? 1 : mesh_size(mesh, axis);
}

/* Two groups may add the same three terms in different orders, and so round them differently. The
 * copies then take the first's sum, along the earlier axes, whose ranks are the nearest. */
static enum status sum_section(const struct buckets *buckets, unsigned section, struct error *error)
{
    static const enum axis axes[] = {AXIS_TENSOR, AXIS_SHARD, AXIS_REPLICA};
    struct compute *compute = buckets->compute;
    struct stretch stretch = buckets->parameters->sections[section];
    size_t unsettled_count = 0;
    for (size_t index = 0; index < COUNT_OF(axes); index++) {
        struct transmission sum = sum_of(buckets, stretch, axes[index]);
        int copy_count = copies_along(compute->mesh, section, sum.axis);
        if (copy_count > 1) {
            TRY(mesh_run(compute->mesh, compute->stream, &sum, error));
        }
        unsettled_count = copy_count > 2 ? index : unsettled_count;
    }
    for (size_t index = 0; index < unsettled_count; index++) {
        struct transmission broadcast = sum_of(buckets, stretch, axes[index]);
        broadcast.collective = COLLECTIVE_BROADCAST;
        if (copies_along(compute->mesh, section, broadcast.axis) > 1) {
            TRY(mesh_run(compute->mesh, compute->stream, &broadcast, error));
        }
    }
    return STATUS_OK;
}

enum status buckets_finish(struct buckets *buckets, struct error *error)
{
    struct compute *compute = buckets->compute;
    TRY(send_bucket(buckets, error));
    TRY(mesh_await(compute->mesh, compute->stream, buckets->ticket, error));
    for (unsigned section = 0; section < SECTION_COUNT; section++) {
        if (section != overlapped_section(compute->mesh) &&
            buckets->parameters->sections[section].length > 0) {
            TRY(sum_section(buckets, section, error));
        }
    }
    return STATUS_OK;
}
