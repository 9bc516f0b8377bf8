#include "tasks/rows.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/input.h"
#include "base/json_text.h"
#include "base/memory.h"

#define LARGEST_ROW_BYTES (64 * MIB)
#define WHITE_SPACE " \t\n"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    DEEPEST_NESTING = 128, /* tools' schemas can pass json-c's default of 32 */
};

static const char *unread(const struct row_reader *reader)
{
    return text_string(&reader->buffer) + reader->offset;
}

/* How much of a line to quote in an error. */
static int excerpt_length(const char *start)
{
    const size_t longest = 24;
    size_t length = strcspn(start, "\n");
    return (int)(length < longest ? length : longest);
}

/* Leaves something unread, unless the file has ended. */
static enum status refill(struct row_reader *reader, struct error *error)
{
    if (reader->offset < reader->buffer.length) {
        return STATUS_OK;
    }
    text_remove_start(&reader->buffer, reader->offset);
    reader->offset = 0;
    return input_stream_read(reader->stream, &reader->buffer, error);
}

/* Whether the name ends in this, before any ending for compression. */
static bool has_extension(const char *path, const char *extension)
{
    struct path pattern = path_format("*.%s?(.gz|.zst|.zstd)", extension);
    return fnmatch(pattern.text, path_name(path), FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* Prose can start with a bracket too, but not with what follows one in a file of rows. */
static bool starts_as_json(const char *start)
{
    start += strspn(start, WHITE_SPACE);
    if (*start != '{' && *start != '[') {
        return false;
    }
    const char *next = start + 1 + strspn(start + 1, WHITE_SPACE);
    return strchr(*start == '{' ? "\"'}" : "{[]\"", *next) != NULL;
}

/* Anything would pass as plain text, so what is plainly something else is refused. */
static enum status choose_layout(struct row_reader *reader, struct error *error)
{
    const char *path = reader->path;
    enum status status = refill(reader, error);
    bool is_json = status == STATUS_OK && starts_as_json(unread(reader));
    if (!is_json && has_extension(path, "@(csv|tsv|parquet|arrow|xlsx)")) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is a table, which is not read; export it as JSONL, one object a line",
                    path);
    }
    TRY(status);
    if (string_starts_with(unread(reader), "version https://git-lfs")) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is a Git LFS pointer, not the data; run 'git lfs pull'", path);
    }
    if (is_json || has_extension(path, "@(json|jsonl|ndjson)")) {
        reader->layout = ROWS_OF_JSON;
    }
    return STATUS_OK;
}

enum status row_reader_open(const char *path, enum row_layout otherwise, struct row_reader *reader,
                            struct error *error)
{
    *reader = (struct row_reader){.path = path, .line = 1, .layout = otherwise};
    TRY(input_stream_open(path, &reader->stream, error));
    enum status status = choose_layout(reader, error);
    if (status != STATUS_OK) {
        row_reader_close(reader);
    }
    return status;
}

struct digest row_reader_close(struct row_reader *reader)
{
    text_destroy(&reader->buffer);
    return input_stream_close(reader->stream);
}

/* Moves unread bytes into the row. */
static enum status take(struct row_reader *reader, size_t size, struct row *row,
                        struct error *error)
{
    text_append_bytes(&row->text, unread(reader), size);
    reader->offset += size;
    if (row->text.length > LARGEST_ROW_BYTES) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: the row is larger than %zu MiB; give each sample a row of its own",
                    reader->path, row->line, LARGEST_ROW_BYTES / MIB);
    }
    return refill(reader, error);
}

static enum status read_line(struct row_reader *reader, struct row *row, struct error *error)
{
    while (*unread(reader) != '\0' && *unread(reader) != '\n') {
        TRY(take(reader, strcspn(unread(reader), "\n"), row, error));
    }
    reader->offset += *unread(reader) == '\n';
    reader->line++;
    return STATUS_OK;
}

