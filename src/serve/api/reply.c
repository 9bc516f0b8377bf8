#include "serve/api/reply.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "net/http.h"
#include "serve/api/scores.h"
#include "text/unicode.h"

void reply_with_json(struct http_exchange *exchange, int code, json_object *body)
{
    http_exchange_reply(exchange, code, "application/json", json_to_line(body));
    json_object_put(body);
}

/* Clients with types take only a string or null. */
static const char *name_of_error(int code)
{
    if (code == HTTP_UNAUTHORIZED) {
        return "invalid_api_key";
    }
    return code == HTTP_TOO_MANY_REQUESTS ? "rate_limit_exceeded" : NULL;
}

/* A message that blames one member starts with its name, in quotes. */
static json_object *member_at_fault(const char *message)
{
    const char *end = message[0] == '\'' ? strchr(message + 1, '\'') : NULL;
    return end != NULL ? json_object_new_string_len(message + 1, (int)(end - message - 1)) : NULL;
}

static json_object *error_of(int code, const char *name, const char *message)
{
    json_object *body = json_object_new_object();
    json_object *error = json_add_object(body, "error");
    const char *type =
        code == HTTP_TOO_MANY_REQUESTS ? "rate_limit_error" : "invalid_request_error";
    json_set_string(error, "message", message);
    json_set_string(error, "type", code >= HTTP_FIRST_SERVER_ERROR ? "server_error" : type);
    json_object_object_add(error, "param", member_at_fault(message));
    json_object_object_add(error, "code", json_new_string(name));
    return body;
}

void reply_with_error(struct http_exchange *exchange, int code, const char *message)
{
    reply_with_named_error(exchange, code, name_of_error(code), message);
}

void reply_with_named_error(struct http_exchange *exchange, int code, const char *name,
                            const char *message)
{
    reply_with_json(exchange, code, error_of(code, name, message));
}

static void send_event(const struct call *call, json_object *event)
{
    http_exchange_send_event(call->exchange, json_to_line(event));
    json_object_put(event);
}

/* With no choices yet. */
static json_object *envelope_of(const struct call *call)
{
    const char *chat_kind = call->is_streamed ? "chat.completion.chunk" : "chat.completion";
    char id[32];
    snprintf(id, sizeof id, "%s-%016" PRIx64, call->is_chat ? "chatcmpl" : "cmpl", call->number);
    json_object *envelope = json_object_new_object();
    json_set_string(envelope, "id", id);
    json_set_string(envelope, "object", call->is_chat ? chat_kind : "text_completion");
    json_set(envelope, "created", json_object_new_int64(call->created));
    json_set_string(envelope, "model", call->model->name);
    json_add_array(envelope, "choices");
    return envelope;
}

/* A prompt counts once, however many choices it has. */
static void add_usage(const struct call *call, json_object *envelope)
{
    size_t prompt_tokens = 0;
    size_t cached_tokens = 0;
    for (size_t index = 0; index < call->prompt_count; index++) {
        prompt_tokens += call->prompts[index].length;
        cached_tokens +=
            call->choices[index * call->choice_count / call->prompt_count].cached_count;
    }
    json_object *usage = json_add_object(envelope, "usage");
    json_set_number(usage, "prompt_tokens", (double)prompt_tokens);
    json_set_number(usage, "completion_tokens", (double)call->token_count);
    json_set_number(usage, "total_tokens", (double)(prompt_tokens + call->token_count));
    json_set_number(json_add_object(usage, "prompt_tokens_details"), "cached_tokens",
                    (double)cached_tokens);
}

/* Moves what the choice has not sent into the envelope. */
static void add_choice(struct choice *choice, json_object *envelope)
{
    const struct call *call = choice->call;
    json_object *entry = json_append_object(json_get(envelope, "choices"));
    json_object *text =
        json_object_new_string_len(text_string(&choice->text), (int)choice->text.length);
    json_set(entry, "index", json_object_new_int64(choice - call->choices));
    if (call->is_chat) {
        json_object *message = json_add_object(entry, call->is_streamed ? "delta" : "message");
        json_set_string(message, "role", choice->has_been_sent ? NULL : "assistant");
        json_set(message, "content", text);
    } else {
        json_set(entry, "text", text);
    }
    json_object_object_add(entry, "logprobs", choice->scores);
    json_object_object_add(entry, "finish_reason",
                           json_new_string(query_finish_reason(choice->ending)));
    json_set(entry, "token_ids", choice->token_ids);
    text_remove_start(&choice->text, choice->text.length);
    choice->scores = NULL;
    choice->token_ids = NULL;
    choice->has_been_sent = true;
}

void reply_add_token(struct choice *choice, const struct engine_output *output)
{
    struct call *call = choice->call;
    if (call->has_scores) {
        scores_add(choice, output);
    }
    if (call->has_token_ids) {
        choice->token_ids = choice->token_ids != NULL ? choice->token_ids : json_object_new_array();
        json_object_array_add(choice->token_ids, json_object_new_int(output->token.id));
    }
    text_append_bytes(&choice->text, output->text, output->text_length);
    choice->character_count += unicode_count(output->text, output->text_length);
    choice->cached_count = output->cached_count;
    choice->ending = output->ending;
    call->token_count++;
    if (call->is_streamed) {
        json_object *event = envelope_of(call);
        add_choice(choice, event);
        if (call->always_has_usage) {
            add_usage(call, event);
        } else if (call->ends_with_usage) {
            json_object_object_add(event, "usage", NULL);
        }
        send_event(call, event);
    }
}

/* `last` is the whole reply, or a stream's last event, where it may be NULL. */
static void end_with(struct call *call, int code, json_object *last)
{
    if (call->is_streamed) {
        if (last != NULL) {
            send_event(call, last);
        }
        http_exchange_send_event(call->exchange, "[DONE]");
        http_exchange_end_events(call->exchange);
    } else {
        reply_with_json(call->exchange, code, last);
    }
    call->exchange = NULL;
}

void reply_finish(struct call *call)
{
    json_object *last = NULL;
    if (!call->is_streamed || call->ends_with_usage) {
        last = envelope_of(call);
        add_usage(call, last);
    }
    for (size_t index = 0; !call->is_streamed && index < call->choice_count; index++) {
        add_choice(&call->choices[index], last);
    }
    end_with(call, HTTP_OK, last);
}

void reply_fail(struct call *call, const char *message)
{
    end_with(call, HTTP_FIRST_SERVER_ERROR, error_of(HTTP_FIRST_SERVER_ERROR, NULL, message));
}
