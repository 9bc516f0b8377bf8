#include "trace/formats/formats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/spreadsheet.h"
#include "trace/formats/dates.h"
#include "trace/window.h"

#define LARGEST_ROW_BYTES GIB
#define SPREADSHEET_2020_DAY 43831 /* spreadsheets keep a date as the days since 1900 */
#define SPREADSHEET_2040_DAY 51136

const struct trace_format trace_formats[] = {
    {"assay", SYNTAX_JSON_ROWS, 0, 1,
     .fields = {"arrived_at", "input_length", "output_length", "hash_ids", "id", "parent_id",
                "session_id", "sampling_u", [ROLE_BLOCK_SIZE] = "block_size", [ROLE_NUMBER] = "row",
                [ROLE_SCOPE] = "scope", [ROLE_TOKENS] = "prompt_token_ids",
                [ROLE_SYNTHETIC] = "synthetic", [ROLE_VERSION] = "assay_window"}},
    {"bailian", SYNTAX_JSON_ROWS, ROLE_BIT(ROLE_ID), 1,
     .fields = {"timestamp", "input_length", "output_length", "hash_ids", "chat_id",
                "parent_chat_id", "session_id", "sampling_u"}},
    {"mooncake", SYNTAX_JSON_ROWS, 0, 1000,
     .fields = {"timestamp", "input_length", "output_length",
                "hash_ids", [ROLE_SESSION] = "session_id", "sampling_u"}},
    {"weka", SYNTAX_CONVERSATIONS, 0, 1, .fields = {"t", "in", "out", "hash_ids"}},
    {"azure", SYNTAX_CSV, 0, 1,
     .fields = {"TIMESTAMP", "ContextTokens", "GeneratedTokens", [ROLE_SAMPLING_U] = "sampling_u"},
     .has_dates = true},
    {"burstgpt", SYNTAX_CSV, 0, 1,
     .fields = {"Timestamp", "Request tokens", "Response tokens", [ROLE_SESSION] = "Session ID",
                "sampling_u", [ROLE_TOTAL] = "Total tokens"}},
    {"frontier", SYNTAX_CSV, ROLE_BIT(ROLE_HASHES), 1,
     .fields = {"arrived_at", "num_prefill_tokens", "num_decode_tokens",
                "block_hash_ids", [ROLE_SESSION] = "session_id", "sampling_u"}},
    {"vidur", SYNTAX_CSV, 0, 1,
     .fields = {"arrived_at", "num_prefill_tokens",
                "num_decode_tokens", [ROLE_SESSION] = "session_id", "sampling_u"}},
    {0},
};

enum status trace_file_refill(struct trace_file *file, struct error *error)
{
    text_remove_start(&file->buffer, file->offset);
    file->offset = 0;
    size_t kept = file->buffer.length;
    if (kept > LARGEST_ROW_BYTES / 2) {
        return FAIL(error, STATUS_BAD_INPUT, "%s:%zu: the row does not end within %zu MiB",
                    file->path, file->line, kept / MIB);
    }
    while (!file->has_ended && file->buffer.length <= 2 * kept) {
        size_t before = file->buffer.length;
        TRY(input_stream_read(file->stream, &file->buffer, error));
        file->has_ended = file->buffer.length == before;
    }
    return STATUS_OK;
}

enum status trace_file_refuse(const struct trace_file *file, size_t line, const char *field,
                              const char *expected, struct snippet found, struct error *error)
{
    const size_t longest = 32;
    size_t length = strcspn(found.start, "\n");
    length = length < found.length ? length : found.length;
    return FAIL(error, STATUS_BAD_INPUT,
                "%s:%zu: %s%sexpected %s, and found %s%.*s%s; mend or remove the row", file->path,
                line, field != NULL ? field : "", field != NULL ? ": " : "", expected,
                length > 0 ? "'" : "nothing", (int)(length < longest ? length : longest),
                found.start, length > 0 ? "'" : "");
}

enum status trace_file_open(const struct trace_source *source, const char *path,
                            struct trace_file *file, struct error *error)
{
    *file = (struct trace_file){.source = source, .path = path, .line = 1};
    file->blank.row = (struct trace_row){.path = path, .sampling_u = NAN};
    text_append(&file->buffer, "");
    TRY(input_stream_open(path, &file->stream, error));
    TRY(trace_file_refill(file, error));
    const char *start = trace_file_unread(file) + strspn(trace_file_unread(file), " \t\n");
    if (*start == '\0') {
        return FAIL(error, STATUS_BAD_INPUT, "%s is empty", path);
    }
    if (string_starts_with(start, "version https://git-lfs")) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is a Git LFS pointer, not the data; run 'git lfs pull'", path);
    }
    bool is_json = *start == '{' || *start == '[';
    TRY(is_json ? json_rows_recognise(file, error) : csv_rows_recognise(file, error));
    if (file->format == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is not a Bailian, Mooncake, WEKA, Azure, BurstGPT, Vidur or Frontier "
                    "trace; the simplest is %s",
                    path,
                    is_json ? "an object a line with timestamp (ms), input_length and output_length"
                            : "a CSV whose first line is "
                              "arrived_at,num_prefill_tokens,num_decode_tokens");
    }
    return STATUS_OK;
}

struct digest trace_file_close(struct trace_file *file)
{
    struct digest digest = {""};
    if (file->stream != NULL) {
        digest = input_stream_close(file->stream);
    }
    text_destroy(&file->buffer);
    free(file->hashes.items);
    free(file->tokens.items);
    free(file->columns);
    free(file->turns);
    *file = (struct trace_file){0};
    return digest;
}

