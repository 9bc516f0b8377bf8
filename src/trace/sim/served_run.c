#include "trace/sim/served_run.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/input.h"
#include "base/json_quoted.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/spreadsheet.h"
#include "result/run_folder.h"
#include "trace/paired.h"

#define FRONTIER_FILE "request_metrics.csv"
#define LLM_SERVING_SIM_FILE "requests.jsonl"

enum frontier_column {
    FRONTIER_ID,
    FRONTIER_TTFT, /* in milliseconds, like the next */
    FRONTIER_E2E,
    FRONTIER_INPUT,
    FRONTIER_OUTPUT,
    FRONTIER_CACHED,
    FRONTIER_GAP, /* since the arrival before, in seconds */
    FRONTIER_COLUMN_COUNT,
};

static const struct spreadsheet_column frontier_columns[FRONTIER_COLUMN_COUNT] = {
    {"Request Id", CELL_COUNT, false},
    {"ttft", CELL_NUMBER, false},
    {"request_e2e_time", CELL_NUMBER, false},
    {"request_num_prefill_tokens", CELL_COUNT, false},
    {"request_num_decode_tokens", CELL_COUNT, false},
    {"request_cached_prefill_tokens", CELL_COUNT, true},
    {"request_inter_arrival_delay", CELL_NUMBER, true},
};

static bool is_count(double value)
{
    return value >= 0 && value <= UINT32_MAX && value == floor(value);
}

static enum status read_frontier_row(const char *path, const struct spreadsheet *table, size_t row,
                                     struct outcome *outcome, struct error *error)
{
    double cells[FRONTIER_COLUMN_COUNT];
    for (size_t column = 0; column < FRONTIER_COLUMN_COUNT; column++) {
        cells[column] = spreadsheet_number(table, row, column);
        const struct spreadsheet_column *wanted = &frontier_columns[column];
        if (wanted->kind == CELL_COUNT && !wanted->is_optional && !is_count(cells[column])) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s:%zu: %s is missing, or is no count; mend the row or remove it", path,
                        table->lines[row], wanted->name);
        }
    }
    *outcome = (struct outcome){
        .id = (uint64_t)cells[FRONTIER_ID],
        .due_s = cells[FRONTIER_GAP],
        .first_token_s = cells[FRONTIER_TTFT] / 1e3,
        .ended_s = cells[FRONTIER_E2E] / 1e3,
        .input_tokens = (uint32_t)cells[FRONTIER_INPUT],
        .output_tokens = (uint32_t)cells[FRONTIER_OUTPUT],
        .cached_tokens = cells[FRONTIER_CACHED],
        .has_failed = !(cells[FRONTIER_TTFT] >= 0 && cells[FRONTIER_E2E] >= 0),
    };
    return STATUS_OK;
}

static enum status read_frontier_rows(const char *path, const struct spreadsheet *table,
                                      struct outcomes *outcomes, struct error *error)
{
    for (size_t row = 0; row < table->row_count; row++) {
        struct outcome outcome;
        TRY(read_frontier_row(path, table, row, &outcome, error));
        outcomes_add(outcomes, &outcome);
    }
    outcomes_sort_by_id(outcomes);
    for (size_t index = 0; index < outcomes->count; index++) {
        struct outcome *outcome = &outcomes->items[index];
        bool follows = index > 0 && outcome[-1].id + 1 == outcome->id;
        outcome->due_s =
            outcome->id == 0 ? 0 : outcome->due_s + (follows ? outcome[-1].due_s : NAN);
    }
    return STATUS_OK;
}

/* Frontier keeps its settings beside its results. If the trace that they name is still there, and
 * is a paired one, it has the digest. */
static void find_frontier_digest(const char *path, struct digest *digest)
{
    json_object *config = NULL;
    struct error unheard;
    if (json_read_file(path_join(path_parent(path).text, "config.json").text, &config, &unheard) !=
        STATUS_OK) {
        return;
    }
    const char *file = json_get_string(json_get(config, "request_generator_config"), "trace_file");
    struct paired_trace trace = {0};
    if (file != NULL && file_exists(path_join(path_parent(file).text, PAIRED_MANIFEST).text) &&
        paired_open(&(struct trace_source){.path = file}, &trace, NULL, &unheard) == STATUS_OK) {
        *digest = trace.digest;
    }
    paired_destroy(&trace);
    json_object_put(config);
}

static enum status read_frontier(const char *path, struct served_run *run, struct error *error)
{
    struct spreadsheet table = {0};
    enum status status =
        spreadsheet_read(path, frontier_columns, FRONTIER_COLUMN_COUNT, &table, error);
    if (status == STATUS_OK) {
        status = read_frontier_rows(path, &table, &run->outcomes, error);
    }
    spreadsheet_destroy(&table);
    run->source = SOURCE_FRONTIER;
    run->origin = ORIGIN_SIMULATED;
    find_frontier_digest(path, &run->digest);
    return status;
}

static double get_number(json_object *row, const char *key)
{
    return json_quoted_number(json_get(row, key));
}

/* Its `arrival_time` is on another clock than the rest, so latencies count from `queued_ts`. */
static bool read_measured_row(json_object *row, struct outcome *outcome)
{
    const char *name = json_get_string(row, "request_id");
    const char *dash = name != NULL ? strrchr(name, '-') : NULL;
    double input_tokens = get_number(row, "input_toks");
    double output_tokens = get_number(row, "output_toks");
    if (dash == NULL || !is_count(input_tokens) || !is_count(output_tokens)) {
        return false;
    }
    *outcome = (struct outcome){
        .sent_s = get_number(row, "queued_ts"),
        .first_token_s = get_number(row, "first_token_ts"),
        .ended_s = get_number(row, "last_token_ts"),
        .input_tokens = (uint32_t)input_tokens,
        .output_tokens = (uint32_t)output_tokens,
        .cached_tokens = NAN,
    };
    outcome->has_failed =
        !(outcome->sent_s <= outcome->first_token_s && outcome->first_token_s <= outcome->ended_s);
    return number_parse_unsigned(dash + 1, &outcome->id);
}

