#include "text/jinja/evaluate.h"

#include "text/jinja/compare.h"
#include "text/jinja/operators.h"

static struct value look_up(struct render *render, const struct scope *scope, struct string name)
{
    for (; scope != NULL; scope = scope->outer) {
        const struct value *found = value_find_name(render, &scope->variables, name);
        if (found != NULL) {
            return *found;
        }
    }
    const struct builtin *global = jinja_find_builtin(jinja_globals, name);
    return global != NULL ? jinja_bind(render, global, value_none()) : value_undefined(name);
}

static enum status evaluate_list(struct render *render, const struct scope *scope,
                                 const struct expression *expression, struct value *result)
{
    *result = value_new(render, expression->kind == EXPRESSION_LIST ? VALUE_LIST : VALUE_TUPLE);
    for (size_t index = 0; index < expression->items.count; index++) {
        struct value item;
        TRY(jinja_evaluate(render, scope, expression->items.items[index], &item));
        value_append(render, *result, item);
    }
    return STATUS_OK;
}

static enum status evaluate_dict(struct render *render, const struct scope *scope,
                                 const struct expression *expression, struct value *result)
{
    *result = value_new(render, VALUE_DICT);
    for (size_t index = 0; index < expression->items.count; index += 2) {
        struct entry entry;
        TRY(jinja_evaluate(render, scope, expression->items.items[index], &entry.key));
        TRY(jinja_evaluate(render, scope, expression->items.items[index + 1], &entry.value));
        if (entry.key.kind != VALUE_STRING && entry.key.kind != VALUE_NONE &&
            !value_is_whole(entry.key)) {
            return value_refuse(render, "key a dict with", entry.key);
        }
        value_store(render, result->dict, entry.key, entry.value);
    }
    return STATUS_OK;
}

static enum status evaluate_slice(struct render *render, const struct scope *scope,
                                  const struct expression *expression, struct value object,
                                  struct value *result)
{
    struct value bounds[3] = {value_none(), value_none(), value_none()};
    for (size_t index = 0; index < 3; index++) {
        if (expression->items.items[index] != NULL) {
            TRY(jinja_evaluate(render, scope, expression->items.items[index], &bounds[index]));
        }
    }
    return value_slice(render, object, bounds, result);
}

static enum status evaluate_arguments(struct render *render, const struct scope *scope,
                                      const struct expressions *list, struct arguments *arguments)
{
    for (size_t index = 0; index < list->count; index++) {
        struct string keyword = list->items[index]->keyword;
        struct value value;
        TRY(jinja_evaluate(render, scope, list->items[index], &value));
        if (keyword.size > 0) {
            value_store(render, &arguments->named, value_string(keyword), value);
        } else {
            ARENA_APPEND(&render->arena, arguments->positional.items, arguments->positional.count,
                         value);
        }
    }
    return STATUS_OK;
}

/* A call, a filter or a test. As in Jinja, an unknown one only fails if it is reached. */
static enum status evaluate_call(struct render *render, const struct scope *scope,
                                 const struct expression *expression, struct value first,
                                 struct value *result)
{
    struct arguments arguments = {0};
    TRY(evaluate_arguments(render, scope, &expression->items, &arguments));
    if (expression->builtin != NULL) {
        return jinja_call(render, expression->builtin, first, &arguments, result);
    }
    if (expression->kind != EXPRESSION_CALL) {
        const char *what = expression->kind == EXPRESSION_FILTER ? "filter" : "test";
        return jinja_refuse_unknown(render, what, expression->name);
    }
    switch (first.kind) {
    case VALUE_FUNCTION:
        return jinja_call(render, first.function->builtin, first.function->self, &arguments,
                          result);
    case VALUE_MACRO:
        return jinja_call_macro(render, first.macro, &arguments, result);
    case VALUE_UNDEFINED:
        return jinja_refuse_unknown(render, "function or method", first.string);
    default:
        return value_refuse(render, "call", first);
    }
}

