/* The dimensions of a decoder, which is all that a simulation needs of it. So any family will do
 * whose config.json uses the usual names, and not only those that model/config.h can run. */
#pragma once

#include "base/json.h"

#define WEIGHT_BYTES 2.0 /* of a weight, an activation, a key or a value */

/* They are doubles since they only go into formulas. */
struct model_shape {
    double layer_count;
    double width;
    double mlp_width; /* of one expert, if it has them */
    double query_heads;
    double key_heads;
    double head_size;
    double vocabulary_size;
    double expert_count; /* 1 for a dense model, like the next */
    double experts_per_token;
    double most_positions; /* NaN if the file does not say */
    bool ties_embeddings;
};

/* `name` is for errors. */
enum status model_shape_parse(const char *name, json_object *config, struct model_shape *shape,
                              struct error *error);

/* Its dimensions as a config.json has them. The caller releases it. */
json_object *model_shape_to_json(const struct model_shape *shape);

bool model_shapes_cost_the_same(const struct model_shape *one, const struct model_shape *other);

/* How many of a layer's experts these tokens use, if each chooses at random. */
double model_shape_experts_used(const struct model_shape *shape, size_t token_count);
