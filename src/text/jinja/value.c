#include "text/jinja/value.h"

#include <string.h>

#include "text/unicode.h"

/* Passing a key by takes about as long as scanning this much. */
#define KEY_BYTES 4

struct string string_of(const char *terminated)
{
    return (struct string){terminated, strlen(terminated)};
}

static bool is_same_string(struct string left, struct string right)
{
    return left.size == right.size && memcmp(left.bytes, right.bytes, left.size) == 0;
}

bool string_is(struct string string, const char *terminated)
{
    return is_same_string(string, string_of(terminated));
}

struct string string_part(struct string string, size_t begin, size_t end)
{
    return (struct string){string.bytes + begin, end - begin};
}

bool python_is_space(int32_t point)
{
    return (point >= 0x1c && point <= ' ') || unicode_is_space(point);
}

struct value value_undefined(struct string name)
{
    return (struct value){.kind = VALUE_UNDEFINED, .string = name};
}

struct value value_none(void)
{
    return (struct value){.kind = VALUE_NONE};
}

struct value value_boolean(bool truth)
{
    return (struct value){.kind = VALUE_BOOLEAN, .integer = truth};
}

struct value value_integer(int64_t integer)
{
    return (struct value){.kind = VALUE_INTEGER, .integer = integer};
}

struct value value_float(double real)
{
    return (struct value){.kind = VALUE_FLOAT, .real = real};
}

struct value value_string(struct string string)
{
    return (struct value){.kind = VALUE_STRING, .string = string};
}

struct value value_of_text(const struct text *text)
{
    return value_string((struct string){text_string(text), text->length});
}

struct value value_new(struct render *render, enum value_kind kind)
{
    struct value value = {.kind = kind};
    if (value_has_list(value)) {
        value.list = jinja_allocate(&render->arena, 1, sizeof *value.list);
    } else {
        value.dict = jinja_allocate(&render->arena, 1, sizeof *value.dict);
    }
    return value;
}

struct value value_pair(struct render *render, struct value first, struct value second)
{
    struct value pair = value_new(render, VALUE_TUPLE);
    value_append(render, pair, first);
    value_append(render, pair, second);
    return pair;
}

void value_append(struct render *render, struct value list, struct value item)
{
    ARENA_APPEND(&render->arena, list.list->items, list.list->count, item);
}

static enum status from_json_string(struct render *render, struct string string,
                                    struct value *value)
{
    if (unicode_valid_size(string.bytes, string.size) < string.size) {
        return RENDER_FAIL(render, "a string is not UTF-8; save the data as UTF-8");
    }
    *value = value_string(string);
    return STATUS_OK;
}

static enum status from_json_container(struct render *render, json_object *json,
                                       struct value *value)
{
    TRY(jinja_descend(render));
    *value =
        value_new(render, json_object_is_type(json, json_type_array) ? VALUE_LIST : VALUE_DICT);
    for (size_t index = 0; index < json_length(json); index++) {
        struct value item;
        TRY(value_from_json(render, json_at(json, index), &item));
        value_append(render, *value, item);
    }
    JSON_FOR_EACH (member, json) {
        struct entry entry;
        TRY(from_json_string(render, string_of(json_member_key(member)), &entry.key));
        TRY(value_from_json(render, json_member_value(member), &entry.value));
        ARENA_APPEND(&render->arena, value->dict->entries, value->dict->count, entry);
    }
    jinja_ascend(render);
    return STATUS_OK;
}

enum status value_from_json(struct render *render, json_object *json, struct value *value)
{
    switch (json_object_get_type(json)) {
    case json_type_null:
        *value = value_none();
        return STATUS_OK;
    case json_type_boolean:
        *value = value_boolean(json_object_get_boolean(json));
        return STATUS_OK;
    case json_type_double:
        *value = value_float(json_object_get_double(json));
        return STATUS_OK;
    case json_type_int:
        if (json_object_get_uint64(json) > INT64_MAX) {
            return RENDER_FAIL(render, "an integer is over 2^63 - 1; write it as a string");
        }
        *value = value_integer(json_object_get_int64(json));
        return STATUS_OK;
    case json_type_string:
        return from_json_string(
            render,
            (struct string){json_object_get_string(json), (size_t)json_object_get_string_len(json)},
            value);
    default:
        return from_json_container(render, json, value);
    }
}

enum status value_spend_on(struct render *render, struct value value)
{
    jinja_note_scan(render, value.kind == VALUE_STRING ? value.string.size : 0);
    return jinja_spend(render, 0);
}

