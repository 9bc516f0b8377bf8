#include "device/cpu/kernels/row.h"

vector row_load_end(const void *elements, enum element_type type, size_t column, size_t width)
{
    if (type == ELEMENT_FP32) {
        vector value = {0};
        memcpy(&value, (const float *)elements + column, (width - column) * sizeof(float));
        return value;
    }
    vector_halves halves = {0};
    memcpy(&halves, (const uint16_t *)elements + column, (width - column) * sizeof(uint16_t));
    return widen_halves(halves, type);
}

void row_store_end(void *elements, enum element_type type, size_t column, size_t width,
                   vector value)
{
    if (type == ELEMENT_FP32) {
        memcpy((float *)elements + column, &value, (width - column) * sizeof(float));
        return;
    }
    vector_halves halves = narrow_to_halves(value, type);
    memcpy((uint16_t *)elements + column, &halves, (width - column) * sizeof(uint16_t));
}
