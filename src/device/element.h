/* The types of number that device buffers hold. */
#pragma once

#include <stddef.h>

/* Marks an inline function that kernels call too. */
#ifdef __CUDACC__
#define HOST_AND_DEVICE __host__ __device__
#else
#define HOST_AND_DEVICE
#endif

enum element_type {
    ELEMENT_FP64,
    ELEMENT_FP32,
    ELEMENT_FP16,
    ELEMENT_BF16,
    ELEMENT_FP8_E4M3,
    ELEMENT_INT8,
    ELEMENT_INT32,
    ELEMENT_FP8_E5M2, /* only in the FP8 family and its products */
};

static inline size_t element_size(enum element_type type)
{
    switch (type) {
    case ELEMENT_FP64:
        return 8;
    case ELEMENT_FP32:
    case ELEMENT_INT32:
        return 4;
    case ELEMENT_FP16:
    case ELEMENT_BF16:
        return 2;
    default:
        return 1;
    }
}
