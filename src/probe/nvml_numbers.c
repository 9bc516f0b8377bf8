/* How each `enum gpu_number` is asked of NVML, across the versions of its driver. */
#include <math.h>

#include "base/library.h"
#include "base/memory.h"
#include "probe/nvml_state.h"

const struct clock_event clock_events[CLOCK_EVENT_COUNT] = {
    {"sw_power_cap", EVENT_SW_POWER_CAP, GPU_POWER_CAP_S},
    {"sw_thermal", EVENT_SW_THERMAL, GPU_SW_THERMAL_S},
    {"hw_slowdown", EVENT_HW_SLOWDOWN, -1},
    {"hw_thermal", EVENT_HW_THERMAL, GPU_HW_THERMAL_S},
    {"hw_power_brake", EVENT_HW_POWER_BRAKE, GPU_POWER_BRAKE_S},
};

/* How one number is asked for. */
struct query {
    struct reading (*read)(const struct nvml *nvml, handle gpu, const struct query *query);
    const char *symbol;
    unsigned argument;    /* a selector, a field, or the link state to count */
    unsigned alternative; /* the field that newer NVLinks answer to */
    double divisor;       /* to our unit; 0 for none */
};

static struct reading absent(void)
{
    return answer(NVML_CODE_FUNCTION_NOT_FOUND, 0);
}

static struct reading read_plain(const struct nvml *nvml, handle gpu, const struct query *query)
{
    int (*function)(handle, unsigned *) = NULL;
    unsigned value = 0;
    if (!library_find(nvml->library, query->symbol, &function)) {
        return absent();
    }
    int code = function(gpu, &value);
    return answer(code, value);
}

static struct reading read_selected(const struct nvml *nvml, handle gpu, const struct query *query)
{
    int (*function)(handle, unsigned, unsigned *) = NULL;
    unsigned value = 0;
    if (!library_find(nvml->library, query->symbol, &function)) {
        return absent();
    }
    int code = function(gpu, query->argument, &value);
    return answer(code, value);
}

/* A mode comes with the one that is pending until the next reset; the current one counts. */
static struct reading read_mode(const struct nvml *nvml, handle gpu, const struct query *query)
{
    int (*function)(handle, unsigned *, unsigned *) = NULL;
    unsigned current = 0;
    unsigned pending = 0;
    if (!library_find(nvml->library, query->symbol, &function)) {
        return absent();
    }
    int code = function(gpu, &current, &pending);
    return answer(code, current);
}

static struct reading read_events(const struct nvml *nvml, handle gpu, const struct query *query)
{
    int (*function)(handle, uint64_t *) = NULL;
    uint64_t bits = 0;
    if (!library_find(nvml->library, query->symbol, &function) &&
        !library_find(nvml->library, "nvmlDeviceGetCurrentClocksThrottleReasons", &function)) {
        return absent();
    }
    int code = function(gpu, &bits);
    return answer(code, (double)bits);
}

static struct reading read_temperature(const struct nvml *nvml, handle gpu,
                                       const struct query *query)
{
    if (nvml->call.temperature == NULL) {
        return read_selected(nvml, gpu, query);
    }
    struct nvml_temperature temperature = {NVML_VERSION_OF(temperature, 1), SENSOR_GPU, 0};
    int code = nvml->call.temperature(gpu, &temperature);
    return answer(code, temperature.celsius);
}

static double field_value(const struct nvml_field *field)
{
    switch (field->type) {
    case VALUE_DOUBLE:
        return field->value.as_double;
    case VALUE_UNSIGNED_INT:
        return field->value.as_unsigned;
    case VALUE_SIGNED_INT:
        return field->value.as_int;
    case VALUE_SIGNED_LONG_LONG:
        return (double)field->value.as_int64;
    case VALUE_UNSIGNED_SHORT:
        return field->value.as_short;
    default:
        return (double)field->value.as_uint64;
    }
}

/* The call can succeed while the field fails: each has a code of its own. */
static struct reading ask_field(const struct nvml *nvml, handle gpu, unsigned id, unsigned scope)
{
    struct nvml_field field = {.id = id, .scope = scope};
    int code = nvml->call.fields(gpu, 1, &field);
    return answer(code != NVML_CODE_SUCCESS ? code : field.code, field_value(&field));
}

static struct reading read_field(const struct nvml *nvml, handle gpu, const struct query *query)
{
    return ask_field(nvml, gpu, query->argument, 0);
}

/* Drivers 575 to 580.65 have these counters elsewhere, and power smoothing's settings here. */
static struct reading read_slowdown(const struct nvml *nvml, handle gpu, const struct query *query)
{
    unsigned shift =
        nvml->has_early_field_ids ? FIELD_SW_THERMAL_NS - FIELD_EARLY_SW_THERMAL_NS : 0;
    return ask_field(nvml, gpu, query->argument - shift, 0);
}

