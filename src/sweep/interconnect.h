/* What collectives would take on a cluster that is not here.
 *
 * A group's bandwidth is its ceiling (result/ceiling.h), on the share of each node's rails that its
 * ranks have, times an efficiency. The efficiency is that which a stored run measured on groups of
 * the same sort, inside a node or across nodes, and else that of healthy H100 nodes. */
#pragma once

#include "comm/traffic.h"
#include "result/ceiling.h"
#include "result/spec.h"
#include "sweep/settings.h"

enum reach {
    REACH_NODE,
    REACH_CLUSTER,
    REACH_COUNT,
};

struct interconnect {
    const struct layer *card;
    struct cluster hardware; /* its `nodes` is not used */
    double efficiencies[REACH_COUNT][COLLECTIVE_COUNT];
};

/* Flags come before the spec, and the spec before the run of --fabric. It notes in the record what
 * it took from where, and what it assumed. */
enum status interconnect_read(struct interconnect *interconnect,
                              const struct sweep_settings *settings, const struct spec *spec,
                              struct record *record, struct error *error);

/* Of one rank's flow, while every other group along that axis does the same. */
double interconnect_time_s(const struct interconnect *interconnect, const struct layout *layout,
                           enum axis axis, enum collective collective, const struct flow *flow);
