#include "serve/api/endpoints.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/memory.h"
#include "device/random.h"
#include "net/http.h"
#include "serve/api/call.h"
#include "serve/api/reply.h"

#define KEY_SCHEME "Bearer "
#define MODEL_PATH "/v1/models/"
#define NO_SUCH_MODEL "model_not_found"

static void answer_health(struct server *server, struct http_exchange *exchange)
{
    (void)server;
    http_exchange_reply(exchange, HTTP_OK, "text/plain", "");
}

static void answer_metrics(struct server *server, struct http_exchange *exchange)
{
    struct engine_counts counts = dispatcher_counts(server->dispatcher);
    struct text page = {0};
    server_metrics_write(&server->metrics, &counts, &server->model.limits, &page);
    http_exchange_reply(exchange, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                        text_string(&page));
    text_destroy(&page);
}

static json_object *describe_model(const struct server *server)
{
    json_object *model = json_object_new_object();
    json_set_string(model, "id", server->model.name);
    json_set_string(model, "object", "model");
    json_set(model, "created", json_object_new_int64(server->started));
    json_set_string(model, "owned_by", "assay");
    json_set_number(model, "max_model_len", (double)engine_most_length(server->model.engine));
    json_set_number(model, "vocab_size", (double)server->model.vocabulary_size);
    return model;
}

static void answer_models(struct server *server, struct http_exchange *exchange)
{
    json_object *list = json_object_new_object();
    json_set_string(list, "object", "list");
    json_object_array_add(json_add_array(list, "data"), describe_model(server));
    reply_with_json(exchange, HTTP_OK, list);
}

static enum status check_name(const struct server *server, const char *name, struct error *error)
{
    return name == NULL || string_equal(name, server->model.name)
               ? STATUS_OK
               : FAIL(error, STATUS_BAD_INPUT, "there is no model '%.200s' here; ask for '%s'",
                      name, server->model.name);
}

static void answer_model(struct server *server, struct http_exchange *exchange)
{
    struct error error;
    if (check_name(server, http_exchange_path(exchange) + strlen(MODEL_PATH), &error) ==
        STATUS_OK) {
        reply_with_json(exchange, HTTP_OK, describe_model(server));
    } else {
        reply_with_named_error(exchange, HTTP_NOT_FOUND, NO_SUCH_MODEL, error.message);
    }
}

static void answer_reset(struct server *server, struct http_exchange *exchange)
{
    if (server->open_count > 0) {
        reply_with_error(exchange, HTTP_CONFLICT, "requests are open; wait until they have ended");
        return;
    }
    dispatcher_forget(server->dispatcher);
    http_exchange_reply(exchange, HTTP_OK, "application/json", "{\"success\":true}");
}

static void on_leaving(void *context)
{
    struct call *call = context;
    call->exchange = NULL;
    for (size_t index = 0; index < call->choice_count; index++) {
        dispatcher_abandon(call->dispatcher, &call->choices[index].job);
    }
}

static void submit(struct server *server, struct call *call, struct http_exchange *exchange)
{
    call->exchange = exchange;
    call->dispatcher = server->dispatcher;
    call->open_count = call->choice_count;
    server->open_count += call->choice_count;
    http_exchange_on_leaving(exchange, on_leaving, call);
    if (call->is_streamed) {
        http_exchange_begin_events(exchange);
    }
    for (size_t index = 0; index < call->choice_count; index++) {
        dispatcher_submit(server->dispatcher, &call->choices[index].job);
    }
}

/* HTTP_OK, or the code to refuse it with. */
static int admit(struct server *server, struct call *call, json_object *body, struct error *error)
{
    size_t most_open = server->model.limits.most_sequences + server->settings.most_queued;
    if (check_name(server, json_get_string(body, "model"), error) != STATUS_OK) {
        return HTTP_NOT_FOUND;
    }
    if (call_read(call, body, most_open, error) != STATUS_OK) {
        return HTTP_BAD_REQUEST;
    }
    if (server->open_count + call->choice_count > most_open) {
        server->metrics.rejected_count++;
        error_format(error, "the queue is full; try again later");
        return HTTP_TOO_MANY_REQUESTS;
    }
    return HTTP_OK;
}

