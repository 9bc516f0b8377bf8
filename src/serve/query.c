#include "serve/query.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "text/unicode.h"

/* They bound what looking for stop strings can cost each token. */
enum {
    MOST_STOP_STRINGS = 32,
    LONGEST_STOP_STRING = 1024,
};

enum status query_flag(json_object *query, const char *key, bool *value, struct error *error)
{
    json_object *member = json_get(query, key);
    if (member != NULL && !json_object_is_type(member, json_type_boolean)) {
        return FAIL(error, STATUS_BAD_INPUT, "'%s' must be true or false", key);
    }
    *value = member != NULL ? json_object_get_boolean(member) : *value;
    return STATUS_OK;
}

static bool is_count(json_object *value)
{
    double number = json_number(value);
    return number >= 0 && number <= INT32_MAX && number == floor(number);
}

enum status query_count(json_object *query, const char *key, size_t *value, struct error *error)
{
    json_object *member = json_get(query, key);
    if (member != NULL && !is_count(member)) {
        return FAIL(error, STATUS_BAD_INPUT, "'%s' must be a whole number from 0 to %d", key,
                    INT32_MAX);
    }
    *value = member != NULL ? (size_t)json_number(member) : *value;
    return STATUS_OK;
}

enum status query_number(json_object *query, const char *key, double *value, struct error *error)
{
    json_object *member = json_get(query, key);
    if (member != NULL && !isfinite(json_number(member))) {
        return FAIL(error, STATUS_BAD_INPUT, "'%s' must be a number", key);
    }
    *value = member != NULL ? json_number(member) : *value;
    return STATUS_OK;
}

enum status query_require_defaults(json_object *query, const struct query_default *members,
                                   size_t count, struct error *error)
{
    for (size_t index = 0; index < count; index++) {
        json_object *value = json_get(query, members[index].key);
        const char *harmless = members[index].harmless;
        double number = NAN;
        if (value != NULL && !string_equal(json_to_line(value), harmless) &&
            !(number_parse(harmless, &number) && number == json_number(value))) {
            return FAIL(error, STATUS_BAD_INPUT, "'%s' is not implemented; it may only be %s",
                        members[index].key, harmless);
        }
    }
    return STATUS_OK;
}

/* Clients often send these, with the value that does nothing. */
static enum status refuse_unimplemented(json_object *query, struct error *error)
{
    static const struct query_default settings[] = {
        {"presence_penalty", "0"},
        {"frequency_penalty", "0"},
        {"repetition_penalty", "1"},
        {"min_p", "0"},
        {"best_of", "1"},
        {"logit_bias", "{}"},
        {"suffix", "\"\""},
        {"cache_salt", "\"\""},
        {"echo", "false"},
        {"use_beam_search", "false"},
        {"include_stop_str_in_output", "false"},
        {"continue_final_message", "false"},
        {"add_generation_prompt", "true"},
        {"skip_special_tokens", "true"},
        {"response_format", "{\"type\":\"text\"}"},
    };
    static const struct query_default free_choice = {"tool_choice", "\"auto\""};
    bool has_no_choice = json_length(json_get(query, "tools")) == 0 &&
                         string_equal(json_get_string(query, "tool_choice"), "none");
    TRY(query_require_defaults(query, settings, COUNT_OF(settings), error));
    return has_no_choice ? STATUS_OK : query_require_defaults(query, &free_choice, 1, error);
}

static enum status add_stop_string(json_object *value, struct strings *stops, struct error *error)
{
    const char *string = json_object_get_string(value);
    size_t size = (size_t)json_object_get_string_len(value);
    if (size == 0 || size > LONGEST_STOP_STRING || strlen(string) != size ||
        unicode_valid_size(string, size) != size || stops->count == MOST_STOP_STRINGS) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "'stop' must be a string of 1 to %d bytes, or a list of at most %d of them",
                    LONGEST_STOP_STRING, MOST_STOP_STRINGS);
    }
    strings_add(stops, string);
    return STATUS_OK;
}

