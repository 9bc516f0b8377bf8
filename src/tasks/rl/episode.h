/* Episodes, and the environments that they are played in.
 *
 * An episode is a chat. The environment opens it and answers each of the model's replies, until it
 * ends the chat with a reward. */
#pragma once

#include <stdint.h>

#include "base/json.h"

/* Tokens that the model saw and wrote as one sequence. An episode has one for as long as each
 * turn's prompt extends the turn before it, and starts another where a chat template rewrites
 * history, as Qwen3's does by dropping reasoning. */
struct thread {
    int32_t *ids;
    float *log_probabilities; /* of each token as it was drawn; NaN for one that was given */
    size_t length;
};

struct episode {
    uint64_t number; /* no other in the run has it */
    uint64_t task;   /* episodes with the same task start alike */
    json_object *messages;
    size_t turn_count;
    bool must_end; /* there is no room for another turn */

    /* Set by the environment. */
    bool is_over;
    double reward;
    double success; /* 1 or 0, or NaN if the environment does not say */

    /* Set by a model that plays here, and not behind a server. */
    struct thread *threads;
    size_t thread_count;
    size_t generated_count;

    size_t cut_count; /* replies that ran into the limit on tokens */
    double advantage; /* over the others with its task */
};

/* Each environment starts with this. */
struct environment {
    /* Opens each episode that has no messages. To each of the others it either adds an answer, or
     * gives a reward, as it has to with `must_end`. */
    enum status (*advance)(struct environment *environment, struct episode *const *episodes,
                           size_t count, struct error *error);
    void (*destroy)(struct environment *environment);

    /* What decides its tasks, beside the seed. A run does not resume under another. */
    const char *identity;
};

/* NULL is fine. */
void environment_destroy(struct environment *environment);

/* Episodes whose numbers, and tasks, run from `first_number` on. */
struct episode *episodes_create(uint64_t first_number, size_t count);
void episodes_destroy(struct episode *episodes, size_t count);

/* These take UTF-8. The model's reply, which may hold zero bytes, counts as a turn. */
void episode_say(struct episode *episode, const char *role, const char *content);
void episode_reply(struct episode *episode, const struct text *reply);

void episode_end(struct episode *episode, double reward, double success);

/* The seed of one turn's draws, which depends on nothing else that is being played. It has 63
 * bits, since servers take a signed number. */
uint64_t episode_seed(const struct episode *episode, uint64_t seed);

/* Takes in a turn's prompt, and then each token that is drawn. */
void episode_add_prompt(struct episode *episode, const int32_t *ids, size_t length);
void episode_add_token(struct episode *episode, int32_t id, float log_probability);

/* Its numbers, messages and reward, for the caller to add to and release. */
json_object *episode_to_json(const struct episode *episode);
