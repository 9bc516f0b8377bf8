/* A step's samples, dealt into passes, and the passes to the data ranks. Every rank works out the
 * whole deal, so it takes no communication.
 *
 * It is the passes that are made equal in cost, and not only the ranks' totals, since sharded ranks
 * go through each pass in step. With one data rank, passes are filled in the samples' order. */
#pragma once

#include "comm/mesh.h"

/* What is dealt: a sample, or anything else that cannot be split. */
struct load {
    double cost; /* in any unit of time or work */
    size_t size; /* the room that it takes in a pass; above zero */
};

/* This rank's passes, which may be none. Pass p has items[starts[p]] up to items[starts[p + 1]]:
 * positions among the loads, in rising order. */
struct share {
    size_t pass_count;
    size_t *starts;
    size_t *items;
};

/* The sizes in a pass add up to at most `capacity`, unless it has one load alone. */
struct share share_deal(const struct mesh *mesh, const struct load *loads, size_t count,
                        size_t capacity);
void share_destroy(struct share *share);
