/* The shape of an encoder in BERT's layout, from its config.json or from a preset. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct encoder_config {
    size_t vocabulary_size;
    size_t width;
    size_t mlp_width;
    size_t layer_count;
    size_t head_count;
    size_t most_positions;
    float norm_epsilon;
};

/* NULL-terminated. */
extern const char *const encoder_preset_names[];

/* Whatever does not compute as transformers' BertModel does is refused by name. */
enum status encoder_config_read(const char *folder, struct encoder_config *config,
                                struct error *error);

enum status encoder_config_from_preset(const char *name, struct encoder_config *config,
                                       struct error *error);
