#include "base/memory.h"
#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/unicode.h"

static struct value loop_attribute(const struct loop *loop, struct string name)
{
    int64_t index = (int64_t)loop->index;
    int64_t count = (int64_t)loop->items.count;
    const struct {
        const char *name;
        enum value_kind kind;
        int64_t integer;
    } counters[] = {
        {"index0", VALUE_INTEGER, index},
        {"index", VALUE_INTEGER, index + 1},
        {"first", VALUE_BOOLEAN, index == 0},
        {"last", VALUE_BOOLEAN, index + 1 == count},
        {"length", VALUE_INTEGER, count},
        {"revindex", VALUE_INTEGER, count - index},
        {"revindex0", VALUE_INTEGER, count - index - 1},
        {"depth", VALUE_INTEGER, 1},
        {"depth0", VALUE_INTEGER, 0},
    };
    for (size_t row = 0; row < COUNT_OF(counters); row++) {
        if (string_is(name, counters[row].name)) {
            return (struct value){.kind = counters[row].kind, .integer = counters[row].integer};
        }
    }
    if (string_is(name, "previtem") && index > 0) {
        return loop->items.items[index - 1];
    }
    if (string_is(name, "nextitem") && index + 1 < count) {
        return loop->items.items[index + 1];
    }
    return value_undefined(name);
}

static const struct builtin *find_method(struct value object, struct string name)
{
    switch (object.kind) {
    case VALUE_STRING:
        return jinja_find_builtin(jinja_string_methods, name);
    case VALUE_DICT:
        return jinja_find_builtin(jinja_dict_methods, name);
    case VALUE_LOOP:
        return jinja_find_builtin(jinja_loop_methods, name);
    default:
        return NULL;
    }
}

enum status value_attribute(struct render *render, struct value object, struct string name,
                            struct value *result)
{
    const struct builtin *method = find_method(object, name);
    *result = value_undefined(name);
    if (method != NULL) {
        *result = jinja_bind(render, method, object);
    } else if (object.kind == VALUE_DICT || object.kind == VALUE_NAMESPACE) {
        const struct value *found = value_find_name(render, object.dict, name);
        *result = found != NULL ? *found : *result;
    } else if (object.kind == VALUE_LOOP) {
        *result = loop_attribute(object.loop, name);
    } else if (object.kind == VALUE_UNDEFINED) {
        return value_refuse(render, "look into", object);
    }
    return STATUS_OK;
}

static bool has_positions(struct value value)
{
    return value.kind == VALUE_STRING || (value_has_list(value) && value.kind != VALUE_GENERATOR);
}

/* The characters from `first` up to `last`, which is no less. */
static struct string characters_between(struct string string, int64_t first, int64_t last)
{
    size_t begin = 0;
    for (int64_t index = 0; index < first; index++) {
        unicode_next(string.bytes, &begin);
    }
    size_t end = begin;
    for (int64_t index = first; index < last; index++) {
        unicode_next(string.bytes, &end);
    }
    return string_part(string, begin, end);
}

enum status value_subscript(struct render *render, struct value object, struct value key,
                            struct value *result)
{
    const struct value *found =
        object.kind == VALUE_DICT ? value_find_key(render, object.dict, key) : NULL;
    if (found != NULL) {
        *result = *found;
        return STATUS_OK;
    }
    if (key.kind == VALUE_STRING || object.kind == VALUE_UNDEFINED) {
        return value_attribute(render, object, key.string, result);
    }
    *result = value_undefined(string_of(""));
    if (!has_positions(object) || !value_is_whole(key)) {
        return STATUS_OK;
    }
    size_t length = 0;
    TRY(value_length(render, object, &length));
    int64_t index = key.integer < 0 ? key.integer + (int64_t)length : key.integer;
    if (index >= 0 && index < (int64_t)length) {
        *result = object.kind == VALUE_STRING
                      ? value_string(characters_between(object.string, index, index + 1))
                      : object.list->items[index];
    }
    return STATUS_OK;
}

static int64_t place_bound(struct value bound, int64_t length, int64_t step, int64_t otherwise)
{
    if (bound.kind == VALUE_NONE) {
        return otherwise;
    }
    int64_t lowest = step > 0 ? 0 : -1;
    int64_t place = bound.integer < 0 ? bound.integer + length : bound.integer;
    return place < lowest ? lowest : place > length + lowest ? length + lowest : place;
}

static enum status join_characters(struct render *render, struct value *characters)
{
    struct text *text = jinja_new_text(&render->arena);
    for (size_t index = 0; index < characters->list->count; index++) {
        TRY(value_print(render, characters->list->items[index], text));
    }
    *characters = value_of_text(text);
    return STATUS_OK;
}

enum status value_slice(struct render *render, struct value object, const struct value bounds[3],
                        struct value *result)
{
    if (!has_positions(object)) {
        return value_refuse(render, "slice", object);
    }
    for (size_t index = 0; index < 3; index++) {
        if (bounds[index].kind != VALUE_NONE && !value_is_whole(bounds[index])) {
            return value_refuse(render, "bound a slice with", bounds[index]);
        }
    }
    int64_t step = bounds[2].kind == VALUE_NONE ? 1 : bounds[2].integer;
    if (step == 0 || step > INT32_MAX || step < INT32_MIN) {
        return RENDER_FAIL(render, "the step of a slice is zero or too large");
    }
    size_t count = 0;
    TRY(value_length(render, object, &count));
    int64_t length = (int64_t)count;
    int64_t start = place_bound(bounds[0], length, step, step > 0 ? 0 : length - 1);
    int64_t stop = place_bound(bounds[1], length, step, step > 0 ? length : -1);
    bool is_string = object.kind == VALUE_STRING;
    if (is_string && step == 1) {
        *result = value_string(characters_between(object.string, start, stop));
        return STATUS_OK;
    }
    struct list items;
    TRY(value_items(render, object, &items));
    *result = value_new(render, is_string ? VALUE_LIST : object.kind);
    for (int64_t index = start; step > 0 ? index < stop : index > stop; index += step) {
        value_append(render, *result, items.items[index]);
    }
    return is_string ? join_characters(render, result) : STATUS_OK;
}
