#include "tasks/formats.h"

#include <string.h>

#include "base/json_text.h"
#include "base/memory.h"

static const char *describe_type(json_type type)
{
    switch (type) {
    case json_type_object:
        return "an object";
    case json_type_array:
        return "a list";
    case json_type_string:
        return "a string";
    case json_type_boolean:
        return "true or false";
    default:
        return "a number";
    }
}

static enum status check_type(json_object *value, const char *key, json_type type,
                              struct error *error)
{
    if (value != NULL && !json_object_is_type(value, type)) {
        return FAIL(error, STATUS_BAD_INPUT, "'%s' is %s; it must be %s", key,
                    describe_type(json_object_get_type(value)), describe_type(type));
    }
    return STATUS_OK;
}

enum status row_get(json_object *row, const char *key, json_type type, json_object **value,
                    struct error *error)
{
    *value = json_get(row, key);
    return check_type(*value, key, type, error);
}

static size_t length_of(json_object *string)
{
    return (size_t)json_object_get_string_len(string);
}

static bool is_blank(json_object *string)
{
    return string == NULL || strspn(json_object_get_string(string), " \t\r\n") == length_of(string);
}

enum status row_get_embedded(json_object *row, const char *key, json_type type, json_object **value,
                             struct error *error)
{
    json_object *stored = json_get(row, key);
    *value = NULL;
    if (!json_object_is_type(stored, json_type_string)) {
        *value = json_object_get(stored);
    } else if (!is_blank(stored)) {
        struct json_outcome outcome;
        *value = json_text_parse(json_object_get_string(stored),
                                 (struct json_syntax){.is_lenient = true}, &outcome);
        if (outcome.problem != NULL) {
            return FAIL(error, STATUS_BAD_INPUT, "'%s' is a string that is not JSON; it must be %s",
                        key, describe_type(type));
        }
    }
    return check_type(*value, key, type, error);
}

json_object *messages_add(json_object *messages, const char *role, json_object *content)
{
    json_object *message = json_append_object(messages);
    json_set_string(message, "role", role);
    json_object_object_add(message, "content", json_object_get(content));
    return message;
}

enum status messages_add_system(json_object *messages, json_object *row, struct error *error)
{
    json_object *system = NULL;
    TRY(row_get(row, "system", json_type_string, &system, error));
    if (!is_blank(system)) {
        messages_add(messages, "system", system);
    }
    return STATUS_OK;
}

/* A mistyped key would otherwise train on an empty turn. */
static enum status check_contents(json_object *messages, struct error *error)
{
    for (size_t index = 0; index < json_length(messages); index++) {
        json_object *message = json_at(messages, index);
        if (!json_object_object_get_ex(message, "content", NULL) &&
            json_get(message, "tool_calls") == NULL) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "message %zu has no 'content'; write {\"role\": ..., \"content\": ...}",
                        index + 1);
        }
    }
    return STATUS_OK;
}

enum status messages_encode(json_object *messages, size_t first_supervised, json_object *row,
                            const struct row_context *context, struct chat_samples *samples,
                            struct error *error)
{
    TRY(check_contents(messages, error));
    struct chat chat = {.messages = messages, .first_supervised = first_supervised};
    enum status status = row_get_embedded(row, "tools", json_type_array, &chat.tools, error);
    if (status == STATUS_OK) {
        status =
            row_get_embedded(row, "chat_template_kwargs", json_type_object, &chat.variables, error);
    }
    if (status == STATUS_OK && json_length(messages) > first_supervised) {
        status = chat_encode(context->encoder, &chat, samples, error);
    }
    json_object_put(chat.tools);
    json_object_put(chat.variables);
    return status;
}

static enum status encode_messages(json_object *row, const struct row_context *context,
                                   struct chat_samples *samples, struct error *error)
{
    json_object *messages = NULL;
    enum status status = row_get_embedded(row, "messages", json_type_array, &messages, error);
    if (status == STATUS_OK) {
        status = messages_encode(messages, 0, row, context, samples, error);
    }
    json_object_put(messages);
    return status;
}

/* Beside a list of messages, a string is one message in this role. */
static enum status add_side(json_object *messages, json_object *row, const char *key,
                            const char *role, struct error *error)
{
    json_object *side = json_get(row, key);
    if (json_object_is_type(side, json_type_string)) {
        messages_add(messages, role, side);
    } else if (!json_object_is_type(side, json_type_array)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "'%s' is %s; it must be a string or a list of messages", key,
                    describe_type(json_object_get_type(side)));
    }
    for (size_t index = 0; index < json_length(side); index++) {
        json_object_array_add(messages, json_object_get(json_at(side, index)));
    }
    return STATUS_OK;
}

