/* Summing gradients over the ranks that hold copies of them, while the backward pass goes on.
 *
 * Bundles come as their gradients are finished, which is from the end of the state to its start.
 * Neighbours join one bucket, which is sent when it is full. It is a stretch of the gradients
 * themselves, summed in place. What is also copied along other axes than the replicas' is summed at
 * the end: that is little but vectors and embeddings, which are finished last in any case. Every
 * rank must add the same bundles in the same order. */
#pragma once

#include "model/parameters.h"

/* Start it with the first two members. */
struct buckets {
    struct compute *compute;
    const struct parameters *parameters;
    struct stretch filling;
    uint64_t ticket; /* of the last that was sent */
};

/* The bundle's held gradient is complete on this rank, once the stream gets this far. */
enum status buckets_add(struct buckets *buckets, const struct bundle *bundle, struct error *error);

/* After every bundle. Later work on the stream sees the sums. */
enum status buckets_finish(struct buckets *buckets, struct error *error);
