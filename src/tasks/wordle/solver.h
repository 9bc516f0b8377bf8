/* The player whose games a model learns from. It notes what the feedback has shown, then guesses
 * any word that could still be the secret, each as likely as the next. It knows neither the secret
 * nor which words are secrets. */
#pragma once

#include "tasks/wordle/dialogue.h"

/* Plays a new episode to its end. */
void solver_play(const struct words *words, enum secret_set set, uint64_t seed,
                 struct episode *episode);

/* Adds each fixed phrase of its replies. */
void solver_list_phrases(struct strings *phrases);
