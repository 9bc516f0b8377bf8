/* The methods of Python's str. Positions count characters. */
#include <string.h>
#include <utf8proc.h>

#include "text/jinja/builtin.h"
#include "text/jinja/print.h"
#include "text/unicode.h"

enum side {
    SIDE_LEFT = 1,
    SIDE_RIGHT = 2,
    SIDE_BOTH = SIDE_LEFT | SIDE_RIGHT,
};

enum letter_case {
    CASE_LOWER,
    CASE_UPPER,
    CASE_SENTENCE,
    CASE_TITLE,
};

#define NOT_FOUND SIZE_MAX

static size_t find_first(struct string string, struct string part)
{
    const char *found = memmem(string.bytes, string.size, part.bytes, part.size);
    return found != NULL ? (size_t)(found - string.bytes) : NOT_FOUND;
}

/* The C library has no search from the end. This one can take the product of the two sizes. */
static enum status find_last(struct render *render, struct string string, struct string part,
                             size_t *found)
{
    *found = NOT_FOUND;
    for (size_t end = string.size + 1; *found == NOT_FOUND && end-- > part.size;) {
        const char *start = string.bytes + end - part.size;
        size_t same = 0;
        while (same < part.size && start[same] == part.bytes[same]) {
            same++;
        }
        if (same == part.size) {
            *found = end - part.size;
        } else if (same > 0) {
            jinja_note_scan(render, same);
            TRY(jinja_spend(render, 0));
        }
    }
    return STATUS_OK;
}

/* Without `characters`, white space is stripped. */
static enum status strip_side(struct render *render, struct string *string,
                              const struct string *characters, enum side side)
{
    while (string->size > 0) {
        size_t cut = side == SIDE_LEFT ? 0 : string->size;
        int32_t point = side == SIDE_LEFT ? unicode_next(string->bytes, &cut)
                                          : unicode_previous(string->bytes, &cut);
        struct string before = string_part(*string, 0, cut);
        struct string after = string_part(*string, cut, string->size);
        bool is_stripped =
            characters == NULL
                ? python_is_space(point)
                : find_first(*characters, side == SIDE_LEFT ? before : after) != NOT_FOUND;
        if (!is_stripped) {
            break;
        }
        *string = side == SIDE_LEFT ? after : before;
        jinja_note_scan(render, characters != NULL ? characters->size : 0);
        TRY(jinja_spend(render, 1));
    }
    return STATUS_OK;
}

static enum status strip(const struct call *call, struct value *result)
{
    struct string characters = {0};
    TRY(call_get_string(call, 0, &characters));
    struct string string = call->self.string;
    for (enum side side = SIDE_LEFT; side <= SIDE_RIGHT; side++) {
        if ((call->builtin->variant & (int)side) != 0) {
            TRY(strip_side(call->render, &string, call_has(call, 0) ? &characters : NULL, side));
        }
    }
    *result = value_string(string);
    return STATUS_OK;
}

static struct span find_space(struct string string, enum side side)
{
    size_t limit = side == SIDE_LEFT ? string.size : 0;
    for (size_t offset = string.size - limit; offset != limit;) {
        size_t from = offset;
        if (python_is_space(
                (side == SIDE_LEFT ? unicode_next : unicode_previous)(string.bytes, &offset))) {
            return side == SIDE_LEFT ? (struct span){from, offset} : (struct span){offset, from};
        }
    }
    return (struct span){NOT_FOUND, NOT_FOUND};
}

/* The separator nearest to one side, or without one the nearest white space character. If there is
 * none, `found` begins at NOT_FOUND. */
static enum status find_separator(struct render *render, struct string string,
                                  const struct string *separator, enum side side,
                                  struct span *found)
{
    if (separator == NULL) {
        *found = find_space(string, side);
        return STATUS_OK;
    }
    if (side == SIDE_LEFT) {
        found->begin = find_first(string, *separator);
    } else {
        TRY(find_last(render, string, *separator, &found->begin));
    }
    found->end = found->begin + separator->size;
    return STATUS_OK;
}

static void reverse_list(struct list *list)
{
    for (size_t index = 0; index < list->count / 2; index++) {
        struct value item = list->items[index];
        list->items[index] = list->items[list->count - 1 - index];
        list->items[list->count - 1 - index] = item;
    }
}

