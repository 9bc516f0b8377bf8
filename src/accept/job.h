/* What the supervisor tells a worker. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "comm/topology.h"
#include "device/device.h"

/* How long and how hard the checks run. */
struct effort {
    double round_s;   /* one timed round of a bandwidth */
    double pattern_s; /* the pattern test repeats until this has passed */
    double pause_s;   /* idle before a burst of products */
    double gemm_s;    /* sustained products, for each type */
    double stress_s;
    double cpu_memory_gib; /* the most that the pattern test takes from a host */
    double collective_mib; /* the largest size of a collective, where it fits */
    double iterations;     /* of a collective, at each size */
    double rdma_messages;  /* of one perftest run; with 0, one brief test stands for them all */
    double training_steps; /* in each repeat */
};

/* A device that the survey found. It is listed in the record's environment under "devices". */
struct target {
    const char *subject;
    const char *backend; /* NULL for a GPU that NVML sees and no back end can use */
    struct device_request request;
    int nvml_index; /* -1 if none */
    const char *pci_address;
};

struct job {
    const char *check;
    bool is_preparing; /* the step that a check takes before all others */
    const char *host;
    const char *folder;
    const char *sysroot; /* "" for this machine */
    const char *device_choice;
    uint64_t seed;
    int fault; /* an enum fault_kind to plant in the last device, or -1 */
    struct effort effort;
    struct target targets[MOST_DEVICES];
    size_t target_count;
    json_object *errand; /* what a job in a cluster's run needs besides; else NULL */
};

/* The caller releases what these two return. */
json_object *job_to_json(const struct job *job);
json_object *targets_to_json(const struct job *job);

/* The job's strings then point into the JSON. */
enum status job_from_json(json_object *object, struct job *job, struct error *error);
void targets_from_json(json_object *list, struct job *job);

/* The targets that a back end can run on. */
size_t job_usable_count(const struct job *job);
bool job_has_gpus(const struct job *job);

/* The usable target that is closest to a PCI device, by the `topology` of probe/pci.h. Among
 * equals, as where a virtual machine hides the topology, it is the first from `turn` on. */
size_t job_nearest_target(const struct job *job, json_object *topology, const char *pci_address,
                          size_t turn);

/* The record's `placement` for one rank on each target. The caller releases it. */
json_object *job_describe_placement(const struct job *job, const struct topology *topology);
