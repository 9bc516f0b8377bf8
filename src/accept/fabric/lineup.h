/* Who sits where in a collective.
 *
 * A seat is one rank of the collective. A host has as many as it has ranks or devices, whichever is
 * more, so the job may be launched with one rank a node or one a GPU. */
#pragma once

#include "accept/fabric/fabric.h"

/* One of the job's ranks, and the seats that it fills. */
struct player {
    int rank;
    int first_seat;
    struct job job; /* with a device for each seat */
    bool shares_device;
};

/* Start it as `{0}`. */
struct lineup {
    struct player *players;
    size_t player_count;
    int seat_count;
};

/* Adds `count` of a host's seats, from its seat `first` on. */
void lineup_add(struct lineup *lineup, const struct fabric *fabric, size_t host, size_t first,
                size_t count);

/* The host's seat whose device placement gives a port's adapter, or else is closest to it. */
size_t lineup_seat_near(const struct fabric *fabric, size_t host, const char *port);

/* For the label `device`: "cpu", "shared_gpu", or NULL where each seat has a GPU to itself. */
const char *lineup_device_label(const struct lineup *lineup);

void lineup_destroy(struct lineup *lineup);
