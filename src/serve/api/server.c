#include "serve/api/server.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#include "base/memory.h"
#include "base/progress.h"
#include "serve/api/call.h"
#include "serve/api/endpoints.h"
#include "serve/api/reply.h"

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
        .most_connections = settings->most_connections,
        .silence_s = settings->silence_s,
        .drain_s = settings->drain_s,
        .handle = endpoints_handle,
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
