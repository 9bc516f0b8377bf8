/* How well games were played, with 95% intervals. Secrets are what is sampled: turns of one game,
 * and games with one secret, are not taken to be independent. */
#pragma once

#include "base/statistics.h"
#include "tasks/wordle/dialogue.h"

#define GAMES_FILE "games.jsonl"

/* Of the figures in a record, so that any two runs' can be compared. */
#define WORDLE_SUBJECT "wordle"

/* The games of a run, which are numbered from 0. Start it with the first two members. */
struct score {
    const struct words *words;
    enum secret_set set;
    struct trial_cluster *clusters; /* for each figure, one for each secret */
    size_t game_count;
    size_t cut_count;
    size_t unfinished_count;
};

/* Counts those of the episodes that are over, and appends each one's transcript as a line of JSON.
 */
void score_add(struct score *score, const struct episode *episodes, size_t count,
               struct text *transcripts);

void score_report(const struct score *score, struct record *record);
void score_destroy(struct score *score);
