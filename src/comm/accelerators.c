#include "comm/accelerators.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "probe/pci.h"

static struct accelerator *find_or_add(struct accelerators *accelerators, const char *address)
{
    for (size_t index = 0; index < accelerators->count; index++) {
        if (strcasecmp(accelerators->items[index].pci_address, address) == 0) {
            return &accelerators->items[index];
        }
    }
    struct accelerator accelerator = {.maker = "NVIDIA", .nvml_index = -1, .ordinal = -1};
    snprintf(accelerator.pci_address, sizeof accelerator.pci_address, "%.31s", address);
    APPEND(accelerators->items, accelerators->count, accelerator);
    return &accelerators->items[accelerators->count - 1];
}

static void ask_kernel(struct accelerators *accelerators, const char *sysroot)
{
    struct pci_bus bus = {0};
    pci_scan(sysroot, &bus, &accelerators->bus_problem);
    for (size_t index = 0; index < bus.count; index++) {
        const struct pci_device *device = &bus.devices[index];
        if (device->accelerator_maker != NULL) {
            struct accelerator *accelerator = find_or_add(accelerators, device->address);
            accelerator->maker = device->accelerator_maker;
            accelerator->is_on_bus = true;
            snprintf(accelerator->model_id, sizeof accelerator->model_id, "%04x",
                     device->device & 0xffff);
            memcpy(accelerator->driver, device->driver, sizeof accelerator->driver);
        }
    }
    pci_bus_destroy(&bus);
    struct strings known = sysfs_list(path_format("%s/proc/driver/nvidia/gpus", sysroot).text, "");
    for (size_t index = 0; index < known.count; index++) {
        find_or_add(accelerators, known.items[index]);
    }
    strings_destroy(&known);
}

/* A GPU that a library counts and cannot reach has no address to match. Each NVIDIA device that it
 * has not claimed may be one of them; the rest get entries of their own. */
static void add_unreachable(struct accelerators *accelerators, const char *library,
                            size_t unreachable_count, size_t unclaimed_count)
{
    for (size_t index = unclaimed_count; index < unreachable_count; index++) {
        find_or_add(accelerators,
                    path_format("unknown address %zu of %s", index + 1, library).text);
    }
}

static size_t count_unclaimed(const struct accelerators *accelerators, bool by_cuda)
{
    size_t count = 0;
    for (size_t index = 0; index < accelerators->count; index++) {
        const struct accelerator *accelerator = &accelerators->items[index];
        int claim = by_cuda ? accelerator->ordinal : accelerator->nvml_index;
        count += claim < 0 && string_equal(accelerator->maker, "NVIDIA");
    }
    return count;
}

static void ask_nvml(struct accelerators *accelerators)
{
    struct error error;
    if (nvml_open(&accelerators->nvml, &error) != STATUS_OK) {
        accelerators->nvml_problem = error;
        return;
    }
    size_t unreachable_count = 0;
    for (int gpu = 0; gpu < nvml_gpu_count(accelerators->nvml); gpu++) {
        struct gpu_identity identity;
        int code = nvml_identify(accelerators->nvml, gpu, &identity);
        if (code == NVML_CODE_SUCCESS) {
            struct accelerator *accelerator = find_or_add(accelerators, identity.pci_address);
            accelerator->nvml_index = gpu;
            accelerator->identity = identity;
            memcpy(accelerator->model_id, identity.model_id, sizeof accelerator->model_id);
            continue;
        }
        error_format(&accelerators->nvml_problem, "NVML cannot reach GPU %d: %s", gpu,
                     nvml_describe_code(accelerators->nvml, code));
        unreachable_count++;
    }
    add_unreachable(accelerators, "NVML", unreachable_count, count_unclaimed(accelerators, false));
}

static void ask_cuda(struct accelerators *accelerators)
{
    const struct backend *backend = NULL;
    struct error error;
    if (backend_load("cuda", &backend, &error) != STATUS_OK) {
        accelerators->cuda_problem = error;
    } else if (backend->runtime->count(&accelerators->cuda_count, &error) != STATUS_OK) {
        if (accelerators->nvml != NULL) {
            error_prefix(&error, "driver %s", nvml_driver_version(accelerators->nvml));
        }
        accelerators->cuda_count = 0;
        accelerators->cuda_problem = error;
    }
    size_t unreachable_count = 0;
    for (int ordinal = 0; ordinal < accelerators->cuda_count; ordinal++) {
        struct device_request request = {.ordinal = ordinal};
        struct device_facts facts;
        if (backend->runtime->describe(&request, &facts, &accelerators->cuda_problem) ==
            STATUS_OK) {
            struct accelerator *accelerator = find_or_add(accelerators, facts.pci_address);
            accelerator->ordinal = ordinal;
            accelerator->facts = facts;
        } else {
            unreachable_count++;
        }
    }
    add_unreachable(accelerators, "CUDA", unreachable_count, count_unclaimed(accelerators, true));
}

static int compare_addresses(const void *left, const void *right)
{
    return strcmp(((const struct accelerator *)left)->pci_address,
                  ((const struct accelerator *)right)->pci_address);
}

struct accelerators accelerators_find(const char *sysroot)
{
    struct accelerators accelerators = {0};
    ask_kernel(&accelerators, sysroot);
    ask_nvml(&accelerators);
    ask_cuda(&accelerators);
    if (accelerators.count > 1) {
        qsort(accelerators.items, accelerators.count, sizeof *accelerators.items,
              compare_addresses);
    }
    return accelerators;
}

void accelerators_destroy(struct accelerators *accelerators)
{
    nvml_close(accelerators->nvml);
    free(accelerators->items);
}

bool accelerator_is_hidden(const struct accelerators *accelerators,
                           const struct accelerator *accelerator)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible == NULL || accelerator->ordinal >= 0 || accelerator->nvml_index < 0) {
        return false;
    }
    /* If CUDA shows fewer GPUs than the variable names, one of them is lost, and any may be it.
     * CUDA reads the list only as far as a negative number. */
    struct strings named = {0};
    strings_split(&named, visible, ",");
    size_t named_count = 0;
    while (named_count < named.count && named.items[named_count][0] != '-') {
        named_count++;
    }
    strings_destroy(&named);
    return named_count == (size_t)accelerators->cuda_count;
}

void accelerator_explain(const struct accelerators *accelerators,
                         const struct accelerator *accelerator, struct text *reason)
{
    const char *driver = accelerator->driver;
    const char *problem = accelerators->cuda_problem.message;
    if (!string_equal(accelerator->maker, "NVIDIA")) {
        text_format(reason, "assay has no back end for %s accelerators", accelerator->maker);
    } else if (accelerator->nvml_index >= 0) {
        text_append(reason, *problem != '\0' ? problem : "NVML lists it and CUDA does not");
        if (nvml_read(accelerators->nvml, accelerator->nvml_index, GPU_MIG_ENABLED).value == 1) {
            text_append(reason, "; MIG is on, so CUDA sees only its instances: turn MIG off");
        }
    } else if (accelerator->is_on_bus && *driver == '\0') {
        text_append(reason, "no driver is bound to it");
    } else if (accelerator->is_on_bus && !string_equal(driver, "nvidia")) {
        text_format(reason, "it is bound to %s, not to the NVIDIA driver", driver);
    } else {
        const char *unlisted = accelerators->nvml_problem.message;
        text_append(reason, *unlisted != '\0'
                                ? unlisted
                                : "NVML does not list it: it is lost, or kept from this container");
        if (accelerators->cuda_count == 0 && *problem != '\0') {
            text_format(reason, "; and %s", problem);
        }
    }
}
