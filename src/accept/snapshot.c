#include "accept/snapshot.h"

#include <math.h>

#include "base/clock.h"
#include "probe/host.h"
#include "probe/kernel_log.h"

/* The driver may list a worker that has just exited for a moment longer. */
#define PROCESS_GRACE_S 2.0
#define PROCESS_POLL_S 0.1

static const char *const keys[GPU_NUMBER_COUNT] = {
    [GPU_POWER_LIMIT_W] = "power_limit_w",
    [GPU_DEFAULT_POWER_LIMIT_W] = "default_power_limit_w",
    [GPU_TEMPERATURE_C] = "temperature_c",
    [GPU_MEMORY_TEMPERATURE_C] = "memory_temperature_c",
    [GPU_CLOCK_EVENTS] = "clock_events",
    [GPU_POWER_CAP_S] = "sw_power_cap_s",
    [GPU_SW_THERMAL_S] = "sw_thermal_s",
    [GPU_HW_THERMAL_S] = "hw_thermal_s",
    [GPU_POWER_BRAKE_S] = "hw_power_brake_s",
    [GPU_ECC_ENABLED] = "ecc_enabled",
    [GPU_ECC_CORRECTABLE] = "ecc_correctable",
    [GPU_ECC_UNCORRECTABLE] = "ecc_uncorrectable",
    [GPU_ECC_CORRECTABLE_LIFETIME] = "ecc_correctable_lifetime",
    [GPU_ECC_UNCORRECTABLE_LIFETIME] = "ecc_uncorrectable_lifetime",
    [GPU_REMAPPED_CORRECTABLE] = "remapped_correctable",
    [GPU_REMAPPED_UNCORRECTABLE] = "remapped_uncorrectable",
    [GPU_REMAP_PENDING] = "remap_pending",
    [GPU_REMAP_FAILED] = "remap_failed",
    [GPU_RECOVERY_ACTION] = "recovery_action",
    [GPU_PCIE_REPLAYS] = "pcie_replays",
    [GPU_NVLINKS_ACTIVE] = "nvlinks_active",
    [GPU_NVLINKS_INACTIVE] = "nvlinks_inactive",
    [GPU_NVLINK_RECOVERIES] = "nvlink_recoveries",
    [GPU_NVLINK_ERRORS] = "nvlink_errors",
    [GPU_FABRIC_READY] = "fabric_ready",
    [GPU_MIG_ENABLED] = "mig_enabled",
    [GPU_PERSISTENCE_ENABLED] = "persistence_enabled",
};

static json_object *reading_to_json(const struct nvml *nvml, struct reading reading)
{
    if (reading.code == NVML_CODE_SUCCESS) {
        return json_new_number(reading.value);
    }
    json_object *failure = json_object_new_object();
    json_set_number(failure, "code", reading.code);
    json_set_string(failure, "problem",
                    path_format("NVML answers: %s", nvml_describe_code(nvml, reading.code)).text);
    return failure;
}

static void read_processes(const struct nvml *nvml, int gpu, double give_up_s, json_object *entry)
{
    struct text description = {0};
    struct reading count = nvml_processes(nvml, gpu, &description);
    while (count.value > 0 && clock_now_s() < give_up_s) {
        clock_sleep_s(PROCESS_POLL_S);
        text_destroy(&description);
        count = nvml_processes(nvml, gpu, &description);
    }
    json_set(entry, "process_count", reading_to_json(nvml, count));
    json_set_string(entry, "processes", description.data);
    text_destroy(&description);
}

static void read_gpus(const struct job *job, const struct nvml *nvml, json_object *gpus)
{
    const struct reading lost = {NAN, NVML_CODE_GPU_LOST};
    double give_up_s = clock_now_s() + PROCESS_GRACE_S;
    for (size_t index = 0; nvml != NULL && index < job->target_count; index++) {
        const struct target *target = &job->targets[index];
        if (target->nvml_index < 0) {
            continue;
        }
        json_object *entry = json_add_object(gpus, target->subject);
        int gpu = nvml_find_gpu(nvml, target->nvml_index, target->pci_address);
        for (int number = 0; number < GPU_NUMBER_COUNT; number++) {
            if (keys[number] != NULL) {
                struct reading reading =
                    gpu >= 0 ? nvml_read(nvml, gpu, (enum gpu_number)number) : lost;
                json_set(entry, keys[number], reading_to_json(nvml, reading));
            }
        }
        if (gpu >= 0) {
            read_processes(nvml, gpu, give_up_s, entry);
        }
    }
}

static json_object *read_xids(const char *sysroot)
{
    struct text log = {0};
    struct strings lines = {0};
    struct error problem;
    bool is_readable = kernel_log_read(sysroot, &log, &problem) == STATUS_OK;
    json_object *xids = is_readable ? json_object_new_array() : json_new_string(problem.message);
    if (is_readable) {
        kernel_log_find_xids(text_string(&log), &lines);
    }
    for (size_t index = 0; index < lines.count; index++) {
        json_object_array_add(xids, json_new_string(lines.items[index]));
    }
    strings_destroy(&lines);
    text_destroy(&log);
    return xids;
}

json_object *snapshot_take(const struct job *job, const struct nvml *nvml)
{
    json_object *snapshot = json_object_new_object();
    json_set_string(snapshot, "taken", clock_timestamp().iso);
    read_gpus(job, nvml, json_add_object(snapshot, "gpus"));
    json_object *host = json_add_object(snapshot, "host");
    json_set_number(host, "ecc_correctable", host_memory_errors(job->sysroot, "ce_count"));
    json_set_number(host, "ecc_uncorrectable", host_memory_errors(job->sysroot, "ue_count"));
    json_set(snapshot, "xids", read_xids(job->sysroot));
    return snapshot;
}

json_object *snapshot_reading(json_object *snapshot, const char *subject, enum gpu_number number)
{
    return json_get(json_get(json_get(snapshot, "gpus"), subject), keys[number]);
}

const char *snapshot_sign_of_loss(json_object *snapshot, const char *subject)
{
    JSON_FOR_EACH (member, json_get(json_get(snapshot, "gpus"), subject)) {
        json_object *reading = json_member_value(member);
        if (nvml_code_means_lost(json_object_get_int(json_get(reading, "code")))) {
            return json_get_string(reading, "problem");
        }
    }
    return NULL;
}

json_object *snapshot_processes(json_object *snapshot, const char *subject,
                                const char **description)
{
    json_object *entry = json_get(json_get(snapshot, "gpus"), subject);
    *description = json_get_string(entry, "processes");
    return json_get(entry, "process_count");
}
