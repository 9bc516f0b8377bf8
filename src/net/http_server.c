#include "net/http_server.h"

#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "net/descriptors.h"
#include "net/http_clients.h"
#include "net/http_exchange.h"
#include "net/timeval.h"

enum {
    BACKLOG = 4096, /* evhttp's own is 128, which a burst of clients overruns */
    MOST_HEADER_BYTES = 64 * 1024,
    MOST_OWN_EVENTS = 4,
};

struct http_server {
    struct http_server_settings settings;
    struct event_base *base;
    struct evhttp *http;
    struct http_clients *clients;
    struct evhttp_bound_socket *socket; /* NULL once it drains */
    struct event *events[MOST_OWN_EVENTS];
    size_t event_count;
    void (*notice)(void *context);
    size_t open_count;
    char *url;
    bool is_on_loopback;
};

static void on_exchange_ended(struct http_server *server)
{
    if (--server->open_count == 0 && http_server_is_draining(server)) {
        event_base_loopbreak(server->base);
    }
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct http_server *server = context;
    struct http_caller *client = http_clients_take(server->clients, request);
    struct http_exchange *exchange =
        http_exchange_create(request, client, on_exchange_ended, server);
    server->open_count++;
    if (http_server_is_draining(server)) {
        http_exchange_add_header(exchange, "Connection", "close");
    }
    server->settings.handle(exchange, server->settings.context);
}

static void add_event(struct http_server *server, int descriptor, short kinds,
                      event_callback_fn callback, const struct timeval *period)
{
    struct event *event =
        event_new(server->base, descriptor, (short)(kinds | EV_PERSIST), callback, server);
    server->events[server->event_count++] = event;
    event_add(event, period);
}

/* With no descriptor left, accepting fails for as long as it is tried. So it rests until the next
 * tick, and the clients wait in the backlog. */
static void on_accept_failure(struct evconnlistener *listener, void *context)
{
    (void)context;
    evconnlistener_disable(listener);
}

static void on_tick(evutil_socket_t descriptor, short kinds, void *context)
{
    (void)descriptor;
    (void)kinds;
    const struct http_server *server = context;
    if (server->socket != NULL) {
        evconnlistener_enable(evhttp_bound_socket_get_listener(server->socket));
    }
}

static enum status describe_address(struct http_server *server, int descriptor, struct error *error)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    if (getsockname(descriptor, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot tell which address was bound");
    }
    server->url = string_format(address.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s",
                                host, port);
    server->is_on_loopback = string_starts_with(host, "127.") || string_equal(host, "::1");
    return STATUS_OK;
}

static enum status listen_on(struct http_server *server, const struct addrinfo *address,
                             struct error *error)
{
    struct evconnlistener *listener = evconnlistener_new_bind(
        server->base, NULL, NULL, LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
        BACKLOG, address->ai_addr, (int)address->ai_addrlen);
    if (listener == NULL) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot listen on port %d of %s",
                          server->settings.port, server->settings.host);
    }
    server->socket = evhttp_bind_listener(server->http, listener);
    evconnlistener_set_error_cb(listener, on_accept_failure);
    add_event(server, -1, 0, on_tick, &(struct timeval){.tv_sec = 1});

    /* Connections inherit it. Otherwise a token waits for the last one's acknowledgement. */
    int descriptor = evconnlistener_get_fd(listener);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return describe_address(server, descriptor, error);
}

enum status http_server_create(const struct http_server_settings *settings,
                               struct http_server **created, struct error *error)
{
    struct http_server *server = memory_allocate(1, sizeof *server);
    *created = server;
    server->settings = *settings;
    server->base = event_base_new();
    server->http = server->base != NULL ? evhttp_new(server->base) : NULL;
    if (server->http == NULL) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot start an event loop");
    }
    descriptors_lift_limit();
    evhttp_set_gencb(server->http, on_request, server);
    server->clients = http_clients_create(&server->settings);
    evhttp_set_bevcb(server->http, http_clients_accept, server->clients);
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(server->http, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(server->http, (ev_ssize_t)settings->most_body_bytes);
    evhttp_set_flags(server->http, EVHTTP_SERVER_LINGERING_CLOSE); /* so that a 413 arrives */
    struct timeval silence = timeval_of(settings->silence_s);
    evhttp_set_timeout_tv(server->http, &silence);

    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses = NULL;
    int outcome =
        getaddrinfo(settings->host, number_show(settings->port).text, &wanted, &addresses);
    if (outcome != 0) {
        return FAIL(error, STATUS_BAD_INPUT, "cannot listen on %s: %s", settings->host,
                    gai_strerror(outcome));
    }
    enum status status = listen_on(server, addresses, error);
    freeaddrinfo(addresses);
    return status;
}

static void close_connections(struct http_server *server)
{
    if (server->http != NULL) {
        evhttp_free(server->http);
    }
    server->http = NULL;
}

void http_server_destroy(struct http_server *server)
{
    if (server == NULL) {
        return;
    }
    close_connections(server);
    http_clients_destroy(server->clients);
    for (size_t index = 0; index < server->event_count; index++) {
        event_free(server->events[index]);
    }
    if (server->base != NULL) {
        event_base_free(server->base);
    }
    free(server->url);
    free(server);
}

const char *http_server_url(const struct http_server *server)
{
    return server->url;
}

bool http_server_is_on_loopback(const struct http_server *server)
{
    return server->is_on_loopback;
}

static void on_readable(evutil_socket_t descriptor, short kinds, void *context)
{
    (void)descriptor;
    (void)kinds;
    const struct http_server *server = context;
    server->notice(server->settings.context);
}

void http_server_watch(struct http_server *server, int descriptor, void (*notice)(void *context))
{
    server->notice = notice;
    add_event(server, descriptor, EV_READ, on_readable, NULL);
}

static void on_signal(evutil_socket_t number, short kinds, void *context)
{
    (void)number;
    (void)kinds;
    struct http_server *server = context;
    if (http_server_is_draining(server)) {
        event_base_loopbreak(server->base);
    }
    http_server_drain(server);
}

void http_server_heed_signals(struct http_server *server)
{
    add_event(server, SIGTERM, EV_SIGNAL, on_signal, NULL);
    add_event(server, SIGINT, EV_SIGNAL, on_signal, NULL);
}

size_t http_server_run(struct http_server *server)
{
    event_base_dispatch(server->base);
    size_t cut_count = server->open_count;
    close_connections(server);
    return cut_count;
}

void http_server_drain(struct http_server *server)
{
    if (http_server_is_draining(server)) {
        return;
    }
    evhttp_del_accept_socket(server->http, server->socket);
    server->socket = NULL;
    server->settings.on_drain(server->open_count, server->settings.context);
    struct timeval wait = timeval_of(server->open_count > 0 ? server->settings.drain_s : 0);
    event_base_loopexit(server->base, &wait);
}

bool http_server_is_draining(const struct http_server *server)
{
    return server->socket == NULL;
}
