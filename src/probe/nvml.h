/* What NVML says of each GPU. The library is loaded at run time, and only read from: nothing here
 * can change a device's settings. Calls may come from several threads. */
#pragma once

#include <stdbool.h>

#include "base/text.h"
#include "probe/nvml_abi.h"

struct nvml;

/* A number, or NaN and the NVML code that came instead. */
struct reading {
    double value;
    int code;
};

enum gpu_number {
    GPU_POWER_W,  /* averaged over a second */
    GPU_ENERGY_J, /* since the driver was loaded */
    GPU_POWER_LIMIT_W,
    GPU_DEFAULT_POWER_LIMIT_W,
    GPU_TEMPERATURE_C,
    GPU_MEMORY_TEMPERATURE_C,
    GPU_CLOCK_MHZ,
    GPU_MEMORY_CLOCK_MHZ,
    GPU_MEMORY_MIB,
    GPU_CLOCK_EVENTS, /* bits of enum nvml_clock_event_bit */
    GPU_POWER_CAP_S,  /* this and the next three only ever grow */
    GPU_SW_THERMAL_S,
    GPU_HW_THERMAL_S,
    GPU_POWER_BRAKE_S,
    GPU_ECC_ENABLED,
    GPU_ECC_CORRECTABLE, /* since the driver was loaded, like the next */
    GPU_ECC_UNCORRECTABLE,
    GPU_ECC_CORRECTABLE_LIFETIME,
    GPU_ECC_UNCORRECTABLE_LIFETIME,
    GPU_REMAPPED_CORRECTABLE,
    GPU_REMAPPED_UNCORRECTABLE,
    GPU_REMAP_PENDING,
    GPU_REMAP_FAILED,
    GPU_RECOVERY_ACTION,
    GPU_PCIE_GENERATION,
    GPU_PCIE_WIDTH,
    GPU_PCIE_BEST_GENERATION, /* that card and slot allow together, like the next */
    GPU_PCIE_BEST_WIDTH,
    GPU_PCIE_REPLAYS,
    GPU_NVLINKS_ACTIVE,
    GPU_NVLINKS_INACTIVE,
    GPU_NVLINK_RECOVERIES,
    GPU_NVLINK_ERRORS,
    GPU_FABRIC_READY, /* 1 once the GPU has joined the NVSwitch fabric, and finds it healthy */
    GPU_MIG_ENABLED,
    GPU_PERSISTENCE_ENABLED,
    GPU_VIRTUALIZATION,
    GPU_NUMBER_COUNT,
};

struct gpu_identity {
    char pci_address[32]; /* as sysfs writes it */
    char model_id[8];     /* the PCI device id: "2330" */
    char name[96];        /* these are empty where NVML does not say */
    char uuid[96];
    char serial[32];
    char vbios[32];
    char inforom[16];
    char gsp_firmware[64];
};

/* The reasons for lowered clocks that assay follows. */
struct clock_event {
    const char *name;
    enum nvml_clock_event_bit bit;
    int counter; /* an enum gpu_number, or -1 where NVML keeps none */
};

enum {
    CLOCK_EVENT_COUNT = 5,
};

extern const struct clock_event clock_events[CLOCK_EVENT_COUNT];

/* Fails with STATUS_MISSING, naming the cause. */
enum status nvml_open(struct nvml **nvml, struct error *error);

/* NULL is allowed. */
void nvml_close(struct nvml *nvml);

int nvml_gpu_count(const struct nvml *nvml);
const char *nvml_driver_version(const struct nvml *nvml);
const char *nvml_describe_code(const struct nvml *nvml, int code);

/* Whether the code says that the GPU has fallen off the bus, or works no more until it is reset. */
bool nvml_code_means_lost(int code);

/* A card that lacks something, or a driver that does not know it, answers in one of these ways. */
bool nvml_code_means_unsupported(int code);

/* GPUs are numbered as nvidia-smi numbers them. This returns an NVML code. */
int nvml_identify(const struct nvml *nvml, int gpu, struct gpu_identity *identity);

/* A GPU's number now: when one drops out of NVML's list, those after it move up. It is -1, of which
 * every reading fails, for one that has gone or never had a number. `nvml` may be NULL. */
int nvml_find_gpu(const struct nvml *nvml, int earlier_index, const char *pci_address);

/* Counts the compute processes on a GPU, and appends their ids and memory. */
struct reading nvml_processes(const struct nvml *nvml, int gpu, struct text *description);

struct reading nvml_read(const struct nvml *nvml, int gpu, enum gpu_number number);
