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

static enum status start_sum(struct buckets *buckets, struct stretch stretch, enum axis axis,
                             struct error *error)
{
    struct compute *compute = buckets->compute;
    if (stretch.length == 0 || mesh_size(compute->mesh, axis) == 1) {
        return STATUS_OK;
    }
    struct transmission sum = sum_of(buckets, stretch, axis);
    return mesh_start(compute->mesh, compute->stream, &sum, &buckets->ticket, error);
}

/* A sharded gradient is already the sum over its shard group. */
static enum status send_bucket(struct buckets *buckets, unsigned section, struct error *error)
{
    struct stretch stretch = buckets->filling[section];
    buckets->filling[section] = (struct stretch){0};
    if (!(section & SECTION_SHARDED)) {
        TRY(start_sum(buckets, stretch, AXIS_SHARD, error));
    }
    return start_sum(buckets, stretch, AXIS_REPLICA, error);
}

enum status buckets_add(struct buckets *buckets, const struct bundle *bundle, struct error *error)
{
    struct stretch *filling = &buckets->filling[bundle->section];
    if (!bundle->is_trainable) {
        return STATUS_OK;
    }
    if (bundle->state.first + bundle->state.length != filling->first) {
        TRY(send_bucket(buckets, bundle->section, error));
    }
    *filling = (struct stretch){bundle->state.first, bundle->state.length + filling->length};
    bool is_full = filling->length * sizeof(float) >= FULL_BYTES ||
                   filling->length >= buckets->parameters->state_length / LEAST_BUCKETS;
    return is_full ? send_bucket(buckets, bundle->section, error) : STATUS_OK;
}

/* The tensor axis is the passes' until they end, so its sums come last. */
enum status buckets_finish(struct buckets *buckets, struct error *error)
{
    struct compute *compute = buckets->compute;
    for (unsigned section = 0; section < SECTION_COUNT; section++) {
        TRY(send_bucket(buckets, section, error));
    }
    TRY(mesh_await(compute->mesh, compute->stream, buckets->ticket, error));
    for (unsigned section = 0; section < SECTION_COUNT; section++) {
        struct stretch stretch = buckets->parameters->sections[section];
        if (section & SECTION_REPEATED && stretch.length > 0) {
            struct transmission sum = sum_of(buckets, stretch, AXIS_TENSOR);
            TRY(mesh_run(compute->mesh, compute->stream, &sum, error));
        }
    }
    return STATUS_OK;
}
