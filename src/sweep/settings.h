/* The settings of `assay sweep`. docs/sweep.md says what each means. */
#pragma once

#include <stdint.h>

#include "sweep/lengths.h"

/* What a sweep can vary besides the batch. The first changes slowest from point to point. */
enum sweep_axis {
    SWEEP_MAX_LENGTH,
    SWEEP_PRECISION,
    SWEEP_RECOMPUTE,
    SWEEP_PACKING,
    SWEEP_ACCUMULATION,
    SWEEP_FUSION,
    SWEEP_AXIS_COUNT,
};

/* As their flags are spelt. All but accumulation are flags of the training commands too. */
extern const char *const sweep_axis_names[SWEEP_AXIS_COUNT];

enum {
    SWEEP_LARGEST_BATCH = 1 << 16,
};

/* What was not given is NULL or -1. */
struct sweep_settings {
    const char *batch_list;
    const char *axis_lists[SWEEP_AXIS_COUNT];
    const char *length_band;
    int64_t steps;
    int64_t untimed_steps;
    int64_t rounds;
    bool only_plans;
    const char *memory;

    /* For ranking layouts. Only a sweep of `sft` has them, and in another they are 0. */
    int64_t gpus;
    int64_t gpus_per_node;
    const char *card;
    const char *fabric;
    double efficiency_percent;

    /* Set by resolving. */
    size_t *batches; /* none for --batches auto */
    size_t batch_count;
    struct strings axes[SWEEP_AXIS_COUNT];
    struct band_request band;
    size_t memory_bytes; /* 0 for the device's own */
};

/* `usual_batches` are for when none are given. Destroy the settings even if this fails. */
enum status sweep_settings_resolve(struct sweep_settings *settings, const char *usual_batches,
                                   struct error *error);
void sweep_settings_destroy(struct sweep_settings *settings);
