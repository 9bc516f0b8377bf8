/* The tokens at which a model's output ends. */
#pragma once

#include "serve/engine.h"
#include "text/chat.h"

struct stop_ids {
    int32_t ids[ENGINE_MOST_STOP_IDS];
    size_t count;
};

/* Those that end a text or a turn. They come from the folder's generation_config.json, or else the
 * config, and from the encoder. The folder and the encoder may be NULL. */
enum status stop_ids_read(const char *folder, const struct decoder_config *config,
                          const struct chat_encoder *encoder, struct stop_ids *stops,
                          struct error *error);

/* Passes over an id that is there already, or that the model lacks and so could never draw. */
void stop_ids_add(struct stop_ids *stops, const struct decoder_config *config, double id);
