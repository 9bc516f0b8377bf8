#include "serve/api/server.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/progress.h"
#include "device/random.h"
#include "net/http.h"
#include "serve/api/call.h"
#include "serve/api/metrics.h"
#include "serve/api/reply.h"

#define KEY_SCHEME "Bearer "
#define MODEL_PATH "/v1/models/"

/* Once it runs, all but the dispatcher belongs to the answering thread. */
struct server {
    struct server_settings settings;
    struct http_server *http;
    struct served_model model;
    struct dispatcher *dispatcher;
    struct server_metrics metrics;
    int64_t started;
    uint64_t entropy;
    uint64_t call_count;
    size_t open_count; /* of sequences that the dispatcher has */
    size_t cut_count;
};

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
        reply_with_error(exchange, HTTP_NOT_FOUND, error.message);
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
        reply_with_error(exchange, code, error.message);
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

static void handle(struct http_exchange *exchange, void *context)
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

static void take(struct server *server, const struct news *news)
{
    struct choice *choice = news->output.owner;
    struct call *call = choice->call;
    if (news->is_dropped) {
        server->metrics.dropped_count++;
    } else {
        server_metrics_note(&server->metrics, &news->output, call->arrived_s, &choice->latest_s);
    }
    if (call->exchange != NULL && news->is_dropped) {
        reply_fail(call, dispatcher_failure(server->dispatcher));
    } else if (call->exchange != NULL) {
        reply_add_token(choice, &news->output);
    }
    if (!news->is_dropped && news->output.ending == ENGINE_GOES_ON) {
        return;
    }
    server->open_count--;
    if (--call->open_count == 0) {
        if (call->exchange != NULL) {
            reply_finish(call);
        }
        call_destroy(call);
    }
}

static void take_news(void *context)
{
    struct server *server = context;
    struct news *next = NULL;
    for (struct news *news = dispatcher_collect(server->dispatcher); news != NULL; news = next) {
        next = news->next;
        take(server, news);
        free(news);
    }
    if (dispatcher_failure(server->dispatcher) != NULL) {
        http_server_drain(server->http);
    }
}

static void announce_drain(size_t open_count, void *context)
{
    (void)context;
    struct progress progress = progress_start();
    if (open_count > 0) {
        progress_say(&progress, "stopping after %zu open requests; a second signal cuts them off",
                     open_count);
    }
}

enum status server_create(const struct server_settings *settings, struct server **created,
                          struct error *error)
{
    struct server *server = memory_allocate(1, sizeof *server);
    struct http_server_settings http = {
        .host = settings->host,
        .port = settings->port,
        .most_body_bytes = settings->most_body_bytes,
        .drain_s = settings->drain_s,
        .handle = handle,
        .on_drain = announce_drain,
        .context = server,
    };
    *created = server;
    server->settings = *settings;
    server->started = time(NULL);
    if (getentropy(&server->entropy, sizeof server->entropy) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot get random bytes");
    }
    return http_server_create(&http, &server->http, error);
}

void server_destroy(struct server *server)
{
    if (server != NULL) {
        http_server_destroy(server->http);
        dispatcher_destroy(server->dispatcher);
        free(server);
    }
}

static void announce(const struct server *server)
{
    const struct engine_settings *limits = &server->model.limits;
    struct progress progress = progress_start();
    progress_say(&progress, "%zu blocks of %zu tokens; %zu sequences at once, of up to %zu tokens",
                 limits->block_count, limits->block_size, limits->most_sequences,
                 limits->most_length);
    if (server->settings.api_key == NULL && !http_server_is_on_loopback(server->http)) {
        progress_say(&progress, "warning: other machines can reach this, and it has no --api-key");
    }
    progress_say(&progress, "serving %s at %s", server->model.name, http_server_url(server->http));
}

static void *answer_until_drained(void *context)
{
    struct server *server = context;
    announce(server);
    server->cut_count = http_server_run(server->http);
    dispatcher_stop(server->dispatcher);
    return NULL;
}

enum status server_run(struct server *server, const struct served_model *model, struct error *error)
{
    server->model = *model;
    TRY(dispatcher_create(model->engine, &server->dispatcher, error));
    http_server_watch(server->http, dispatcher_descriptor(server->dispatcher), take_news);
    http_server_heed_signals(server->http);
    pthread_t thread;
    errno = pthread_create(&thread, NULL, answer_until_drained, server);
    if (errno != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot start a thread");
    }
    enum status status = dispatcher_run(server->dispatcher, error);
    pthread_join(thread, NULL);
    take_news(server);
    if (status == STATUS_OK && server->cut_count > 0) {
        return FAIL(error, STATUS_SYSTEM, "stopped before the end of %zu replies",
                    server->cut_count);
    }
    return status;
}
