#include "text/jinja/evaluate.h"
#include "text/jinja/print.h"

enum jump {
    JUMP_NONE,
    JUMP_CONTINUE,
    JUMP_BREAK,
};

static enum status execute_all(struct render *render, struct scope *scope,
                               const struct statements *body, enum jump *jump);

/* In the arena, since a macro defined in it may outlive the block. */
static struct scope *new_scope(struct render *render, const struct scope *outer)
{
    struct scope *scope = jinja_allocate(&render->arena, 1, sizeof *scope);
    scope->outer = outer;
    return scope;
}

static void add_mark(struct render *render, struct jinja_mark mark)
{
    ARENA_APPEND(&render->arena, render->sink->marks, render->sink->mark_count, mark);
}

/* Marks what has been written since `begin`. */
static void mark_written(struct render *render, enum jinja_mark_kind kind, size_t item,
                         size_t begin)
{
    size_t end = render->sink->text->length;
    if (end > begin) {
        add_mark(render, (struct jinja_mark){kind, item, {begin, end}});
    }
}

static enum status execute_output(struct render *render, const struct scope *scope,
                                  const struct statement *statement)
{
    struct value value;
    TRY(jinja_evaluate(render, scope, statement->value, &value));
    size_t begin = render->sink->text->length;
    for (size_t index = 0; value.origin != NULL && index < value.origin->mark_count; index++) {
        struct jinja_mark mark = value.origin->marks[index];
        mark.span.begin += begin;
        mark.span.end += begin;
        add_mark(render, mark);
    }
    return value_print(render, value, render->sink->text);
}

static enum status assign(struct render *render, struct scope *scope,
                          const struct expression *target, struct value value)
{
    if (target->kind == EXPRESSION_NAME) {
        value_store(render, &scope->variables, value_string(target->name), value);
        return jinja_spend(render, 0);
    }
    if (target->kind == EXPRESSION_ATTRIBUTE) {
        struct value object;
        TRY(jinja_evaluate(render, scope, target->first, &object));
        if (object.kind != VALUE_NAMESPACE) {
            return value_refuse(render, "set an attribute of", object);
        }
        value_store(render, object.dict, value_string(target->name), value);
        return STATUS_OK;
    }
    struct list items;
    TRY(value_items(render, value, &items));
    if (items.count != target->items.count) {
        return RENDER_FAIL(render, "cannot unpack %zu values into %zu names", items.count,
                           target->items.count);
    }
    for (size_t index = 0; index < items.count; index++) {
        TRY(assign(render, scope, target->items.items[index], items.items[index]));
    }
    return STATUS_OK;
}

static enum status choose_items(struct render *render, const struct scope *scope,
                                const struct statement *statement, struct list *chosen)
{
    struct value value;
    struct list items;
    TRY(jinja_evaluate(render, scope, statement->value, &value));
    TRY(value_items(render, value, &items));
    if (statement->condition == NULL) {
        *chosen = items;
        return STATUS_OK;
    }
    struct scope *inner = new_scope(render, scope);
    for (size_t index = 0; index < items.count; index++) {
        TRY(assign(render, inner, statement->target, items.items[index]));
        TRY(jinja_evaluate(render, inner, statement->condition, &value));
        if (value_is_true(value)) {
            ARENA_APPEND(&render->arena, chosen->items, chosen->count, items.items[index]);
        }
    }
    return STATUS_OK;
}

static enum status execute_for(struct render *render, const struct scope *scope,
                               const struct statement *statement, enum jump *outer_jump)
{
    struct loop *loop = jinja_allocate(&render->arena, 1, sizeof *loop);
    TRY(choose_items(render, scope, statement, &loop->items));
    struct scope *inner = new_scope(render, scope);
    if (loop->items.count == 0) {
        return execute_all(render, inner, &statement->otherwise, outer_jump);
    }
    enum jump jump = JUMP_NONE;
    for (size_t index = 0; index < loop->items.count && jump != JUMP_BREAK; index++) {
        struct value item = loop->items.items[index];
        size_t begin = render->sink->text->length;
        loop->index = index;
        inner->variables.count = 0;
        value_store(render, &inner->variables, value_string(string_of("loop")),
                    (struct value){.kind = VALUE_LOOP, .loop = loop});
        TRY(assign(render, inner, statement->target, item));
        jump = JUMP_NONE;
        TRY(execute_all(render, inner, &statement->body, &jump));
        if (item.kind == VALUE_DICT && item.dict->is_traced) {
            mark_written(render, JINJA_MARK_ITEM, item.dict->traced_position, begin);
        }
    }
    return STATUS_OK;
}

