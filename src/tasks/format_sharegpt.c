/* {"conversations": [{"from": "human", "value": "..."}, ...]}, with the speakers that FastChat's
 * data has, and LLaMA-Factory's turns for tools. */
#include <strings.h>

#include "base/json_text.h"
#include "base/memory.h"
#include "tasks/formats.h"

#define TOOL_CALL_SPEAKER "function_call"

static const char *role_of(const char *speaker)
{
    static const struct {
        const char *speaker;
        const char *role;
    } roles[] = {
        {"system", "system"},    {"human", "user"},          {"user", "user"},
        {"gpt", "assistant"},    {"assistant", "assistant"}, {"chatgpt", "assistant"},
        {"bing", "assistant"},   {"bard", "assistant"},      {TOOL_CALL_SPEAKER, "assistant"},
        {"observation", "tool"}, {"tool", "tool"},
    };
    for (size_t index = 0; index < COUNT_OF(roles); index++) {
        if (strcasecmp(speaker, roles[index].speaker) == 0) {
            return roles[index].role;
        }
    }
    return NULL;
}

/* The message's content is the JSON of one call, or of a list of them. */
static enum status convert_tool_calls(json_object *message, struct error *error)
{
    const char *content = json_get_string(message, "content");
    struct json_outcome unheard;
    json_object *parsed = json_text_parse(content != NULL ? content : "",
                                          (struct json_syntax){.is_lenient = true}, &unheard);
    bool is_list = json_length(parsed) > 0;
    json_object *calls = json_add_array(message, "tool_calls");
    enum status status = STATUS_OK;
    for (size_t index = 0; index < (is_list ? json_length(parsed) : 1); index++) {
        json_object *function = is_list ? json_at(parsed, index) : parsed;
        if (json_get_string(function, "name") == NULL) {
            status = FAIL(error, STATUS_BAD_INPUT,
                          "a " TOOL_CALL_SPEAKER
                          " must be a string of JSON with 'name' and 'arguments'");
        }
        json_object *call = json_append_object(calls);
        json_set_string(call, "type", "function");
        json_set(call, "function", json_object_get(function));
    }
    json_set_string(message, "content", "");
    json_object_put(parsed);
    return status;
}

/* Some files call the list "conversations" and fill it with OpenAI's messages. */
static enum status convert_turn(json_object *turn, json_object *messages, struct error *error)
{
    const char *speaker = json_get_string(turn, "from");
    if (speaker == NULL && json_get(turn, "role") != NULL) {
        json_object_array_add(messages, json_object_get(turn));
        return STATUS_OK;
    }
    if (speaker == NULL || json_get(turn, "value") == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "it must be an object with 'from' and 'value'");
    }
    const char *role = role_of(speaker);
    if (role == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "it is from '%s'; write system, human, gpt, " TOOL_CALL_SPEAKER
                    " or observation",
                    speaker);
    }
    json_object *message = messages_add(messages, role, json_get(turn, "value"));
    json_set(message, "weight", json_object_get(json_get(turn, "weight")));
    json_set(message, "reasoning_content", json_object_get(json_get(turn, "reasoning_content")));
    return strcasecmp(speaker, TOOL_CALL_SPEAKER) == 0 ? convert_tool_calls(message, error)
                                                       : STATUS_OK;
}

static enum status convert(json_object *row, json_object *messages, struct error *error)
{
    json_object *turns = NULL;
    TRY(row_get(row, "conversations", json_type_array, &turns, error));
    const char *first = json_get_string(json_at(turns, 0), "from");
    first = first != NULL ? first : json_get_string(json_at(turns, 0), "role");
    if (first == NULL || strcasecmp(first, "system") != 0) {
        TRY(messages_add_system(messages, row, error));
    }
    for (size_t index = 0; index < json_length(turns); index++) {
        enum status status = convert_turn(json_at(turns, index), messages, error);
        if (status != STATUS_OK) {
            error_prefix(error, "turn %zu", index + 1);
            return status;
        }
    }
    return STATUS_OK;
}

enum status encode_sharegpt(json_object *row, const struct row_context *context,
                            struct chat_samples *samples, struct error *error)
{
    json_object *messages = json_object_new_array();
    enum status status = convert(row, messages, error);
    if (status == STATUS_OK) {
        status = messages_encode(messages, 0, row, context, samples, error);
    }
    json_object_put(messages);
    return status;
}
