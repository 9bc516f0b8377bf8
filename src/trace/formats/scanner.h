/* A JSON scanner for rows of traces, which are mostly long lists of integers. It builds no tree:
 * its caller walks the text, takes what it knows and skips the rest. All that it passes is checked
 * against JSON's grammar. tests/trace/scanner_test.c holds it against json-c.
 *
 * The first failure sticks, and every call after it does nothing, so callers check once at the end:
 *
 *     for (bool more = scan_open(scanner, '{'); more; more = scan_more(scanner, '}')) {
 *         struct snippet key = scan_key(scanner);
 *         ...take or skip the value...
 *     } */
#pragma once

#include "trace/formats/values.h"

/* Start it with the first three. */
struct scanner {
    const char *at;
    const char *end; /* where the text's NUL is */
    size_t line;
    const char *expected; /* NULL until it fails; then a phrase such as "a list" */
    const char *failed_at;
};

/* Fails at this place in the text, unless it has failed already. */
void scan_fail(struct scanner *scanner, const char *place, const char *expected);

/* The next character that is not white space, which is not taken. */
static inline char scan_peek(struct scanner *scanner)
{
    const char *at = scanner->at;
    for (; *at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'; at++) {
        scanner->line += *at == '\n';
    }
    scanner->at = at;
    return *at;
}

/* Takes that character if it is this one, and says whether it did. */
static inline bool scan_mark(struct scanner *scanner, char mark)
{
    if (*scanner->at != mark && scan_peek(scanner) != mark) {
        return false;
    }
    scanner->at++;
    return true;
}

/* Takes '{' or '[', and returns whether anything is inside. If not, it takes the end too. */
static inline bool scan_open(struct scanner *scanner, char opening)
{
    if (!scan_mark(scanner, opening)) {
        scan_fail(scanner, scanner->at, opening == '{' ? "an object" : "a list");
        return false;
    }
    return !scan_mark(scanner, opening == '{' ? '}' : ']');
}

/* After an item: takes a comma and returns true, or takes the end. */
static inline bool scan_more(struct scanner *scanner, char closing)
{
    if (scan_mark(scanner, ',')) {
        return true;
    }
    if (!scan_mark(scanner, closing)) {
        scan_fail(scanner, scanner->at, closing == '}' ? "',' or '}'" : "',' or ']'");
    }
    return false;
}

/* A member's name, and its colon. Escapes are left as they are written, here and in strings. */
struct snippet scan_key(struct scanner *scanner);

/* A name with its closing quote and its colon, as two words to compare. `{0}` matches nothing. */
struct key_pattern {
    size_t length;
    uint64_t words[2];
    uint64_t masks[2];
};

/* Of a name that scan_key gave. One that is too long gets `{0}`. */
struct key_pattern key_pattern_of(struct snippet key);

/* Takes the next member's name and colon if they are just the pattern's, and says whether it did.
 */
static inline bool scan_expected_key(struct scanner *scanner, const struct key_pattern *pattern)
{
    if (pattern->length == 0 || scan_peek(scanner) != '"' ||
        (size_t)(scanner->end - scanner->at) <= sizeof pattern->words) {
        return false;
    }
    const char *start = scanner->at + 1;
    if ((load_word(start) & pattern->masks[0]) != pattern->words[0] ||
        (load_word(start + WORD_BYTES) & pattern->masks[1]) != pattern->words[1]) {
        return false;
    }
    scanner->at = start + pattern->length;
    return true;
}

/* Takes a whole number with no sign and up to EXACT_DIGITS digits, if one is next and a comma or a
 * brace follows it. Otherwise it returns false, and leaves the value for scan_scalar. */
static inline bool scan_plain_whole(struct scanner *scanner, uint64_t *value)
{
    char first = scan_peek(scanner);
    *value = 0;
    const char *after = append_digits(scanner->at, scanner->end, value);
    size_t length = (size_t)(after - scanner->at);
    if (length == 0 || length > (first == '0' ? 1 : EXACT_DIGITS) ||
        (*after != ',' && *after != '}')) {
        return false;
    }
    scanner->at = after;
    return true;
}

/* A number, `true` or `false` as it is written, or what is inside a string. `null` is empty, and so
 * is the NaN that Python writes. */
struct snippet scan_scalar(struct scanner *scanner);

/* Appends a list of ids, each read as value_parse_id does. `null` is an empty list. */
void scan_ids(struct scanner *scanner, struct hash_list *ids);

void scan_skip(struct scanner *scanner);
