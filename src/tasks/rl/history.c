#include "tasks/rl/history.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/append.h"
#include "base/clock.h"
#include "base/csv.h"
#include "base/memory.h"

#define HISTORY_FILE "rl.csv"
#define SAYING_INTERVAL_S 10.0

/* First come the sums that others are divided by. */
enum column {
    COLUMN_EPISODES,
    COLUMN_TOKENS,
    COLUMN_JUDGED,
    COLUMN_REWARD,
    COLUMN_SUCCESS,
    COLUMN_TURNS,
    COLUMN_CUT,
    COLUMN_FLAT,
    COLUMN_ENTROPY,
    COLUMN_DIVERGENCE,
    COLUMN_CLIPPED,
    COLUMN_GAP,
    COLUMN_ROLLOUT,
    COLUMN_COUNT,
    UNDIVIDED = COLUMN_COUNT,
};

static const struct {
    const char *name;
    enum column divisor;
    const char *chart; /* NULL for none */
} columns[COLUMN_COUNT] = {
    [COLUMN_EPISODES] = {"episodes", UNDIVIDED, NULL},
    [COLUMN_TOKENS] = {"generated_tokens", UNDIVIDED, NULL},
    [COLUMN_JUDGED] = {"judged_episodes", UNDIVIDED, NULL},
    [COLUMN_REWARD] = {"reward", COLUMN_EPISODES, "Mean reward"},
    [COLUMN_SUCCESS] = {"success_rate", COLUMN_JUDGED, "Share of episodes that succeed"},
    [COLUMN_TURNS] = {"turns", COLUMN_EPISODES, "Turns of an episode"},
    [COLUMN_CUT] = {"cut_replies", UNDIVIDED, NULL},
    [COLUMN_FLAT] = {"flat_groups", COLUMN_EPISODES, "Share of groups with equal rewards"},
    [COLUMN_ENTROPY] = {"entropy", COLUMN_TOKENS, "Entropy, in nats a token"},
    [COLUMN_DIVERGENCE] = {"kl", COLUMN_TOKENS, NULL},
    [COLUMN_CLIPPED] = {"clipped", COLUMN_TOKENS, NULL},
    [COLUMN_GAP] = {"log_probability_gap", COLUMN_TOKENS, NULL},
    [COLUMN_ROLLOUT] = {"rollout_s", UNDIVIDED, NULL},
};

static struct path path_of(const struct history *history)
{
    return path_join(history->folder, HISTORY_FILE);
}

/* A killed run may have left half a row. */
static void keep_rows(const char *contents, uint64_t last_step, struct text *kept)
{
    const char *row = strchr(contents, '\n');
    while (row != NULL && strchr(row + 1, '\n') != NULL && strtoull(row, NULL, 10) <= last_step) {
        const char *end = strchr(row + 1, '\n');
        text_append_bytes(kept, row + 1, (size_t)(end - row));
        row = end;
    }
}

enum status history_open(struct history *history, uint64_t last_step, struct error *error)
{
    if (mesh_rank(history->mesh) != 0) {
        return STATUS_OK;
    }
    struct path path = path_of(history);
    struct text earlier = {0};
    struct text kept = {0};
    text_append(&kept, "step");
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        text_format(&kept, ",%s", columns[column].name);
    }
    text_append(&kept, "\n");
    enum status status =
        file_exists(path.text) ? file_read(path.text, GIB, &earlier, error) : STATUS_OK;
    if (status == STATUS_OK) {
        keep_rows(text_string(&earlier), last_step, &kept);
        status = file_write_atomic(path.text, kept.data, kept.length, error);
    }
    text_destroy(&earlier);
    text_destroy(&kept);
    return status;
}

static void add_threads(const struct episode *episode, json_object *threads)
{
    for (size_t index = 0; index < episode->thread_count; index++) {
        const struct thread *thread = &episode->threads[index];
        json_object *item = json_append_object(threads);
        json_object *ids = json_add_array(item, "ids");
        json_object *odds = json_add_array(item, "log_probabilities");
        for (size_t token = 0; token < thread->length; token++) {
            json_object_array_add(ids, json_object_new_int(thread->ids[token]));
            json_object_array_add(odds, json_new_number(thread->log_probabilities[token]));
        }
    }
}

static enum status write_episodes(const struct history *history, const struct history_step *step,
                                  struct error *error)
{
    struct path folder = path_join(history->folder, "episodes");
    struct path path = path_format("%s/step-%08" PRIu64 "-rank-%d.jsonl", folder.text, step->step,
                                   mesh_rank(history->mesh));
    TRY(folder_create(folder.text, error));
    struct text lines = {0};
    for (size_t index = 0; index < step->count; index++) {
        json_object *line = episode_to_json(&step->episodes[index]);
        json_set_number(line, "advantage", step->episodes[index].advantage);
        add_threads(&step->episodes[index], json_add_array(line, "sequences"));
        text_format(&lines, "%s\n", json_to_line(line));
        json_object_put(line);
    }
    enum status status = file_write_atomic(path.text, text_string(&lines), lines.length, error);
    text_destroy(&lines);
    return status;
}

