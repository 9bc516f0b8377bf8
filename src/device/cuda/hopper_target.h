/* Whether kernels may use sm_90a's instructions. */
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of the current device. False even on such a card if the driver was told to compile the PTX. */
bool cuda_runs_sm_90a(void);

#ifdef __cplusplus
}
#endif
