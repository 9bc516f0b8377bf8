/* What one rank sends in a training step, by the textbook's formulas.
 *
 * Among n ranks, an all-gather, a reduce-scatter or an all-to-all sends (n - 1) / n of the larger
 * of its two buffers, and an all-reduce twice that; a broadcast sends it all. So bytes over
 * nccl-tests' bus bandwidth are time.
 */
#pragma once

#include "comm/traffic.h"
#include "model/activations.h"

/* A step, as one data rank takes it. */
struct traffic_step {
    enum element_type type;
    enum recompute recompute;
    size_t pass_count;
    size_t pass_rows; /* from batch_rows */
};

/* `decoder` is a rank's part under that layout, and need have no memory. The times are left at
 * zero, and calls for weights and gradients are counted as one a block. */
struct traffic traffic_of_step(const struct decoder *decoder, const struct layout *layout,
                               const struct traffic_step *step);
