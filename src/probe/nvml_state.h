/* The loaded library. Private to nvml.c, which opens it and lists the GPUs, and nvml_numbers.c. */
#pragma once

#include <math.h>

#include "probe/nvml.h"

typedef void *handle;

/* NVML as a table of functions. One that an older driver lacks is NULL. */
struct functions {
    int (*initialize)(void);
    int (*shut_down)(void);
    const char *(*error_string)(int code);
    int (*driver_version)(char *text, unsigned size);
    int (*count)(unsigned *count);
    int (*handle_by_index)(unsigned index, handle *gpu);
    int (*pci)(handle gpu, struct nvml_pci *pci);
    int (*fields)(handle gpu, int count, struct nvml_field *fields);
    int (*memory)(handle gpu, struct nvml_memory *memory);
    int (*processes)(handle gpu, unsigned *count, struct nvml_process *processes);
    int (*link_state)(handle gpu, unsigned link, unsigned *is_active);
    int (*temperature)(handle gpu, struct nvml_temperature *temperature);
    int (*fabric)(handle gpu, struct nvml_fabric *fabric);
    int (*unversioned_fabric)(handle gpu, struct nvml_unversioned_fabric *fabric);
    int (*gsp_firmware)(handle gpu, char version[64]);
};

struct nvml {
    void *library;
    struct functions call;
    int gpu_count;
    char driver_version[80];
    bool has_early_field_ids;
};

static inline struct reading answer(int code, double value)
{
    return (struct reading){code == NVML_CODE_SUCCESS ? value : NAN, code};
}
