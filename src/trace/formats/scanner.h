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
char scan_peek(struct scanner *scanner);

/* Takes '{' or '[', and returns whether anything is inside. If not, it takes the end too. */
bool scan_open(struct scanner *scanner, char opening);

/* After an item: takes a comma and returns true, or takes the end. */
bool scan_more(struct scanner *scanner, char closing);

/* A member's name, and its colon. Escapes are left as they are written, here and in strings. */
struct snippet scan_key(struct scanner *scanner);

/* Takes the next member's name and colon if they are just `"name":`, and says whether it did. */
bool scan_expected_key(struct scanner *scanner, struct snippet name);

/* A number, `true` or `false` as it is written, or what is inside a string. `null` is empty, and so
 * is the NaN that Python writes. */
struct snippet scan_scalar(struct scanner *scanner);

/* Appends a list of ids, each read as value_parse_id does. `null` is an empty list. */
void scan_ids(struct scanner *scanner, struct hash_list *ids);

void scan_skip(struct scanner *scanner);
