/* The machine round the accelerators. The `describe` functions return JSON that the caller
 * releases; what cannot be read is left out. */
#pragma once

#include "base/json.h"
#include "probe/sysfs.h"

/* Safe as the first part of a subject, and as a file name. */
struct attribute host_name(const char *root);

/* Kernel, distribution, maker, model and BIOS. */
json_object *host_describe_system(const char *root);

/* Model, sockets, cores, threads, microcode and governor. */
json_object *host_describe_cpu(const char *root);

double host_memory_gib(const char *root);
json_object *host_describe_numa(const char *root);

/* IOMMU, GPUDirect kernel modules, and NVIDIA's services. */
json_object *host_describe_platform(const char *root);

/* NCCL's plugins on the library path, and its settings in the environment and in its files. A
 * variable whose name suggests a secret is left out. */
json_object *host_describe_nccl(const char *root);

/* The sum of one EDAC counter ("ce_count", "ue_count") over the memory controllers; NaN if the
 * kernel shows none, as in a virtual machine. */
double host_memory_errors(const char *root, const char *counter);
