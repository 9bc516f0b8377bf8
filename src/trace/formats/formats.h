/* The formats of traces, and one file being read. Private to the reader.
 *
 * A format is a row in formats.c: its syntax, and what it calls each field. */
#pragma once

#include "base/input_stream.h"
#include "trace/formats/scanner.h"
#include "trace/reader.h"

enum role {
    ROLE_TIME,
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_HASHES,
    ROLE_ID,
    ROLE_PARENT,
    ROLE_SESSION,
    ROLE_SAMPLING_U,
    ROLE_TOTAL,
    ROLE_BLOCK_SIZE,
    ROLE_NUMBER,
    ROLE_SCOPE,
    ROLE_TOKENS,
    ROLE_SYNTHETIC,
    ROLE_VERSION,
    ROLE_COUNT, /* also that of a field that is not read */
};

#define ROLE_BIT(role) (1U << (role))
#define REQUIRED_ROLES (ROLE_BIT(ROLE_TIME) | ROLE_BIT(ROLE_INPUT) | ROLE_BIT(ROLE_OUTPUT))

#define LATEST_TIME_S 1e11 /* the year 5138: a later time is in some finer unit */

enum syntax {
    SYNTAX_JSON_ROWS,
    SYNTAX_CONVERSATIONS, /* objects that each hold a list of rows */
    SYNTAX_CSV,
};

struct trace_format {
    const char *name;
    enum syntax syntax;
    unsigned marks; /* the roles that tell it from later formats, besides the required ones */
    double ticks_per_s;
    const char *fields[ROLE_COUNT];
    bool has_dates; /* as its publisher writes it */
};

/* A NULL name ends it. A file has the first format that fits. */
extern const struct trace_format trace_formats[];

/* A row while its fields are gathered. */
struct row_draft {
    struct trace_row row;
    unsigned roles; /* that it has had */
    int64_t total_tokens;
    bool is_synthetic;
};

enum {
    KNOWN_KEY_COUNT = 16,
};

/* The field that was last seen at some place in a row of JSON. The next row nearly always has it
 * there too. */
struct known_key {
    struct key_pattern pattern;
    enum role role;
};

struct trace_file {
    const struct trace_source *source;
    const char *path;
    const struct trace_format *format;
    struct input_stream *stream;
    struct text buffer;
    size_t offset; /* in the buffer, of the first byte that has not been dealt with */
    size_t line;
    bool has_ended; /* all that is left is in the buffer */

    struct row_draft draft;
    struct row_draft blank; /* what each starts as: a copy is quicker than clearing it */
    struct hash_list hashes;
    struct hash_list tokens;
    struct date_minute last_minute;
    bool has_had_number; /* for a time, where the format has dates */

    bool is_in_list; /* of JSON objects */
    struct known_key keys[KNOWN_KEY_COUNT];

    char separator; /* of CSV */
    enum role *columns;
    size_t column_count;

    struct turn_row *turns; /* of the conversation that is being handed out */
    size_t turn_count;
    size_t next_turn;
    uint32_t conversation_count;
    uint64_t subagent_requests; /* that were left out */
};

/* Finds the format too. Close the file even on failure. */
enum status trace_file_open(const struct trace_source *source, const char *path,
                            struct trace_file *file, struct error *error);

/* Returns the SHA-256 of what was read. */
struct digest trace_file_close(struct trace_file *file);

/* For the syntaxes. */

static inline const char *trace_file_unread(const struct trace_file *file)
{
    return file->buffer.data + file->offset;
}

/* At least doubles what is unread, unless the file ends first. It moves the buffer. */
enum status trace_file_refill(struct trace_file *file, struct error *error);

/* `field` may be NULL. `found` runs to the end of its line, at most. */
enum status trace_file_refuse(const struct trace_file *file, size_t line, const char *field,
                              const char *expected, struct snippet found, struct error *error);

static inline void draft_begin(struct trace_file *file, size_t line)
{
    file->draft = file->blank;
    file->draft.row.line = line;
}

/* Returns NULL, or else what the field should have been. Not for lists. */
const char *draft_set(struct trace_file *file, enum role role, struct snippet text);

/* As draft_set, for a time or a length that has been read as a whole number. If it returns false,
 * the field is draft_set's to take or refuse. */
static inline bool draft_set_whole(struct trace_file *file, enum role role, uint64_t value)
{
    struct trace_row *row = &file->draft.row;
    file->draft.roles |= ROLE_BIT(role);
    if (role == ROLE_TIME) {
        row->time_s = (double)(int64_t)value / file->format->ticks_per_s;
        return !file->format->has_dates && row->time_s <= LATEST_TIME_S;
    }
    *(role == ROLE_INPUT ? &row->input_tokens : &row->output_tokens) = (int64_t)value;
    return value <= LONGEST_TRACE_LENGTH;
}

/* Whether an id, or a cell of them, says that there is none. */
bool draft_is_missing(struct snippet text);

/* As draft_set, for an id such as 1.23457E+18, which many others have been rounded to as well. */
const char *draft_check_id(struct snippet text);

/* Returns the name of a required field that it lacks, or NULL. */
static inline const char *draft_finish(struct trace_file *file)
{
    struct row_draft *draft = &file->draft;
    struct trace_row *row = &draft->row;
    unsigned lacking = REQUIRED_ROLES & ~draft->roles;
    if (lacking != 0) {
        return file->format->fields[__builtin_ctz(lacking)];
    }
    row->shows_response = row->output_tokens > 0 ||
                          (row->input_tokens > 0 && draft->total_tokens > row->input_tokens);
    row->hashes = file->hashes.items;
    row->hash_count = file->hashes.count;
    row->tokens = file->tokens.items;
    row->token_count = draft->is_synthetic ? 0 : file->tokens.count;
    return NULL;
}

/* Each `recognise` leaves the format NULL if the file is none of its own, and each `next` leaves
 * `*has_row` false at the end. The row is the file's draft. */
enum status csv_rows_recognise(struct trace_file *file, struct error *error);
enum status csv_rows_next(struct trace_file *file, bool *has_row, struct error *error);
enum status json_rows_recognise(struct trace_file *file, struct error *error);
enum status json_rows_next(struct trace_file *file, bool *has_row, struct error *error);
enum status conversations_next(struct trace_file *file, bool *has_row, struct error *error);

/* As those. The row has a number only if the draft has that role, and its scope is one of this
 * file's. */
static inline enum status trace_file_next(struct trace_file *file, bool *has_row,
                                          struct error *error)
{
    switch (file->format->syntax) {
    case SYNTAX_CSV:
        return csv_rows_next(file, has_row, error);
    case SYNTAX_JSON_ROWS:
        return json_rows_next(file, has_row, error);
    default:
        return conversations_next(file, has_row, error);
    }
}

/* What conversations share with JSON rows. */
struct json_walk {
    struct trace_file *file;
    struct scanner scanner;
    const char *field;   /* the one being read, for an error */
    const char *missing; /* a field that a row lacks */
};

/* Has `visit` walk the file's next object. If the buffer ends inside it, it is walked again. */
enum status json_rows_walk(struct trace_file *file, void (*visit)(struct json_walk *walk),
                           bool *has_object, struct error *error);

/* Reads a member's value into the draft, or skips it. */
void json_rows_take_member(struct json_walk *walk, struct snippet key);

/* Finishes the draft, and fails the walk if it lacks a field. */
void json_rows_finish(struct json_walk *walk);
