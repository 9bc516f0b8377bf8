/* The filters that go through the items of a value. */
#include <string.h>

#include "text/jinja/builtin.h"
#include "text/jinja/compare.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

enum selection {
    SELECTION_REJECTS = 1,
    SELECTION_BY_ATTRIBUTE = 2,
};

static struct value read_path_step(struct string step)
{
    int64_t position = 0;
    for (size_t offset = 0; offset < step.size; offset++) {
        if (step.bytes[offset] < '0' || step.bytes[offset] > '9' || position > INT32_MAX) {
            return value_string(step);
        }
        position = 10 * position + (step.bytes[offset] - '0');
    }
    return value_integer(position);
}

static enum status take_step(struct render *render, struct value key, struct value *item)
{
    TRY(jinja_spend(render, 1));
    TRY(value_spend_on(render, *item));
    return value_subscript(render, *item, key, item);
}

/* Follows a path such as "function.name". An absent path leads to the item itself. */
static enum status follow(struct render *render, struct value path, struct value *item)
{
    if (path.kind != VALUE_STRING) {
        return value_is_whole(path) ? take_step(render, path, item) : STATUS_OK;
    }
    TRY(value_spend_on(render, path));
    for (size_t begin = 0; begin < path.string.size;) {
        const char *dot = memchr(path.string.bytes + begin, '.', path.string.size - begin);
        size_t end = dot != NULL ? (size_t)(dot - path.string.bytes) : path.string.size;
        TRY(take_step(render, read_path_step(string_part(path.string, begin, end)), item));
        begin = end + 1;
    }
    return STATUS_OK;
}

static enum status to_list(const struct call *call, struct value *result)
{
    *result = value_new(call->render, VALUE_LIST);
    return value_items(call->render, call->self, result->list);
}

/* The variant says whether the last is wanted. */
static enum status first_or_last(const struct call *call, struct value *result)
{
    struct list items;
    TRY(value_items(call->render, call->self, &items));
    *result = value_undefined(string_of(""));
    if (items.count > 0) {
        *result = items.items[call->builtin->variant != 0 ? items.count - 1 : 0];
    }
    return STATUS_OK;
}

static enum status reverse(const struct call *call, struct value *result)
{
    const struct value backwards[3] = {value_none(), value_none(), value_integer(-1)};
    if (call->self.kind == VALUE_STRING) {
        return value_slice(call->render, call->self, backwards, result);
    }
    TRY(to_list(call, result));
    TRY(value_slice(call->render, *result, backwards, result));
    result->kind = call->self.kind == VALUE_GENERATOR ? VALUE_LIST : VALUE_GENERATOR;
    return STATUS_OK;
}

static enum status join(const struct call *call, struct value *result)
{
    struct list items;
    TRY(value_items(call->render, call->self, &items));
    struct text *text = jinja_new_text(&call->render->arena);
    for (size_t index = 0; index < items.count; index++) {
        struct value item = items.items[index];
        TRY(follow(call->render, call->values[1], &item));
        TRY(index > 0 ? value_print(call->render, call->values[0], text) : STATUS_OK);
        TRY(value_print(call->render, item, text));
    }
    *result = value_of_text(text);
    return STATUS_OK;
}

static enum status sum(const struct call *call, struct value *result)
{
    struct list items;
    TRY(value_items(call->render, call->self, &items));
    *result = call_has(call, 1) ? call->values[1] : value_integer(0);
    for (size_t index = 0; index < items.count; index++) {
        struct value item = items.items[index];
        TRY(follow(call->render, call->values[0], &item));
        TRY(value_calculate(call->render, "+", *result, item, result));
    }
    return STATUS_OK;
}

static enum status dict_items(const struct call *call, struct value *result)
{
    *result = value_new(call->render, VALUE_GENERATOR);
    if (call->self.kind != VALUE_DICT) {
        return call->self.kind == VALUE_UNDEFINED
                   ? STATUS_OK
                   : value_refuse(call->render, "take the keys and values of", call->self);
    }
    for (size_t index = 0; index < call->self.dict->count; index++) {
        const struct entry *entry = &call->self.dict->entries[index];
        value_append(call->render, *result, value_pair(call->render, entry->key, entry->value));
    }
    return STATUS_OK;
}

