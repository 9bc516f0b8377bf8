/* Which devices of a node lie next to each other, and so where each of its ranks belongs. */
#pragma once

#include "base/json.h"
#include "comm/topology.h"

/* How close two PCI devices are, by the `topology` of probe/pci.h; higher is closer. A shared
 * bridge outweighs a shared NUMA node, and 0 means that nothing is shared or known. */
int placement_closeness(json_object *topology, const char *first_address,
                        const char *second_address);

/* Whether NCCL would use the port ("mlx5_0:1") given NCCL_IB_HCA, which may be NULL. That is a list
 * of NAME[:PORT] prefixes; after "^" they are left out, and after "=" they are whole names. */
bool placement_allows_port(const char *choice, const char *port);

/* One rank of a node. */
struct place {
    /* Set by the caller. */
    char gpu_address[32]; /* empty for a rank that computes on its cores */
    cpu_set_t cpus;       /* what the launcher has given it; planning changes them */

    int thread_count;    /* its share of those, since ranks that outnumber cores have them all */
    char numa_nodes[32]; /* of its cores, and so of the memory that it touches first: "0-1" */
    char nic[32];        /* empty if there is none */
    bool is_far;         /* none of the job's cores is next to its GPU */
};

/* The launcher does not know which GPU a rank will take, so the cores that it gave to all of the
 * node's ranks are pooled, and dealt out anew: each rank gets an equal share of those next to its
 * GPU. It also gets the nearest adapter that `adapter_choice` allows, an RDMA one if the node has
 * any, and among equals the least used. With an empty topology, ranks keep their cores. */
void placement_plan(const struct topology *topology, const char *adapter_choice,
                    struct place *places, size_t count);

/* Adds `pci_address`, `cpus`, `numa_nodes` and `nic` to a row of the record's `placement`. */
void place_describe(const struct place *place, json_object *row);
