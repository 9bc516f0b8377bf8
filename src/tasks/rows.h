/* A data file, cut into rows as it streams in. A row is an object of a JSON array, an object of a
 * series of them (JSONL, or spread over lines), a line of plain text, or a record of FASTA.
 *
 * Only the ends of an object are found here. Parsing it is a step apart, for many threads to do. */
#pragma once

#include "base/input_stream.h"
#include "base/json.h"

#define FASTA_NAME_KEY "id"
#define FASTA_SEQUENCE_KEY "sequence"
#define FASTA_DESCRIPTION_KEY "description" /* what follows the name in a record's first line */

enum row_layout {
    ROWS_OF_JSON,
    ROWS_OF_TEXT,
    ROWS_OF_FASTA,
};

struct row {
    struct text text;
    size_t line; /* where it starts; 0 once the file has ended */
    enum row_layout layout;
};

struct row_reader {
    const char *path;
    struct input_stream *stream;
    struct text buffer;
    size_t offset; /* in the buffer, of the first byte that has not been dealt with */
    size_t line;
    enum row_layout layout;
    bool is_in_array;
};

/* A file that is not JSON is read in the layout `otherwise`. `path` must outlive the reader. After
 * a failure there is nothing to close. */
enum status row_reader_open(const char *path, enum row_layout otherwise, struct row_reader *reader,
                            struct error *error);

/* The caller destroys the row's text, after a failure too. Errors name the file and line. */
enum status row_reader_next(struct row_reader *reader, struct row *row, struct error *error);

/* Returns the SHA-256 of what was read of the file. */
struct digest row_reader_close(struct row_reader *reader);

/* A key as row_parse gives it: in lower case, with no byte order mark and no spaces round it. The
 * caller frees it. */
char *row_fold_key(const char *key);

/* A line of text becomes {"text": LINE}, and a record of FASTA an object with the keys above.
 * An object's own keys are folded, unless two would become one. The caller releases `object`. On
 * failure `*line` is the line at fault, which the error does not name. */
enum status row_parse(const struct row *row, json_object **object, size_t *line,
                      struct error *error);
