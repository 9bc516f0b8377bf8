/* The way into json-c's parser for text that is not our own.
 *
 * json-c 0.16 tells a surrogate by the low 16 bits of a character. So it turns the escaped pair of
 * U+1D800 to U+1DFFF, and of the same part of each higher plane, into U+FFFD. Python's json.dumps
 * escapes every such character, and Chinese has 2,048 of them from U+2D800. Unescaped, they are
 * read rightly. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

struct json_syntax {
    int deepest_nesting; /* 0 for json-c's own limit */
    bool is_lenient;     /* single quotes, comments and text after the value will do */
};

struct json_outcome {
    const char *problem; /* NULL if the text is JSON */
    size_t end;          /* the offset at which the parser stopped */
};

/* Parses a value of any type, which the caller releases. JSON's null is NULL. */
json_object *json_text_parse(const char *text, struct json_syntax syntax,
                             struct json_outcome *outcome);

/* For a parser that is fed by lines: a copy of `text` with those characters unescaped, which the
 * caller frees, or NULL if it has none. */
char *json_text_unescape_misread(const char *text);
