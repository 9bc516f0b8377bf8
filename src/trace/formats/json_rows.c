/* JSON objects one after another: one a line, spread over lines, or in a list. */
#include <ctype.h>
#include <string.h>

#include "trace/formats/formats.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* In any letter case. `name` is in lower case. */
static bool is_named(struct snippet key, const char *name)
{
    size_t same = 0;
    while (same < key.length && tolower((unsigned char)key.start[same]) == name[same]) {
        same++;
    }
    return same == key.length && name[same] == '\0';
}

static enum role role_of(const struct trace_format *format, struct snippet key)
{
    enum role role = 0;
    for (; role < ROLE_COUNT; role++) {
        const char *name = format->fields[role];
        if (name != NULL && name[0] == (key.start[0] | ' ') && is_named(key, name)) {
            break;
        }
    }
    return role;
}

/* Files that were joined end to end have brackets and byte order marks in their middle. */
static enum status skip_to_object(struct trace_file *file, struct error *error)
{
    for (;;) {
        const char *next = trace_file_unread(file);
        if (*next == '\0' && !file->has_ended) {
            TRY(trace_file_refill(file, error));
        } else if (*next == '\n' || *next == ',' || *next == ' ' || *next == '\t') {
            file->line += *next == '\n';
            file->offset++;
        } else if (*next == (file->is_in_list ? ']' : '[')) {
            file->is_in_list = !file->is_in_list;
            file->offset++;
        } else if (*next != '{' && string_starts_with(next, BYTE_ORDER_MARK)) {
            file->offset += strlen(BYTE_ORDER_MARK);
        } else {
            return STATUS_OK;
        }
    }
}

static enum status walk_whole(struct trace_file *file, void (*visit)(struct json_walk *walk),
                              struct json_walk *walk, struct error *error)
{
    for (;;) {
        *walk = (struct json_walk){.file = file,
                                   .scanner = {.at = trace_file_unread(file),
                                               .end = file->buffer.data + file->buffer.length,
                                               .line = file->line}};
        visit(walk);
        /* No token spans lines, so with a line end after it a failure is the text's own. */
        if (walk->scanner.expected == NULL || walk->missing != NULL || file->has_ended ||
            strchr(walk->scanner.failed_at, '\n') != NULL) {
            return STATUS_OK;
        }
        TRY(trace_file_refill(file, error));
    }
}

static enum status refuse(const struct json_walk *walk, struct error *error)
{
    const struct trace_file *file = walk->file;
    const struct scanner *scanner = &walk->scanner;
    if (walk->missing != NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: the row has no %s, which a %s trace needs; mend or remove it",
                    file->path, scanner->line, walk->missing, file->format->name);
    }
    if (*scanner->failed_at == '\0' || (*scanner->failed_at == '{' && scanner->line > file->line &&
                                        scanner->failed_at[-1] == '\n')) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: the row is cut short; copy the file again, or remove the row",
                    file->path, file->line);
    }
    return trace_file_refuse(file, scanner->line, walk->field, scanner->expected,
                             (struct snippet){scanner->failed_at, SIZE_MAX}, error);
}

enum status json_rows_walk(struct trace_file *file, void (*visit)(struct json_walk *walk),
                           bool *has_object, struct error *error)
{
    TRY(skip_to_object(file, error));
    *has_object = *trace_file_unread(file) != '\0' || file->is_in_list;
    if (!*has_object) {
        return STATUS_OK;
    }
    struct json_walk walk;
    TRY(walk_whole(file, visit, &walk, error));
    if (walk.scanner.expected != NULL) {
        return refuse(&walk, error);
    }
    file->offset = (size_t)(walk.scanner.at - file->buffer.data);
    file->line = walk.scanner.line;
    return STATUS_OK;
}

static void take_value(struct json_walk *walk, enum role role)
{
    struct trace_file *file = walk->file;
    struct scanner *scanner = &walk->scanner;
    if (role == ROLE_COUNT || scanner->expected != NULL) {
        scan_skip(scanner);
        return;
    }
    if (role == ROLE_HASHES || role == ROLE_TOKENS) {
        scan_ids(scanner, role == ROLE_HASHES ? &file->hashes : &file->tokens);
    } else {
        struct snippet text = scan_scalar(scanner);
        const char *expected = draft_set(file, role, text);
        if (expected != NULL) {
            scan_fail(scanner, text.start, expected);
        }
    }
    walk->field = scanner->expected != NULL ? file->format->fields[role] : NULL;
}

