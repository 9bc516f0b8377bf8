/* A trace of any format, read once from start to end, a row at a time. docs/traces.md describes the
 * formats, which are told by content. */
#pragma once

#include <stdint.h>

#include "base/progress.h"
#include "result/record.h"

enum {
    LONGEST_TRACE_LENGTH = 1 << 24, /* of a prompt or an output; a file with more is refused */
};

/* An id from a trace. One that is text, such as a UUID, is hashed to a number. */
struct row_key {
    bool is_given;
    uint64_t value;
};

/* A request as its file has it: nothing is checked but its form. */
struct trace_row {
    const char *path;
    size_t line;
    uint64_t number; /* among the trace's rows, from 0; in a window, that of its source */
    double time_s;   /* on the trace's own clock; rows need not be in order */
    int64_t input_tokens;
    int64_t output_tokens;
    bool shows_response; /* by its output, or by another field */

    /* Rows whose scopes differ share no id and no hash, whatever their values. */
    uint32_t scope;
    struct row_key id;
    struct row_key parent; /* the id of the turn before */
    struct row_key session;
    double sampling_u; /* NaN if absent */

    const uint64_t *hashes; /* of the prompt's blocks, chained or not */
    size_t hash_count;
    uint32_t block_size; /* 0 unless the file states it */

    const uint64_t *tokens; /* a paired trace's real prompt */
    size_t token_count;
};

/* Whether both its lengths are above zero. Any other row is left out, and counted. */
static inline bool trace_row_is_request(const struct trace_row *row)
{
    return row->input_tokens > 0 && row->output_tokens > 0;
}

struct row_place {
    const char *path; /* lasts as long as the row's reader */
    size_t line;
};

static inline struct row_place trace_row_place(const struct trace_row *row)
{
    return (struct row_place){row->path, row->line};
}

/* The rows that have some fault. Start it as `{0}`. */
struct row_faults {
    uint64_t count;
    struct row_place first;
};

static inline void row_faults_add(struct row_faults *faults, struct row_place place, uint64_t count)
{
    if (faults->count == 0) {
        faults->first = place;
    }
    faults->count += count;
}

/* Which files to read. Only `path` is required. */
struct trace_source {
    const char *path;    /* a file, or a folder whose trace files are read in order of name */
    const char *format;  /* of a folder that holds several, the one to read */
    bool has_subagents;  /* WEKA's nested requests are read, where they would be only counted */
    uint32_t block_size; /* of the hashes; 0 leaves it to be inferred */
    struct progress *progress;
};

/* Adds the names of the formats that a folder holds. It is an error if there is none. */
enum status trace_list_formats(const char *folder, struct strings *formats, struct error *error);

struct trace_reader;

/* `source` must outlive the reader. */
enum status trace_reader_open(const struct trace_source *source, struct trace_reader **reader,
                              struct error *error);

/* `*row` is NULL at the end. It lasts until the next call, and its path as long as the reader. */
enum status trace_reader_next(struct trace_reader *reader, const struct trace_row **row,
                              struct error *error);

/* "mooncake", "bailian" and so on. The name is static. */
const char *trace_reader_format(const struct trace_reader *reader);

struct trace_omissions {
    size_t other_files; /* of a folder, that are no trace */
    uint64_t subagent_requests;
};

struct trace_omissions trace_reader_omissions(const struct trace_reader *reader);

/* Adds the files that were read to their end as inputs, and notes on what was left out. */
void trace_reader_describe(const struct trace_reader *reader, struct record *record);

/* NULL is fine. */
void trace_reader_close(struct trace_reader *reader);
