#include "base/json_text.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_weight.h"
#include "base/text.h"

enum {
    ESCAPE_BYTES = sizeof "\\ud800" - 1,
    PAIR_BYTES = 2 * ESCAPE_BYTES,
};

/* 0 unless the escape of a surrogate is there. */
static uint32_t surrogate_at(const char *text)
{
    if (text[0] != '\\' || text[1] != 'u' || (text[2] != 'd' && text[2] != 'D') ||
        !isxdigit((unsigned char)text[3]) || !isxdigit((unsigned char)text[4]) ||
        !isxdigit((unsigned char)text[5])) {
        return 0;
    }
    const char digits[] = {text[2], text[3], text[4], text[5], '\0'};
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* The character of the escaped pair at `text` if json-c would misread it, and else 0. */
static uint32_t misread_at(const char *text)
{
    uint32_t high = surrogate_at(text);
    uint32_t low = (high & 0xfc00) == 0xd800 ? surrogate_at(text + ESCAPE_BYTES) : 0;
    uint32_t point = 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
    return (low & 0xfc00) == 0xdc00 && (point & 0xf800) == 0xd800 ? point : 0;
}

char *json_text_unescape_misread(const char *text)
{
    struct text copy = {0};
    const char *escape = strchr(text, '\\');
    while (escape != NULL && escape[1] != '\0') {
        uint32_t point = misread_at(escape);
        if (point != 0) {
            const uint8_t bytes[] = {
                (uint8_t)(0xf0 | point >> 18), (uint8_t)(0x80 | (point >> 12 & 0x3f)),
                (uint8_t)(0x80 | (point >> 6 & 0x3f)), (uint8_t)(0x80 | (point & 0x3f))};
            text_append_bytes(&copy, text, (size_t)(escape - text));
            text_append_bytes(&copy, bytes, sizeof bytes);
            text = escape + PAIR_BYTES;
        }
        escape = strchr(point != 0 ? text : escape + 2, '\\');
    }
    if (copy.length > 0) {
        text_append(&copy, text);
    }
    return copy.data;
}

static json_object *parse(const char *text, struct json_syntax syntax, struct json_outcome *outcome)
{
    json_tokener *parser = json_tokener_new_ex(
        syntax.deepest_nesting > 0 ? syntax.deepest_nesting : JSON_TOKENER_DEFAULT_DEPTH);
    json_tokener_set_flags(parser, syntax.is_lenient ? 0 : JSON_TOKENER_STRICT);
    json_object *value = json_tokener_parse_ex(parser, text, -1);
    enum json_tokener_error code = json_tokener_get_error(parser);
    outcome->problem = code != json_tokener_success ? json_tokener_error_desc(code) : NULL;
    outcome->end = strnlen(text, json_tokener_get_parse_end(parser));
    json_tokener_free(parser);
    return value;
}

/* The text is first parsed as it is, so that `end` is an offset in it. */
json_object *json_text_parse(const char *text, struct json_syntax syntax,
                             struct json_outcome *outcome)
{
    if (!json_weight_allows(text)) {
        *outcome = (struct json_outcome){.problem = JSON_TOO_HEAVY};
        return NULL;
    }
    json_object *value = parse(text, syntax, outcome);
    char *unescaped = value != NULL ? json_text_unescape_misread(text) : NULL;
    if (unescaped != NULL) {
        json_object_put(value);
        value = parse(unescaped, syntax, &(struct json_outcome){0});
    }
    free(unescaped);
    return value;
}