void json_rows_take_member(struct json_walk *walk, struct snippet key)
{
    take_value(walk, role_of(walk->file->format, key));
}

void json_rows_finish(struct json_walk *walk)
{
    const char *missing = draft_finish(walk->file);
    if (missing != NULL && walk->scanner.expected == NULL) {
        walk->missing = missing;
        scan_fail(&walk->scanner, walk->scanner.at, missing);
    }
}

/* Takes the name of a row's member at this place, and returns its role. */
static enum role take_key(struct json_walk *walk, size_t place)
{
    const struct trace_format *format = walk->file->format;
    struct known_key *known = &walk->file->keys[place % KNOWN_KEY_COUNT];
    if (scan_expected_key(&walk->scanner, &known->pattern)) {
        return known->role;
    }
    struct snippet key = scan_key(&walk->scanner);
    *known = (struct known_key){key_pattern_of(key), role_of(format, key)};
    return known->role;
}

/* Takes a time or a length that is a plain whole number, as nearly all are, in one pass. */
static inline bool take_plain_value(struct json_walk *walk, enum role role)
{
    const char *start = walk->scanner.at;
    size_t line = walk->scanner.line;
    uint64_t value = 0;
    if ((ROLE_BIT(role) & REQUIRED_ROLES) != 0 && scan_plain_whole(&walk->scanner, &value) &&
        draft_set_whole(walk->file, role, value)) {
        return true;
    }
    walk->scanner.at = start;
    walk->scanner.line = line;
    return false;
}

static void visit_row(struct json_walk *walk)
{
    struct scanner *scanner = &walk->scanner;
    walk->file->hashes.count = 0;
    walk->file->tokens.count = 0;
    draft_begin(walk->file, scanner->line);
    size_t place = 0;
    for (bool more = scan_open(scanner, '{'); more; more = scan_more(scanner, '}')) {
        enum role role = take_key(walk, place++);
        if (!take_plain_value(walk, role)) {
            take_value(walk, role);
        }
    }
    json_rows_finish(walk);
}

enum status json_rows_next(struct trace_file *file, bool *has_row, struct error *error)
{
    return json_rows_walk(file, visit_row, has_row, error);
}

/* A conversation's first entry may be a subagent's, which has a time and no lengths. */
static bool lists_requests(struct scanner *scanner, const struct trace_format *format)
{
    if (scan_peek(scanner) != '[') {
        return false;
    }
    if (!scan_open(scanner, '[')) {
        return scanner->expected == NULL;
    }
    for (bool more = scan_open(scanner, '{'); more; more = scan_more(scanner, '}')) {
        if (role_of(format, scan_key(scanner)) == ROLE_TIME) {
            return true;
        }
        scan_skip(scanner);
    }
    return false;
}

/* Goes by the names that it meets, even in a broken object: reading will then say what is wrong. */
static bool fits(struct scanner *scanner, const struct trace_format *format)
{
    unsigned needed = REQUIRED_ROLES | format->marks;
    for (bool more = scan_open(scanner, '{'); more; more = scan_more(scanner, '}')) {
        struct snippet key = scan_key(scanner);
        if (format->syntax == SYNTAX_CONVERSATIONS && snippet_equals(key, "requests")) {
            return lists_requests(scanner, format);
        }
        needed &= ~ROLE_BIT(role_of(format, key));
        scan_skip(scanner);
    }
    return format->syntax == SYNTAX_JSON_ROWS && needed == 0;
}

static void visit_first(struct json_walk *walk)
{
    const struct scanner start = walk->scanner;
    walk->file->format = NULL;
    for (const struct trace_format *format = trace_formats; format->name != NULL; format++) {
        if (format->syntax == SYNTAX_CSV) {
            continue;
        }
        walk->scanner = start;
        if (fits(&walk->scanner, format)) {
            walk->file->format = format;
            return;
        }
    }
}

enum status json_rows_recognise(struct trace_file *file, struct error *error)
{
    struct json_walk walk;
    TRY(skip_to_object(file, error));
    TRY(walk_whole(file, visit_first, &walk, error));
    bool is_broken =
        file->format == NULL && walk.scanner.expected != NULL && *trace_file_unread(file) == '{';
    return is_broken ? refuse(&walk, error) : STATUS_OK;
}