/* As in Python, a < b < c means a < b and b < c. */
static enum status evaluate_comparison(struct render *render, const struct scope *scope,
                                       const struct expression *link, struct value left,
                                       struct value *result)
{
    bool holds = true;
    for (; holds && link != NULL; link = link->third) {
        bool is_negated = string_equal(link->symbol, "not in");
        struct value right;
        TRY(jinja_evaluate(render, scope, link->second, &right));
        TRY(value_compare(render, is_negated ? "in" : link->symbol, left, right, &holds));
        holds = holds != is_negated;
        left = right;
    }
    *result = value_boolean(holds);
    return STATUS_OK;
}

static enum status evaluate_choice(struct render *render, const struct scope *scope,
                                   const struct expression *expression, struct value *result)
{
    TRY(jinja_evaluate(render, scope, expression->second, result));
    const struct expression *chosen =
        value_is_true(*result) ? expression->first : expression->third;
    *result = value_undefined(string_of(""));
    return chosen != NULL ? jinja_evaluate(render, scope, chosen, result) : STATUS_OK;
}

/* The kinds that start from the value of `first`. */
static enum status evaluate_operation(struct render *render, const struct scope *scope,
                                      const struct expression *expression, struct value *result)
{
    struct value first;
    struct value second;
    TRY(jinja_evaluate(render, scope, expression->first, &first));
    switch (expression->kind) {
    case EXPRESSION_ATTRIBUTE:
        return value_attribute(render, first, expression->name, result);
    case EXPRESSION_SUBSCRIPT:
        TRY(jinja_evaluate(render, scope, expression->second, &second));
        return value_subscript(render, first, second, result);
    case EXPRESSION_SLICE:
        return evaluate_slice(render, scope, expression, first, result);
    case EXPRESSION_NOT:
        *result = value_boolean(!value_is_true(first));
        return STATUS_OK;
    case EXPRESSION_SIGN:
        if (!value_is_number(first)) {
            return value_refuse(render, "put a sign before", first);
        }
        second = value_integer(expression->symbol[0] == '-' ? -1 : 1);
        return value_calculate(render, "*", first, second, result);
    case EXPRESSION_ARITHMETIC:
        TRY(jinja_evaluate(render, scope, expression->second, &second));
        return value_calculate(render, expression->symbol, first, second, result);
    case EXPRESSION_COMPARISON:
        return evaluate_comparison(render, scope, expression, first, result);
    case EXPRESSION_AND:
    case EXPRESSION_OR:
        *result = first;
        if (value_is_true(first) == (expression->kind == EXPRESSION_AND)) {
            return jinja_evaluate(render, scope, expression->second, result);
        }
        return STATUS_OK;
    default:
        return evaluate_call(render, scope, expression, first, result);
    }
}

static enum status evaluate_kind(struct render *render, const struct scope *scope,
                                 const struct expression *expression, struct value *result)
{
    switch (expression->kind) {
    case EXPRESSION_CONSTANT:
        *result = expression->constant;
        return STATUS_OK;
    case EXPRESSION_NAME:
        *result = look_up(render, scope, expression->name);
        return STATUS_OK;
    case EXPRESSION_LIST:
    case EXPRESSION_TUPLE:
        return evaluate_list(render, scope, expression, result);
    case EXPRESSION_DICT:
        return evaluate_dict(render, scope, expression, result);
    case EXPRESSION_CHOICE:
        return evaluate_choice(render, scope, expression, result);
    case EXPRESSION_BLOCK:
        return jinja_capture(render, scope, &expression->body, result);
    default:
        return evaluate_operation(render, scope, expression, result);
    }
}

enum status jinja_evaluate(struct render *render, const struct scope *scope,
                           const struct expression *expression, struct value *result)
{
    *result = value_none();
    enum status status = jinja_descend(render);
    if (status == STATUS_OK) {
        status = evaluate_kind(render, scope, expression, result);
    }
    if (status == STATUS_OK) {
        status = value_spend_on(render, *result);
    }
    jinja_ascend(render);
    return jinja_locate(render, expression->line, status);
}

enum status jinja_locate(struct render *render, size_t line, enum status status)
{
    if (status != STATUS_OK && render->failed_line == 0) {
        render->failed_line = line;
    }
    return status;
}