/* Files that were joined end to end have brackets and byte order marks in their middle. */
static enum status skip_to_object(struct row_reader *reader, struct error *error)
{
    while (*unread(reader) != '\0' && *unread(reader) != '{') {
        const char *next = unread(reader);
        if (*next == (reader->is_in_array ? ']' : '[')) {
            reader->is_in_array = !reader->is_in_array;
        } else if (strchr(WHITE_SPACE ",", *next) == NULL &&
                   !string_starts_with(next, BYTE_ORDER_MARK)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s:%zu: '%.*s' is not the start of a row; each must be a JSON object, "
                        "such as {\"messages\": [...]}",
                        reader->path, reader->line, excerpt_length(next), next);
        }
        reader->line += *next == '\n';
        reader->offset += string_character_length(next);
        TRY(refill(reader, error));
    }
    if (*unread(reader) == '\0' && reader->is_in_array) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: the file ends before the array's ']'; it may be cut short",
                    reader->path, reader->line);
    }
    return STATUS_OK;
}

/* How far an object has got. */
struct nesting {
    size_t depth; /* of braces */
    bool is_in_string;
    bool is_escaped;
    char previous; /* the last character outside a string that is not white space */
};

/* Returns false for what can only come after a row that was never closed. Stopping there keeps one
 * broken line from swallowing the rest of the file. */
static bool follow(struct nesting *nesting, char character)
{
    if (nesting->is_in_string) {
        nesting->is_in_string = character != '"' || nesting->is_escaped;
        nesting->is_escaped = character == '\\' && !nesting->is_escaped;
        return character != '\n';
    }
    if (character == '{' && nesting->depth > 0 && strchr(",[:", nesting->previous) == NULL) {
        return false;
    }
    nesting->is_in_string = character == '"';
    nesting->depth += character == '{';
    nesting->depth -= character == '}';
    if ((unsigned char)character > ' ') {
        nesting->previous = character;
    }
    return true;
}

static enum status refuse_unclosed(const struct row_reader *reader, const struct row *row,
                                   const struct nesting *nesting, struct error *error)
{
    return FAIL(error, STATUS_BAD_INPUT, "%s:%zu: not valid JSON: %s", reader->path,
                nesting->is_in_string ? reader->line : row->line,
                nesting->is_in_string
                    ? "a string has no end; write quotes in it as \\\" and line breaks as \\n"
                    : "the row that starts here lacks a '}' or a comma; it may be cut short");
}

static enum status read_object(struct row_reader *reader, struct row *row, struct error *error)
{
    struct nesting nesting = {0};
    do {
        const char *next = unread(reader);
        size_t size = 0;
        do {
            if (next[size] == '\0' || !follow(&nesting, next[size])) {
                return refuse_unclosed(reader, row, &nesting, error);
            }
            reader->line += next[size] == '\n';
            size++;
        } while (nesting.depth > 0 && next[size] != '\0');
        TRY(take(reader, size, row, error));
    } while (nesting.depth > 0);
    return STATUS_OK;
}

/* Passes over what may start a line of FASTA and means nothing: indents, blank lines, comments, and
 * the byte order marks of files that were joined. */
static enum status skip_fasta_filler(struct row_reader *reader, struct error *error)
{
    bool is_in_comment = false;
    TRY(refill(reader, error));
    while (*unread(reader) != '\0') {
        const char *next = unread(reader);
        is_in_comment = *next == ';' || *next == '#' || (is_in_comment && *next != '\n');
        if (!is_in_comment && strchr(WHITE_SPACE, *next) == NULL &&
            !string_starts_with(next, BYTE_ORDER_MARK)) {
            break;
        }
        reader->line += *next == '\n';
        reader->offset += string_character_length(next);
        TRY(refill(reader, error));
    }
    return STATUS_OK;
}

/* The row is the record's first line, a line break, and the rest of its lines joined. */
static enum status read_fasta(struct row_reader *reader, struct row *row, struct error *error)
{
    if (*unread(reader) != '>') {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: '%.*s' starts neither a record of FASTA, as in '>name description', "
                    "nor a JSON object",
                    reader->path, reader->line, excerpt_length(unread(reader)), unread(reader));
    }
    TRY(read_line(reader, row, error));
    text_append(&row->text, "\n");
    TRY(skip_fasta_filler(reader, error));
    while (*unread(reader) != '\0' && *unread(reader) != '>') {
        TRY(read_line(reader, row, error));
        TRY(skip_fasta_filler(reader, error));
    }
    return STATUS_OK;
}

