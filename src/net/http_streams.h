/* Thousands of HTTP/1.1 requests at once, on the caller's thread, whose answers come in pieces.
 *
 * Each has a connection to itself, and a later request reuses it. Proxies and certificates are as
 * in net/http.h. Nothing happens between calls, so the caller should spend its time in
 * http_streams_wait. */
#pragma once

#include "base/text.h"

struct http_stream_request {
    const char *url;
    const struct text *json_body; /* makes the request a POST; NULL, or it lasts until the end */
    double timeout_s;             /* for all of it */

    /* Gets the body of any answer. False ends the request. */
    bool (*receive)(void *context, long code, const char *bytes, size_t size);

    /* Called once. `code` is 0 if no answer began, and `failure` NULL if one came whole. Neither
     * function may start a request. */
    void (*end)(void *context, long code, const char *failure);
    void *context;
};

struct http_streams;

/* `bearer_token` may be NULL. Destroy them even if this fails. */
enum status http_streams_create(const char *bearer_token, struct http_streams **created,
                                struct error *error);

/* Ends the open requests as failures. NULL is fine. */
void http_streams_destroy(struct http_streams *streams);

/* Sends as much as can be sent at once. Any request may end before this returns. */
void http_streams_start(struct http_streams *streams, const struct http_stream_request *request);

/* Serves the connections. It returns when clock_now_s reaches `until_s`, however many of them still
 * have something to read; as soon as a request has ended; and sometimes sooner. */
void http_streams_wait(struct http_streams *streams, double until_s);
