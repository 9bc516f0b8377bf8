#include "comm/layout.h"

#include <stddef.h>

const char *const axis_names[] = {"tensor", "context", "data", "shard", "replica", NULL};

/* From one member of a group to the next. */
static int stride_of(const struct layout *layout, enum axis axis)
{
    switch (axis) {
    case AXIS_TENSOR:
        return 1;
    case AXIS_DATA:
        return layout->tensor * layout->context;
    case AXIS_REPLICA:
        return layout->tensor * layout->shard;
    default:
        return layout->tensor;
    }
}

int layout_size(const struct layout *layout, enum axis axis)
{
    switch (axis) {
    case AXIS_TENSOR:
        return layout->tensor;
    case AXIS_CONTEXT:
        return layout->context;
    case AXIS_SHARD:
        return layout->shard;
    default:
        return layout->rank_count / stride_of(layout, axis);
    }
}

bool layout_transmits(const struct layout *layout, enum axis axis)
{
    return axis != AXIS_DATA && layout_size(layout, axis) > 1;
}

int layout_index(const struct layout *layout, enum axis axis, int rank)
{
    return rank / stride_of(layout, axis) % layout_size(layout, axis);
}

int layout_member(const struct layout *layout, enum axis axis, int rank, int index)
{
    return rank + (index - layout_index(layout, axis, rank)) * stride_of(layout, axis);
}
