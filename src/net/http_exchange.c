/* evhttp stops reading a connection while its request is with us, so by itself it would learn that
 * a client has left only when a write fails, and never for a reply that is still being made. An
 * exchange therefore watches the socket itself. */
#include "net/http_exchange.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "net/http_clients.h"

struct http_exchange {
    struct evhttp_request *request;
    struct evhttp_connection *connection;
    struct http_caller *client;
    char *path;
    struct event *watch; /* NULL, like `left`, unless the reply is awaited */
    void (*left)(void *context);
    void *context;
    void (*ended)(struct http_server *server);
    struct http_server *server;
};

static void stop_watching(struct http_exchange *exchange)
{
    if (exchange->watch != NULL) {
        event_free(exchange->watch);
    }
    exchange->watch = NULL;
    exchange->left = NULL;
}

static void end(struct http_exchange *exchange, bool is_closed)
{
    http_caller_give_back(exchange->client, is_closed);
    exchange->ended(exchange->server);
    free(exchange->path);
    free(exchange);
}

static void on_sent(struct evhttp_request *request, void *context)
{
    (void)request;
    end(context, false);
}

static void on_closed(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct http_exchange *exchange = context;
    if (exchange->left != NULL) {
        exchange->left(exchange->context);
    }
    stop_watching(exchange);
    /* After a failed write evhttp detaches an unfinished request, and leaves it to us. */
    if (evhttp_request_get_connection(exchange->request) == NULL) {
        evhttp_request_free(exchange->request);
    }
    end(exchange, true);
}

struct http_exchange *http_exchange_create(struct evhttp_request *request,
                                           struct http_caller *client,
                                           void (*ended)(struct http_server *server),
                                           struct http_server *server)
{
    struct http_exchange *exchange = memory_allocate(1, sizeof *exchange);
    *exchange = (struct http_exchange){request, evhttp_request_get_connection(request), client,
                                       .ended = ended, .server = server};
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    exchange->path = path != NULL ? evhttp_uridecode(path, false, NULL) : NULL;
    evhttp_connection_set_closecb(exchange->connection, on_closed, exchange);
    evhttp_request_set_on_complete_cb(request, on_sent, exchange);
    return exchange;
}

const char *http_exchange_method(const struct http_exchange *exchange)
{
    return evhttp_request_get_command(exchange->request) == EVHTTP_REQ_POST ? "POST" : "GET";
}

const char *http_exchange_path(const struct http_exchange *exchange)
{
    return exchange->path != NULL ? exchange->path : "";
}

const char *http_exchange_header(const struct http_exchange *exchange, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(exchange->request), name);
}

const char *http_exchange_body(struct http_exchange *exchange)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(exchange->request);
    evbuffer_add(body, "", 1);
    return (const char *)evbuffer_pullup(body, -1);
}

/* Bytes that wait are the client's next request: it is still there, and the watch is over. */
static void on_readable(evutil_socket_t socket, short events, void *context)
{
    (void)events;
    struct http_exchange *exchange = context;
    char byte = 0;
    ssize_t size = recv(socket, &byte, 1, MSG_PEEK);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
        event_add(exchange->watch, NULL);
    } else if (size <= 0) {
        evhttp_connection_free(exchange->connection);
    }
}

void http_exchange_on_leaving(struct http_exchange *exchange, void (*left)(void *context),
                              void *context)
{
    struct bufferevent *channel = evhttp_connection_get_bufferevent(exchange->connection);
    exchange->left = left;
    exchange->context = context;
    exchange->watch = event_new(bufferevent_get_base(channel), bufferevent_getfd(channel), EV_READ,
                                on_readable, exchange);
    event_add(exchange->watch, NULL);
}

void http_exchange_add_header(struct http_exchange *exchange, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(exchange->request), name, value);
}

void http_exchange_reply(struct http_exchange *exchange, int code, const char *content_type,
                         const char *body)
{
    stop_watching(exchange);
    http_exchange_add_header(exchange, "Content-Type", content_type);
    if (evhttp_request_get_command(exchange->request) != EVHTTP_REQ_HEAD) {
        evbuffer_add(evhttp_request_get_output_buffer(exchange->request), body, strlen(body));
    }
    evhttp_send_reply(exchange->request, code, NULL, NULL);
}

void http_exchange_begin_events(struct http_exchange *exchange)
{
    http_exchange_add_header(exchange, "Content-Type", "text/event-stream");
    http_exchange_add_header(exchange, "Cache-Control", "no-cache");
    evhttp_send_reply_start(exchange->request, HTTP_OK, NULL);
}

void http_exchange_send_event(struct http_exchange *exchange, const char *data)
{
    struct evbuffer *event = evhttp_request_get_output_buffer(exchange->request);
    evbuffer_add_printf(event, "data: %s\n\n", data);
    evhttp_send_reply_chunk(exchange->request, event);
}

void http_exchange_end_events(struct http_exchange *exchange)
{
    stop_watching(exchange);
    evhttp_send_reply_end(exchange->request);
}
