/* Holds src/probe/nvml_abi.h to NVIDIA's own header. */
#include "support/testing.h"

#include <stdio.h>

#ifdef HAS_NVML_HEADER

#include <nvml.h>

#include "probe/nvml.h"

#define HEALTH_BITS(part)                                                                          \
    (NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_##part << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_##part)
#define HEALTH_VALUE(part, value)                                                                  \
    (NVML_GPU_FABRIC_HEALTH_MASK_##part##_##value << NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_##part)

#define assert_same_member(ours, member, theirs, their_member)                                     \
    do {                                                                                           \
        assert_int_equal(offsetof(struct ours, member), offsetof(theirs, their_member));           \
        assert_int_equal(sizeof((struct ours){0}.member), sizeof((theirs){0}.their_member));       \
        assert_int_equal(sizeof(struct ours), sizeof(theirs));                                     \
    } while (0)

TEST(return_codes_agree)
{
    assert_int_equal(NVML_CODE_SUCCESS, NVML_SUCCESS);
    assert_int_equal(NVML_CODE_INVALID_ARGUMENT, NVML_ERROR_INVALID_ARGUMENT);
    assert_int_equal(NVML_CODE_NOT_SUPPORTED, NVML_ERROR_NOT_SUPPORTED);
    assert_int_equal(NVML_CODE_INSUFFICIENT_SIZE, NVML_ERROR_INSUFFICIENT_SIZE);
    assert_int_equal(NVML_CODE_FUNCTION_NOT_FOUND, NVML_ERROR_FUNCTION_NOT_FOUND);
    assert_int_equal(NVML_CODE_NO_PERMISSION, NVML_ERROR_NO_PERMISSION);
    assert_int_equal(NVML_CODE_DRIVER_NOT_LOADED, NVML_ERROR_DRIVER_NOT_LOADED);
    assert_int_equal(NVML_CODE_DRIVER_MISMATCH, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
    assert_int_equal(NVML_CODE_GPU_LOST, NVML_ERROR_GPU_IS_LOST);
    assert_int_equal(NVML_CODE_RESET_REQUIRED, NVML_ERROR_RESET_REQUIRED);
}

TEST(field_ids_agree)
{
    assert_int_equal(FIELD_ECC_CORRECTABLE, NVML_FI_DEV_ECC_SBE_VOL_TOTAL);
    assert_int_equal(FIELD_ECC_UNCORRECTABLE, NVML_FI_DEV_ECC_DBE_VOL_TOTAL);
    assert_int_equal(FIELD_ECC_CORRECTABLE_LIFETIME, NVML_FI_DEV_ECC_SBE_AGG_TOTAL);
    assert_int_equal(FIELD_ECC_UNCORRECTABLE_LIFETIME, NVML_FI_DEV_ECC_DBE_AGG_TOTAL);
    assert_int_equal(FIELD_POWER_CAP_NS, NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP);
    assert_int_equal(FIELD_MEMORY_TEMPERATURE, NVML_FI_DEV_MEMORY_TEMP);
    assert_int_equal(FIELD_ENERGY, NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION);
    assert_int_equal(FIELD_PCIE_REPLAYS, NVML_FI_DEV_PCIE_REPLAY_COUNTER);
    assert_int_equal(FIELD_REMAPPED_CORRECTABLE, NVML_FI_DEV_REMAPPED_COR);
    assert_int_equal(FIELD_REMAPPED_UNCORRECTABLE, NVML_FI_DEV_REMAPPED_UNC);
    assert_int_equal(FIELD_REMAP_PENDING, NVML_FI_DEV_REMAPPED_PENDING);
    assert_int_equal(FIELD_REMAP_FAILED, NVML_FI_DEV_REMAPPED_FAILURE);
    assert_int_equal(FIELD_NVLINK_RECOVERIES, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY);
    assert_int_equal(FIELD_NVLINK_CRC_ERRORS, NVML_FI_DEV_NVLINK_ERROR_DL_CRC);
    assert_int_equal(FIELD_NVLINK5_RECEIVE_ERRORS, NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS);
    assert_int_equal(FIELD_NVLINK5_RECOVERIES, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS);
    assert_int_equal(FIELD_RECOVERY_ACTION, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
    assert_int_equal(FIELD_SW_THERMAL_NS, NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN);
    assert_int_equal(FIELD_HW_THERMAL_NS, NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN);
    assert_int_equal(FIELD_POWER_BRAKE_NS, NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN);
}

TEST(value_types_agree)
{
    assert_int_equal(VALUE_DOUBLE, NVML_VALUE_TYPE_DOUBLE);
    assert_int_equal(VALUE_UNSIGNED_INT, NVML_VALUE_TYPE_UNSIGNED_INT);
    assert_int_equal(VALUE_UNSIGNED_LONG, NVML_VALUE_TYPE_UNSIGNED_LONG);
    assert_int_equal(VALUE_UNSIGNED_LONG_LONG, NVML_VALUE_TYPE_UNSIGNED_LONG_LONG);
    assert_int_equal(VALUE_SIGNED_LONG_LONG, NVML_VALUE_TYPE_SIGNED_LONG_LONG);
    assert_int_equal(VALUE_SIGNED_INT, NVML_VALUE_TYPE_SIGNED_INT);
    assert_int_equal(VALUE_UNSIGNED_SHORT, NVML_VALUE_TYPE_UNSIGNED_SHORT);
}

TEST(clock_events_and_selectors_agree)
{
    assert_int_equal(EVENT_SW_POWER_CAP, nvmlClocksEventReasonSwPowerCap);
    assert_int_equal(EVENT_HW_SLOWDOWN, nvmlClocksThrottleReasonHwSlowdown);
    assert_int_equal(EVENT_SW_THERMAL, nvmlClocksEventReasonSwThermalSlowdown);
    assert_int_equal(EVENT_HW_THERMAL, nvmlClocksThrottleReasonHwThermalSlowdown);
    assert_int_equal(EVENT_HW_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
    assert_int_equal(CLOCK_MULTIPROCESSOR, NVML_CLOCK_SM);
    assert_int_equal(CLOCK_MEMORY, NVML_CLOCK_MEM);
    assert_int_equal(SENSOR_GPU, NVML_TEMPERATURE_GPU);
    assert_int_equal(MOST_NVLINKS, NVML_NVLINK_MAX_LINKS);
}

TEST(fabric_states_agree)
{
    assert_int_equal(FABRIC_NOT_SUPPORTED, NVML_GPU_FABRIC_STATE_NOT_SUPPORTED);
    assert_int_equal(FABRIC_COMPLETED, NVML_GPU_FABRIC_STATE_COMPLETED);
    assert_int_equal(FABRIC_BANDWIDTH_BITS, HEALTH_BITS(DEGRADED_BW));
    assert_int_equal(FABRIC_BANDWIDTH_DEGRADED, HEALTH_VALUE(DEGRADED_BW, TRUE));
    assert_int_equal(FABRIC_ROUTE_BITS, HEALTH_BITS(ROUTE_UNHEALTHY));
    assert_int_equal(FABRIC_ROUTE_UNHEALTHY, HEALTH_VALUE(ROUTE_UNHEALTHY, TRUE));
    assert_int_equal(FABRIC_CONFIGURATION_BITS, HEALTH_BITS(INCORRECT_CONFIGURATION));
    assert_int_equal(FABRIC_CONFIGURATION_CORRECT, HEALTH_VALUE(INCORRECT_CONFIGURATION, NONE));
}

/* A smaller buffer would be refused, and GSP's, which goes without a size, overrun. */
TEST(buffers_hold_the_longest_answers)
{
    struct gpu_identity identity;
    assert_true(sizeof identity.name >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);
    assert_true(sizeof identity.uuid >= NVML_DEVICE_UUID_V2_BUFFER_SIZE);
    assert_true(sizeof identity.serial >= NVML_DEVICE_SERIAL_BUFFER_SIZE);
    assert_true(sizeof identity.vbios >= NVML_DEVICE_VBIOS_VERSION_BUFFER_SIZE);
    assert_true(sizeof identity.inforom >= NVML_DEVICE_INFOROM_VERSION_BUFFER_SIZE);
    assert_true(sizeof identity.gsp_firmware >= NVML_GSP_FIRMWARE_VERSION_BUF_SIZE);
}

TEST(plain_layouts_agree)
{
    assert_same_member(nvml_field, id, nvmlFieldValue_t, fieldId);
    assert_same_member(nvml_field, scope, nvmlFieldValue_t, scopeId);
    assert_same_member(nvml_field, type, nvmlFieldValue_t, valueType);
    assert_same_member(nvml_field, code, nvmlFieldValue_t, nvmlReturn);
    assert_same_member(nvml_field, value, nvmlFieldValue_t, value);
    assert_same_member(nvml_pci, domain, nvmlPciInfo_t, domain);
    assert_same_member(nvml_pci, bus, nvmlPciInfo_t, bus);
    assert_same_member(nvml_pci, device, nvmlPciInfo_t, device);
    assert_same_member(nvml_pci, device_and_vendor_id, nvmlPciInfo_t, pciDeviceId);
    assert_same_member(nvml_memory, total, nvmlMemory_t, total);
    assert_same_member(nvml_process, pid, nvmlProcessInfo_t, pid);
    assert_same_member(nvml_process, used_bytes, nvmlProcessInfo_t, usedGpuMemory);
    assert_same_member(nvml_unversioned_fabric, code, nvmlGpuFabricInfo_t, status);
    assert_same_member(nvml_unversioned_fabric, state, nvmlGpuFabricInfo_t, state);
}

TEST(versioned_layouts_agree)
{
    assert_int_equal(NVML_VERSION_OF(struct nvml_temperature, 1), nvmlTemperature_v1);
    assert_same_member(nvml_temperature, version, nvmlTemperature_v1_t, version);
    assert_same_member(nvml_temperature, sensor, nvmlTemperature_v1_t, sensorType);
    assert_same_member(nvml_temperature, celsius, nvmlTemperature_v1_t, temperature);
    assert_int_equal(NVML_VERSION_OF(struct nvml_fabric, 2), nvmlGpuFabricInfo_v2);
    assert_same_member(nvml_fabric, version, nvmlGpuFabricInfo_v2_t, version);
    assert_same_member(nvml_fabric, code, nvmlGpuFabricInfo_v2_t, status);
    assert_same_member(nvml_fabric, state, nvmlGpuFabricInfo_v2_t, state);
    assert_same_member(nvml_fabric, health, nvmlGpuFabricInfo_v2_t, healthMask);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(return_codes_agree),  cmocka_unit_test(field_ids_agree),
        cmocka_unit_test(value_types_agree),   cmocka_unit_test(clock_events_and_selectors_agree),
        cmocka_unit_test(fabric_states_agree), cmocka_unit_test(buffers_hold_the_longest_answers),
        cmocka_unit_test(plain_layouts_agree), cmocka_unit_test(versioned_layouts_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    puts("SKIPPED: probe/nvml_abi: NVIDIA's nvml.h is not in .tools/nvml, where .ci/run puts it");
    return EXIT_SKIPPED;
}

#endif
