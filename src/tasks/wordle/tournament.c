#include "tasks/wordle/tournament.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/append.h"
#include "base/clock.h"
#include "train/stop.h"

enum {
    GAMES_AT_ONCE = 4096,
};

struct standing {
    const struct tournament *tournament;
    struct score score;
    double started_s;
};

static enum status attend(void *context, size_t over_count, size_t count, struct error *error)
{
    (void)count;
    const struct standing *standing = context;
    uint64_t total = standing->tournament->game_count;
    uint64_t done = standing->score.game_count + over_count;
    double game_s = done > 0 ? (clock_now_s() - standing->started_s) / (double)done : NAN;
    progress_update(standing->tournament->progress,
                    path_format("%" PRIu64 " of %" PRIu64 " games", done, total).text,
                    game_s * (double)(total - done));
    return stop_signal() == 0 ? STATUS_OK : FAIL(error, STATUS_SYSTEM, "interrupted");
}

static enum status play_round(struct standing *standing, const char *path, struct error *error)
{
    const struct tournament *tournament = standing->tournament;
    uint64_t left = tournament->game_count - standing->score.game_count;
    size_t count = left < GAMES_AT_ONCE ? left : GAMES_AT_ONCE;
    struct episode *episodes = episodes_create(standing->score.game_count, count);
    enum status status = tournament->play(tournament->player, episodes, count,
                                          (struct onlooker){attend, standing}, error);
    struct text transcripts = {0};
    score_add(&standing->score, episodes, count, &transcripts);
    episodes_destroy(episodes, count);
    if (transcripts.length == 0) {
        return status;
    }
    struct error ignored;
    enum status written =
        append_and_destroy(path, &transcripts, status == STATUS_OK ? error : &ignored);
    return status != STATUS_OK ? status : written;
}

enum status tournament_run(const struct tournament *tournament, const char *folder,
                           struct record *record, struct error *error)
{
    struct standing standing = {
        tournament, {.words = tournament->words, .set = tournament->set}, clock_now_s()};
    struct path path = path_join(folder, GAMES_FILE);
    struct path draft = path_format("%s.partial", path.text);
    enum status status = STATUS_OK;
    stop_listen();
    while (status == STATUS_OK && standing.score.game_count < tournament->game_count) {
        status = play_round(&standing, draft.text, error);
    }
    progress_clear(tournament->progress);
    if (status != STATUS_OK && standing.score.game_count > 0) {
        error_prefix(error, "with %zu of %" PRIu64 " games kept in %s", standing.score.game_count,
                     tournament->game_count, draft.text);
    }
    if (status == STATUS_OK && rename(draft.text, path.text) != 0) {
        status = FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", path.text);
    }
    if (status == STATUS_OK) {
        score_report(&standing.score, record);
        record_add_note(record, "The transcripts are in %s.", path.text);
    }
    score_destroy(&standing.score);
    return status;
}
