#include "trace/outcomes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/append.h"
#include "base/csv.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"

/* The file is a stored format: a new column goes after these. */
enum column {
    COLUMN_ID,
    COLUMN_DUE,
    COLUMN_SENT,
    COLUMN_FIRST_TOKEN,
    COLUMN_ENDED,
    COLUMN_INPUT,
    COLUMN_OUTPUT,
    COLUMN_CACHED,
    COLUMN_REPLICA,
    COLUMN_FAILED,
    COLUMN_COUNT,
};

static const char *const column_names[COLUMN_COUNT] = {
    "id",           "due_s",         "sent_s",        "first_token_s", "ended_s",
    "input_tokens", "output_tokens", "cached_tokens", "replica",       "failed",
};

const char *const latency_names[] = {"ttft", "tpot", "e2e", NULL};

struct outcome_log {
    struct path path;
    struct text pending;
};

double outcome_latency_ms(const struct outcome *outcome, enum latency latency)
{
    if (outcome->has_failed) {
        return NAN;
    }
    if (latency == LATENCY_TPOT) {
        double decode_s = outcome->ended_s - outcome->first_token_s;
        return outcome->output_tokens > 1 ? 1e3 * decode_s / (outcome->output_tokens - 1) : NAN;
    }
    double end_s = latency == LATENCY_TTFT ? outcome->first_token_s : outcome->ended_s;
    return 1e3 * (end_s - outcome->sent_s);
}

void outcomes_add(struct outcomes *outcomes, const struct outcome *outcome)
{
    APPEND(outcomes->items, outcomes->count, *outcome);
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t first = ((const struct outcome *)left)->id;
    uint64_t second = ((const struct outcome *)right)->id;
    return (first > second) - (first < second);
}

void outcomes_sort_by_id(struct outcomes *outcomes)
{
    if (outcomes->count > 1) {
        qsort(outcomes->items, outcomes->count, sizeof *outcomes->items, compare_ids);
    }
}

void outcomes_destroy(struct outcomes *outcomes)
{
    free(outcomes->items);
    *outcomes = (struct outcomes){0};
}

enum status outcome_log_open(const char *folder, struct outcome_log **log, struct error *error)
{
    struct path path = path_join(folder, OUTCOMES_FILE);
    struct text header = {0};
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        text_format(&header, "%s,", column_names[column]);
    }
    text_append(&header, "ttft_ms,tpot_ms,e2e_ms,failure\n");
    enum status status = folder_create(folder, error);
    if (status == STATUS_OK) {
        status = file_write_atomic(path.text, header.data, header.length, error);
    }
    text_destroy(&header);
    TRY(status);
    *log = memory_allocate(1, sizeof **log);
    (*log)->path = path;
    return STATUS_OK;
}

void outcome_log_add(struct outcome_log *log, const struct outcome *outcome, const char *failure)
{
    struct text *row = &log->pending;
    text_format(row, "%" PRIu64 ",%.6f,%.6f", outcome->id, outcome->due_s, outcome->sent_s);
    csv_append_next(row, outcome->first_token_s, 6);
    csv_append_next(row, outcome->ended_s, 6);
    text_format(row, ",%" PRIu32 ",%" PRIu32, outcome->input_tokens, outcome->output_tokens);
    csv_append_next(row, outcome->cached_tokens, 0);
    text_format(row, ",%" PRIu32 ",%d", outcome->replica, outcome->has_failed);
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        csv_append_next(row, outcome_latency_ms(outcome, latency), 3);
    }
    text_append(row, ",");
    if (failure != NULL) {
        struct text printable = {0};
        text_append_printable(&printable, failure);
        csv_append_text(row, text_string(&printable));
        text_destroy(&printable);
    }
    text_append(row, "\n");
}

enum status outcome_log_flush(struct outcome_log *log, struct error *error)
{
    return log->pending.length > 0 ? append_and_destroy(log->path.text, &log->pending, error)
                                   : STATUS_OK;
}

enum status outcome_log_close(struct outcome_log *log, struct error *error)
{
    enum status status = log != NULL ? outcome_log_flush(log, error) : STATUS_OK;
    free(log);
    return status;
}

enum status outcomes_write(const struct outcomes *outcomes, const char *folder, struct error *error)
{
    struct outcome_log *log = NULL;
    TRY(outcome_log_open(folder, &log, error));
    for (size_t index = 0; index < outcomes->count; index++) {
        outcome_log_add(log, &outcomes->items[index], NULL);
    }
    return outcome_log_close(log, error);
}

static bool read_count(const struct csv *csv, size_t row, enum column column, uint32_t *count)
{
    double value = csv_number(csv, row, column);
    bool is_count = value >= 0 && value <= UINT32_MAX;
    *count = is_count ? (uint32_t)value : 0;
    return is_count;
}

static bool read_row(const struct csv *csv, size_t row, struct outcome *outcome)
{
    *outcome = (struct outcome){
        .due_s = csv_number(csv, row, COLUMN_DUE),
        .sent_s = csv_number(csv, row, COLUMN_SENT),
        .first_token_s = csv_number(csv, row, COLUMN_FIRST_TOKEN),
        .ended_s = csv_number(csv, row, COLUMN_ENDED),
        .cached_tokens = csv_number(csv, row, COLUMN_CACHED),
        .has_failed = csv_number(csv, row, COLUMN_FAILED) != 0,
    };
    bool is_timed =
        outcome->sent_s <= outcome->first_token_s && outcome->first_token_s <= outcome->ended_s;
    return (is_timed || outcome->has_failed) &&
           number_parse_unsigned(csv->first_cells.items[row], &outcome->id) &&
           read_count(csv, row, COLUMN_INPUT, &outcome->input_tokens) &&
           read_count(csv, row, COLUMN_OUTPUT, &outcome->output_tokens) &&
           read_count(csv, row, COLUMN_REPLICA, &outcome->replica);
}

static enum status read_rows(const char *path, const struct csv *csv, struct outcomes *outcomes,
                             struct error *error)
{
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        if (column >= csv->header.count ||
            !string_equal(csv->header.items[column], column_names[column])) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s:1: column %zu is not %s; use the file as the run wrote it", path,
                        column + 1, column_names[column]);
        }
    }
    for (size_t row = 0; row < csv->first_cells.count; row++) {
        struct outcome outcome;
        if (!read_row(csv, row, &outcome)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s:%zu: a count is missing, or the times are out of order; use the file "
                        "as the run wrote it",
                        path, row + 2);
        }
        outcomes_add(outcomes, &outcome);
    }
    return STATUS_OK;
}

enum status outcomes_read(const char *folder, struct outcomes *outcomes, struct error *error)
{
    struct path path = path_join(folder, OUTCOMES_FILE);
    struct csv csv = {0};
    enum status status = csv_read(path.text, &csv, error);
    if (status == STATUS_OK) {
        status = read_rows(path.text, &csv, outcomes, error);
    }
    csv_destroy(&csv);
    return status;
}