static enum status read_stop_strings(json_object *query, struct query_sampling *read,
                                     struct error *error)
{
    json_object *stop = json_get(query, "stop");
    if (stop == NULL) {
        return STATUS_OK;
    }
    read->sampling.stop_strings = &read->stop_strings;
    if (!json_object_is_type(stop, json_type_array)) {
        return add_stop_string(stop, &read->stop_strings, error);
    }
    for (size_t index = 0; index < json_length(stop); index++) {
        TRY(add_stop_string(json_at(stop, index), &read->stop_strings, error));
    }
    return STATUS_OK;
}

static bool read_ids(json_object *list, int32_t *ids)
{
    for (size_t index = 0; index < json_length(list); index++) {
        if (!is_count(json_at(list, index))) {
            return false;
        }
        ids[index] = (int32_t)json_number(json_at(list, index));
    }
    return json_object_is_type(list, json_type_array);
}

static enum status read_stop_ids(json_object *query, struct query_sampling *read,
                                 struct error *error)
{
    struct sampling *sampling = &read->sampling;
    json_object *more = json_get(query, "stop_token_ids");
    bool ignores_eos = false;
    TRY(query_flag(query, "ignore_eos", &ignores_eos, error));
    size_t count = ignores_eos ? 0 : sampling->stop_id_count;
    for (size_t index = 0; index < count; index++) {
        read->stop_ids[index] = sampling->stop_ids[index];
    }
    if (more != NULL && (count + json_length(more) > ENGINE_MOST_STOP_IDS ||
                         !read_ids(more, read->stop_ids + count))) {
        return FAIL(error, STATUS_BAD_INPUT, "'stop_token_ids' must be a list of at most %zu ids",
                    ENGINE_MOST_STOP_IDS - count);
    }
    sampling->stop_ids = read->stop_ids;
    sampling->stop_id_count = count + json_length(more);
    return STATUS_OK;
}

static enum status read_seed(json_object *query, uint64_t *seed, struct error *error)
{
    json_object *member = json_get(query, "seed");
    if (member == NULL) {
        return STATUS_OK;
    }
    if (!json_object_is_type(member, json_type_int)) {
        return FAIL(error, STATUS_BAD_INPUT, "'seed' must be a whole number");
    }
    *seed = json_number(member) < 0 ? (uint64_t)json_object_get_int64(member)
                                    : json_object_get_uint64(member);
    return STATUS_OK;
}

enum status query_read_sampling(json_object *query, const struct sampling *defaults,
                                struct query_sampling *read, struct error *error)
{
    struct sampling *sampling = &read->sampling;
    *read = (struct query_sampling){.sampling = *defaults};
    TRY(refuse_unimplemented(query, error));
    TRY(query_number(query, "temperature", &sampling->temperature, error));
    TRY(query_number(query, "top_p", &sampling->top_p, error));
    if (json_get_number(query, "top_k") == -1) { /* vLLM's older way to say no limit */
        sampling->top_k = 0;
    } else {
        TRY(query_count(query, "top_k", &sampling->top_k, error));
    }
    TRY(query_count(query, "max_tokens", &sampling->most_new_tokens, error));
    TRY(query_count(query, "max_completion_tokens", &sampling->most_new_tokens, error));
    TRY(query_count(query, "min_tokens", &sampling->least_new_tokens, error));
    TRY(read_seed(query, &sampling->seed, error));
    TRY(read_stop_strings(query, read, error));
    return read_stop_ids(query, read, error);
}

void query_sampling_destroy(struct query_sampling *read)
{
    strings_destroy(&read->stop_strings);
}

static enum status require_tokenizer(const struct chat_encoder *encoder, struct error *error)
{
    return encoder != NULL ? STATUS_OK
                           : FAIL(error, STATUS_BAD_INPUT,
                                  "this model has no tokenizer: give the prompt as a list of token "
                                  "ids, or start with --tokenizer");
}

static enum status encode(const struct chat_encoder *encoder, const char *text, size_t size,
                          enum tokenizer_framing framing, struct prompt *prompt,
                          struct error *error)
{
    struct tokens tokens = {0};
    enum status status =
        tokenizer_encode(chat_encoder_tokenizer(encoder), text, size, framing, &tokens, error);
    *prompt = (struct prompt){tokens.ids, tokens.count};
    tokens.ids = NULL;
    tokens_destroy(&tokens);
    return status;
}

