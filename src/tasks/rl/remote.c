/* Each connection has a thread, which plays one episode after another. */
#include "tasks/rl/remote.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/secrets.h"
#include "net/http.h"
#include "train/stop.h"

#define LARGEST_ANSWER_BYTES (16 * MIB)
#define POLL_S 0.05

enum {
    MOST_TRIES = 4,
    LONGEST_QUOTE = 300,
};

struct shared {
    const struct remote *remote;
    struct episode *episodes;
    size_t count;
    atomic_size_t next;
    size_t over_count;
    _Atomic enum status status; /* of the first failure, which fills `error` */
    struct error *error;
};

enum status remote_check_url(const char *url, struct error *error)
{
    if (!string_starts_with(url, "http://") && !string_starts_with(url, "https://")) {
        return FAIL(error, STATUS_BAD_INPUT, "--url must start with http:// or https://");
    }
    if (strpbrk(url, "@?") != NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--url takes no user, password or query; put a key in OPENAI_API_KEY");
    }
    return STATUS_OK;
}

static struct path address_of(const struct remote *remote, const char *route)
{
    size_t length = strlen(remote->url);
    while (length > 0 && remote->url[length - 1] == '/') {
        length--;
    }
    struct path base = path_format("%.*s", (int)length, remote->url);
    return path_format("%s%s/%s", base.text, string_ends_with(base.text, "/v1") ? "" : "/v1",
                       route);
}

static enum status collect(void *context, const struct http_response *response, const void *bytes,
                           size_t size, struct error *error)
{
    (void)response;
    struct text *answer = context;
    if (answer->length + size > LARGEST_ANSWER_BYTES) {
        return FAIL(error, STATUS_BAD_INPUT, "its answer is longer than 16 MiB");
    }
    text_append_bytes(answer, bytes, size);
    return STATUS_OK;
}

static enum status refuse(const struct remote *remote, long code, const char *answer,
                          struct error *error)
{
    struct strings secrets = {0};
    strings_add(&secrets, remote->api_key != NULL ? remote->api_key : "");
    char *safe = secrets_hide(&secrets, answer);
    struct text quote = {0};
    text_append_printable(&quote, path_format("%.*s", LONGEST_QUOTE, safe).text);
    free(safe);
    strings_destroy(&secrets);
    error_format(error, "it answers %ld: %s", code,
                 code == HTTP_UNAUTHORIZED ? "set OPENAI_API_KEY to its key" : text_string(&quote));
    text_destroy(&quote);
    return code >= HTTP_FIRST_SERVER_ERROR || code == HTTP_TOO_MANY_REQUESTS ? STATUS_SYSTEM
                                                                             : STATUS_BAD_INPUT;
}

struct answer {
    json_object *body;    /* for the caller to release */
    bool is_too_long;     /* the request was refused for not fitting the model's context */
    bool wants_new_limit; /* or for max_tokens, as OpenAI's reasoning models do */
};

/* Servers share no code for it. These are the words of OpenAI, vLLM, SGLang and llama.cpp. */
static bool says_too_long(long code, const char *answer)
{
    static const char *const signs[] = {"context_length_exceeded", "context length", "context size",
                                        "maximum model length", "maximum allowed length"};
    bool has_sign = false;
    for (size_t index = 0; index < COUNT_OF(signs); index++) {
        has_sign |= strstr(answer, signs[index]) != NULL;
    }
    return code == HTTP_BAD_REQUEST && has_sign;
}

static void pause_after(const struct http_response *response, int tries)
{
    double until_s = clock_now_s() + fmax(http_asked_pause_s(response), 0.25 * tries * tries);
    while (clock_now_s() < until_s && stop_signal() == 0) {
        clock_sleep_s(POLL_S);
    }
}

/* A GET without `body`. */
static enum status ask(const struct remote *remote, struct http_client *client, const char *route,
                       json_object *body, struct answer *answer, struct error *error)
{
    struct path address = address_of(remote, route);
    struct text text = {0};
    struct http_response response = {0};
    struct http_request request = {.url = address.text,
                                   .bearer_token = remote->api_key,
                                   .timeout_s = remote->timeout_s,
                                   .stop_signal = stop_signal,
                                   .json_body = body != NULL ? json_to_line(body) : NULL,
                                   .receives_errors = true,
                                   .receive = collect,
                                   .context = &text};
    enum status status = http_send(client, &request, &response, error);
    for (int tries = 1; tries < MOST_TRIES && response.is_transient; tries++) {
        pause_after(&response, tries);
        text_destroy(&text);
        status = http_send(client, &request, &response, error);
    }
    answer->is_too_long = says_too_long(response.code, text_string(&text));
    answer->wants_new_limit = response.code == HTTP_BAD_REQUEST && !answer->is_too_long &&
                              strstr(text_string(&text), "max_completion_tokens") != NULL;
    if (status == STATUS_OK) {
        status = response.code == HTTP_OK
                     ? json_parse("its answer", text_string(&text), &answer->body, error)
                     : refuse(remote, response.code, text_string(&text), error);
    }
    if (status != STATUS_OK) {
        error_prefix(error, "asking the server for /v1/%s", route);
    }
    http_response_destroy(&response);
    text_destroy(&text);
    return status;
}

