#include "text/chat/messages.h"

#include <limits.h>
#include <stdlib.h>

#include "base/json_quoted.h"
#include "base/suggest.h"

static bool is_string(json_object *value)
{
    return json_object_is_type(value, json_type_string);
}

/* Empty unless the value is a string. */
static struct slice slice_of_json(json_object *value)
{
    if (!is_string(value)) {
        return slice_of_string("");
    }
    return (struct slice){json_object_get_string(value), (size_t)json_object_get_string_len(value)};
}

static enum status join_parts(json_object *parts, struct text *joined, struct error *error)
{
    for (size_t index = 0; index < json_length(parts); index++) {
        json_object *part = json_at(parts, index);
        const char *type = json_get_string(part, "type");
        if (type != NULL && !string_equal(type, "text")) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "part %zu of its content is of type '%s'; only text is supported",
                        index + 1, type);
        }
        json_object *text = is_string(part) ? part : json_get(part, "text");
        if (!is_string(text)) {
            return FAIL(error, STATUS_BAD_INPUT, "part %zu of its content needs a \"text\" string",
                        index + 1);
        }
        text_append_bytes(joined, slice_of_json(text).bytes, slice_of_json(text).size);
    }
    return joined->length <= INT_MAX ? STATUS_OK
                                     : FAIL(error, STATUS_BAD_INPUT, "its content is over 2 GiB");
}

static enum status flatten_content(json_object *message, struct error *error)
{
    json_object *content = json_get(message, "content");
    if (is_string(content)) {
        return STATUS_OK;
    }
    if (content != NULL && !json_object_is_type(content, json_type_array)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "its \"content\" must be a string, null or a list of text parts");
    }
    struct text joined = {0};
    enum status status = join_parts(content, &joined, error);
    if (status == STATUS_OK) {
        json_set(message, "content",
                 json_object_new_string_len(text_string(&joined), (int)joined.length));
    }
    text_destroy(&joined);
    return status;
}

static const char *name_of_call(json_object *call)
{
    json_object *function = json_get(call, "function");
    return json_get_string(function != NULL ? function : call, "name");
}

static enum status check_members(json_object *message, struct error *error)
{
    if (json_get_string(message, "role") == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "it must be an object with a \"role\" string");
    }
    json_object *reasoning = json_get(message, "reasoning_content");
    if (reasoning != NULL && !is_string(reasoning)) {
        return FAIL(error, STATUS_BAD_INPUT, "its \"reasoning_content\" must be a string");
    }
    json_object *weight = json_get(message, "weight");
    if (weight != NULL && json_quoted_number(weight) != 0 && json_quoted_number(weight) != 1) {
        return FAIL(error, STATUS_BAD_INPUT, "its \"weight\" must be 0 or 1");
    }
    json_object *calls = json_get(message, "tool_calls");
    if (calls != NULL && !json_object_is_type(calls, json_type_array)) {
        return FAIL(error, STATUS_BAD_INPUT, "its \"tool_calls\" must be a list");
    }
    for (size_t index = 0; index < json_length(calls); index++) {
        if (name_of_call(json_at(calls, index)) == NULL) {
            return FAIL(error, STATUS_BAD_INPUT, "its tool call %zu needs a function's \"name\"",
                        index + 1);
        }
    }
    return STATUS_OK;
}

/* Many templates write any role as it is, so "Assistant" would be a turn that carries no loss. */
static void fold_role(json_object *message)
{
    static const char *const roles[] = {"system", "user", "assistant", "tool", NULL};
    const char *role = json_get_string(message, "role");
    char *copy = string_copy(role);
    int known = choice_index(roles, string_trim(copy));
    free(copy);
    if (known >= 0 && !string_equal(role, roles[known])) {
        json_set_string(message, "role", roles[known]);
    }
}

/* A deep copy, since taking a reference would write to JSON that other threads may be reading. */
static enum status copy_message(json_object *message, json_object *copy, struct error *error)
{
    TRY(check_members(message, error));
    JSON_FOR_EACH (member, message) {
        const char *key = json_member_key(member);
        json_object *value = json_member_value(member);
        json_object *copied = NULL;
        if (value == NULL || (string_equal(key, "tool_calls") && json_length(value) == 0)) {
            continue;
        }
        if (json_object_deep_copy(value, &copied, NULL) != 0) {
            return FAIL(error, STATUS_SYSTEM, "its \"%s\" cannot be copied", key);
        }
        json_set(copy, key, copied);
    }
    fold_role(copy);
    return flatten_content(copy, error);
}

enum status messages_prepare(json_object *messages, json_object **prepared, struct error *error)
{
    *prepared = json_object_new_array();
    if (!json_object_is_type(messages, json_type_array)) {
        return FAIL(error, STATUS_BAD_INPUT, "the messages must be a list");
    }
    for (size_t index = 0; index < json_length(messages); index++) {
        enum status status =
            copy_message(json_at(messages, index), json_append_object(*prepared), error);
        if (status != STATUS_OK) {
            error_prefix(error, "message %zu", index + 1);
            return status;
        }
    }
    return STATUS_OK;
}

bool message_is_assistants(json_object *message)
{
    return string_equal(json_get_string(message, "role"), "assistant");
}

bool message_has_weight(json_object *message)
{
    return json_quoted_number(json_get(message, "weight")) != 0;
}

/* Where </think> is in the content. An empty span at its start if it is not. */
static struct span find_end_of_thought(json_object *message)
{
    struct span found = {0, 0};
    slice_find(slice_of_json(json_get(message, "content")), slice_of_string("</think>"), &found);
    return found;
}

struct slice message_reasoning(json_object *message)
{
    struct slice reasoning = slice_trim(slice_of_json(json_get(message, "reasoning_content")));
    if (reasoning.size > 0) {
        return reasoning;
    }
    reasoning = slice_of_json(json_get(message, "content"));
    reasoning.size = find_end_of_thought(message).begin;
    struct span opening = {0, 0};
    slice_find(reasoning, slice_of_string("<think>"), &opening);
    return slice_trim(slice_from(reasoning, opening.end));
}

struct slice message_answer(json_object *message)
{
    struct slice content = slice_of_json(json_get(message, "content"));
    return slice_trim(slice_from(content, find_end_of_thought(message).end));
}

const char *message_called_tool(json_object *message)
{
    return name_of_call(json_at(json_get(message, "tool_calls"), 0));
}
