/* FP8 on a processor that has none. It rounds as a GPU does, and is there to be tested against. */
#pragma once

#include "device/cpu/cpu.h"
#include "device/fp8_ops.h"

extern const struct fp8_ops cpu_fp8_ops;

/* Of operands that are stored along the depth. */
own_product cpu_multiply_fp8;
