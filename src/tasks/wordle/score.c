#include "tasks/wordle/score.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"

enum figure {
    FIGURE_WINS,
    FIGURE_FORMAT,
    FIGURE_LEGAL,
    FIGURE_CONSISTENT,
    FIGURE_REWARD,
    FIGURE_GUESSES,
    FIGURE_COUNT,
};

static const struct {
    const char *name;
    const char *unit;
    const char *trials;
} figures[FIGURE_COUNT] = {
    [FIGURE_WINS] = {"wordle.win_rate", "%", "games"},
    [FIGURE_FORMAT] = {"wordle.format_rate", "%", "replies"},
    [FIGURE_LEGAL] = {"wordle.legal_rate", "%", "replies"},
    [FIGURE_CONSISTENT] = {"wordle.consistent_rate", "%", "legal guesses after feedback"},
    [FIGURE_REWARD] = {"wordle.reward", "", "games"},
    [FIGURE_GUESSES] = {"wordle.guesses_per_win", "", "wins"},
};

static size_t secret_count(const struct score *score)
{
    return score->words->secret_counts[score->set];
}

static void count_game(struct score *score, const struct episode *episode)
{
    struct game game = dialogue_replay(score->words, score->set, episode);
    const struct trial_cluster shares[FIGURE_COUNT] = {
        [FIGURE_WINS] = {game.is_won, 1},
        [FIGURE_FORMAT] = {(double)game.formatted_count, (double)game.turn_count},
        [FIGURE_LEGAL] = {(double)game.guess_count, (double)game.turn_count},
        [FIGURE_CONSISTENT] = {(double)game.consistent_count, (double)game.informed_count},
        [FIGURE_REWARD] = {episode->reward, 1},
        [FIGURE_GUESSES] = {game.is_won ? (double)game.guess_count : 0, game.is_won},
    };
    size_t count = secret_count(score);
    if (score->clusters == NULL) {
        score->clusters = memory_allocate(FIGURE_COUNT * count, sizeof *score->clusters);
    }
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++) {
        struct trial_cluster *cluster = &score->clusters[figure * count + episode->task % count];
        cluster->sum += shares[figure].sum;
        cluster->count += shares[figure].count;
    }
    score->game_count++;
    score->cut_count += episode->cut_count;
    score->unfinished_count += !game.is_over;
}

void score_add(struct score *score, const struct episode *episodes, size_t count,
               struct text *transcripts)
{
    char **lines = memory_allocate(count, sizeof *lines);
#pragma omp parallel for
    for (size_t index = 0; index < count; index++) {
        const struct word *secret = words_secret(score->words, score->set, episodes[index].task);
        json_object *line = episode_to_json(&episodes[index]);
        json_set_string(line, "secret", secret->letters);
        lines[index] = string_copy(json_to_line(line));
        json_object_put(line);
    }
    for (size_t index = 0; index < count; index++) {
        if (episodes[index].is_over) {
            count_game(score, &episodes[index]);
            text_append(transcripts, lines[index]);
            text_append(transcripts, "\n");
        }
        free(lines[index]);
    }
    free(lines);
}

static void report_figure(const struct score *score, enum figure figure, struct record *record)
{
    size_t count = secret_count(score);
    const struct trial_cluster *clusters = &score->clusters[figure * count];
    bool is_rate = string_equal(figures[figure].unit, "%");
    struct estimate estimate = is_rate ? statistics_estimate_rate(clusters, count)
                                       : statistics_estimate_mean(clusters, count);
    double scale = is_rate ? 100 : 1;
    double trial_count = 0;
    for (size_t index = 0; index < count; index++) {
        trial_count += clusters[index].count;
    }
    struct text detail = {0};
    struct measurement measurement = {.name = figures[figure].name,
                                      .subject = WORDLE_SUBJECT,
                                      .value = scale * estimate.value,
                                      .unit = figures[figure].unit,
                                      .absence =
                                          trial_count > 0 ? ABSENCE_NONE : ABSENCE_NOT_APPLICABLE,
                                      .is_headline = true};
    text_format(&detail, "over %.0f %s", trial_count, figures[figure].trials);
    if (!isnan(estimate.low)) {
        measurement.interval = json_object_new_array();
        json_object_array_add(measurement.interval, json_new_number(scale * estimate.low));
        json_object_array_add(measurement.interval, json_new_number(scale * estimate.high));
        text_format(&detail, "; 95%% interval %s to %s", number_show(scale * estimate.low).text,
                    number_show(scale * estimate.high).text);
    }
    measurement.detail = text_string(&detail);
    record_add_measurement(record, &measurement);
    json_object_put(measurement.interval);
    text_destroy(&detail);
}

void score_report(const struct score *score, struct record *record)
{
    size_t used_count = secret_count(score);
    used_count = score->game_count < used_count ? score->game_count : used_count;
    struct path secrets =
        path_format("with %zu different %s secrets", used_count, secret_set_names[score->set]);
    const struct measurement counts[] = {
        {"wordle.games", WORDLE_SUBJECT, .value = (double)score->game_count,
         .detail = secrets.text},
        {"wordle.cut_replies", WORDLE_SUBJECT, .value = (double)score->cut_count},
        {"wordle.unfinished_games", WORDLE_SUBJECT, .value = (double)score->unfinished_count},
    };
    record_add_subject(record, &(struct subject){WORDLE_SUBJECT, "task", NULL, NULL});
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        report_figure(score, figure, record);
    }
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        record_add_measurement(record, &counts[index]);
    }
    words_describe(score->words, WORDLE_SUBJECT, record);
    record_add_note(record, "%zu games, %s.", score->game_count, secrets.text);
    if (score->cut_count > 0) {
        record_add_note(record, "%zu replies were cut short by a limit on tokens.",
                        score->cut_count);
    }
    if (score->unfinished_count > 0) {
        record_add_note(record, "%zu games outgrew the context, and count as lost.",
                        score->unfinished_count);
    }
}

void score_destroy(struct score *score)
{
    free(score->clusters);
}
