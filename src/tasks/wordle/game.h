/* Wordle's rules as TextArena has them, and the rewards of verifiers' classic rubric. */
#pragma once

#include "tasks/wordle/words.h"

enum {
    MOST_GUESSES = 6,
    MOST_TURNS = 2 * MOST_GUESSES, /* each guess may follow one invalid move */
};

/* G for a letter in its place, Y for one that belongs elsewhere, and X for the rest. */
struct feedback {
    char marks[WORD_LENGTH + 1];
};

/* An invalid move is of the first kind that applies. */
enum move {
    MOVE_LEGAL,
    MOVE_NO_BRACKETS,
    MOVE_WRONG_LENGTH,
    MOVE_REPEATED,
    MOVE_UNKNOWN_WORD,
    MOVE_COUNT,
};

/* Start it with the first two members. */
struct game {
    const struct words *words;
    struct word secret;

    struct word guesses[MOST_GUESSES]; /* the legal ones */
    struct feedback feedback[MOST_GUESSES];
    size_t guess_count;
    enum move last_move;
    bool is_won;
    bool is_over;

    size_t turn_count;
    size_t formatted_count;
    size_t informed_count;   /* legal guesses that came after some feedback */
    size_t consistent_count; /* of those, the ones that could have been the secret */
};

struct feedback feedback_of(const struct word *guess, const struct word *secret);

/* Whether, if `word` were the secret, this guess would have had this feedback. */
bool feedback_allows(const struct feedback *feedback, const struct word *guess,
                     const struct word *word);

/* Plays the model's reply, in a game that is not over. */
void game_play(struct game *game, const char *reply);

double game_reward(const struct game *game);