static enum status encode_prompt_completion(json_object *row, const struct row_context *context,
                                            struct chat_samples *samples, struct error *error)
{
    const char *prompt = json_get_string(row, "prompt");
    const char *completion = json_get_string(row, "completion");
    if (prompt != NULL && completion != NULL) {
        return chat_encode_pair(context->encoder, prompt, length_of(json_get(row, "prompt")),
                                completion, length_of(json_get(row, "completion")), samples, error);
    }
    json_object *messages = json_object_new_array();
    enum status status = add_side(messages, row, "prompt", "user", error);
    size_t first_supervised = json_length(messages);
    if (status == STATUS_OK) {
        status = add_side(messages, row, "completion", "assistant", error);
    }
    if (status == STATUS_OK) {
        status = messages_encode(messages, first_supervised, row, context, samples, error);
    }
    json_object_put(messages);
    return status;
}

static enum status add_history(json_object *messages, json_object *row, struct error *error)
{
    json_object *history = NULL;
    TRY(row_get(row, "history", json_type_array, &history, error));
    for (size_t index = 0; index < json_length(history); index++) {
        json_object *pair = json_at(history, index);
        if (json_length(pair) != 2) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "item %zu of 'history' must be a list of a question and its answer",
                        index + 1);
        }
        messages_add(messages, "user", json_at(pair, 0));
        messages_add(messages, "assistant", json_at(pair, 1));
    }
    return STATUS_OK;
}

static enum status convert_alpaca(json_object *row, json_object *messages, struct error *error)
{
    json_object *instruction = NULL;
    json_object *input = NULL;
    json_object *output = NULL;
    TRY(row_get(row, "instruction", json_type_string, &instruction, error));
    TRY(row_get(row, "input", json_type_string, &input, error));
    TRY(row_get(row, "output", json_type_string, &output, error));
    TRY(messages_add_system(messages, row, error));
    TRY(add_history(messages, row, error));

    struct text question = {0};
    text_append_bytes(&question, json_object_get_string(instruction), length_of(instruction));
    if (!is_blank(input)) {
        text_separate(&question, "\n\n");
        text_append_bytes(&question, json_object_get_string(input), length_of(input));
    }
    json_set(messages_add(messages, "user", NULL), "content",
             json_object_new_string_len(question.data, (int)question.length));
    text_destroy(&question);
    messages_add(messages, "assistant", output);
    return STATUS_OK;
}

static enum status encode_alpaca(json_object *row, const struct row_context *context,
                                 struct chat_samples *samples, struct error *error)
{
    json_object *messages = json_object_new_array();
    enum status status = convert_alpaca(row, messages, error);
    if (status == STATUS_OK) {
        status = messages_encode(messages, 0, row, context, samples, error);
    }
    json_object_put(messages);
    return status;
}

static enum status encode_text(json_object *row, const struct row_context *context,
                               struct chat_samples *samples, struct error *error)
{
    json_object *text = NULL;
    TRY(row_get(row, "text", json_type_string, &text, error));
    if (is_blank(text)) {
        return STATUS_OK;
    }
    return chat_encode_text(context->encoder, json_object_get_string(text), length_of(text),
                            samples, error);
}

/* The first that fits is taken: data sets often carry a rendered "text" beside their own columns.
 */
static const struct data_format formats[] = {
    {"ids", {"input_ids"}, false, encode_ids},
    {"messages", {"messages"}, true, encode_messages},
    {"sharegpt", {"conversations"}, true, encode_sharegpt},
    {"prompt-completion", {"prompt", "completion"}, true, encode_prompt_completion},
    {"alpaca", {"instruction", "output"}, true, encode_alpaca},
    {"text", {"text"}, true, encode_text},
};

static enum status refuse_row(json_object *row, struct error *error)
{
    struct text present = {0};
    struct text wanted = {0};
    JSON_FOR_EACH (member, row) {
        text_separate(&present, ", ");
        text_format(&present, "%s%s", json_member_key(member),
                    json_member_value(member) == NULL ? " (null)" : "");
    }
    for (size_t index = 0; index < COUNT_OF(formats); index++) {
        const char *const *keys = formats[index].keys;
        text_separate(&wanted, "; ");
        text_format(&wanted, keys[1] != NULL ? "%s and %s" : "%s", keys[0], keys[1]);
    }
    bool is_message = json_get(row, "role") != NULL;
    error_format(error, "the row's keys (%.200s) fit no format; %s%s", text_string(&present),
                 is_message ? "a row is a whole chat, as in {\"messages\": [...]}"
                            : "give it one of: ",
                 is_message ? "" : wanted.data);
    text_destroy(&present);
    text_destroy(&wanted);
    return STATUS_BAD_INPUT;
}

enum status data_format_recognize(json_object *row, const struct data_format **format,
                                  struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(formats); index++) {
        const char *const *keys = formats[index].keys;
        if (json_get(row, keys[0]) != NULL && (keys[1] == NULL || json_get(row, keys[1]) != NULL)) {
            *format = &formats[index];
            return STATUS_OK;
        }
    }
    return refuse_row(row, error);
}