/* Such as -1, 7.0 or 1e3. */
static bool parse_unusual_whole(struct snippet text, char separator, int64_t *whole)
{
    double value = 0;
    if (!spreadsheet_parse_number(text.start, text.length, CELL_COUNT, separator, &value) ||
        fabs(value) > UINT32_MAX) {
        return false;
    }
    *whole = (int64_t)value;
    return (double)*whole == value;
}

static inline bool parse_whole(struct snippet text, char separator, int64_t least, int64_t most,
                               int64_t *whole)
{
    const char *end = text.start + text.length;
    uint64_t digits = 0;
    bool is_plain = text.length > 0 && text.length <= EXACT_DIGITS &&
                    append_digits(text.start, end, &digits) == end;
    *whole = (int64_t)digits;
    return (is_plain || parse_unusual_whole(text, separator, whole)) && *whole >= least &&
           *whole <= most;
}

/* A request that failed may have no length at all. */
static const char *set_length(struct snippet text, char separator, int64_t most, int64_t *length)
{
    bool is_valid = text.length == 0 || parse_whole(text, separator, INT32_MIN, most, length);
    return is_valid ? NULL
                    : "a whole number of tokens, up to 2^24 and with no mark between thousands";
}

static inline bool parse_decimal(struct snippet text, char separator, double *value)
{
    return value_parse_number(text, value) ||
           spreadsheet_parse_number(text.start, text.length, CELL_NUMBER, separator, value);
}

/* Only the first number can tell: a count of seconds passes through the same range. */
static bool is_spreadsheet_day(struct trace_file *file, double number)
{
    bool is_first = !file->has_had_number;
    file->has_had_number = true;
    return is_first && number >= SPREADSHEET_2020_DAY && number < SPREADSHEET_2040_DAY;
}

static const char *set_time(struct trace_file *file, struct snippet text, double *time_s)
{
    double ticks_per_s = file->format->ticks_per_s;
    if (value_parse_date(text, &file->last_minute, time_s)) {
        return NULL;
    }
    if (!parse_decimal(text, file->separator, time_s)) {
        return date_parse_spelling(text, time_s)
                   ? NULL
                   : "a number, or a time such as 2023-11-16 18:17:03.98, with its year first and "
                     "its seconds";
    }
    if (file->format->has_dates && is_spreadsheet_day(file, *time_s)) {
        return "a time such as 2023-11-16 18:17:03.98, not a spreadsheet's count of days";
    }
    *time_s /= ticks_per_s;
    if (fabs(*time_s) > LATEST_TIME_S) {
        return ticks_per_s == 1 ? "a time in seconds" : "a time in milliseconds";
    }
    return NULL;
}

bool draft_is_missing(struct snippet text)
{
    return text.length == 0 || (text.length <= strlen("null") && !is_digit(text.start[0]) &&
                                spreadsheet_is_missing(text.start, text.length));
}

const char *draft_check_id(struct snippet text)
{
    size_t point = text.length > 0 && text.start[0] == '-' ? 2 : 1;
    double value = 0;
    bool is_rounded =
        text.length > point && (text.start[point] == '.' || text.start[point] == ',') &&
        memchr(text.start, '+', text.length) != NULL && parse_decimal(text, ';', &value);
    return is_rounded ? "an id with all its digits, not one that a spreadsheet has rounded" : NULL;
}

/* -1 is how several formats say that there is none. */
static const char *set_key(struct snippet text, struct row_key *key)
{
    key->value = value_parse_id(text);
    key->is_given = !draft_is_missing(text) && key->value != UINT64_MAX;
    return draft_check_id(text);
}

static const char *set_share(struct snippet text, char separator, double *share)
{
    bool is_valid =
        text.length == 0 || (parse_decimal(text, separator, share) && *share >= 0 && *share <= 1);
    return is_valid ? NULL : "a number from 0 to 1";
}

static const char *set_count(struct snippet text, int64_t least, uint32_t *count)
{
    int64_t whole = 0;
    bool is_valid = parse_whole(text, ',', least, LONGEST_TRACE_LENGTH, &whole);
    *count = (uint32_t)whole;
    return is_valid ? NULL : "a whole number, up to 2^24";
}

const char *draft_set(struct trace_file *file, enum role role, struct snippet text)
{
    struct row_draft *draft = &file->draft;
    struct trace_row *row = &draft->row;
    draft->roles |= ROLE_BIT(role);
    switch (role) {
    case ROLE_TIME:
        return set_time(file, text, &row->time_s);
    case ROLE_INPUT:
        return set_length(text, file->separator, LONGEST_TRACE_LENGTH, &row->input_tokens);
    case ROLE_OUTPUT:
        return set_length(text, file->separator, LONGEST_TRACE_LENGTH, &row->output_tokens);
    case ROLE_TOTAL:
        return set_length(text, file->separator, INT64_C(2) * LONGEST_TRACE_LENGTH,
                          &draft->total_tokens);
    case ROLE_ID:
        return set_key(text, &row->id);
    case ROLE_PARENT:
        return set_key(text, &row->parent);
    case ROLE_SESSION:
        return set_key(text, &row->session);
    case ROLE_SAMPLING_U:
        return set_share(text, file->separator, &row->sampling_u);
    case ROLE_BLOCK_SIZE:
        return set_count(text, 1, &row->block_size);
    case ROLE_SCOPE:
        return set_count(text, 0, &row->scope);
    case ROLE_NUMBER:
        row->number = value_parse_id(text);
        return NULL;
    case ROLE_SYNTHETIC:
        draft->is_synthetic = snippet_equals(text, "true");
        return NULL;
    case ROLE_VERSION:
        return value_parse_id(text) <= WINDOW_VERSION ? NULL
                                                      : "a version that this assay knows, and not "
                                                        "that of a newer one";
    default:
        return NULL;
    }
}
