#include "probe/nvml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/library.h"
#include "base/memory.h"
#include "probe/nvml_state.h"

static void read_text(const struct nvml *nvml, handle gpu, const char *symbol, char *text,
                      size_t size)
{
    int (*function)(handle, char *, unsigned) = NULL;
    if (!library_find(nvml->library, symbol, &function) ||
        function(gpu, text, (unsigned)size) != NVML_CODE_SUCCESS) {
        text[0] = '\0';
    }
}

int nvml_identify(const struct nvml *nvml, int gpu, struct gpu_identity *identity)
{
    *identity = (struct gpu_identity){0};
    handle device = NULL;
    struct nvml_pci pci = {0};
    int code = nvml->call.handle_by_index((unsigned)gpu, &device);
    if (code == NVML_CODE_SUCCESS) {
        code = nvml->call.pci(device, &pci);
    }
    if (code != NVML_CODE_SUCCESS) {
        return code;
    }
    snprintf(identity->pci_address, sizeof identity->pci_address, "%04x:%02x:%02x.0", pci.domain,
             pci.bus, pci.device);
    snprintf(identity->model_id, sizeof identity->model_id, "%04x", pci.device_and_vendor_id >> 16);
    read_text(nvml, device, "nvmlDeviceGetName", identity->name, sizeof identity->name);
    read_text(nvml, device, "nvmlDeviceGetUUID", identity->uuid, sizeof identity->uuid);
    read_text(nvml, device, "nvmlDeviceGetSerial", identity->serial, sizeof identity->serial);
    read_text(nvml, device, "nvmlDeviceGetVbiosVersion", identity->vbios, sizeof identity->vbios);
    read_text(nvml, device, "nvmlDeviceGetInforomImageVersion", identity->inforom,
              sizeof identity->inforom);
    if (nvml->call.gsp_firmware != NULL) {
        nvml->call.gsp_firmware(device, identity->gsp_firmware);
    }
    return NVML_CODE_SUCCESS;
}

int nvml_find_gpu(const struct nvml *nvml, int earlier_index, const char *pci_address)
{
    for (int step = 0; nvml != NULL && earlier_index >= 0 && step < nvml->gpu_count; step++) {
        int gpu = (earlier_index + step) % nvml->gpu_count;
        struct gpu_identity identity;
        if (nvml_identify(nvml, gpu, &identity) == NVML_CODE_SUCCESS &&
            strcasecmp(identity.pci_address, pci_address) == 0) {
            return gpu;
        }
    }
    return -1;
}

struct reading nvml_processes(const struct nvml *nvml, int gpu, struct text *description)
{
    struct nvml_process processes[64];
    unsigned count = COUNT_OF(processes);
    handle device = NULL;
    int code = nvml->call.handle_by_index((unsigned)gpu, &device);
    if (code == NVML_CODE_SUCCESS) {
        code = nvml->call.processes(device, &count, processes);
    }
    for (unsigned index = 0; code == NVML_CODE_SUCCESS && index < count; index++) {
        text_separate(description, ", ");
        text_format(description, "pid %u", processes[index].pid);
        if (processes[index].used_bytes != UINT64_MAX) {
            text_format(description, " (%zu MiB)", (size_t)processes[index].used_bytes / MIB);
        }
    }
    return answer(code == NVML_CODE_INSUFFICIENT_SIZE ? NVML_CODE_SUCCESS : code, count);
}

static enum status find_functions(struct nvml *nvml, struct error *error)
{
    struct functions *call = &nvml->call;
    const struct {
        const char *name;
        void *function;
    } required[] = {
        {"nvmlInit_v2", &call->initialize},
        {"nvmlShutdown", &call->shut_down},
        {"nvmlErrorString", &call->error_string},
        {"nvmlSystemGetDriverVersion", &call->driver_version},
        {"nvmlDeviceGetCount_v2", &call->count},
        {"nvmlDeviceGetHandleByIndex_v2", &call->handle_by_index},
        {"nvmlDeviceGetPciInfo_v3", &call->pci},
        {"nvmlDeviceGetFieldValues", &call->fields},
        {"nvmlDeviceGetMemoryInfo", &call->memory},
        {"nvmlDeviceGetComputeRunningProcesses_v3", &call->processes},
        {"nvmlDeviceGetNvLinkState", &call->link_state},
    };
    for (size_t index = 0; index < COUNT_OF(required); index++) {
        if (!library_find(nvml->library, required[index].name, required[index].function)) {
            return FAIL(error, STATUS_MISSING,
                        "NVML lacks %s: the NVIDIA driver is too old; update it",
                        required[index].name);
        }
    }
    library_find(nvml->library, "nvmlDeviceGetTemperatureV", &call->temperature);
    library_find(nvml->library, "nvmlDeviceGetGpuFabricInfoV", &call->fabric);
    library_find(nvml->library, "nvmlDeviceGetGpuFabricInfo", &call->unversioned_fabric);
    library_find(nvml->library, "nvmlDeviceGetGspFirmwareVersion", &call->gsp_firmware);
    return STATUS_OK;
}

static const char *remedy_for_start(int code)
{
    switch (code) {
    case NVML_CODE_DRIVER_NOT_LOADED:
        return "; load the nvidia kernel module, or give this container the GPUs";
    case NVML_CODE_DRIVER_MISMATCH:
        return "; the driver was updated while its old kernel module was loaded, so reboot";
    case NVML_CODE_NO_PERMISSION:
        return "; this user must be able to open /dev/nvidiactl";
    default:
        return "";
    }
}

/* 580.82 is the driver of CUDA 13.0's first update. */
static bool has_early_field_ids(const char *driver_version)
{
    return strverscmp(driver_version, "575") >= 0 && strverscmp(driver_version, "580.82") < 0;
}

enum status nvml_open(struct nvml **nvml, struct error *error)
{
    struct nvml opened = {0};
    *nvml = NULL;
    TRY(library_open_nvidia("libnvidia-ml.so.1", &opened.library, error));
    TRY(find_functions(&opened, error));
    unsigned count = 0;
    int code = opened.call.initialize();
    if (code == NVML_CODE_SUCCESS) {
        code = opened.call.count(&count);
    }
    if (code != NVML_CODE_SUCCESS) {
        return FAIL(error, STATUS_MISSING, "NVML does not start: %s%s",
                    opened.call.error_string(code), remedy_for_start(code));
    }
    opened.gpu_count = (int)count;
    opened.call.driver_version(opened.driver_version, sizeof opened.driver_version);
    opened.has_early_field_ids = has_early_field_ids(opened.driver_version);
    *nvml = memory_allocate(1, sizeof **nvml);
    **nvml = opened;
    return STATUS_OK;
}

void nvml_close(struct nvml *nvml)
{
    if (nvml != NULL) {
        nvml->call.shut_down();
        free(nvml);
    }
}

int nvml_gpu_count(const struct nvml *nvml)
{
    return nvml->gpu_count;
}

const char *nvml_driver_version(const struct nvml *nvml)
{
    return nvml->driver_version;
}

bool nvml_code_means_lost(int code)
{
    return code == NVML_CODE_GPU_LOST || code == NVML_CODE_RESET_REQUIRED;
}

bool nvml_code_means_unsupported(int code)
{
    return code == NVML_CODE_NOT_SUPPORTED || code == NVML_CODE_INVALID_ARGUMENT ||
           code == NVML_CODE_FUNCTION_NOT_FOUND;
}

const char *nvml_describe_code(const struct nvml *nvml, int code)
{
    return nvml->call.error_string(code);
}
