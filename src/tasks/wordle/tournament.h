/* A run of games, by any player, from the first to the record. */
#pragma once

#include "base/progress.h"
#include "tasks/rl/rollout.h"
#include "tasks/wordle/score.h"

struct tournament {
    const struct words *words;
    enum secret_set set;
    uint64_t game_count;
    struct progress *progress;

    /* Plays new episodes to their ends. */
    enum status (*play)(void *player, struct episode *episodes, size_t count,
                        struct onlooker onlooker, struct error *error);
    void *player;
};

/* Writes the transcripts to GAMES_FILE in the folder, and the score to the record. If the player
 * fails or a signal comes, the games that had ended stay in a file whose name ends in .partial. */
enum status tournament_run(const struct tournament *tournament, const char *folder,
                           struct record *record, struct error *error);
