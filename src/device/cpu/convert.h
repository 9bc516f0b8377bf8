/* Elements of any type to and from double, in portable C. */
#pragma once

#include "device/element.h"

double element_load(const void *elements, enum element_type type, size_t index);

/* Rounds to nearest, ties to even. E4M3 and the integers saturate; the rest overflow to infinity.
 */
void element_store(void *elements, enum element_type type, size_t index, double value);
