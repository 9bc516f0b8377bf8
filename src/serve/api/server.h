/* OpenAI's API over an engine. docs/serving.md is its manual. */
#pragma once

#include "serve/engine.h"
#include "text/chat.h"

/* Its strings stay the caller's, like all that the model points to. */
struct server_settings {
    const char *host;
    uint16_t port;
    const char *api_key; /* NULL for none */
    size_t most_body_bytes;
    size_t most_queued; /* sequences, beyond those that may run at once */
    size_t most_connections;
    double silence_s;
    double drain_s;
};

struct served_model {
    const char *name;
    struct engine *engine;
    struct engine_settings limits;
    size_t vocabulary_size;
    const struct chat_encoder *encoder; /* NULL without a tokenizer */
    const int32_t *stop_ids;
    size_t stop_id_count;
};

struct server;

/* Takes the port, so that a busy one is known before a model is loaded. Destroy it even if this
 * fails; NULL is fine there. */
enum status server_create(const struct server_settings *settings, struct server **created,
                          struct error *error);
void server_destroy(struct server *server);

/* Steps the engine on this thread and answers on another, until a signal or the engine's failure
 * has drained it. Having had to cut a request off is a failure too. */
enum status server_run(struct server *server, const struct served_model *model,
                       struct error *error);
