/* The few layouts and numbers of NVML's binary interface that assay relies on.
 *
 * They are stated here because many toolkits ship no nvml.h, and a build without CUDA should still
 * read a GPU's health. tests/probe/nvml_abi_test.c holds each to NVIDIA's header. */
#pragma once

#include <stdint.h>

enum nvml_code {
    NVML_CODE_SUCCESS = 0,
    NVML_CODE_INVALID_ARGUMENT = 2,
    NVML_CODE_NOT_SUPPORTED = 3,
    NVML_CODE_NO_PERMISSION = 4,
    NVML_CODE_INSUFFICIENT_SIZE = 7,
    NVML_CODE_DRIVER_NOT_LOADED = 9,
    NVML_CODE_FUNCTION_NOT_FOUND = 13,
    NVML_CODE_GPU_LOST = 15,
    NVML_CODE_RESET_REQUIRED = 16,
    NVML_CODE_DRIVER_MISMATCH = 18,
};

enum nvml_field_id {
    FIELD_ECC_CORRECTABLE = 3,
    FIELD_ECC_UNCORRECTABLE = 4,
    FIELD_ECC_CORRECTABLE_LIFETIME = 5,
    FIELD_ECC_UNCORRECTABLE_LIFETIME = 6,
    FIELD_POWER_CAP_NS = 74,
    FIELD_MEMORY_TEMPERATURE = 82,
    FIELD_ENERGY = 83,
    FIELD_PCIE_REPLAYS = 94,
    FIELD_REMAPPED_CORRECTABLE = 142,
    FIELD_REMAPPED_UNCORRECTABLE = 143,
    FIELD_REMAP_PENDING = 144,
    FIELD_REMAP_FAILED = 145,
    FIELD_NVLINK_RECOVERIES = 162,
    FIELD_NVLINK_CRC_ERRORS = 163,
    FIELD_NVLINK5_RECEIVE_ERRORS = 208,
    FIELD_NVLINK5_RECOVERIES = 215,
    FIELD_RECOVERY_ACTION = 230,
    FIELD_SW_THERMAL_NS = 269,
    FIELD_HW_THERMAL_NS = 270,
    FIELD_POWER_BRAKE_NS = 271,

    /* Where the last three start in the headers of CUDA 12.9 and of 13.0 before its first update.
     */
    FIELD_EARLY_SW_THERMAL_NS = 251,
};

enum nvml_value_type {
    VALUE_DOUBLE = 0,
    VALUE_UNSIGNED_INT = 1,
    VALUE_UNSIGNED_LONG = 2,
    VALUE_UNSIGNED_LONG_LONG = 3,
    VALUE_SIGNED_LONG_LONG = 4,
    VALUE_SIGNED_INT = 5,
    VALUE_UNSIGNED_SHORT = 6,
};

enum nvml_clock_event_bit {
    EVENT_SW_POWER_CAP = 0x4,
    EVENT_HW_SLOWDOWN = 0x8,
    EVENT_SW_THERMAL = 0x20,
    EVENT_HW_THERMAL = 0x40,
    EVENT_HW_POWER_BRAKE = 0x80,
};

enum {
    CLOCK_MULTIPROCESSOR = 1,
    CLOCK_MEMORY = 2,
    SENSOR_GPU = 0,
    FABRIC_NOT_SUPPORTED = 0,
    FABRIC_COMPLETED = 3,
    MOST_NVLINKS = 36,
};

/* Parts of the fabric's health. Each is 0 where the GPU does not say. */
enum {
    FABRIC_BANDWIDTH_BITS = 0x3,
    FABRIC_BANDWIDTH_DEGRADED = 0x1,
    FABRIC_ROUTE_BITS = 0x30,
    FABRIC_ROUTE_UNHEALTHY = 0x10,
    FABRIC_CONFIGURATION_BITS = 0xf00,
    FABRIC_CONFIGURATION_CORRECT = 0x100, /* each higher value is a mistake */
};

struct nvml_field {
    unsigned id;
    unsigned scope; /* for an NVLink field, the link */
    int64_t timestamp;
    int64_t latency_us;
    int type;
    int code;
    union {
        double as_double;
        unsigned as_unsigned;
        int as_int;
        uint64_t as_uint64;
        int64_t as_int64;
        unsigned short as_short;
    } value;
};

struct nvml_pci {
    char legacy_bus_id[16];
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_and_vendor_id;
    unsigned subsystem_id;
    char bus_id[32];
};

struct nvml_memory {
    uint64_t total;
    uint64_t free;
    uint64_t used;
};

struct nvml_process {
    unsigned pid;
    uint64_t used_bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
};

struct nvml_temperature {
    unsigned version;
    int sensor;
    int celsius;
};

struct nvml_fabric {
    unsigned version;
    unsigned char cluster[16];
    int code;
    unsigned clique;
    unsigned char state;
    unsigned health;
};

/* What drivers without the versioned call fill. */
struct nvml_unversioned_fabric {
    unsigned char cluster[16];
    int code;
    unsigned clique;
    unsigned char state;
};

#define NVML_VERSION_OF(type, number) ((unsigned)sizeof(type) | (unsigned)(number) << 24)
