/* Fitting a run into its device's memory, before any is allocated. */
#pragma once

#include "base/memory.h"
#include "tasks/language.h"

/* For what the driver and cuBLASLt take when they first load a kernel. */
#define GPU_RESERVE_BYTES (768 * MIB)

struct fit_request {
    size_t step_tokens; /* the most that a step can have */
    size_t row_tokens;
    size_t longest;
    size_t pass_tokens; /* 0 for the most that fit */
    enum recompute recompute;
};

/* Where nothing fits, the error gives the sizes and the settings that would. */
enum status fit_plan(struct language *language, const struct fit_request *request,
                     struct language_plan *plan, struct error *error);

/* What a run may allocate on the device. */
enum status fit_budget(const struct compute *compute, size_t *budget_bytes, struct error *error);

/* Appends "weights 9.6, gradients 6.4, ...", in GiB. */
void fit_describe(const struct arena *arena, struct text *description);