enum status row_reader_next(struct row_reader *reader, struct row *row, struct error *error)
{
    *row = (struct row){.layout = reader->layout};
    TRY(refill(reader, error));
    if (reader->layout == ROWS_OF_JSON) {
        TRY(skip_to_object(reader, error));
    } else if (reader->layout == ROWS_OF_FASTA) {
        TRY(skip_fasta_filler(reader, error));
    }
    if (*unread(reader) == '\0') {
        return STATUS_OK;
    }
    row->line = reader->line;
    switch (reader->layout) {
    case ROWS_OF_JSON:
        return read_object(reader, row, error);
    case ROWS_OF_FASTA:
        return read_fasta(reader, row, error);
    default:
        return read_line(reader, row, error);
    }
}

/* A '>' among the letters is where a file without a last line break was joined to the next. */
static enum status parse_fasta(const struct row *row, json_object **object, struct error *error)
{
    const char *sequence = strchr(row->text.data, '\n') + 1;
    if (strchr(sequence, '>') != NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "this record's sequence has a '>' in it; start each record on a new line");
    }
    char *heading = string_format("%.*s", (int)(sequence - row->text.data), row->text.data);
    for (char *space = strstr(heading, NO_BREAK_SPACE); space != NULL;
         space = strstr(space, NO_BREAK_SPACE)) {
        *space = ' ';
        memmove(space + 1, space + 2, strlen(space + 1));
    }
    char *name = string_trim(heading + 1);
    size_t name_length = strcspn(name, WHITE_SPACE);
    const char *description = string_trim(name + name_length);
    *object = json_object_new_object();
    json_set(*object, FASTA_NAME_KEY, json_object_new_string_len(name, (int)name_length));
    json_set(*object, FASTA_SEQUENCE_KEY, json_object_new_string(sequence));
    json_set(*object, FASTA_DESCRIPTION_KEY, json_object_new_string(description));
    free(heading);
    return STATUS_OK;
}

char *row_fold_key(const char *key)
{
    key += string_starts_with(key, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    char *folded = string_copy(key + strspn(key, WHITE_SPACE));
    for (char *letter = string_trim(folded); *letter != '\0'; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    return folded;
}

/* Rows that were converted from a spreadsheet have its headings as keys. Left as it is, an "Input"
 * would be ignored without a word. */
static void fold_keys(json_object *object)
{
    struct strings keys = {0};
    JSON_FOR_EACH (member, object) {
        strings_add(&keys, json_member_key(member));
    }
    for (size_t index = 0; index < keys.count; index++) {
        const char *key = keys.items[index];
        char *folded = row_fold_key(key);
        if (!json_object_object_get_ex(object, folded, NULL)) {
            json_object_object_add(object, folded, json_object_get(json_get(object, key)));
            json_object_object_del(object, key);
        }
        free(folded);
    }
    strings_destroy(&keys);
}

enum status row_parse(const struct row *row, json_object **object, size_t *line,
                      struct error *error)
{
    const char *text = text_string(&row->text);
    *line = row->line;
    if (row->layout == ROWS_OF_FASTA) {
        return parse_fasta(row, object, error);
    }
    if (row->layout == ROWS_OF_TEXT) {
        *object = json_object_new_object();
        json_set(*object, "text", json_object_new_string(text));
        return STATUS_OK;
    }
    struct json_outcome outcome;
    *object =
        json_text_parse(text, (struct json_syntax){.deepest_nesting = DEEPEST_NESTING}, &outcome);
    if (outcome.problem != NULL) {
        const char *end = text + outcome.end;
        *line += input_line_at(text, outcome.end) - 1;
        return FAIL(error, STATUS_BAD_INPUT,
                    "not valid JSON: %s at '%.*s'; mend the row or remove it", outcome.problem,
                    excerpt_length(end), end);
    }
    fold_keys(*object);
    return STATUS_OK;
}
