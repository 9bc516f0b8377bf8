#include "trace/formats/scanner.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

enum {
    DEEPEST_NESTING = 128,
    SAFE_DIGITS = 19, /* so many always fit in 64 bits */
};

void scan_fail(struct scanner *scanner, const char *place, const char *expected)
{
    if (scanner->expected == NULL) {
        scanner->expected = expected;
        scanner->failed_at = place;
    }
    scanner->at = "";
}

char scan_peek(struct scanner *scanner)
{
    const char *at = scanner->at;
    for (; *at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'; at++) {
        scanner->line += *at == '\n';
    }
    scanner->at = at;
    return *at;
}

static bool take(struct scanner *scanner, char mark)
{
    bool is_there = scan_peek(scanner) == mark;
    scanner->at += is_there;
    return is_there;
}

bool scan_open(struct scanner *scanner, char opening)
{
    if (!take(scanner, opening)) {
        scan_fail(scanner, scanner->at, opening == '{' ? "an object" : "a list");
        return false;
    }
    return !take(scanner, opening == '{' ? '}' : ']');
}

bool scan_more(struct scanner *scanner, char closing)
{
    if (take(scanner, ',')) {
        return true;
    }
    if (!take(scanner, closing)) {
        scan_fail(scanner, scanner->at, closing == '}' ? "',' or '}'" : "',' or ']'");
    }
    return false;
}

/* Of the escape that starts at a backslash; 0 if it is none. */
static size_t escape_length(const char *at)
{
    if (at[1] != 'u') {
        return at[1] != '\0' && strchr("\"\\/bfnrt", at[1]) != NULL ? 2 : 0;
    }
    size_t length = strlen("\\u");
    while (length < strlen("\\u0000") && isxdigit((unsigned char)at[length])) {
        length++;
    }
    return length == strlen("\\u0000") ? length : 0;
}

/* From just after the opening quote. */
static struct snippet scan_string(struct scanner *scanner)
{
    const char *start = scanner->at;
    const char *at = start;
    while (*at != '"') {
        size_t length = *at == '\\' ? escape_length(at) : (unsigned char)*at >= ' ';
        if (length == 0) {
            scan_fail(scanner, at, "the rest of a string");
            return (struct snippet){start, 0};
        }
        at += length;
    }
    scanner->at = at + 1;
    return (struct snippet){start, (size_t)(at - start)};
}

struct snippet scan_key(struct scanner *scanner)
{
    if (!take(scanner, '"')) {
        scan_fail(scanner, scanner->at, "a name in double quotes");
    }
    struct snippet key = scan_string(scanner);
    if (!take(scanner, ':')) {
        scan_fail(scanner, scanner->at, "':'");
    }
    return key;
}

/* These two return the end of what they name, or NULL if it does not start there. */
static const char *pass_digits(const char *start)
{
    const char *at = start;
    while (is_digit(*at)) {
        at++;
    }
    return at > start ? at : NULL;
}

static const char *pass_number(const char *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : pass_digits(at);
    if (at != NULL && *at == '.') {
        at = pass_digits(at + 1);
    }
    if (at != NULL && (*at == 'e' || *at == 'E')) {
        at = pass_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    }
    return at;
}

struct snippet scan_scalar(struct scanner *scanner)
{
    static const struct {
        const char *word;
        bool is_empty;
    } words[] = {{"null", true}, {"NaN", true}, {"true", false}, {"false", false}};
    if (take(scanner, '"')) {
        return scan_string(scanner);
    }
    const char *start = scanner->at;
    const char *end = pass_number(start);
    if (end != NULL) {
        scanner->at = end;
        return (struct snippet){start, (size_t)(end - start)};
    }
    for (size_t index = 0; index < COUNT_OF(words); index++) {
        if (string_starts_with(start, words[index].word)) {
            scanner->at += strlen(words[index].word);
            return (struct snippet){start, words[index].is_empty ? 0 : strlen(words[index].word)};
        }
    }
    scan_fail(scanner, start, "a number or a string");
    return (struct snippet){start, 0};
}

/* Most of a trace's bytes go through this loop. It takes plain integers that have a comma after
 * them, and stops at the first item that is anything else. */
static const char *take_plain_ids(const char *at, struct hash_list *ids)
{
    uint64_t *items = ids->items;
    size_t count = ids->count;
    for (size_t capacity = ids->capacity; count < capacity; count++) {
        const char *start = at + (*at == ' ');
        const char *end = start;
        uint64_t value = 0;
        for (; is_digit(*end); end++) {
            value = 10 * value + (uint64_t)(*end - '0');
        }
        size_t length = (size_t)(end - start);
        if (*end != ',' || length == 0 || length > SAFE_DIGITS || (*start == '0' && length > 1)) {
            break;
        }
        items[count] = value;
        at = end + 1;
    }
    ids->count = count;
    return at;
}

void scan_ids(struct scanner *scanner, struct hash_list *ids)
{
    if (scan_peek(scanner) == 'n') {
        scan_scalar(scanner);
        return;
    }
    for (bool more = scan_open(scanner, '['); more; more = scan_more(scanner, ']')) {
        scanner->at = take_plain_ids(scanner->at, ids);
        struct snippet item = scan_scalar(scanner);
        if (item.length == 0) {
            scan_fail(scanner, item.start, "an id");
        }
        hash_list_add(ids, value_parse_id(item));
    }
}

static void skip_value(struct scanner *scanner, size_t depth)
{
    char first = scan_peek(scanner);
    if (first != '{' && first != '[') {
        scan_scalar(scanner);
        return;
    }
    if (depth == DEEPEST_NESTING) {
        scan_fail(scanner, scanner->at, "less nesting");
        return;
    }
    char closing = first == '{' ? '}' : ']';
    for (bool more = scan_open(scanner, first); more; more = scan_more(scanner, closing)) {
        if (first == '{') {
            scan_key(scanner);
        }
        skip_value(scanner, depth + 1);
    }
}

void scan_skip(struct scanner *scanner)
{
    skip_value(scanner, 0);
}
