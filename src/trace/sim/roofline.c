#include "trace/sim/roofline.h"

#include <math.h>

#include "base/memory.h"
#include "result/spec.h"

#define USABLE_MEMORY_SHARE 0.9

/* From NVIDIA's data sheets. The specs lack these, since `assay accept` asks the device. */
static const struct card_memory {
    const char *name;
    double gbytes_per_s;
    double size_gib;
    double pcie_gbytes_per_s;
} memories[] = {
    {"a100-pcie", 1935, 80, 32}, {"a100-sxm-40gb", 1555, 40, 32}, {"a100-sxm", 2039, 80, 32},
    {"b200", 8000, 180, 64},     {"h100-pcie", 2000, 80, 64},     {"h100-sxm", 3350, 80, 64},
    {"h20", 4000, 96, 64},       {"h200", 4800, 140, 64},         {"h800-pcie", 2000, 80, 64},
    {"h800", 3350, 80, 64},      {"l40s", 864, 45, 32},
};

/* The card's own, or else that of the spec that it extends; NaN if none has it. */
static double find_peak(const struct spec *spec, const char *card, const char *name)
{
    while (card != NULL) {
        const struct layer *layer = spec_find_layer(spec, card);
        for (size_t index = 0; index < layer->peak_count; index++) {
            if (string_equal(layer->peaks[index].name, name)) {
                return layer->peaks[index].value;
            }
        }
        card = layer->extends;
    }
    return NAN;
}

static enum status refuse_card(const char *name, struct error *error)
{
    struct text names = {0};
    for (size_t index = 0; index < COUNT_OF(memories); index++) {
        text_separate(&names, ", ");
        text_append(&names, memories[index].name);
    }
    error_format(error, "--gpu %s is not known; use one of %s", name, text_string(&names));
    text_destroy(&names);
    return STATUS_BAD_INPUT;
}

enum status card_find(const char *name, struct card *card, struct error *error)
{
    const struct card_memory *memory = memories;
    while (memory < memories + COUNT_OF(memories) && !string_equal(memory->name, name)) {
        memory++;
    }
    if (memory == memories + COUNT_OF(memories)) {
        return refuse_card(name, error);
    }
    struct spec *spec = NULL;
    TRY(spec_load(NULL, &spec, error));
    *card = (struct card){
        .name = name,
        .flops = 1e12 * find_peak(spec, name, "gemm.bf16"),
        .memory_bytes_per_s = 1e9 * memory->gbytes_per_s,
        .memory_bytes = memory->size_gib * GIB,
        .link_bytes_per_s =
            1e9 * fmax(find_peak(spec, name, "link.peer"), memory->pcie_gbytes_per_s),
    };
    spec_destroy(spec);
    return STATUS_OK;
}

/* Of one layer, with so many of its experts. */
static double layer_weights(const struct model_shape *shape, double expert_count)
{
    double attention_width = 2 * (shape->query_heads + shape->key_heads) * shape->head_size;
    return shape->width * (attention_width + 3 * shape->mlp_width * expert_count);
}

/* Of one token in one layer, on all ranks. With fewer key heads than ranks, each keeps a copy. */
static double cache_bytes(const struct roofline *roofline)
{
    double heads = fmax(roofline->shape.key_heads, (double)roofline->tensor_ranks);
    return 2 * heads * roofline->shape.head_size * WEIGHT_BYTES;
}

double roofline_cache_tokens(const struct roofline *roofline)
{
    const struct model_shape *shape = &roofline->shape;
    double weights = shape->layer_count * layer_weights(shape, shape->expert_count) +
                     (shape->ties_embeddings ? 1 : 2) * shape->vocabulary_size * shape->width;
    double usable_bytes =
        USABLE_MEMORY_SHARE * roofline->card.memory_bytes * (double)roofline->tensor_ranks;
    return (usable_bytes - weights * WEIGHT_BYTES) / (shape->layer_count * cache_bytes(roofline));
}

/* Of work that the ranks share evenly. */
static double slower_s(const struct roofline *roofline, double flops, double bytes)
{
    double arithmetic_s = flops / (ROOFLINE_ARITHMETIC_SHARE * roofline->card.flops);
    double memory_s = bytes / (ROOFLINE_MEMORY_SHARE * roofline->card.memory_bytes_per_s);
    return fmax(arithmetic_s, memory_s) / (double)roofline->tensor_ranks;
}

static double attention_s(const struct roofline *roofline, double pair_count, double key_count)
{
    double pair_flops = 4 * roofline->shape.query_heads * roofline->shape.head_size;
    return slower_s(roofline, pair_count * pair_flops, key_count * cache_bytes(roofline));
}

struct price roofline_price(const void *source, const struct step_work *work)
{
    const struct roofline *roofline = source;
    const struct model_shape *shape = &roofline->shape;
    double experts_used = model_shape_experts_used(shape, work->token_count);
    double decode_keys = (double)(work->decode_context + work->decode_count);
    double layer_s = slower_s(
        roofline, 2 * (double)work->token_count * layer_weights(shape, shape->experts_per_token),
        WEIGHT_BYTES * layer_weights(shape, experts_used));
    layer_s += attention_s(roofline, decode_keys, decode_keys);
    for (size_t index = 0; index < work->chunk_count; index++) {
        double tokens = (double)work->chunks[index].token_count;
        double context = (double)work->chunks[index].context;
        layer_s += attention_s(roofline, tokens * (context + (tokens + 1) / 2), context + tokens);
    }
    double head_weights = shape->vocabulary_size * shape->width;
    double sequences = (double)(work->chunk_count + work->decode_count);
    double head_s = slower_s(roofline, 2 * sequences * head_weights, WEIGHT_BYTES * head_weights);
    return (struct price){shape->layer_count * layer_s + head_s, false};
}
