/* Elements of any type to and from double, in portable C. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "device/element.h"

/* bf16 is the upper half of a float, and common enough to deserve the short cut. */
static inline float bf16_at(const void *elements, size_t index)
{
    uint32_t bits = (uint32_t)((const uint16_t *)elements)[index] << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double element_load(const void *elements, enum element_type type, size_t index);

/* Rounds to nearest, ties to even. E4M3 and the integers saturate; the rest overflow to infinity.
 */
void element_store(void *elements, enum element_type type, size_t index, double value);
