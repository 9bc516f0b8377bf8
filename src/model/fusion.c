#include "model/fusion.h"

#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "model/plain.h"

#define EXCEPT "no-"
#define EVERY_OPERATOR ((1U << FUSED_COUNT) - 1)

/* Several times the last cache, or a band's intermediate values would never reach memory. */
#define CPU_SCRATCH (64 * MIB)
#define GPU_SCRATCH (512 * MIB)

const char *const fused_operator_names[] = {
    "norm", "rotary", "swiglu", "cross-entropy", "adamw", "embed", "layer-norm", "relu", NULL};

static enum status parse_names(const struct strings *names, unsigned *plain, struct error *error)
{
    bool lists_exceptions = string_starts_with(names->items[0], EXCEPT);
    unsigned named = 0;
    for (size_t index = 0; index < names->count; index++) {
        const char *name = names->items[index];
        if (string_equal(name, "all") || string_equal(name, "none")) {
            return FAIL(error, STATUS_BAD_INPUT, "--fuse %s stands alone, and not in a list", name);
        }
        if (string_starts_with(name, EXCEPT) != lists_exceptions) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "--fuse lists either the operators to fuse, or " EXCEPT
                        "NAME for those not to; it cannot mix them");
        }
        name += lists_exceptions ? strlen(EXCEPT) : 0;
        int position = string_index(fused_operator_names, name);
        if (position < 0) {
            return suggest_among("fused operator", name, fused_operator_names, error);
        }
        named |= 1U << position;
    }
    *plain = lists_exceptions ? named : EVERY_OPERATOR & ~named;
    return STATUS_OK;
}

enum status fusion_parse(const char *list, unsigned *plain, struct error *error)
{
    *plain = string_equal(list, "none") ? EVERY_OPERATOR : 0;
    if (list == NULL || string_equal(list, "all") || string_equal(list, "none")) {
        return STATUS_OK;
    }
    struct strings names = {0};
    strings_split(&names, list, ",+");
    enum status status =
        names.count > 0
            ? parse_names(&names, plain, error)
            : FAIL(error, STATUS_BAD_INPUT, "--fuse names no operator; give all, none or a list");
    strings_destroy(&names);
    return status;
}

static void unfuse(struct fusion *fusion, enum fused_operator which)
{
    switch (which) {
    case FUSED_NORM:
        fusion->layer.norm_forward = plain_norm_forward;
        fusion->layer.norm_backward = plain_norm_backward;
        break;
    case FUSED_ROTARY:
        fusion->layer.rotary_forward = plain_rotary_forward;
        fusion->layer.rotary_backward = plain_rotary_backward;
        break;
    case FUSED_SWIGLU:
        fusion->layer.swiglu_forward = plain_swiglu_forward;
        fusion->layer.swiglu_backward = plain_swiglu_backward;
        break;
    case FUSED_CROSS_ENTROPY:
        fusion->layer.cross_entropy = plain_cross_entropy;
        break;
    case FUSED_ADAMW:
        fusion->optimizer.adamw = plain_adamw;
        break;
    case FUSED_EMBED:
        fusion->sublayer.embed_forward = plain_embed_forward;
        fusion->sublayer.embed_backward = plain_embed_backward;
        break;
    case FUSED_LAYER_NORM:
        fusion->sublayer.layer_norm_forward = plain_layer_norm_forward;
        fusion->sublayer.layer_norm_backward = plain_layer_norm_backward;
        break;
    case FUSED_RELU:
        fusion->sublayer.relu_forward = plain_relu_forward;
        fusion->sublayer.relu_backward = plain_relu_backward;
        break;
    case FUSED_COUNT:
        break;
    }
}

enum status fusion_apply(struct compute *compute, const char *list, struct error *error)
{
    const struct backend *backend = compute->device->backend;
    struct fusion *fusion = &compute->fusion;
    unsigned plain = 0;
    TRY(fusion_parse(list, &plain, error));
    *fusion = (struct fusion){.plain = plain};
    compute->layer = backend->layer;
    compute->sublayer = backend->sublayer;
    compute->optimizer = backend->optimizer;
    if (plain == 0) {
        return STATUS_OK;
    }
    if (backend->elementary == NULL || backend->sublayer == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the %s back end has only fused operators; give --fuse all", backend->name);
    }
    fusion->layer = *backend->layer;
    fusion->sublayer = *backend->sublayer;
    fusion->optimizer = *backend->optimizer;
    fusion->scratch_bytes = compute_is_cpu(compute) ? CPU_SCRATCH : GPU_SCRATCH;
    for (enum fused_operator which = 0; which < FUSED_COUNT; which++) {
        if ((plain & 1U << which) != 0) {
            unfuse(fusion, which);
        }
    }
    compute->layer = &fusion->layer;
    compute->sublayer = &fusion->sublayer;
    compute->optimizer = &fusion->optimizer;
    return STATUS_OK;
}
