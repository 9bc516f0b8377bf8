#include "accept/fabric/tournament.h"

#include <math.h>
#include <stdlib.h>

#include "base/append.h"
#include "base/counts.h"
#include "base/memory.h"
#include "base/statistics.h"
#include "comm/rounds.h"

#define PAIR_TABLE_FILE "pairs.csv"

static void append_row(const struct tournament *tournament, const struct match *match,
                       const char *detail, struct text *rows)
{
    struct pair_sample sample = tournament->kind;
    sample.first = tournament->fabric->crew->hosts[match->hosts[0]].name;
    sample.second = tournament->fabric->crew->hosts[match->hosts[1]].name;
    sample.attempt = match->attempt;
    sample.value = match->value;
    sample.outcome = match->outcome;
    sample.detail = detail;
    pair_table_append_row(rows, &sample);
}

/* Destroys the rows. */
static void extend_table(struct crew *crew, struct text *rows)
{
    struct path path = path_join(crew->job->folder, PAIR_TABLE_FILE);
    struct text addition = {0};
    struct error error;
    if (!file_exists(path.text)) {
        pair_table_append_header(&addition);
        report_table(crew->reporter,
                     &(struct table){"pairs", CLUSTER_SUBJECT, TABLE_PAIRS, PAIR_TABLE_FILE,
                                     "Pairs of nodes", NULL, NULL});
    }
    text_append(&addition, text_string(rows));
    text_destroy(rows);
    if (append_and_destroy(path.text, &addition, &error) != STATUS_OK) {
        crew_break(crew, "%s", error.message);
    }
}

void tournament_plan(struct tournament *tournament)
{
    size_t host_count = tournament->host_count;
    size_t round_count = least_of(rounds_needed(host_count), tournament->most_rounds);
    struct text rows = {0};
    for (size_t round = 0; round < round_count; round++) {
        for (size_t index = 0; index < host_count; index++) {
            size_t partner = rounds_partner(host_count, round, index);
            struct match match = {
                {tournament->hosts[index], tournament->hosts[partner]}, 0, NAN, PAIR_INCOMPLETE};
            if (index < partner) {
                APPEND(tournament->matches, tournament->match_count, match);
                append_row(tournament, &match, NULL, &rows);
            }
        }
    }
    if (rows.length > 0) {
        extend_table(tournament->fabric->crew, &rows);
    }
    tournament->fabric->step_count += round_count;
}

void tournament_score(struct tournament *tournament, struct match *match, enum pair_outcome outcome,
                      double value, const char *detail)
{
    struct text row = {0};
    match->outcome = outcome;
    match->value = value;
    append_row(tournament, match, detail, &row);
    extend_table(tournament->fabric->crew, &row);
}

/* From the upper quartile: among four hosts, one slow host already drags the median down. */
static double doubtful_below(const struct tournament *tournament)
{
    double *values = memory_allocate(tournament->match_count, sizeof *values);
    size_t count = 0;
    for (size_t index = 0; index < tournament->match_count; index++) {
        if (tournament->matches[index].outcome == PAIR_MEASURED) {
            values[count++] = tournament->matches[index].value;
        }
    }
    statistics_sort(values, count);
    double quartile = count > 0 ? values[3 * count / 4] : NAN;
    free(values);
    return quartile * tournament->fabric->spec->fabric.slow_below / 100;
}

/* Moves into `round` as many of the waiting matches as have no host in common. */
static size_t fill_round(size_t host_count, struct match **waiting, size_t *waiting_count,
                         struct match **round)
{
    bool *is_taken = memory_allocate(host_count, sizeof *is_taken);
    size_t count = 0;
    size_t left_count = 0;
    for (size_t index = 0; index < *waiting_count; index++) {
        struct match *match = waiting[index];
        if (is_taken[match->hosts[0]] || is_taken[match->hosts[1]]) {
            waiting[left_count++] = match;
        } else {
            is_taken[match->hosts[0]] = true;
            is_taken[match->hosts[1]] = true;
            match->attempt++;
            round[count++] = match;
        }
    }
    *waiting_count = left_count;
    free(is_taken);
    return count;
}

/* The first attempts stand in the order of their rounds, which filling therefore brings back. */
static void play_waiting(struct tournament *tournament, struct match **waiting,
                         size_t waiting_count)
{
    struct fabric *fabric = tournament->fabric;
    struct match **round = memory_allocate(tournament->host_count, sizeof(struct match *));
    while (waiting_count > 0 && !fabric->crew->is_broken) {
        size_t count = fill_round(fabric->crew->host_count, waiting, &waiting_count, round);
        fabric->step_count += round[0]->attempt > 1;
        tournament->play(tournament, round, count);
        tournament->played_count++;
    }
    free(round);
}

static size_t list_waiting(const struct tournament *tournament, struct match **waiting)
{
    double floor = doubtful_below(tournament);
    size_t count = 0;
    for (size_t index = 0; index < tournament->match_count; index++) {
        struct match *match = &tournament->matches[index];
        bool is_doubtful = match->outcome == PAIR_MEASURED && match->value < floor;
        if (match->attempt == 0 || (is_doubtful && match->attempt < tournament->most_attempts)) {
            waiting[count++] = match;
        }
    }
    return count;
}

/* Repeats can raise the standard, and so cast doubt on a match that had looked well. */
void tournament_play(struct tournament *tournament)
{
    struct match **waiting = memory_allocate(tournament->match_count, sizeof(struct match *));
    size_t count = 0;
    do {
        count = list_waiting(tournament, waiting);
        play_waiting(tournament, waiting, count);
    } while (count > 0 && !tournament->fabric->crew->is_broken);
    free(waiting);
}

void tournament_destroy(struct tournament *tournament)
{
    free(tournament->hosts);
    free(tournament->matches);
}
