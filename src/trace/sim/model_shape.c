#include "trace/sim/model_shape.h"

#include <math.h>

#include "base/json_quoted.h"
#include "base/memory.h"

#define FIELD(name) offsetof(struct model_shape, name)

/* A later row for a field wins, if the file has it. */
static const struct dimension {
    const char *key;
    size_t offset;
    bool is_required;
} dimensions[] = {
    {"num_hidden_layers", FIELD(layer_count), true},
    {"hidden_size", FIELD(width), true},
    {"intermediate_size", FIELD(mlp_width), true},
    {"num_attention_heads", FIELD(query_heads), true},
    {"vocab_size", FIELD(vocabulary_size), true},
    {"num_key_value_heads", FIELD(key_heads), false},
    {"head_dim", FIELD(head_size), false},
    {"num_experts", FIELD(expert_count), false},
    {"num_experts_per_tok", FIELD(experts_per_token), false},
    {"num_local_experts", FIELD(expert_count), false},
    {"moe_intermediate_size", FIELD(mlp_width), false},
};

enum {
    DISTINCT_DIMENSIONS = 9, /* the rows before the other spellings */
};

static double dimension_of(const struct model_shape *shape, size_t index)
{
    return *(const double *)((const char *)shape + dimensions[index].offset);
}

enum status model_shape_parse(const char *name, json_object *config, struct model_shape *shape,
                              struct error *error)
{
    json_object *text_config = json_get(config, "text_config");
    config = text_config != NULL ? text_config : config;
    *shape = (struct model_shape){
        .expert_count = 1,
        .experts_per_token = 1,
        .most_positions = json_quoted_number(json_get(config, "max_position_embeddings")),
        .ties_embeddings = json_object_get_boolean(json_get(config, "tie_word_embeddings")),
    };
    for (size_t index = 0; index < COUNT_OF(dimensions); index++) {
        const struct dimension *dimension = &dimensions[index];
        if (json_get(config, dimension->key) == NULL && !dimension->is_required) {
            continue;
        }
        double value = json_quoted_number(json_get(config, dimension->key));
        if (!(value >= 1 && value <= INT32_MAX)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s: %s is missing, or is not a count above 0; give a decoder's "
                        "config.json, as transformers writes it",
                        name, dimension->key);
        }
        *(double *)((char *)shape + dimension->offset) = value;
    }
    shape->key_heads = shape->key_heads > 0 ? shape->key_heads : shape->query_heads;
    shape->head_size = shape->head_size > 0 ? shape->head_size : shape->width / shape->query_heads;
    shape->experts_per_token = fmin(shape->experts_per_token, shape->expert_count);
    return STATUS_OK;
}

json_object *model_shape_to_json(const struct model_shape *shape)
{
    json_object *config = json_object_new_object();
    for (size_t index = 0; index < DISTINCT_DIMENSIONS; index++) {
        json_set_number(config, dimensions[index].key, dimension_of(shape, index));
    }
    return config;
}

bool model_shapes_cost_the_same(const struct model_shape *one, const struct model_shape *other)
{
    for (size_t index = 0; index < DISTINCT_DIMENSIONS; index++) {
        if (dimension_of(one, index) != dimension_of(other, index)) {
            return false;
        }
    }
    return true;
}

double model_shape_experts_used(const struct model_shape *shape, size_t token_count)
{
    if (shape->expert_count == shape->experts_per_token) {
        return shape->expert_count;
    }
    double passed_over = 1 - shape->experts_per_token / shape->expert_count;
    return shape->expert_count * (1 - pow(passed_over, (double)token_count));
}