static enum status spend_on_arguments(struct render *render, const struct arguments *arguments)
{
    for (size_t index = 0; index < arguments->positional.count; index++) {
        TRY(value_spend_on(render, arguments->positional.items[index]));
    }
    for (size_t index = 0; index < arguments->named.count; index++) {
        TRY(value_spend_on(render, arguments->named.entries[index].value));
    }
    return jinja_spend(render, arguments->positional.count + arguments->named.count);
}

/* Calls the filter or test that the positional argument at `position` names, with the arguments
 * after it. */
static enum status call_named(const struct call *call, size_t position, bool is_test,
                              struct value item, struct value *result)
{
    struct arguments rest = *call->arguments;
    struct string name;
    TRY(value_to_string(call->render, rest.positional.items[position], &name));
    const struct builtin *builtin = is_test ? jinja_find_test(name) : jinja_find_filter(name);
    if (builtin == NULL) {
        return jinja_refuse_unknown(call->render, is_test ? "test" : "filter", name);
    }
    rest.positional.items += position + 1;
    rest.positional.count -= position + 1;
    TRY(value_spend_on(call->render, item));
    TRY(spend_on_arguments(call->render, &rest));
    return jinja_call(call->render, builtin, item, &rest, result);
}

/* map and the selections take anything false, even None, as having no items. */
static enum status items_if_true(const struct call *call, struct list *items)
{
    *items = (struct list){0};
    return value_is_true(call->self) ? value_items(call->render, call->self, items) : STATUS_OK;
}

static enum status map(const struct call *call, struct value *result)
{
    const struct dict *named = &call->arguments->named;
    const struct value *path = value_find_name(call->render, named, string_of("attribute"));
    const struct value *fallback = value_find_name(call->render, named, string_of("default"));
    struct list items;
    TRY(items_if_true(call, &items));
    *result = value_new(call->render, VALUE_GENERATOR);
    for (size_t index = 0; index < items.count; index++) {
        struct value item = items.items[index];
        if (call->arguments->positional.count > 0) {
            TRY(call_named(call, 0, false, item, &item));
        } else if (path != NULL) {
            TRY(follow(call->render, *path, &item));
            bool is_replaced =
                item.kind == VALUE_UNDEFINED && fallback != NULL && fallback->kind != VALUE_NONE;
            item = is_replaced ? *fallback : item;
        } else {
            return RENDER_FAIL(call->render, "'map' needs a filter or an attribute");
        }
        value_append(call->render, *result, item);
    }
    return STATUS_OK;
}

static enum status select_items(const struct call *call, struct value *result)
{
    const struct list *positional = &call->arguments->positional;
    bool rejects = (call->builtin->variant & SELECTION_REJECTS) != 0;
    bool has_path = (call->builtin->variant & SELECTION_BY_ATTRIBUTE) != 0;
    if (has_path && positional->count == 0) {
        return RENDER_FAIL(call->render, "'%s' needs an attribute", call->builtin->name);
    }
    struct list items;
    TRY(items_if_true(call, &items));
    *result = value_new(call->render, VALUE_GENERATOR);
    for (size_t index = 0; index < items.count; index++) {
        struct value tested = items.items[index];
        TRY(follow(call->render, has_path ? positional->items[0] : value_none(), &tested));
        size_t test_position = has_path ? 1 : 0;
        if (positional->count > test_position) {
            TRY(call_named(call, test_position, true, tested, &tested));
        }
        if (value_is_true(tested) != rejects) {
            value_append(call->render, *result, items.items[index]);
        }
    }
    return STATUS_OK;
}

/* Pairs each item with the key that it is compared by. */
static enum status key_items(struct render *render, struct value sequence, struct value path,
                             struct value is_case_sensitive, struct dict *keyed)
{
    const struct builtin *lower = jinja_find_filter(string_of("lower"));
    struct list items;
    TRY(value_items(render, sequence, &items));
    *keyed = (struct dict){0};
    for (size_t index = 0; index < items.count; index++) {
        struct entry entry = {items.items[index], items.items[index]};
        TRY(follow(render, path, &entry.key));
        if (entry.key.kind == VALUE_STRING && !value_is_true(is_case_sensitive)) {
            TRY(jinja_call(render, lower, entry.key, &(struct arguments){0}, &entry.key));
        }
        ARENA_APPEND(&render->arena, keyed->entries, keyed->count, entry);
    }
    return STATUS_OK;
}