static void sum_step(const struct history_step *step, double sums[COLUMN_COUNT])
{
    bool differ = false;
    for (size_t index = 0; index < step->count; index++) {
        const struct episode *episode = &step->episodes[index];
        sums[COLUMN_EPISODES]++;
        sums[COLUMN_TOKENS] += (double)episode->generated_count;
        sums[COLUMN_JUDGED] += !isnan(episode->success);
        sums[COLUMN_REWARD] += episode->reward;
        sums[COLUMN_SUCCESS] += episode->success > 0;
        sums[COLUMN_TURNS] += (double)episode->turn_count;
        sums[COLUMN_CUT] += (double)episode->cut_count;
        differ |= episode->advantage != 0;
        if ((index + 1) % step->group_size == 0) {
            sums[COLUMN_FLAT] += differ ? 0 : (double)step->group_size;
            differ = false;
        }
    }
    sums[COLUMN_ENTROPY] = step->sums.surprise;
    sums[COLUMN_DIVERGENCE] = step->has_reference ? step->sums.divergence : NAN;
    sums[COLUMN_CLIPPED] = step->sums.clipped;
    sums[COLUMN_GAP] = step->rollout_s > 0 ? step->sums.gap : NAN; /* else the weights differ */
}

static void say(struct history *history, uint64_t step, const double row[COLUMN_COUNT])
{
    if (clock_now_s() - history->said_s < SAYING_INTERVAL_S) {
        return;
    }
    struct path success = path_format(", %.1f%% succeed", 100 * row[COLUMN_SUCCESS]);
    progress_say(history->progress, "step %" PRIu64 ": mean reward %.4g%s", step,
                 row[COLUMN_REWARD], isnan(row[COLUMN_SUCCESS]) ? "" : success.text);
    history->said_s = clock_now_s();
}

enum status history_add(struct history *history, const struct history_step *step,
                        struct error *error)
{
    double row[COLUMN_COUNT] = {0};
    sum_step(step, row);
    TRY(mesh_sum(history->mesh, row, COLUMN_COUNT, error));
    if (history->episodes_every > 0 && step->step % history->episodes_every == 0) {
        TRY(write_episodes(history, step, error));
    }
    if (mesh_rank(history->mesh) != 0) {
        return STATUS_OK;
    }
    row[COLUMN_ROLLOUT] = step->rollout_s;
    struct text line = {0};
    text_format(&line, "%" PRIu64, step->step);
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        row[column] /= columns[column].divisor != UNDIVIDED ? row[columns[column].divisor] : 1;
        text_append(&line, ",");
        text_append(&line, isnan(row[column]) ? "" : path_format("%.9g", row[column]).text);
    }
    text_append(&line, "\n");
    say(history, step->step, row);
    return append_and_destroy(path_of(history).text, &line, error);
}

static double cell(const struct csv *csv, size_t row, enum column column)
{
    return csv_number(csv, row, 1 + (size_t)column);
}

static double total(const struct csv *csv, enum column column)
{
    double sum = 0;
    for (size_t row = 0; row < csv->first_cells.count; row++) {
        sum += cell(csv, row, column);
    }
    return sum;
}

static void add_figures(const struct csv *csv, double step_s, const char *subject,
                        struct record *record)
{
    size_t last = csv->first_cells.count - 1;
    double step_count = (double)csv->first_cells.count;
    double gap = NAN;
    for (size_t row = 0; row <= last; row++) {
        gap = fmax(gap, cell(csv, row, COLUMN_GAP));
    }
    struct measurement figures[] = {
        {"rl.initial_reward", .value = cell(csv, 0, COLUMN_REWARD), .is_headline = true},
        {"rl.reward", .value = cell(csv, last, COLUMN_REWARD), .is_headline = true,
         .detail = "of the last step, on training tasks at temperature 1"},
        {"rl.initial_success_rate", .value = 100 * cell(csv, 0, COLUMN_SUCCESS), .unit = "%",
         .is_headline = true},
        {"rl.success_rate", .value = 100 * cell(csv, last, COLUMN_SUCCESS), .unit = "%",
         .is_headline = true, .detail = "of the last step, on training tasks at temperature 1"},
        {"rl.episodes", .value = total(csv, COLUMN_EPISODES)},
        {"rl.episodes_per_s", .value = cell(csv, last, COLUMN_EPISODES) / step_s,
         .unit = "episodes/s", .is_headline = true},
        {"rl.rollout_time", .value = total(csv, COLUMN_ROLLOUT) / step_count, .unit = "s",
         .detail = "of a step"},
        {"rl.cut_replies", .value = total(csv, COLUMN_CUT)},
        {"rl.flat_groups", .value = 100 * total(csv, COLUMN_FLAT) / step_count, .unit = "%",
         .detail = "their rewards were all equal, so they taught nothing"},
        {"rl.log_probability_gap", .value = gap, .unit = "nats",
         .detail = "between rollouts and training: the mean over tokens, in the worst step"},
    };
    for (size_t index = 0; index < COUNT_OF(figures); index++) {
        figures[index].subject = subject;
        if (isfinite(figures[index].value)) {
            record_add_measurement(record, &figures[index]);
        }
    }
    if (total(csv, COLUMN_FLAT) == step_count) {
        record_add_note(record,
                        "In every group all the rewards were equal, so nothing was learnt. "
                        "Fine-tune the model until it sometimes does better than at others.");
    }
}

enum status history_report(const struct history *history, double step_s, const char *subject,
                           struct record *record, struct error *error)
{
    struct csv csv = {0};
    enum status status =
        mesh_rank(history->mesh) == 0 ? csv_read(path_of(history).text, &csv, error) : STATUS_OK;
    if (status == STATUS_OK && csv.first_cells.count > 0) {
        struct table table = {"rl", subject, TABLE_SERIES, HISTORY_FILE, "Episodes", NULL, NULL};
        table.charts = json_object_new_object();
        for (size_t column = 0; column < COLUMN_COUNT; column++) {
            if (!isnan(cell(&csv, 0, (enum column)column))) {
                json_set_string(table.charts, columns[column].name, columns[column].chart);
            }
        }
        add_figures(&csv, step_s, subject, record);
        record_add_table(record, &table);
        json_object_put(table.charts);
    }
    csv_destroy(&csv);
    return status;
}