enum status remote_find_model(const struct remote *remote, struct text *name, struct error *error)
{
    struct http_client *client = NULL;
    struct answer answer = {0};
    TRY(http_client_create(&client, error));
    enum status status = ask(remote, client, "models", NULL, &answer, error);
    json_object *models = json_get(answer.body, "data");
    const char *id = json_get_string(json_at(models, 0), "id");
    if (status == STATUS_OK && (json_length(models) != 1 || id == NULL)) {
        status = FAIL(error, STATUS_BAD_INPUT, "the server lists %zu models; name one with --model",
                      json_length(models));
    } else if (status == STATUS_OK) {
        text_append_printable(name, id);
    }
    json_object_put(answer.body);
    http_client_destroy(client);
    return status;
}

/* A server with a reasoning parser has taken the tags off, so they are put back. */
static enum status take_reply(struct episode *episode, json_object *choice, struct error *error)
{
    json_object *message = json_get(choice, "message");
    if (message == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "the server's answer has no choices[0].message");
    }
    const char *reason = json_get_string(choice, "finish_reason");
    if (string_equal(reason, "abort") || string_equal(reason, "error")) {
        return FAIL(error, STATUS_SYSTEM, "the server broke a reply off, with the finish reason %s",
                    reason);
    }
    const char *content = json_get_string(message, "content");
    const char *reasoning = json_get_string(message, "reasoning_content");
    reasoning = reasoning != NULL ? reasoning : json_get_string(message, "reasoning");
    struct text reply = {0};
    if (reasoning != NULL) {
        text_format(&reply, "<think>%s</think>", reasoning);
    }
    text_append(&reply, content != NULL ? content : "");
    episode_reply(episode, &reply);
    text_destroy(&reply);
    episode->cut_count += string_equal(reason, "length");
    return STATUS_OK;
}

/* As with a model here, a reply gets what is left of the context, and a chat that fills it ends. */
static enum status take_turn(const struct remote *remote, struct http_client *client,
                             struct episode *episode, struct error *error)
{
    const struct sampling *sampling = &remote->sampling;
    json_object *body = json_object_new_object();
    struct answer answer = {0};
    json_set_string(body, "model", remote->model);
    json_set(body, "messages", json_object_get(episode->messages));
    json_set_number(body, "temperature", sampling->temperature);
    json_set_number(body, "top_p", sampling->top_p);
    json_set_number(body, "max_tokens", (double)sampling->most_new_tokens);
    json_set(body, "seed", json_object_new_uint64(episode_seed(episode, sampling->seed)));
    enum status status = ask(remote, client, "chat/completions", body, &answer, error);
    if (answer.wants_new_limit) {
        json_object_object_del(body, "max_tokens");
        json_set_number(body, "max_completion_tokens", (double)sampling->most_new_tokens);
        status = ask(remote, client, "chat/completions", body, &answer, error);
    }
    if (answer.is_too_long) {
        json_object_object_del(body, "max_tokens");
        json_object_object_del(body, "max_completion_tokens");
        status = ask(remote, client, "chat/completions", body, &answer, error);
    }
    if (status == STATUS_OK) {
        status = take_reply(episode, json_at(json_get(answer.body, "choices"), 0), error);
    } else if (answer.is_too_long && episode->turn_count > 0) {
        status = STATUS_OK;
    }
    episode->must_end = answer.is_too_long || episode->turn_count >= remote->most_turns;
    json_object_put(answer.body);
    json_object_put(body);
    return status;
}

static enum status advance(struct shared *shared, struct episode *episode, struct error *error)
{
    const struct remote *remote = shared->remote;
    const struct onlooker *onlooker = &remote->onlooker;
    enum status status = STATUS_OK;
#pragma omp critical
    {
        status = remote->environment->advance(remote->environment, &episode, 1, error);
        shared->over_count += episode->is_over;
        if (status == STATUS_OK) {
            status = onlooker->look(onlooker->context, shared->over_count, shared->count, error);
        }
    }
    return status;
}

static enum status play_some(struct shared *shared, struct http_client *client, struct error *error)
{
    for (size_t index = shared->next++; index < shared->count; index = shared->next++) {
        struct episode *episode = &shared->episodes[index];
        TRY(advance(shared, episode, error));
        while (!episode->is_over) {
            if (shared->status != STATUS_OK) {
                return STATUS_OK;
            }
            TRY(take_turn(shared->remote, client, episode, error));
            TRY(advance(shared, episode, error));
        }
    }
    return STATUS_OK;
}

static void play_on(struct shared *shared, struct http_client *client)
{
    struct error own;
    enum status status = play_some(shared, client, &own);
    enum status none = STATUS_OK;
    if (status != STATUS_OK && atomic_compare_exchange_strong(&shared->status, &none, status)) {
        *shared->error = own;
    }
}

enum status remote_play(const struct remote *remote, struct episode *episodes, size_t count,
                        struct error *error)
{
    struct shared shared = {.remote = remote, .episodes = episodes, .count = count, .error = error};
    size_t client_count = count < remote->connection_count ? count : remote->connection_count;
    struct http_client **clients = memory_allocate(client_count, sizeof(struct http_client *));
    for (size_t index = 0; index < client_count && shared.status == STATUS_OK; index++) {
        shared.status = http_client_create(&clients[index], error);
    }
    if (shared.status == STATUS_OK) {
#pragma omp parallel for num_threads(client_count)
        for (size_t index = 0; index < client_count; index++) {
            play_on(&shared, clients[index]);
        }
    }
    for (size_t index = 0; index < client_count; index++) {
        http_client_destroy(clients[index]);
    }
    free(clients);
    return shared.status;
}
