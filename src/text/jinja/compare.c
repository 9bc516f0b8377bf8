#include "text/jinja/compare.h"

#include <string.h>

enum ordering {
    ORDER_LESS,
    ORDER_SAME,
    ORDER_GREATER,
    ORDER_NONE, /* a NaN */
};

#define ORDER_OF(left, right)                                                                      \
    ((left) < (right)    ? ORDER_LESS                                                              \
     : (left) > (right)  ? ORDER_GREATER                                                           \
     : (left) == (right) ? ORDER_SAME                                                              \
                         : ORDER_NONE)

static enum ordering order_numbers(struct value left, struct value right)
{
    if (value_is_whole(left) && value_is_whole(right)) {
        return ORDER_OF(left.integer, right.integer);
    }
    return ORDER_OF(value_as_float(left), value_as_float(right));
}

/* UTF-8's bytes sort as its characters do. */
static enum ordering order_strings(struct render *render, struct string left, struct string right)
{
    size_t size = left.size < right.size ? left.size : right.size;
    jinja_note_scan(render, size);
    int difference = memcmp(left.bytes, right.bytes, size);
    return difference != 0 ? ORDER_OF(difference, 0) : ORDER_OF(left.size, right.size);
}

static enum status count_equal_items(struct render *render, const struct list *left,
                                     const struct list *right, size_t *count)
{
    for (*count = 0; *count < left->count && *count < right->count; (*count)++) {
        bool is_equal = false;
        TRY(value_equal(render, left->items[*count], right->items[*count], &is_equal));
        if (!is_equal) {
            break;
        }
    }
    return STATUS_OK;
}

static enum status equal_dicts(struct render *render, const struct dict *left,
                               const struct dict *right, bool *is_equal)
{
    *is_equal = left->count == right->count;
    for (size_t index = 0; *is_equal && index < left->count; index++) {
        const struct value *other = value_find_key(render, right, left->entries[index].key);
        *is_equal = other != NULL;
        if (other != NULL) {
            TRY(value_equal(render, left->entries[index].value, *other, is_equal));
        }
    }
    return STATUS_OK;
}

enum status value_equal(struct render *render, struct value left, struct value right,
                        bool *is_equal)
{
    TRY(jinja_descend(render));
    if (value_is_number(left) && value_is_number(right)) {
        *is_equal = order_numbers(left, right) == ORDER_SAME;
    } else if (left.kind != right.kind) {
        *is_equal = false;
    } else if (left.kind == VALUE_STRING) {
        *is_equal = left.string.size == right.string.size &&
                    order_strings(render, left.string, right.string) == ORDER_SAME;
    } else if (value_has_list(left)) {
        size_t count = 0;
        TRY(count_equal_items(render, left.list, right.list, &count));
        *is_equal = count == left.list->count && count == right.list->count;
    } else if (left.kind == VALUE_DICT) {
        TRY(equal_dicts(render, left.dict, right.dict, is_equal));
    } else {
        *is_equal =
            left.kind == VALUE_UNDEFINED || left.kind == VALUE_NONE || left.dict == right.dict;
    }
    jinja_ascend(render);
    return STATUS_OK;
}

static enum status order(struct render *render, struct value left, struct value right,
                         enum ordering *ordering)
{
    TRY(jinja_descend(render));
    if (value_is_number(left) && value_is_number(right)) {
        *ordering = order_numbers(left, right);
    } else if (left.kind == VALUE_STRING && right.kind == VALUE_STRING) {
        *ordering = order_strings(render, left.string, right.string);
    } else if (left.kind == right.kind && (left.kind == VALUE_LIST || left.kind == VALUE_TUPLE)) {
        size_t same = 0;
        TRY(count_equal_items(render, left.list, right.list, &same));
        *ordering = ORDER_OF(left.list->count, right.list->count);
        if (same < left.list->count && same < right.list->count) {
            TRY(order(render, left.list->items[same], right.list->items[same], ordering));
        }
    } else {
        return RENDER_FAIL(render, "cannot order %s and %s", value_kind_name(left),
                           value_kind_name(right));
    }
    jinja_ascend(render);
    return STATUS_OK;
}

static enum status contains(struct render *render, struct value whole, struct value part,
                            bool *is_in)
{
    *is_in = false;
    if (whole.kind == VALUE_STRING) {
        if (part.kind != VALUE_STRING) {
            return value_refuse(render, "search a string for", part);
        }
        *is_in = memmem(whole.string.bytes, whole.string.size, part.string.bytes,
                        part.string.size) != NULL;
    } else if (whole.kind == VALUE_DICT) {
        *is_in = value_find_key(render, whole.dict, part) != NULL;
    } else if (value_has_list(whole)) {
        for (size_t index = 0; !*is_in && index < whole.list->count; index++) {
            TRY(value_equal(render, whole.list->items[index], part, is_in));
        }
    } else if (whole.kind != VALUE_UNDEFINED) {
        return value_refuse(render, "look for something in", whole);
    }
    return STATUS_OK;
}

enum status value_compare(struct render *render, const char *symbol, struct value left,
                          struct value right, bool *holds)
{
    if (string_equal(symbol, "in")) {
        return contains(render, right, left, holds);
    }
    if (symbol[0] == '=' || symbol[0] == '!') {
        TRY(value_equal(render, left, right, holds));
        *holds = *holds == (symbol[0] == '=');
        return STATUS_OK;
    }
    enum ordering ordering = ORDER_NONE;
    TRY(order(render, left, right, &ordering));
    *holds = ordering == (symbol[0] == '<' ? ORDER_LESS : ORDER_GREATER) ||
             (ordering == ORDER_SAME && symbol[1] == '=');
    return STATUS_OK;
}

static enum status merge_sort(struct render *render, struct entry *entries, size_t count,
                              struct entry *spare, enum ordering out_of_order)
{
    if (count < 2) {
        return STATUS_OK;
    }
    size_t half = count / 2;
    TRY(merge_sort(render, entries, half, spare, out_of_order));
    TRY(merge_sort(render, entries + half, count - half, spare, out_of_order));
    memcpy(spare, entries, half * sizeof *entries);
    size_t right = half;
    for (size_t left = 0, merged = 0; left < half; merged++) {
        enum ordering ordering = ORDER_SAME;
        if (right < count) {
            TRY(order(render, spare[left].key, entries[right].key, &ordering));
        }
        entries[merged] = ordering == out_of_order ? entries[right++] : spare[left++];
    }
    return STATUS_OK;
}

enum status value_sort(struct render *render, struct entry *entries, size_t count, bool is_reversed)
{
    struct entry *spare = jinja_allocate(&render->arena, count / 2, sizeof *spare);
    return merge_sort(render, entries, count, spare, is_reversed ? ORDER_LESS : ORDER_GREATER);
}
