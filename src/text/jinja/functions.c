/* Global functions, and the methods of dicts and loops. */
#include <time.h>

#include "text/jinja/builtin.h"
#include "text/jinja/print.h"

/* As in Jinja's sandbox. */
#define LONGEST_RANGE 100000

enum dict_part {
    DICT_KEYS,
    DICT_VALUES,
    DICT_ITEMS,
};

static enum status make_range(const struct call *call, struct value *result)
{
    int64_t start = 0;
    int64_t stop = 0;
    int64_t step = 1;
    TRY(call_get_integer(call, 0, call_has(call, 1) ? &start : &stop));
    TRY(call_get_integer(call, 1, &stop));
    TRY(call_get_integer(call, 2, &step));
    *result = value_new(call->render, VALUE_VIEW);
    if (step == 0) {
        return RENDER_FAIL(call->render, "the step of a range is zero");
    }
    for (int64_t number = start; step > 0 ? number < stop : number > stop;) {
        if (result->list->count == LONGEST_RANGE) {
            return RENDER_FAIL(call->render, "a range has over %d items", LONGEST_RANGE);
        }
        value_append(call->render, *result, value_integer(number));
        if (__builtin_add_overflow(number, step, &number)) {
            break;
        }
    }
    return STATUS_OK;
}

static enum status store_all(struct render *render, struct dict *target, const struct dict *source)
{
    for (size_t index = 0; index < source->count; index++) {
        value_store(render, target, source->entries[index].key, source->entries[index].value);
        TRY(jinja_spend(render, 1));
    }
    return STATUS_OK;
}

static enum status make_dict(const struct call *call, struct value *result)
{
    const struct list *positional = &call->arguments->positional;
    *result = value_new(call->render, (enum value_kind)call->builtin->variant);
    for (size_t index = 0; index < positional->count; index++) {
        if (positional->items[index].kind != VALUE_DICT) {
            return value_refuse(call->render, "make a dict or a namespace of",
                                positional->items[index]);
        }
        TRY(store_all(call->render, result->dict, positional->items[index].dict));
    }
    return store_all(call->render, result->dict, &call->arguments->named);
}

static enum status raise_exception(const struct call *call, struct value *result)
{
    *result = value_none();
    struct string message;
    TRY(value_to_string(call->render, call->values[0], &message));
    return RENDER_FAIL(call->render, "the template refuses this input: %.*s",
                       STRING_ARGUMENTS(message));
}

static enum status format_now(const struct call *call, struct value *result)
{
    const size_t capacity = 1024;
    struct text *format = jinja_new_text(&call->render->arena);
    TRY(value_print(call->render, call->values[0], format));
    char *formatted = jinja_allocate(&call->render->arena, capacity, 1);
    time_t now = time(NULL);
    struct tm local;
    localtime_r(&now, &local);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* strftime reads no further arguments */
    size_t size = strftime(formatted, capacity, text_string(format), &local);
#pragma GCC diagnostic pop
    *result = value_string((struct string){formatted, size});
    return STATUS_OK;
}

const struct builtin jinja_globals[] = {
    {"range", make_range, 0, 1, {"start", "stop", "step"}},
    {"namespace", make_dict, VALUE_NAMESPACE, ANY_ARGUMENTS, {NULL}},
    {"dict", make_dict, VALUE_DICT, ANY_ARGUMENTS, {NULL}},
    {"raise_exception", raise_exception, 0, 1, {"message"}},
    {"strftime_now", format_now, 0, 1, {"format"}},
    {.name = NULL},
};

static enum status view_dict(const struct call *call, struct value *result)
{
    enum dict_part part = (enum dict_part)call->builtin->variant;
    *result = value_new(call->render, VALUE_VIEW);
    for (size_t index = 0; index < call->self.dict->count; index++) {
        const struct entry *entry = &call->self.dict->entries[index];
        struct value item = part == DICT_KEYS ? entry->key : entry->value;
        value_append(call->render, *result,
                     part == DICT_ITEMS ? value_pair(call->render, entry->key, entry->value)
                                        : item);
    }
    return STATUS_OK;
}

static enum status get_from_dict(const struct call *call, struct value *result)
{
    const struct value *found = value_find_key(call->render, call->self.dict, call->values[0]);
    *result = found != NULL ? *found : call_has(call, 1) ? call->values[1] : value_none();
    return STATUS_OK;
}

const struct builtin jinja_dict_methods[] = {
    {"keys", view_dict, DICT_KEYS, 0, {NULL}},
    {"values", view_dict, DICT_VALUES, 0, {NULL}},
    {"items", view_dict, DICT_ITEMS, 0, {NULL}},
    {"get", get_from_dict, 0, 1, {"key", "default"}},
    {.name = NULL},
};

static enum status cycle(const struct call *call, struct value *result)
{
    const struct list *choices = &call->arguments->positional;
    if (choices->count == 0) {
        return RENDER_FAIL(call->render, "'cycle' needs something to choose from");
    }
    *result = choices->items[call->self.loop->index % choices->count];
    return STATUS_OK;
}

const struct builtin jinja_loop_methods[] = {
    {"cycle", cycle, 0, ANY_ARGUMENTS, {NULL}},
    {.name = NULL},
};
