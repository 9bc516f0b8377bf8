/* An HTTP/1.1 server on one thread, whose replies may come later and in pieces. */
#pragma once

#include <stdint.h>

#include "base/text.h"

struct http_server;
struct http_exchange; /* a request and its reply */

struct http_server_settings {
    const char *host;
    uint16_t port;          /* 0 for any that is free */
    size_t most_body_bytes; /* a longer request gets 413, and never reaches the handler */
    size_t most_connections;
    double silence_s; /* of a client that neither sends its request nor takes its reply */
    double drain_s;

    /* Must reply, or begin a stream, or call http_exchange_on_leaving and do so later. */
    void (*handle)(struct http_exchange *exchange, void *context);
    void (*on_drain)(size_t open_count, void *context); /* as the draining begins */
    void *context;
};

/* Listens at once, and answers once it runs. Destroy it even if this fails. */
enum status http_server_create(const struct http_server_settings *settings,
                               struct http_server **created, struct error *error);

/* NULL is fine. */
void http_server_destroy(struct http_server *server);

/* "http://127.0.0.1:8000", with the port that was bound. */
const char *http_server_url(const struct http_server *server);
bool http_server_is_on_loopback(const struct http_server *server);

/* Calls `notice`, with the settings' context, whenever the descriptor can be read. Only one. */
void http_server_watch(struct http_server *server, int descriptor, void (*notice)(void *context));

/* From here on SIGTERM and SIGINT make it drain, and a second one ends the wait. */
void http_server_heed_signals(struct http_server *server);

/* Returns once it has drained, with the number of exchanges that had to be cut off. */
size_t http_server_run(struct http_server *server);

/* Stops listening, and gives the open exchanges `drain_s` to end. */
void http_server_drain(struct http_server *server);
bool http_server_is_draining(const struct http_server *server);

/* What these four return lasts until the reply is begun. A HEAD shows as a GET, and the path has
 * its escapes decoded. */
const char *http_exchange_method(const struct http_exchange *exchange);
const char *http_exchange_path(const struct http_exchange *exchange);
const char *http_exchange_header(const struct http_exchange *exchange, const char *name);
const char *http_exchange_body(struct http_exchange *exchange);

/* If the client leaves before the reply has ended, this is called, and the exchange is gone. */
void http_exchange_on_leaving(struct http_exchange *exchange, void (*left)(void *context),
                              void *context);

void http_exchange_add_header(struct http_exchange *exchange, const char *name, const char *value);

/* The whole reply. It ends the exchange. */
void http_exchange_reply(struct http_exchange *exchange, int code, const char *content_type,
                         const char *body);

/* Or a stream of server-sent events, each of one line of data. */
void http_exchange_begin_events(struct http_exchange *exchange);
void http_exchange_send_event(struct http_exchange *exchange, const char *data);
void http_exchange_end_events(struct http_exchange *exchange);