static struct reading read_memory(const struct nvml *nvml, handle gpu, const struct query *query)
{
    (void)query;
    struct nvml_memory memory = {0};
    int code = nvml->call.memory(gpu, &memory);
    return answer(code, (double)memory.total);
}

static struct reading link_has_state(const struct nvml *nvml, handle gpu, const struct query *query,
                                     unsigned link)
{
    unsigned is_active = 0;
    int code = nvml->call.link_state(gpu, link, &is_active);
    return answer(code, (is_active == 1) == (query->argument == 1));
}

static struct reading link_counter(const struct nvml *nvml, handle gpu, const struct query *query,
                                   unsigned link)
{
    struct reading reading = ask_field(nvml, gpu, query->argument, link);
    if (reading.code == NVML_CODE_SUCCESS) {
        return reading;
    }
    struct reading newer = ask_field(nvml, gpu, query->alternative, link);
    return nvml_code_means_unsupported(newer.code) ? reading : newer;
}

static bool is_link_active(const struct nvml *nvml, handle gpu, unsigned link)
{
    unsigned is_active = 0;
    return nvml->call.link_state(gpu, link, &is_active) == NVML_CODE_SUCCESS && is_active == 1;
}

/* Links that a card does not have answer with an error. If all do, the first one's stands. A sum
 * that lacks an active link's count would hide its errors, and is no reading. */
static struct reading read_links(const struct nvml *nvml, handle gpu, const struct query *query)
{
    struct reading total = {NAN, NVML_CODE_NOT_SUPPORTED};
    for (unsigned link = 0; link < MOST_NVLINKS; link++) {
        struct reading part = query->alternative != 0 ? link_counter(nvml, gpu, query, link)
                                                      : link_has_state(nvml, gpu, query, link);
        bool has_failed = part.code != NVML_CODE_SUCCESS && !nvml_code_means_unsupported(part.code);
        if (nvml_code_means_lost(part.code) || (has_failed && is_link_active(nvml, gpu, link))) {
            return part;
        }
        if (part.code == NVML_CODE_SUCCESS) {
            total = answer(part.code, part.value + fmax(total.value, 0));
        } else if (link == 0 && part.code != NVML_CODE_INVALID_ARGUMENT) {
            total = part;
        }
    }
    return total;
}

static int ask_fabric(const struct nvml *nvml, handle gpu, struct nvml_fabric *fabric)
{
    if (nvml->call.fabric != NULL) {
        return nvml->call.fabric(gpu, fabric);
    }
    if (nvml->call.unversioned_fabric == NULL) {
        return NVML_CODE_FUNCTION_NOT_FOUND;
    }
    struct nvml_unversioned_fabric unversioned = {0};
    int code = nvml->call.unversioned_fabric(gpu, &unversioned);
    fabric->code = unversioned.code;
    fabric->state = unversioned.state;
    return code;
}

static bool is_fabric_healthy(unsigned health)
{
    return (health & FABRIC_BANDWIDTH_BITS) != FABRIC_BANDWIDTH_DEGRADED &&
           (health & FABRIC_ROUTE_BITS) != FABRIC_ROUTE_UNHEALTHY &&
           (health & FABRIC_CONFIGURATION_BITS) <= FABRIC_CONFIGURATION_CORRECT;
}

/* "Completed" says only that the attempt is over; its own code says whether it worked. */
static struct reading read_fabric(const struct nvml *nvml, handle gpu, const struct query *query)
{
    (void)query;
    struct nvml_fabric fabric = {.version = NVML_VERSION_OF(fabric, 2)};
    int code = ask_fabric(nvml, gpu, &fabric);
    if (code == NVML_CODE_SUCCESS && fabric.state == FABRIC_NOT_SUPPORTED) {
        code = NVML_CODE_NOT_SUPPORTED;
    }
    bool has_joined = fabric.state == FABRIC_COMPLETED && fabric.code == NVML_CODE_SUCCESS;
    return answer(code, has_joined && is_fabric_healthy(fabric.health));
}

