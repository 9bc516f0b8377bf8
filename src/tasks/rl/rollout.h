/* Episodes played by a model here, all at once. Each goes on as soon as its own reply has ended,
 * and finds its earlier turns in the prefix cache. */
#pragma once

#include "serve/engine.h"
#include "tasks/rl/episode.h"
#include "text/chat.h"

/* Told now and then how many episodes are over. A failure ends the playing. */
struct onlooker {
    enum status (*look)(void *context, size_t over_count, size_t count, struct error *error);
    void *context;
};

struct rollout {
    struct engine *engine; /* idle, and made with the encoder's tokenizer */
    const struct chat_encoder *encoder;
    struct environment *environment;
    struct sampling sampling; /* of a turn; its seed is the whole run's */
    size_t most_turns;
    struct onlooker onlooker;
};

/* Plays new episodes to their ends. After a failure, the engine may still hold some. */
enum status rollout_play(const struct rollout *rollout, struct episode *episodes, size_t count,
                         struct error *error);
