/* --fuse: which operators run as one kernel, and which as their plain composition.
 *
 * A plain composition gives each step that a framework would have as an operator of its own a pass
 * through memory, and rounds what it stores. So it agrees with the fused operator to rounding, and
 * not in bits. It takes the fused operator's place in a compute's tables, and models cannot tell.
 */
#pragma once

#include "device/backend.h"

struct compute;

enum fused_operator {
    FUSED_NORM,
    FUSED_ROTARY,
    FUSED_SWIGLU,
    FUSED_CROSS_ENTROPY,
    FUSED_ADAMW,
    FUSED_EMBED,
    FUSED_LAYER_NORM,
    FUSED_RELU,
    FUSED_COUNT,
};

/* NULL-terminated, as --fuse spells them. */
extern const char *const fused_operator_names[FUSED_COUNT + 1];

/* A compute's own. It is all zeros while everything is fused. */
struct fusion {
    unsigned plain; /* as fusion_parse gives it */
    struct layer_ops layer;
    struct sublayer_ops sublayer;
    struct optimizer_ops optimizer;

    /* For what passes between the steps. Larger tensors go through it in bands of rows. */
    void *scratch;
    size_t scratch_bytes;
};

/* `list` is "all" (as is NULL), "none", the operators to fuse, or "no-NAME" for each that is not to
 * be, joined by commas or plus signs. Bit i of `plain` is set if operator i is not fused. */
enum status fusion_parse(const char *list, unsigned *plain, struct error *error);

/* Call it before the compute's memory is laid out, since the scratch is part of the plan. */
enum status fusion_apply(struct compute *compute, const char *list, struct error *error);

/* The help of --fuse, on every command that has it. */
#define FUSE_HELP "all, none, the operators to fuse, or no-NAME for each to run as its plain steps"
