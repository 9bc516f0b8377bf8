#include "text/jinja/print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "text/unicode.h"

/* Each further digit of a float is tried by printing it and reading it back. */
#define STEPS_PER_DIGIT 8

static enum status print_quoted(struct render *render, struct value value, struct text *text);

/* The fewest digits that read back as the same number, with an exponent outside 1e-4 to 1e16. */
static void print_float(struct render *render, double real, struct text *text)
{
    if (!isfinite(real)) {
        jinja_write_string(render, text, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char digits[64];
    int decimals = -1;
    do {
        decimals++;
        snprintf(digits, sizeof digits, "%.*e", decimals, real);
    } while (decimals + 1 < DBL_DECIMAL_DIG && strtod(digits, NULL) != real);
    int exponent = (int)strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16) {
        snprintf(digits, sizeof digits, "%.*f", decimals > exponent ? decimals - exponent : 1,
                 real);
    }
    jinja_write_string(render, text, digits);
    render->steps += (size_t)(decimals + 1) * STEPS_PER_DIGIT;
}

static bool is_printable(int32_t point)
{
    utf8proc_category_t category = utf8proc_category(point);
    return point == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

static void print_escaped(struct render *render, int32_t point, struct text *text)
{
    char escape[16];
    if (point == '\n' || point == '\r' || point == '\t') {
        snprintf(escape, sizeof escape, "\\%c", point == '\n' ? 'n' : point == '\r' ? 'r' : 't');
    } else if (point <= 0xff) {
        snprintf(escape, sizeof escape, "\\x%02x", (unsigned)point);
    } else {
        snprintf(escape, sizeof escape, point <= 0xffff ? "\\u%04x" : "\\U%08x", (unsigned)point);
    }
    jinja_write_string(render, text, escape);
}

static void print_quoted_string(struct render *render, struct string string, struct text *text)
{
    bool has_single = memchr(string.bytes, '\'', string.size) != NULL;
    bool has_double = memchr(string.bytes, '"', string.size) != NULL;
    const char *quote = has_single && !has_double ? "\"" : "'";
    jinja_write_string(render, text, quote);
    for (size_t offset = 0; offset < string.size;) {
        size_t begin = offset;
        int32_t point = unicode_next(string.bytes, &offset);
        if (point == quote[0] || point == '\\') {
            jinja_write_string(render, text, "\\");
        }
        if (is_printable(point)) {
            jinja_write(render, text, string.bytes + begin, offset - begin);
        } else {
            print_escaped(render, point, text);
        }
    }
    jinja_write_string(render, text, quote);
}

static enum status print_list(struct render *render, struct value value, struct text *text)
{
    bool is_tuple = value.kind == VALUE_TUPLE;
    jinja_write_string(render, text, is_tuple ? "(" : "[");
    for (size_t index = 0; index < value.list->count; index++) {
        jinja_write_string(render, text, index > 0 ? ", " : "");
        TRY(print_quoted(render, value.list->items[index], text));
    }
    jinja_write_string(render, text, !is_tuple ? "]" : value.list->count == 1 ? ",)" : ")");
    return STATUS_OK;
}

static enum status print_dict(struct render *render, const struct dict *dict, struct text *text)
{
    jinja_write_string(render, text, "{");
    for (size_t index = 0; index < dict->count; index++) {
        jinja_write_string(render, text, index > 0 ? ", " : "");
        TRY(print_quoted(render, dict->entries[index].key, text));
        jinja_write_string(render, text, ": ");
        TRY(print_quoted(render, dict->entries[index].value, text));
    }
    jinja_write_string(render, text, "}");
    return STATUS_OK;
}

/* Python's repr(). */
static enum status print_quoted(struct render *render, struct value value, struct text *text)
{
    TRY(jinja_descend(render));
    if (value.kind == VALUE_STRING) {
        print_quoted_string(render, value.string, text);
    } else if (value.kind == VALUE_UNDEFINED) {
        jinja_write_string(render, text, "Undefined");
    } else {
        TRY(value_print(render, value, text));
    }
    jinja_ascend(render);
    return STATUS_OK;
}

enum status value_print(struct render *render, struct value value, struct text *text)
{
    char digits[32];
    switch (value.kind) {
    case VALUE_UNDEFINED:
        break;
    case VALUE_NONE:
        jinja_write_string(render, text, "None");
        break;
    case VALUE_BOOLEAN:
        jinja_write_string(render, text, value.integer != 0 ? "True" : "False");
        break;
    case VALUE_INTEGER:
        snprintf(digits, sizeof digits, "%" PRId64, value.integer);
        jinja_write_string(render, text, digits);
        break;
    case VALUE_FLOAT:
        print_float(render, value.real, text);
        break;
    case VALUE_STRING:
        jinja_write(render, text, value.string.bytes, value.string.size);
        break;
    case VALUE_LIST:
    case VALUE_TUPLE:
        TRY(print_list(render, value, text));
        break;
    case VALUE_DICT:
        TRY(print_dict(render, value.dict, text));
        break;
    default:
        return value_refuse(render, "print", value);
    }
    return jinja_spend(render, 0);
}

enum status value_to_string(struct render *render, struct value value, struct string *string)
{
    if (value.kind != VALUE_STRING) {
        struct text *text = jinja_new_text(&render->arena);
        TRY(value_print(render, value, text));
        value = value_of_text(text);
    }
    *string = value.string;
    return STATUS_OK;
}
