/* CSV with a header: a row a line. It has the rules of base/spreadsheet.h. */
#include <string.h>
#include <strings.h>

#include "base/spreadsheet.h"
#include "trace/formats/formats.h"

#define BLANK " " SPREADSHEET_SEPARATORS

/* Takes the next line that holds anything. At the end of the file its start is NULL. */
static inline enum status take_line(struct trace_file *file, struct snippet *line, size_t *number,
                                    struct error *error)
{
    for (;;) {
        const char *start = trace_file_unread(file);
        const char *end = strchrnul(start, '\n');
        if (*end == '\0' && !file->has_ended) {
            TRY(trace_file_refill(file, error));
            continue;
        }
        *line = (struct snippet){*start != '\0' ? start : NULL, (size_t)(end - start)};
        *number = file->line++;
        file->offset += line->length + (*end == '\n');
        if (line->start == NULL || is_digit(*start) || start + strspn(start, BLANK) < end) {
            return STATUS_OK;
        }
    }
}

/* A line while its cells are taken. */
struct cells {
    const char *at; /* past `end` after the last cell */
    const char *end;
    char separator;
};

static struct cells cells_of(struct snippet line, char separator)
{
    return (struct cells){line.start, line.start + line.length, separator};
}

/* Quotes count only in a cell that starts with one, or with a space. */
static inline const char *find_cell_end(const struct cells *cells)
{
    const char *end = cells->at;
    if (*end != '"' && *end != ' ') {
        end = memchr(end, cells->separator, (size_t)(cells->end - end));
        return end != NULL ? end : cells->end;
    }
    for (bool is_quoted = false; end < cells->end && (is_quoted || *end != cells->separator);
         end++) {
        is_quoted ^= *end == '"';
    }
    return end;
}

/* Without its quotes and spaces. Doubled quotes stay doubled: no cell that is read has any. */
static inline struct snippet take_cell(struct cells *cells)
{
    const char *start = cells->at;
    const char *end = find_cell_end(cells);
    cells->at = end + 1;
    while (start < end && (*start == ' ' || *start == '"')) {
        start++;
    }
    while (end > start && (end[-1] == ' ' || end[-1] == '"')) {
        end--;
    }
    return (struct snippet){start, (size_t)(end - start)};
}

static enum role role_of(const struct trace_format *format, struct snippet title)
{
    enum role role = 0;
    for (; role < ROLE_COUNT; role++) {
        const char *name = format->fields[role];
        if (name != NULL && strlen(name) == title.length &&
            strncasecmp(name, title.start, title.length) == 0) {
            break;
        }
    }
    return role;
}

/* Fills in the columns, and returns the roles that the format needs and the header lacks. */
static unsigned match_header(struct trace_file *file, const struct trace_format *format,
                             struct snippet header)
{
    unsigned needed = REQUIRED_ROLES | format->marks;
    file->column_count = 0;
    for (struct cells cells = cells_of(header, file->separator); cells.at <= cells.end;) {
        enum role role = role_of(format, take_cell(&cells));
        APPEND(file->columns, file->column_count, role);
        needed &= ~ROLE_BIT(role);
    }
    return needed;
}

static enum status refuse_repeated_column(const struct trace_file *file, size_t line,
                                          struct error *error)
{
    unsigned seen = 0;
    for (size_t index = 0; index < file->column_count; index++) {
        enum role role = file->columns[index];
        if (role != ROLE_COUNT && (seen & ROLE_BIT(role)) != 0) {
            return FAIL(error, STATUS_BAD_INPUT, "%s:%zu: two columns are called %s; keep one",
                        file->path, line, file->format->fields[role]);
        }
        seen |= ROLE_BIT(role);
    }
    return STATUS_OK;
}

/* Sets the format if the line is a header, and fails if it nearly is. */
static enum status try_header(struct trace_file *file, struct snippet header, size_t line,
                              struct error *error)
{
    size_t first_length = strcspn(header.start, SPREADSHEET_SEPARATORS);
    if (first_length >= header.length) {
        return STATUS_OK;
    }
    file->separator = header.start[first_length];
    enum status status = STATUS_OK;
    for (const struct trace_format *format = trace_formats; format->name != NULL; format++) {
        unsigned lacking =
            format->syntax == SYNTAX_CSV ? match_header(file, format, header) : REQUIRED_ROLES;
        if (lacking == 0) {
            file->format = format;
            return refuse_repeated_column(file, line, error);
        }
        if (__builtin_popcount(lacking) == 1 && format->marks == 0) {
            status = FAIL(error, STATUS_BAD_INPUT, "%s:%zu: the header lacks %s's column %s",
                          file->path, line, format->name, format->fields[__builtin_ctz(lacking)]);
        }
    }
    return status;
}

