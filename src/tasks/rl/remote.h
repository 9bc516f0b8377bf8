/* Episodes played by a model behind an OpenAI-compatible server. */
#pragma once

#include "tasks/rl/rollout.h"

struct remote {
    const char *url;     /* with or without the final /v1 */
    const char *model;   /* the server's name for it */
    const char *api_key; /* may be NULL */
    size_t connection_count;
    double timeout_s; /* of each try of a request */
    struct environment *environment;
    struct sampling sampling; /* only its temperature, top-p, seed and limit on tokens are sent */
    size_t most_turns;
    struct onlooker onlooker;
};

/* Refuses what is no address, and one with a password, which would end up in the result. */
enum status remote_check_url(const char *url, struct error *error);

/* Appends the name of the server's model, if it has just one. */
enum status remote_find_model(const struct remote *remote, struct text *name, struct error *error);

/* Plays new episodes to their ends. A request that fails for a passing cause is tried again. */
enum status remote_play(const struct remote *remote, struct episode *episodes, size_t count,
                        struct error *error);
