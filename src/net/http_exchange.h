/* Between the server and its exchanges; others include net/http_server.h. */
#pragma once

#include "net/http_server.h"

struct evhttp_request;
struct http_caller;

/* An exchange lasts until its reply is on the wire or its client has gone. Then it gives the
 * client back, calls `ended`, and frees itself. */
struct http_exchange *http_exchange_create(struct evhttp_request *request,
                                           struct http_caller *client,
                                           void (*ended)(struct http_server *server),
                                           struct http_server *server);
