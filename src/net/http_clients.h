/* The connections of an HTTP server, and the limits on them that evhttp lacks: how many there are,
 * what their unfinished requests hold together, and how long one request may take to arrive. A
 * client that passes a limit is told so with 503, 413 or 408, and its connection is closed. */
#pragma once

#include "net/http_server.h"

struct bufferevent;
struct event_base;
struct evhttp_request;
struct http_caller;
struct http_clients;

/* `settings` must outlive them. */
struct http_clients *http_clients_create(const struct http_server_settings *settings);

/* After evhttp_free. NULL is fine. */
void http_clients_destroy(struct http_clients *clients);

/* For evhttp_set_bevcb, with the clients as its context. */
struct bufferevent *http_clients_accept(struct event_base *base, void *context);

/* A request has arrived whole. Its caller watches the connection until it calls the next. */
struct http_caller *http_clients_take(struct http_clients *clients, struct evhttp_request *request);
void http_caller_give_back(struct http_caller *client, bool is_closed);
