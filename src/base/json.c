#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/input.h"
#include "base/json_text.h"
#include "base/memory.h"
#include "base/number.h"

#define LARGEST_JSON_BYTES GIB

struct lh_entry *json_first_member(json_object *object)
{
    if (!json_object_is_type(object, json_type_object)) {
        return NULL;
    }
    return json_object_get_object(object)->head;
}

const char *json_member_key(const struct lh_entry *member)
{
    return lh_entry_k(member);
}

json_object *json_member_value(const struct lh_entry *member)
{
    return lh_entry_v(member);
}

json_object *json_get(json_object *object, const char *key)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

const char *json_get_string(json_object *object, const char *key)
{
    json_object *value = json_get(object, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

double json_number(json_object *value)
{
    bool is_number =
        json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int);
    double number = is_number ? json_object_get_double(value) : NAN;
    return isfinite(number) ? number : NAN;
}

double json_get_number(json_object *object, const char *key)
{
    return json_number(json_get(object, key));
}

size_t json_length(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *json_at(json_object *array, size_t index)
{
    return index < json_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

json_object *json_new_string(const char *string)
{
    if (string == NULL) {
        return NULL;
    }
    struct text printable = {0};
    text_append_printable(&printable, string);
    json_object *value = json_object_new_string(text_string(&printable));
    text_destroy(&printable);
    return value;
}

json_object *json_new_number(double value)
{
    if (!isfinite(value)) {
        return NULL;
    }
    return json_object_new_double_s(value, number_show_exactly(value).text);
}

void json_set(json_object *object, const char *key, json_object *value)
{
    if (value != NULL) {
        json_object_object_add(object, key, value);
    }
}

void json_set_string(json_object *object, const char *key, const char *string)
{
    json_set(object, key, json_new_string(string));
}

void json_set_number(json_object *object, const char *key, double value)
{
    json_set(object, key, json_new_number(value));
}

void json_set_flag(json_object *object, const char *key, bool value)
{
    json_set(object, key, json_object_new_boolean(value));
}

json_object *json_add_object(json_object *object, const char *key)
{
    json_object *child = json_object_new_object();
    json_set(object, key, child);
    return child;
}

json_object *json_add_array(json_object *object, const char *key)
{
    json_object *child = json_object_new_array();
    json_set(object, key, child);
    return child;
}

json_object *json_append_object(json_object *array)
{
    json_object *child = json_object_new_object();
    json_object_array_add(array, child);
    return child;
}

void json_merge(json_object *target, json_object *source)
{
    JSON_FOR_EACH (member, source) {
        json_object *value = json_member_value(member);
        json_object *existing = json_get(target, json_member_key(member));
        if (json_object_is_type(existing, json_type_object) &&
            json_object_is_type(value, json_type_object)) {
            json_merge(existing, value);
        } else {
            json_object_object_add(target, json_member_key(member), json_object_get(value));
        }
    }
}

const char *json_to_line(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}

const char *json_to_page(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                     JSON_C_TO_STRING_NOSLASHESCAPE);
}

enum status json_parse(const char *name, const char *contents, json_object **object,
                       struct error *error)
{
    struct json_outcome outcome;
    *object = json_text_parse(contents, (struct json_syntax){0}, &outcome);
    if (outcome.problem != NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s:%zu: not valid JSON: %s; mend it, or copy the file again", name,
                    input_line_at(contents, outcome.end), outcome.problem);
    }
    if (!json_object_is_type(*object, json_type_object)) {
        json_object_put(*object);
        *object = NULL;
        return FAIL(error, STATUS_BAD_INPUT, "%s:1: expected a JSON object", name);
    }
    return STATUS_OK;
}

enum status json_read_file(const char *path, json_object **object, struct error *error)
{
    struct text contents = {0};
    *object = NULL;
    enum status status = input_read(path, LARGEST_JSON_BYTES, &contents, error);
    if (status == STATUS_OK) {
        status = json_parse(path, text_string(&contents), object, error);
    }
    text_destroy(&contents);
    return status;
}

/* A key may come from a damaged file, or be cut in the middle of a character. Left so, it would
 * keep the whole file from being read again. */
static void mend_characters(char *text)
{
    while (*text != '\0') {
        size_t length = string_character_length(text);
        if (length == 0) {
            *text = '?';
        }
        text += length;
    }
}

enum status json_write_file(const char *path, json_object *value, struct error *error)
{
    char *contents = string_format("%s\n", json_to_page(value));
    mend_characters(contents);
    enum status status = file_write_atomic(path, contents, strlen(contents), error);
    free(contents);
    return status;
}