static enum status sort_keyed(struct render *render, struct dict *keyed, bool is_reversed,
                              struct value *result)
{
    TRY(value_sort(render, keyed->entries, keyed->count, is_reversed));
    *result = value_new(render, VALUE_LIST);
    for (size_t index = 0; index < keyed->count; index++) {
        value_append(render, *result, keyed->entries[index].value);
    }
    return STATUS_OK;
}

static enum status sort(const struct call *call, struct value *result)
{
    struct dict keyed;
    TRY(key_items(call->render, call->self, call->values[2], call->values[1], &keyed));
    return sort_keyed(call->render, &keyed, value_is_true(call->values[0]), result);
}

static enum status sort_dict(const struct call *call, struct value *result)
{
    struct string by = string_of("key");
    TRY(call_get_string(call, 1, &by));
    TRY(dict_items(call, result));
    struct dict keyed;
    TRY(key_items(call->render, *result, value_integer(string_is(by, "value")), call->values[0],
                  &keyed));
    return sort_keyed(call->render, &keyed, value_is_true(call->values[2]), result);
}

/* The variant says whether the greatest is wanted. */
static enum status extreme(const struct call *call, struct value *result)
{
    struct dict keyed;
    TRY(key_items(call->render, call->self, call->values[1], call->values[0], &keyed));
    TRY(value_sort(call->render, keyed.entries, keyed.count, call->builtin->variant != 0));
    *result = keyed.count > 0 ? keyed.entries[0].value : value_undefined(string_of(""));
    return STATUS_OK;
}

static enum status unique(const struct call *call, struct value *result)
{
    struct dict keyed;
    TRY(key_items(call->render, call->self, call->values[1], call->values[0], &keyed));
    struct value seen = value_new(call->render, VALUE_LIST);
    *result = value_new(call->render, VALUE_GENERATOR);
    for (size_t index = 0; index < keyed.count; index++) {
        bool was_seen = false;
        TRY(value_compare(call->render, "in", keyed.entries[index].key, seen, &was_seen));
        if (!was_seen) {
            value_append(call->render, seen, keyed.entries[index].key);
            value_append(call->render, *result, keyed.entries[index].value);
        }
    }
    return STATUS_OK;
}

const struct builtin jinja_sequence_filters[] = {
    {"dictsort", sort_dict, 0, 0, {"case_sensitive", "by", "reverse"}},
    {"first", first_or_last, false, 0, {NULL}},
    {"items", dict_items, 0, 0, {NULL}},
    {"join", join, 0, 0, {"d", "attribute"}},
    {"last", first_or_last, true, 0, {NULL}},
    {"list", to_list, 0, 0, {NULL}},
    {"map", map, 0, ANY_ARGUMENTS, {NULL}},
    {"max", extreme, true, 0, {"case_sensitive", "attribute"}},
    {"min", extreme, false, 0, {"case_sensitive", "attribute"}},
    {"reject", select_items, SELECTION_REJECTS, ANY_ARGUMENTS, {NULL}},
    {"rejectattr", select_items, SELECTION_REJECTS | SELECTION_BY_ATTRIBUTE, ANY_ARGUMENTS, {NULL}},
    {"reverse", reverse, 0, 0, {NULL}},
    {"select", select_items, 0, ANY_ARGUMENTS, {NULL}},
    {"selectattr", select_items, SELECTION_BY_ATTRIBUTE, ANY_ARGUMENTS, {NULL}},
    {"sort", sort, 0, 0, {"reverse", "case_sensitive", "attribute"}},
    {"sum", sum, 0, 0, {"attribute", "start"}},
    {"unique", unique, 0, 0, {"case_sensitive", "attribute"}},
    {.name = NULL},
};
