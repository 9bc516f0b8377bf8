/* Python's values, as far as templates meet them. They are passed by value, and what they point to
 * belongs to the arena, the compiled template or the caller's JSON. */
#pragma once

#include <stdint.h>

#include "text/jinja/render.h"

enum value_kind {
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOLEAN, /* in `integer`, as 0 or 1 */
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_VIEW,      /* a range, or a dict's keys, values or items */
    VALUE_GENERATOR, /* from a filter such as map: always true, without a length, and used up once
                      */
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
};

/* Valid UTF-8, not always followed by a zero byte. */
struct string {
    const char *bytes;
    size_t size;
};

/* For "%.*s". */
#define STRING_ARGUMENTS(string) (int)((string).size < 500 ? (string).size : 500), (string).bytes

struct value {
    enum value_kind kind;
    bool is_markup; /* a string that has been through the filter `safe` */
    union {
        int64_t integer;
        double real;
        struct string string; /* also the name of what is undefined */
        struct list *list;    /* from VALUE_LIST to VALUE_GENERATOR */
        struct dict *dict;    /* also a namespace */
        const struct loop *loop;
        const struct macro *macro;
        const struct function *function;
    };
    const struct sink *origin; /* of a string that statements wrote, with their marks */
};

struct list {
    struct value *items;
    size_t count;
};

struct entry {
    struct value key;
    struct value value;
};

struct dict {
    struct entry *entries; /* in the order of insertion */
    size_t count;
    bool is_traced;
    size_t traced_position;
};

struct loop {
    struct list items;
    size_t index;
};

struct string string_of(const char *terminated);
bool string_is(struct string string, const char *terminated);
struct string string_part(struct string string, size_t begin, size_t end);

/* What str.isspace() accepts. */
bool python_is_space(int32_t point);

struct value value_undefined(struct string name);
struct value value_none(void);
struct value value_boolean(bool truth);
struct value value_integer(int64_t integer);
struct value value_float(double real);
struct value value_string(struct string string);
struct value value_of_text(const struct text *text);

/* An empty one of a kind that has a `list` or a `dict`. */
struct value value_new(struct render *render, enum value_kind kind);
struct value value_pair(struct render *render, struct value first, struct value second);
void value_append(struct render *render, struct value list, struct value item);

enum status value_from_json(struct render *render, json_object *json, struct value *value);

/* Whatever takes a string may scan it, so a string counts as work each time that it is handed on.
 * Lists and dicts are counted as they are gone through. */
enum status value_spend_on(struct render *render, struct value value);

/* NULL if absent. The search is counted by jinja_note_scan. */
struct value *value_find_name(struct render *render, const struct dict *dict, struct string name);
struct value *value_find_key(struct render *render, const struct dict *dict, struct value key);
void value_store(struct render *render, struct dict *dict, struct value key, struct value value);

bool value_is_true(struct value value);
bool value_is_whole(struct value value); /* an integer or a boolean */
bool value_is_number(struct value value);
bool value_has_list(struct value value);
double value_as_float(struct value number);

/* For errors: "a string". */
const char *value_kind_name(struct value value);

/* Fails with "cannot ACTION a KIND", or with the name of what is undefined. */
enum status value_refuse(struct render *render, const char *action, struct value value);

/* What a for loop visits. The items must not be changed. */
enum status value_items(struct render *render, struct value value, struct list *items);
enum status value_length(struct render *render, struct value value, size_t *length);