static enum status read_measured_line(const char *path, size_t number, const char *line,
                                      struct outcomes *outcomes, struct error *error)
{
    json_object *row = NULL;
    struct outcome outcome;
    bool is_read =
        json_parse(path, line, &row, error) == STATUS_OK && read_measured_row(row, &outcome);
    json_object_put(row);
    if (!is_read) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: expected JSON with a request_id such as bench-0, input_toks and "
                    "output_toks; give the requests.jsonl of a run by LLMServingSim's bench",
                    path, number);
    }
    outcomes_add(outcomes, &outcome);
    return STATUS_OK;
}

static void start_clock_at_first(struct outcomes *outcomes)
{
    double first_s = NAN;
    for (size_t index = 0; index < outcomes->count; index++) {
        first_s = fmin(first_s, outcomes->items[index].sent_s);
    }
    for (size_t index = 0; index < outcomes->count; index++) {
        struct outcome *outcome = &outcomes->items[index];
        outcome->sent_s -= first_s;
        outcome->first_token_s -= first_s;
        outcome->ended_s -= first_s;
        outcome->due_s = NAN;
    }
}

static enum status read_measured(const char *path, struct served_run *run, struct error *error)
{
    struct text contents = {0};
    enum status status = input_read(path, GIB, &contents, error);
    char *rest = contents.data;
    for (size_t number = 1; status == STATUS_OK && rest != NULL; number++) {
        const char *line = string_trim(strsep(&rest, "\n"));
        if (*line != '\0') {
            status = read_measured_line(path, number, line, &run->outcomes, error);
        }
    }
    text_destroy(&contents);
    start_clock_at_first(&run->outcomes);
    run->source = SOURCE_LLM_SERVING_SIM;
    run->origin = ORIGIN_IMPORTED;
    return status;
}

static enum status read_own(const char *folder, const char *subject, struct served_run *run,
                            struct record *record, struct error *error)
{
    struct stored_run stored;
    TRY(stored_run_open(folder, &stored, error));
    run->record = stored.record;
    json_object *trace = json_get(run->record->environment, "trace");
    const char *digest = json_get_string(trace, "digest");
    if (digest == NULL || strlen(digest) != DIGEST_LENGTH) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no trace's digest; give a replay or a simulation", folder);
    }
    if (string_equal(json_get_string(run->record->settings, "pacing"), "after-parent")) {
        return FAIL(
            error, STATUS_BAD_INPUT,
            "%s sent each turn after its parent, and the simulator keeps the trace's times; "
            "replay it open loop",
            folder);
    }
    memcpy(run->digest.hex, digest, sizeof run->digest.hex);
    run->origin =
        json_get(run->record->environment, "server") != NULL ? ORIGIN_MEASURED : ORIGIN_SIMULATED;
    if (stored.is_altered) {
        struct check check = {"evidence", subject, CHECK_ERROR,
                              .reason = pool_format(&record->pool, "%s has been changed", folder)};
        record_add_check(record, &check);
    }
    return outcomes_read(folder, &run->outcomes, error);
}

/* The file with a row for each request; empty if there is none. */
static struct path find_rows(const char *path)
{
    static const char *const names[] = {OUTCOMES_FILE, FRONTIER_FILE, LLM_SERVING_SIM_FILE};
    if (string_equal(path_name(path), RESULT_FILE)) {
        return path_join(path_parent(path).text, OUTCOMES_FILE);
    }
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        if (file_exists(path_join(path, names[index]).text)) {
            return path_join(path, names[index]);
        }
    }
    return file_is_folder(path) ? (struct path){0} : path_format("%s", path);
}

static enum status check_ids(const struct served_run *run, struct error *error)
{
    for (size_t index = 1; index < run->outcomes.count; index++) {
        if (run->outcomes.items[index].id == run->outcomes.items[index - 1].id) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s has request %" PRIu64 " twice; give the results of one run", run->path,
                        run->outcomes.items[index].id);
        }
    }
    return run->outcomes.count > 0
               ? STATUS_OK
               : FAIL(error, STATUS_BAD_INPUT, "%s has no requests; run it again", run->path);
}

enum status served_run_open(const char *path, const char *subject, struct served_run *run,
                            struct record *record, struct error *error)
{
    struct path rows = find_rows(path);
    struct path folder = path_parent(rows.text);
    run->path = path;
    if (*rows.text == '\0') {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no " OUTCOMES_FILE ", " FRONTIER_FILE " or " LLM_SERVING_SIM_FILE
                    "; give the folder of a replay or a simulation",
                    path);
    }
    TRY(record_add_file(record, rows.text, error));
    if (string_equal(path_name(rows.text), OUTCOMES_FILE)) {
        TRY(read_own(folder.text, subject, run, record, error));
    } else if (strstr(path_name(rows.text), ".jsonl") != NULL) {
        TRY(read_measured(rows.text, run, error));
    } else {
        TRY(read_frontier(rows.text, run, error));
    }
    outcomes_sort_by_id(&run->outcomes);
    return check_ids(run, error);
}

void served_run_destroy(struct served_run *run)
{
    outcomes_destroy(&run->outcomes);
    record_destroy(run->record);
}
