/* What the server does with a request as it arrives. A call for tokens goes to the dispatcher, and
 * server.c ends it as the news comes in. */
#pragma once

#include "net/http_server.h"
#include "serve/api/metrics.h"
#include "serve/api/server.h"
#include "serve/dispatcher.h"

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

/* An HTTP server's handler, whose context is the server. */
void endpoints_handle(struct http_exchange *exchange, void *context);