/* A negative `most_cuts` is no limit. */
static enum status split_from(struct render *render, struct string rest,
                              const struct string *separator, int64_t most_cuts, enum side side,
                              struct value *pieces)
{
    *pieces = value_new(render, VALUE_LIST);
    for (int64_t cuts = 0;; cuts++) {
        TRY(separator == NULL ? strip_side(render, &rest, NULL, side) : STATUS_OK);
        struct span found = {NOT_FOUND, NOT_FOUND};
        TRY(cuts != most_cuts ? find_separator(render, rest, separator, side, &found) : STATUS_OK);
        if (found.begin == NOT_FOUND) {
            break;
        }
        struct string before = string_part(rest, 0, found.begin);
        struct string after = string_part(rest, found.end, rest.size);
        value_append(render, *pieces, value_string(side == SIDE_LEFT ? before : after));
        rest = side == SIDE_LEFT ? after : before;
        TRY(jinja_spend(render, 1));
    }
    if (separator != NULL || rest.size > 0) {
        value_append(render, *pieces, value_string(rest));
    }
    if (side == SIDE_RIGHT) {
        reverse_list(pieces->list);
    }
    return STATUS_OK;
}

static enum status split(const struct call *call, struct value *result)
{
    struct string separator = {0};
    int64_t most_cuts = -1;
    TRY(call_get_string(call, 0, &separator));
    TRY(call_get_integer(call, 1, &most_cuts));
    if (call_has(call, 0) && separator.size == 0) {
        return RENDER_FAIL(call->render, "cannot split at an empty separator");
    }
    return split_from(call->render, call->self.string, call_has(call, 0) ? &separator : NULL,
                      most_cuts, (enum side)call->builtin->variant, result);
}

static bool ends_line(int32_t point)
{
    return (point >= '\n' && point <= '\r') || (point >= 0x1c && point <= 0x1e) || point == 0x85 ||
           point == 0x2028 || point == 0x2029;
}

static enum status split_lines(const struct call *call, struct value *result)
{
    struct string string = call->self.string;
    *result = value_new(call->render, VALUE_LIST);
    size_t begin = 0;
    for (size_t offset = 0; offset < string.size;) {
        size_t end = offset;
        int32_t point = unicode_next(string.bytes, &offset);
        if (ends_line(point)) {
            value_append(call->render, *result, value_string(string_part(string, begin, end)));
            offset += point == '\r' && offset < string.size && string.bytes[offset] == '\n';
            begin = offset;
            TRY(jinja_spend(call->render, 1));
        }
    }
    if (begin < string.size) {
        value_append(call->render, *result, value_string(string_part(string, begin, string.size)));
    }
    return STATUS_OK;
}

static bool has_at_side(struct string string, struct string part, int side)
{
    if (part.size > string.size) {
        return false;
    }
    size_t begin = side == SIDE_LEFT ? 0 : string.size - part.size;
    return memcmp(string.bytes + begin, part.bytes, part.size) == 0;
}

static enum status has_affix(const struct call *call, struct value *result)
{
    struct value given = call->values[0];
    struct list choices = given.kind == VALUE_TUPLE ? *given.list : (struct list){&given, 1};
    *result = value_boolean(false);
    for (size_t index = 0; index < choices.count; index++) {
        if (choices.items[index].kind != VALUE_STRING) {
            return value_refuse(call->render, "search a string for", choices.items[index]);
        }
        TRY(jinja_spend(call->render, 1));
        TRY(value_spend_on(call->render, choices.items[index]));
        if (has_at_side(call->self.string, choices.items[index].string, call->builtin->variant)) {
            *result = value_boolean(true);
        }
    }
    return STATUS_OK;
}

static enum status remove_affix(const struct call *call, struct value *result)
{
    struct string affix = string_of("");
    TRY(call_get_string(call, 0, &affix));
    struct string string = call->self.string;
    if (has_at_side(string, affix, call->builtin->variant)) {
        string.bytes += call->builtin->variant == SIDE_LEFT ? affix.size : 0;
        string.size -= affix.size;
    }
    *result = value_string(string);
    return STATUS_OK;
}

static enum status find(const struct call *call, struct value *result)
{
    struct string part = string_of("");
    TRY(call_get_string(call, 0, &part));
    struct span found;
    *result = value_integer(-1);
    TRY(find_separator(call->render, call->self.string, &part, (enum side)call->builtin->variant,
                       &found));
    if (found.begin != NOT_FOUND) {
        result->integer = (int64_t)unicode_count(call->self.string.bytes, found.begin);
    }
    return STATUS_OK;
}