/* Clients shorten a chat, or try another model, by these names. */
static void refuse(const struct call *call, struct http_exchange *exchange, int code,
                   const char *message)
{
    if (code == HTTP_NOT_FOUND) {
        reply_with_named_error(exchange, code, NO_SUCH_MODEL, message);
    } else if (call->is_too_long) {
        reply_with_named_error(exchange, code, "context_length_exceeded", message);
    } else {
        reply_with_error(exchange, code, message);
    }
}

static void answer_call(struct server *server, struct http_exchange *exchange, bool is_chat)
{
    struct call *call = memory_allocate(1, sizeof *call);
    *call = (struct call){
        .model = &server->model,
        .is_chat = is_chat,
        .number = random_word(server->entropy, server->call_count++),
        .created = time(NULL),
        .arrived_s = clock_now_s(),
    };
    struct error error;
    json_object *body = NULL;
    int code = HTTP_BAD_REQUEST;
    if (json_parse("the body", http_exchange_body(exchange), &body, &error) == STATUS_OK) {
        code = admit(server, call, body, &error);
    }
    json_object_put(body);
    if (code == HTTP_OK) {
        submit(server, call, exchange);
    } else {
        refuse(call, exchange, code, error.message);
        call_destroy(call);
    }
}

static void answer_completion(struct server *server, struct http_exchange *exchange)
{
    answer_call(server, exchange, false);
}

static void answer_chat(struct server *server, struct http_exchange *exchange)
{
    answer_call(server, exchange, true);
}

static const struct endpoint {
    const char *method;
    const char *path; /* one that ends in a slash stands for all below it */
    bool needs_key;
    void (*answer)(struct server *server, struct http_exchange *exchange);
} endpoints[] = {
    {"POST", "/v1/completions", true, answer_completion},
    {"POST", "/v1/chat/completions", true, answer_chat},
    {"GET", "/v1/models", true, answer_models},
    {"POST", "/reset_prefix_cache", true, answer_reset},
    {"GET", MODEL_PATH, true, answer_model},
    {"GET", "/health", false, answer_health},
    {"GET", "/metrics", false, answer_metrics},
};

static const struct endpoint *find_endpoint(const char *path)
{
    for (size_t index = 0; index < COUNT_OF(endpoints); index++) {
        const char *own = endpoints[index].path;
        if (string_ends_with(own, "/") ? string_starts_with(path, own) : string_equal(path, own)) {
            return &endpoints[index];
        }
    }
    return NULL;
}

/* Digests are compared, so that the time it takes says nothing of the key. */
static bool has_key(const struct server *server, const struct http_exchange *exchange)
{
    const char *key = server->settings.api_key;
    const char *given = http_exchange_header(exchange, "Authorization");
    if (key == NULL || given == NULL || strncasecmp(given, KEY_SCHEME, strlen(KEY_SCHEME)) != 0) {
        return key == NULL;
    }
    given += strlen(KEY_SCHEME);
    return string_equal(digest_bytes(given, strlen(given)).hex, digest_bytes(key, strlen(key)).hex);
}

void endpoints_handle(struct http_exchange *exchange, void *context)
{
    struct server *server = context;
    const struct endpoint *endpoint = find_endpoint(http_exchange_path(exchange));
    if (endpoint == NULL) {
        reply_with_error(exchange, HTTP_NOT_FOUND,
                         "no such path; there are /v1/completions, /v1/chat/completions, "
                         "/v1/models, /reset_prefix_cache, /health and /metrics");
    } else if (!string_equal(endpoint->method, http_exchange_method(exchange))) {
        http_exchange_add_header(exchange, "Allow", endpoint->method);
        reply_with_error(exchange, HTTP_METHOD_NOT_ALLOWED, "this path takes another method");
    } else if (endpoint->needs_key && !has_key(server, exchange)) {
        http_exchange_add_header(exchange, "WWW-Authenticate", "Bearer");
        reply_with_error(exchange, HTTP_UNAUTHORIZED,
                         "send the server's API key, as 'Authorization: " KEY_SCHEME "KEY'");
    } else if (http_server_is_draining(server->http)) {
        reply_with_error(exchange, HTTP_SERVICE_UNAVAILABLE, "the server is shutting down");
    } else {
        endpoint->answer(server, exchange);
    }
}
