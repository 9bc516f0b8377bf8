/* Wordle as a chat: all that the game says, and the environment that says it. */
#pragma once

#include "tasks/rl/episode.h"
#include "tasks/wordle/game.h"

/* The words stay the caller's. */
struct environment *wordle_environment_create(const struct words *words, enum secret_set set);

/* The game that an episode's messages have played so far. */
struct game dialogue_replay(const struct words *words, enum secret_set set,
                            const struct episode *episode);

/* What the environment does for one episode. It returns that game. */
struct game dialogue_answer(const struct words *words, enum secret_set set,
                            struct episode *episode);

/* Adds each fixed phrase that the game can say. */
void dialogue_list_phrases(struct strings *phrases);
