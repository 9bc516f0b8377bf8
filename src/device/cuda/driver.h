/* What to do about CUDA's errors that come from the driver's installation, not from a GPU. */
#pragma once

#include <cuda_runtime_api.h>

#include "base/text.h"

/* Appends the cause and the remedy, or nothing if the error is of another kind. */
void cuda_driver_advise(cudaError_t outcome, struct text *advice);