struct value *value_find_name(struct render *render, const struct dict *dict, struct string name)
{
    jinja_note_scan(render, dict->count * KEY_BYTES);
    for (size_t index = 0; index < dict->count; index++) {
        struct entry *entry = &dict->entries[index];
        if (entry->key.kind != VALUE_STRING || entry->key.string.size != name.size) {
            continue;
        }
        jinja_note_scan(render, name.size);
        if (is_same_string(entry->key.string, name)) {
            return &entry->value;
        }
    }
    return NULL;
}

struct value *value_find_key(struct render *render, const struct dict *dict, struct value key)
{
    if (key.kind == VALUE_STRING) {
        return value_find_name(render, dict, key.string);
    }
    jinja_note_scan(render, dict->count * KEY_BYTES);
    for (size_t index = 0; index < dict->count; index++) {
        struct entry *entry = &dict->entries[index];
        if ((key.kind == VALUE_NONE && entry->key.kind == VALUE_NONE) ||
            (value_is_whole(key) && value_is_whole(entry->key) &&
             key.integer == entry->key.integer)) {
            return &entry->value;
        }
    }
    return NULL;
}

void value_store(struct render *render, struct dict *dict, struct value key, struct value value)
{
    struct value *stored = value_find_key(render, dict, key);
    if (stored != NULL) {
        *stored = value;
    } else {
        struct entry entry = {key, value};
        ARENA_APPEND(&render->arena, dict->entries, dict->count, entry);
    }
}

bool value_is_true(struct value value)
{
    switch (value.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE:
        return false;
    case VALUE_BOOLEAN:
    case VALUE_INTEGER:
        return value.integer != 0;
    case VALUE_FLOAT:
        return value.real != 0;
    case VALUE_STRING:
        return value.string.size > 0;
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_VIEW:
        return value.list->count > 0;
    case VALUE_DICT:
        return value.dict->count > 0;
    default:
        return true;
    }
}

bool value_is_whole(struct value value)
{
    return value.kind == VALUE_INTEGER || value.kind == VALUE_BOOLEAN;
}

bool value_is_number(struct value value)
{
    return value_is_whole(value) || value.kind == VALUE_FLOAT;
}

bool value_has_list(struct value value)
{
    return value.kind >= VALUE_LIST && value.kind <= VALUE_GENERATOR;
}

double value_as_float(struct value number)
{
    return number.kind == VALUE_FLOAT ? number.real : (double)number.integer;
}

const char *value_kind_name(struct value value)
{
    static const char *const names[] = {
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_NONE] = "None",
        [VALUE_BOOLEAN] = "a boolean",
        [VALUE_INTEGER] = "an integer",
        [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_LIST] = "a list",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_VIEW] = "a range or a dict's view",
        [VALUE_GENERATOR] = "a generator",
        [VALUE_DICT] = "a dict",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_LOOP] = "a loop",
        [VALUE_MACRO] = "a macro",
        [VALUE_FUNCTION] = "a function",
    };
    return names[value.kind];
}

enum status value_refuse(struct render *render, const char *action, struct value value)
{
    if (value.kind == VALUE_UNDEFINED && value.string.size > 0) {
        return RENDER_FAIL(render, "cannot %s '%.*s', which is undefined", action,
                           STRING_ARGUMENTS(value.string));
    }
    return RENDER_FAIL(render, "cannot %s %s", action, value_kind_name(value));
}

enum status value_items(struct render *render, struct value value, struct list *items)
{
    *items = (struct list){0};
    if (value_has_list(value)) {
        *items = *value.list;
        if (value.kind == VALUE_GENERATOR) {
            *value.list = (struct list){0};
        }
    } else if (value.kind == VALUE_DICT) {
        for (size_t index = 0; index < value.dict->count; index++) {
            ARENA_APPEND(&render->arena, items->items, items->count,
                         value.dict->entries[index].key);
        }
    } else if (value.kind == VALUE_STRING) {
        for (size_t offset = 0; offset < value.string.size;) {
            size_t begin = offset;
            unicode_next(value.string.bytes, &offset);
            struct value character = value_string(string_part(value.string, begin, offset));
            ARENA_APPEND(&render->arena, items->items, items->count, character);
            TRY(jinja_spend(render, 0));
        }
    } else if (value.kind != VALUE_UNDEFINED) {
        return value_refuse(render, "loop over", value);
    }
    return jinja_spend(render, items->count);
}

enum status value_length(struct render *render, struct value value, size_t *length)
{
    *length = 0;
    if (value.kind == VALUE_STRING) {
        *length = unicode_count(value.string.bytes, value.string.size);
    } else if (value.kind == VALUE_DICT) {
        *length = value.dict->count;
    } else if (value_has_list(value) && value.kind != VALUE_GENERATOR) {
        *length = value.list->count;
    } else if (value.kind != VALUE_UNDEFINED) {
        return value_refuse(render, "take the length of", value);
    }
    return STATUS_OK;
}