enum status query_read_prompt(json_object *value, const struct chat_encoder *encoder,
                              struct prompt *prompt, struct error *error)
{
    if (json_object_is_type(value, json_type_string)) {
        TRY(require_tokenizer(encoder, error));
        return encode(encoder, json_object_get_string(value),
                      (size_t)json_object_get_string_len(value), TOKENIZER_WITH_BOS, prompt, error);
    }
    prompt->length = json_length(value);
    prompt->ids = memory_allocate(prompt->length, sizeof *prompt->ids);
    return read_ids(value, prompt->ids)
               ? STATUS_OK
               : FAIL(error, STATUS_BAD_INPUT, "'prompt' must be a string or a list of token ids");
}

/* OpenAI's newer name for a system message. Most templates, such as Qwen3's, do not know it. */
static void rename_developer(const struct chat_encoder *encoder, json_object *messages)
{
    const char *source = chat_encoder_template_source(encoder);
    if (source != NULL && strstr(source, "developer") != NULL) {
        return;
    }
    for (size_t index = 0; index < json_length(messages); index++) {
        if (string_equal(json_get_string(json_at(messages, index), "role"), "developer")) {
            json_set_string(json_at(messages, index), "role", "system");
        }
    }
}

/* The API carries a call's arguments as a string of JSON, and templates expect the object. Returns
 * whether there were any. */
static bool unpack_arguments(json_object *messages)
{
    bool has_any = false;
    for (size_t index = 0; index < json_length(messages); index++) {
        json_object *calls = json_get(json_at(messages, index), "tool_calls");
        for (size_t position = 0; position < json_length(calls); position++) {
            json_object *function = json_get(json_at(calls, position), "function");
            const char *packed = json_get_string(function, "arguments");
            json_object *arguments = NULL;
            struct error ignored;
            if (packed != NULL && json_parse("them", packed, &arguments, &ignored) == STATUS_OK) {
                json_set(function, "arguments", arguments);
                has_any = true;
            }
        }
    }
    return has_any;
}

/* A few templates, such as DeepSeek's, join the arguments to other text, and so need the string. */
static enum status render(const struct chat_encoder *encoder, const struct chat *chat,
                          struct text *text, struct error *error)
{
    struct chat unpacked = *chat;
    unpacked.messages = NULL;
    json_object_deep_copy(chat->messages, &unpacked.messages, NULL);
    bool is_rendered = unpack_arguments(unpacked.messages) &&
                       chat_render_prompt(encoder, &unpacked, text, error) == STATUS_OK;
    json_object_put(unpacked.messages);
    if (is_rendered) {
        return STATUS_OK;
    }
    text_destroy(text);
    return chat_render_prompt(encoder, chat, text, error);
}

enum status query_read_chat(json_object *query, const struct chat_encoder *encoder,
                            struct prompt *prompt, struct error *error)
{
    struct chat chat = {
        .messages = json_get(query, "messages"),
        .tools = json_get(query, "tools"),
        .variables = json_get(query, "chat_template_kwargs"),
    };
    if (json_length(chat.messages) == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "'messages' must be a list of at least one message");
    }
    if (chat.tools != NULL && !json_object_is_type(chat.tools, json_type_array)) {
        return FAIL(error, STATUS_BAD_INPUT, "'tools' must be a list");
    }
    if (chat.variables != NULL && !json_object_is_type(chat.variables, json_type_object)) {
        return FAIL(error, STATUS_BAD_INPUT, "'chat_template_kwargs' must be an object");
    }
    TRY(require_tokenizer(encoder, error));
    rename_developer(encoder, chat.messages);
    struct text text = {0};
    enum status status = render(encoder, &chat, &text, error);
    if (status == STATUS_OK) {
        status = encode(encoder, text_string(&text), text.length, TOKENIZER_BARE, prompt, error);
    }
    text_destroy(&text);
    return status;
}

const char *query_finish_reason(enum engine_ending ending)
{
    static const char *const reasons[] = {
        [ENGINE_GOES_ON] = NULL, [ENGINE_STOPPED] = "stop", [ENGINE_OUT_OF_LENGTH] = "length"};
    return reasons[ending];
}