static const struct query queries[GPU_NUMBER_COUNT] = {
    [GPU_POWER_W] = {read_plain, "nvmlDeviceGetPowerUsage", .divisor = 1e3},
    [GPU_ENERGY_J] = {read_field, .argument = FIELD_ENERGY, .divisor = 1e3},
    [GPU_POWER_LIMIT_W] = {read_plain, "nvmlDeviceGetEnforcedPowerLimit", .divisor = 1e3},
    [GPU_DEFAULT_POWER_LIMIT_W] = {read_plain, "nvmlDeviceGetPowerManagementDefaultLimit",
                                   .divisor = 1e3},
    [GPU_TEMPERATURE_C] = {read_temperature, "nvmlDeviceGetTemperature", .argument = SENSOR_GPU},
    [GPU_MEMORY_TEMPERATURE_C] = {read_field, .argument = FIELD_MEMORY_TEMPERATURE},
    [GPU_CLOCK_MHZ] = {read_selected, "nvmlDeviceGetClockInfo", .argument = CLOCK_MULTIPROCESSOR},
    [GPU_MEMORY_CLOCK_MHZ] = {read_selected, "nvmlDeviceGetClockInfo", .argument = CLOCK_MEMORY},
    [GPU_MEMORY_MIB] = {read_memory, .divisor = MIB},
    [GPU_CLOCK_EVENTS] = {read_events, .symbol = "nvmlDeviceGetCurrentClocksEventReasons"},
    [GPU_POWER_CAP_S] = {read_field, .argument = FIELD_POWER_CAP_NS, .divisor = 1e9},
    [GPU_SW_THERMAL_S] = {read_slowdown, .argument = FIELD_SW_THERMAL_NS, .divisor = 1e9},
    [GPU_HW_THERMAL_S] = {read_slowdown, .argument = FIELD_HW_THERMAL_NS, .divisor = 1e9},
    [GPU_POWER_BRAKE_S] = {read_slowdown, .argument = FIELD_POWER_BRAKE_NS, .divisor = 1e9},
    [GPU_ECC_ENABLED] = {read_mode, .symbol = "nvmlDeviceGetEccMode"},
    [GPU_ECC_CORRECTABLE] = {read_field, .argument = FIELD_ECC_CORRECTABLE},
    [GPU_ECC_UNCORRECTABLE] = {read_field, .argument = FIELD_ECC_UNCORRECTABLE},
    [GPU_ECC_CORRECTABLE_LIFETIME] = {read_field, .argument = FIELD_ECC_CORRECTABLE_LIFETIME},
    [GPU_ECC_UNCORRECTABLE_LIFETIME] = {read_field, .argument = FIELD_ECC_UNCORRECTABLE_LIFETIME},
    [GPU_REMAPPED_CORRECTABLE] = {read_field, .argument = FIELD_REMAPPED_CORRECTABLE},
    [GPU_REMAPPED_UNCORRECTABLE] = {read_field, .argument = FIELD_REMAPPED_UNCORRECTABLE},
    [GPU_REMAP_PENDING] = {read_field, .argument = FIELD_REMAP_PENDING},
    [GPU_REMAP_FAILED] = {read_field, .argument = FIELD_REMAP_FAILED},
    [GPU_RECOVERY_ACTION] = {read_field, .argument = FIELD_RECOVERY_ACTION},
    [GPU_PCIE_GENERATION] = {read_plain, .symbol = "nvmlDeviceGetCurrPcieLinkGeneration"},
    [GPU_PCIE_WIDTH] = {read_plain, .symbol = "nvmlDeviceGetCurrPcieLinkWidth"},
    [GPU_PCIE_BEST_GENERATION] = {read_plain, .symbol = "nvmlDeviceGetMaxPcieLinkGeneration"},
    [GPU_PCIE_BEST_WIDTH] = {read_plain, .symbol = "nvmlDeviceGetMaxPcieLinkWidth"},
    [GPU_PCIE_REPLAYS] = {read_field, .argument = FIELD_PCIE_REPLAYS},
    [GPU_NVLINKS_ACTIVE] = {read_links, .argument = 1},
    [GPU_NVLINKS_INACTIVE] = {read_links, .argument = 0},
    [GPU_NVLINK_RECOVERIES] = {read_links, .argument = FIELD_NVLINK_RECOVERIES,
                               .alternative = FIELD_NVLINK5_RECOVERIES},
    [GPU_NVLINK_ERRORS] = {read_links, .argument = FIELD_NVLINK_CRC_ERRORS,
                           .alternative = FIELD_NVLINK5_RECEIVE_ERRORS},
    [GPU_FABRIC_READY] = {.read = read_fabric},
    [GPU_MIG_ENABLED] = {read_mode, .symbol = "nvmlDeviceGetMigMode"},
    [GPU_PERSISTENCE_ENABLED] = {read_plain, .symbol = "nvmlDeviceGetPersistenceMode"},
    [GPU_VIRTUALIZATION] = {read_plain, .symbol = "nvmlDeviceGetVirtualizationMode"},
};

/* The handle is asked for each time, since that is where a GPU that has since been lost shows. */
struct reading nvml_read(const struct nvml *nvml, int gpu, enum gpu_number number)
{
    const struct query *query = &queries[number];
    handle device = NULL;
    int code = nvml->call.handle_by_index((unsigned)gpu, &device);
    if (code != NVML_CODE_SUCCESS) {
        return answer(code, 0);
    }
    struct reading reading = query->read(nvml, device, query);
    if (query->divisor != 0) {
        reading.value /= query->divisor;
    }
    return reading;
}