enum status csv_rows_recognise(struct trace_file *file, struct error *error)
{
    for (size_t title_count = 0; title_count <= SPREADSHEET_MOST_TITLE_LINES;) {
        struct snippet text = {0};
        size_t line = 0;
        TRY(take_line(file, &text, &line, error));
        if (text.start == NULL) {
            break;
        }
        if (text.start[0] != '#') {
            TRY(try_header(file, text, line, error));
            if (file->format != NULL || !spreadsheet_may_be_title(text.start, text.length)) {
                break;
            }
            title_count++;
        }
    }
    return STATUS_OK;
}

/* Frontier joins hashes by bars, and takes commas and brackets too. */
static bool is_between_hashes(char character)
{
    return character == '|' || character == ',' || character == ' ' || character == '[' ||
           character == ']';
}

static void read_hashes(struct snippet cell, struct hash_list *hashes)
{
    const char *end = cell.start + cell.length;
    for (const char *at = cell.start; at < end; at++) {
        const char *start = at;
        while (at < end && !is_between_hashes(*at)) {
            at++;
        }
        if (at > start) {
            hash_list_add(hashes, value_parse_id((struct snippet){start, (size_t)(at - start)}));
        }
    }
}

static enum status read_cell(struct trace_file *file, enum role role, struct snippet cell,
                             struct error *error)
{
    if (role == ROLE_HASHES && !draft_is_missing(cell)) {
        read_hashes(cell, &file->hashes);
    }
    const char *expected = role == ROLE_HASHES ? draft_check_id(cell) : draft_set(file, role, cell);
    return expected == NULL ? STATUS_OK
                            : trace_file_refuse(file, file->draft.row.line,
                                                file->format->fields[role], expected, cell, error);
}

/* Reads a bare date or length as read_cell would, but in one pass. Returns its end, or `at` if it
 * is anything else. */
static inline const char *take_bare_cell(struct trace_file *file, enum role role, const char *at)
{
    const char *end = file->buffer.data + file->buffer.length;
    if (role == ROLE_TIME) {
        file->draft.roles |= ROLE_BIT(role);
        return at + value_take_near_date((struct snippet){at, (size_t)(end - at)},
                                         &file->last_minute, &file->draft.row.time_s);
    }
    uint64_t length = 0;
    if ((role != ROLE_INPUT && role != ROLE_OUTPUT) || end - at < WORD_BYTES) {
        return at;
    }
    size_t count = take_digits(at, &length);
    return draft_set_whole(file, role, length) ? at + count : at;
}

/* Returns where the next cell starts. That is NULL unless there is one at `at` which is bare and
 * ends with `mark`. */
static inline const char *pass_bare_cell(struct trace_file *file, enum role role, const char *at,
                                         char mark)
{
    if (at == NULL) {
        return NULL;
    }
    const char *after = take_bare_cell(file, role, at);
    return after != at && *after == mark ? after + 1 : NULL;
}

/* Takes a bare date and two bare lengths, as all of Azure's rows are, without first finding where
 * the line ends. Returns false, and leaves the row, if it is anything else. */
static bool take_bare_row(struct trace_file *file)
{
    static const enum role columns[] = {ROLE_TIME, ROLE_INPUT, ROLE_OUTPUT};
    if (file->column_count != COUNT_OF(columns) ||
        memcmp(file->columns, columns, sizeof columns) != 0) {
        return false;
    }
    draft_begin(file, file->line);
    const char *at = pass_bare_cell(file, ROLE_TIME, trace_file_unread(file), file->separator);
    at = pass_bare_cell(file, ROLE_INPUT, at, file->separator);
    at = pass_bare_cell(file, ROLE_OUTPUT, at, '\n');
    if (at == NULL) {
        return false;
    }
    file->offset = (size_t)(at - file->buffer.data);
    file->line++;
    draft_finish(file);
    return true;
}

/* Kept apart, so that a bare row sets up no frame for it. */
__attribute__((noinline)) static enum status take_any_row(struct trace_file *file, bool *has_row,
                                                          struct error *error)
{
    struct snippet text = {0};
    size_t line = 0;
    TRY(take_line(file, &text, &line, error));
    *has_row = text.start != NULL;
    if (!*has_row) {
        return STATUS_OK;
    }
    file->hashes.count = 0;
    draft_begin(file, line);
    size_t count = 0;
    bool has_extra = false;
    for (struct cells cells = cells_of(text, file->separator); cells.at <= cells.end; count++) {
        if (count >= file->column_count) {
            has_extra |= take_cell(&cells).length > 0;
            continue;
        }
        const char *after = take_bare_cell(file, file->columns[count], cells.at);
        if (after > cells.at && (after == cells.end || *after == cells.separator)) {
            cells.at = after + 1;
        } else {
            TRY(read_cell(file, file->columns[count], take_cell(&cells), error));
        }
    }
    if (count < file->column_count || has_extra) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: the row has %zu cells, and the header %zu; mend or remove it",
                    file->path, line, count, file->column_count);
    }
    draft_finish(file);
    return STATUS_OK;
}

enum status csv_rows_next(struct trace_file *file, bool *has_row, struct error *error)
{
    *has_row = take_bare_row(file);
    return *has_row ? STATUS_OK : take_any_row(file, has_row, error);
}