/* The pieces between occurrences of `part`. An empty part occurs around every character. */
static enum status cut_at(const struct call *call, struct string part, int64_t most_cuts,
                          struct value *pieces)
{
    struct string string = call->self.string;
    if (part.size > 0) {
        return split_from(call->render, string, &part, most_cuts, SIDE_LEFT, pieces);
    }
    *pieces = value_new(call->render, VALUE_LIST);
    size_t begin = 0;
    for (size_t end = 0; (int64_t)pieces->list->count != most_cuts;) {
        value_append(call->render, *pieces, value_string(string_part(string, begin, end)));
        TRY(jinja_spend(call->render, 1));
        begin = end;
        if (end == string.size) {
            break;
        }
        unicode_next(string.bytes, &end);
    }
    value_append(call->render, *pieces, value_string(string_part(string, begin, string.size)));
    return STATUS_OK;
}

static enum status count(const struct call *call, struct value *result)
{
    struct string part = string_of("");
    TRY(call_get_string(call, 0, &part));
    TRY(cut_at(call, part, -1, result));
    *result = value_integer((int64_t)result->list->count - 1);
    return STATUS_OK;
}

static enum status join_with(struct render *render, struct string separator, struct value pieces,
                             struct value *result)
{
    struct list items;
    TRY(value_items(render, pieces, &items));
    struct text *text = jinja_new_text(&render->arena);
    for (size_t index = 0; index < items.count; index++) {
        if (items.items[index].kind != VALUE_STRING) {
            return value_refuse(render, "join strings with", items.items[index]);
        }
        jinja_write(render, text, separator.bytes, index > 0 ? separator.size : 0);
        TRY(value_print(render, items.items[index], text));
    }
    *result = value_of_text(text);
    return STATUS_OK;
}

static enum status join(const struct call *call, struct value *result)
{
    return join_with(call->render, call->self.string, call->values[0], result);
}

static enum status replace(const struct call *call, struct value *result)
{
    struct string old_part = string_of("");
    struct string new_part = string_of("");
    int64_t most_cuts = -1;
    TRY(call_get_string(call, 0, &old_part));
    TRY(call_get_string(call, 1, &new_part));
    TRY(call_get_integer(call, 2, &most_cuts));
    TRY(cut_at(call, old_part, most_cuts, result));
    return join_with(call->render, new_part, *result, result);
}

/* Letters change one for one, but for German's sharp s. */
static enum status change_case(const struct call *call, struct value *result)
{
    const int32_t sharp_s = 0xdf;
    enum letter_case wanted = (enum letter_case)call->builtin->variant;
    struct string string = call->self.string;
    struct text *text = jinja_new_text(&call->render->arena);
    bool is_raised = wanted != CASE_LOWER;
    for (size_t offset = 0; offset < string.size;) {
        int32_t point = unicode_next(string.bytes, &offset);
        if (is_raised && point == sharp_s) {
            text_append(text, wanted == CASE_UPPER ? "SS" : "Ss");
        } else {
            unicode_append(text, is_raised ? utf8proc_toupper(point) : utf8proc_tolower(point));
        }
        bool has_case = utf8proc_toupper(point) != utf8proc_tolower(point);
        is_raised = wanted == CASE_UPPER || (wanted == CASE_TITLE && !has_case);
    }
    call->render->arena.size_bytes += text->capacity;
    *result = value_of_text(text);
    return STATUS_OK;
}

const struct builtin jinja_string_methods[] = {
    {"strip", strip, SIDE_BOTH, 0, {"chars"}},
    {"lstrip", strip, SIDE_LEFT, 0, {"chars"}},
    {"rstrip", strip, SIDE_RIGHT, 0, {"chars"}},
    {"split", split, SIDE_LEFT, 0, {"sep", "maxsplit"}},
    {"rsplit", split, SIDE_RIGHT, 0, {"sep", "maxsplit"}},
    {"splitlines", split_lines, 0, 0, {NULL}},
    {"startswith", has_affix, SIDE_LEFT, 1, {"prefix"}},
    {"endswith", has_affix, SIDE_RIGHT, 1, {"suffix"}},
    {"removeprefix", remove_affix, SIDE_LEFT, 1, {"prefix"}},
    {"removesuffix", remove_affix, SIDE_RIGHT, 1, {"suffix"}},
    {"find", find, SIDE_LEFT, 1, {"sub"}},
    {"rfind", find, SIDE_RIGHT, 1, {"sub"}},
    {"count", count, 0, 1, {"sub"}},
    {"join", join, 0, 1, {"iterable"}},
    {"replace", replace, 0, 2, {"old", "new", "count"}},
    {"lower", change_case, CASE_LOWER, 0, {NULL}},
    {"upper", change_case, CASE_UPPER, 0, {NULL}},
    {"capitalize", change_case, CASE_SENTENCE, 0, {NULL}},
    {"title", change_case, CASE_TITLE, 0, {NULL}},
    {.name = NULL},
};