static enum status define_macro(struct render *render, struct scope *scope,
                                const struct statement *statement)
{
    struct macro *macro = jinja_allocate(&render->arena, 1, sizeof *macro);
    *macro = (struct macro){statement, scope};
    return assign(render, scope, statement->target,
                  (struct value){.kind = VALUE_MACRO, .macro = macro});
}

static enum status execute(struct render *render, struct scope *scope,
                           const struct statement *statement, enum jump *jump)
{
    struct value value;
    size_t begin = render->sink->text->length;
    switch (statement->kind) {
    case STATEMENT_OUTPUT:
        return execute_output(render, scope, statement);
    case STATEMENT_IF:
        TRY(jinja_evaluate(render, scope, statement->condition, &value));
        return execute_all(render, scope,
                           value_is_true(value) ? &statement->body : &statement->otherwise, jump);
    case STATEMENT_FOR:
        return execute_for(render, scope, statement, jump);
    case STATEMENT_SET:
        TRY(jinja_evaluate(render, scope, statement->value, &value));
        return assign(render, scope, statement->target, value);
    case STATEMENT_MACRO:
        return define_macro(render, scope, statement);
    case STATEMENT_GENERATION:
        TRY(execute_all(render, new_scope(render, scope), &statement->body, jump));
        mark_written(render, JINJA_MARK_GENERATION, 0, begin);
        return STATUS_OK;
    default:
        *jump = statement->kind == STATEMENT_BREAK ? JUMP_BREAK : JUMP_CONTINUE;
        return STATUS_OK;
    }
}

static enum status execute_all(struct render *render, struct scope *scope,
                               const struct statements *body, enum jump *jump)
{
    TRY(jinja_descend(render));
    for (size_t index = 0; index < body->count && *jump == JUMP_NONE; index++) {
        const struct statement *statement = body->items[index];
        TRY(jinja_locate(render, statement->line, execute(render, scope, statement, jump)));
    }
    jinja_ascend(render);
    return STATUS_OK;
}

enum status jinja_capture(struct render *render, const struct scope *outer,
                          const struct statements *body, struct value *result)
{
    struct sink *outer_sink = render->sink;
    struct sink *sink = jinja_allocate(&render->arena, 1, sizeof *sink);
    sink->text = jinja_new_text(&render->arena);
    render->sink = sink;
    enum jump jump = JUMP_NONE;
    TRY(execute_all(render, new_scope(render, outer), body, &jump));
    render->sink = outer_sink;
    *result = value_of_text(sink->text);
    result->origin = sink;
    return STATUS_OK;
}

enum status jinja_call_macro(struct render *render, const struct macro *macro,
                             const struct arguments *arguments, struct value *result)
{
    const struct statement *definition = macro->definition;
    struct scope *scope = new_scope(render, macro->scope);
    size_t matched = 0;
    for (size_t index = 0; index < definition->parameters.count; index++) {
        const struct expression *parameter = definition->parameters.items[index];
        const struct value *given =
            index < arguments->positional.count
                ? &arguments->positional.items[index]
                : value_find_name(render, &arguments->named, parameter->name);
        struct value value = value_undefined(parameter->name);
        if (given != NULL) {
            value = *given;
            matched++;
        } else if (parameter->first != NULL) {
            TRY(jinja_evaluate(render, scope, parameter->first, &value));
        }
        TRY(assign(render, scope, parameter, value));
    }
    if (matched < arguments->positional.count + arguments->named.count) {
        return RENDER_FAIL(render, "the macro '%.*s' was given an argument that it does not take",
                           STRING_ARGUMENTS(definition->target->name));
    }
    return jinja_capture(render, scope, &definition->body, result);
}
