#include "text/jinja/builtin.h"

const struct builtin *jinja_find_builtin(const struct builtin *table, struct string name)
{
    for (; table->name != NULL; table++) {
        if (string_is(name, table->name)) {
            return table;
        }
    }
    return NULL;
}

const struct builtin *jinja_find_filter(struct string name)
{
    const struct builtin *filter = jinja_find_builtin(jinja_scalar_filters, name);
    return filter != NULL ? filter : jinja_find_builtin(jinja_sequence_filters, name);
}

const struct builtin *jinja_find_test(struct string name)
{
    return jinja_find_builtin(jinja_tests, name);
}

struct value jinja_bind(struct render *render, const struct builtin *builtin, struct value self)
{
    struct function *function = jinja_allocate(&render->arena, 1, sizeof *function);
    *function = (struct function){builtin, self};
    return (struct value){.kind = VALUE_FUNCTION, .function = function};
}

static enum status match_parameters(struct call *call)
{
    const struct builtin *builtin = call->builtin;
    const struct arguments *arguments = call->arguments;
    size_t matched = 0;
    for (size_t index = 0; index < MOST_PARAMETERS && builtin->parameters[index] != NULL; index++) {
        const struct value *given = index < arguments->positional.count
                                        ? &arguments->positional.items[index]
                                        : value_find_name(call->render, &arguments->named,
                                                          string_of(builtin->parameters[index]));
        if (given != NULL) {
            call->values[index] = *given;
            matched++;
        } else if (index < (size_t)builtin->required_count) {
            return RENDER_FAIL(call->render, "'%s' needs its argument '%s'", builtin->name,
                               builtin->parameters[index]);
        }
    }
    if (matched < arguments->positional.count + arguments->named.count) {
        return RENDER_FAIL(call->render,
                           "'%s' was given an argument that is unknown or not implemented",
                           builtin->name);
    }
    return STATUS_OK;
}

enum status jinja_call(struct render *render, const struct builtin *builtin, struct value self,
                       const struct arguments *arguments, struct value *result)
{
    struct call call = {.render = render, .builtin = builtin, .self = self, .arguments = arguments};
    TRY(jinja_descend(render));
    if (builtin->required_count != ANY_ARGUMENTS) {
        TRY(match_parameters(&call));
    }
    TRY(builtin->run(&call, result));
    jinja_ascend(render);
    return STATUS_OK;
}

enum status jinja_refuse_unknown(struct render *render, const char *what, struct string name)
{
    return RENDER_FAIL(render, "the %s '%.*s' is unknown or not implemented", what,
                       STRING_ARGUMENTS(name));
}

/* An undefined value that a template passes always has a name, if only an empty one. */
bool call_was_given(const struct call *call, size_t parameter)
{
    const struct value *value = &call->values[parameter];
    return value->kind != VALUE_UNDEFINED || value->string.bytes != NULL;
}

bool call_has(const struct call *call, size_t parameter)
{
    return call_was_given(call, parameter) && call->values[parameter].kind != VALUE_NONE;
}

static enum status check_kind(const struct call *call, size_t parameter, bool is_right,
                              const char *wanted)
{
    bool is_required = parameter < (size_t)call->builtin->required_count;
    if (!is_right && (is_required || call_has(call, parameter))) {
        return RENDER_FAIL(call->render, "the argument '%s' of '%s' must be %s, not %s",
                           call->builtin->parameters[parameter], call->builtin->name, wanted,
                           value_kind_name(call->values[parameter]));
    }
    return STATUS_OK;
}

enum status call_get_string(const struct call *call, size_t parameter, struct string *string)
{
    bool is_string = call->values[parameter].kind == VALUE_STRING;
    if (is_string) {
        *string = call->values[parameter].string;
    }
    return check_kind(call, parameter, is_string, "a string");
}

enum status call_get_integer(const struct call *call, size_t parameter, int64_t *integer)
{
    bool is_whole = value_is_whole(call->values[parameter]);
    if (is_whole) {
        *integer = call->values[parameter].integer;
    }
    return check_kind(call, parameter, is_whole, "an integer");
}
