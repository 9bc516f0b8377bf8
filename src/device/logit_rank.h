/* Floats as integers in the same order, for C and CUDA alike. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "device/element.h"

#define LOGIT_RANK_OF_ZERO UINT32_C(0x80000000)

/* The two zeros tie. It is not for a NaN. */
HOST_AND_DEVICE static inline uint32_t logit_rank(float logit)
{
    uint32_t bits;
    memcpy(&bits, &logit, sizeof bits);
    return logit < 0 ? ~bits : bits | LOGIT_RANK_OF_ZERO;
}

HOST_AND_DEVICE static inline float logit_of_rank(uint32_t rank)
{
    uint32_t bits = rank < LOGIT_RANK_OF_ZERO ? ~rank : rank - LOGIT_RANK_OF_ZERO;
    float logit;
    memcpy(&logit, &bits, sizeof logit);
    return logit;
}
