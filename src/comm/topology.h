/* A node's cores, GPUs and network adapters, and how they hang together.
 *
 * It comes from the site's own hwloc, which is loaded at run time: the site's MPI needs that one,
 * and a process can hold only one. A virtual machine may hide its PCI tree and describe the real
 * one in NCCL's topology file, which is then laid over hwloc's. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct core {
    cpu_set_t cpus; /* its hardware threads */
    int numa_node;
};

enum fitting_kind {
    FITTING_OTHER,
    FITTING_NIC,
    FITTING_RDMA_NIC,
};

/* A PCI device. */
struct fitting {
    char address[32];
    enum fitting_kind kind;
    char name[32]; /* of an adapter: "mlx5_0" or "eth0"; else empty */
    bool is_down;  /* an RDMA adapter whose first port is not active */
    cpu_set_t near_cpus;
    int numa_node;      /* -1 unless it is next to just one */
    char upstream[256]; /* the bridges above it, from the root down, joined by slashes */
};

/* Start it as `{0}`. */
struct topology {
    struct core *cores; /* neighbours are next to each other */
    size_t core_count;
    struct fitting *fittings;
    size_t fitting_count;
};

/* Of the whole node, whatever this process may use; or with a path, from what `lstopo FILE.xml`
 * wrote. Fails with STATUS_MISSING where there is no hwloc 2. */
enum status topology_read(const char *xml_path, struct topology *topology, struct error *error);

/* Moves the devices that the file lists to where it says, and adds any that are new. */
enum status topology_apply_nccl_file(struct topology *topology, const char *path,
                                     struct error *error);

/* Both for this machine, with the file that NCCL would read if there is one. */
enum status topology_discover(struct topology *topology, struct error *error);

/* NULL if it is not there. */
struct fitting *topology_find(const struct topology *topology, const char *address);

void topology_destroy(struct topology *topology);
