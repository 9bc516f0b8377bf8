/* One HTTP or HTTPS request at a time, over connections that are kept open between them.
 *
 * Redirects are left to the caller, who decides what goes to the next host. Proxies come from
 * https_proxy, http_proxy and no_proxy, and trusted certificates from REQUESTS_CA_BUNDLE,
 * CURL_CA_BUNDLE, SSL_CERT_FILE and SSL_CERT_DIR. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum http_code {
    HTTP_OK = 200,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_REQUEST_TIMEOUT = 408,
    HTTP_CONFLICT = 409,
    HTTP_RANGE_NOT_SATISFIABLE = 416,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_FIRST_SERVER_ERROR = 500,
    HTTP_SERVICE_UNAVAILABLE = 503,
};

/* Start it as `{0}`. */
struct http_response {
    long code;
    struct strings headers; /* "Name: value" */
    char *redirect_url;     /* absolute; NULL unless this is a redirect */
    bool is_transient;      /* the request failed in a way that a second try may cure */
};

struct http_request {
    const char *url;
    const char *bearer_token; /* may be NULL */
    double timeout_s;         /* to connect, and then of silence */
    uint64_t range_start;     /* of a GET; the server may ignore it, and answer 200 */
    const char *json_body;    /* makes the request a POST; may be NULL */
    bool receives_errors;     /* `receive` gets the body of every answer */
    int (*stop_signal)(void); /* ends the request within a second of not being 0; may be NULL */

    /* NULL makes the request a HEAD. It gets the body of an answer of 200 or 206, piece by piece;
     * its failure ends the request. */
    enum status (*receive)(void *context, const struct http_response *response, const void *bytes,
                           size_t size, struct error *error);
    void *context;
};

struct http_client;

enum status http_client_create(struct http_client **client, struct error *error);

/* NULL is allowed. */
void http_client_destroy(struct http_client *client);

/* Replaces the contents of `response`. An answer that comes whole is a success, whatever its code.
 * Errors never quote the URL, which may be signed, or the token. */
enum status http_send(struct http_client *client, const struct http_request *request,
                      struct http_response *response, struct error *error);

/* NULL if absent. Names match in any case. */
const char *http_header(const struct http_response *response, const char *name);
void http_response_destroy(struct http_response *response);

/* How long a server asks to be left alone, in Retry-After or in the RateLimit header that the hub
 * sends in its place; at most ten minutes, and NaN if it does not say. */
double http_asked_pause_s(const struct http_response *response);

/* Whether both URLs have the same scheme, host and port, spelled alike. */
bool http_same_origin(const char *left, const char *right);

/* Appends `string`, percent-encoded but for letters, digits, "-._~" and the characters of `kept`.
 */
void http_append_escaped(struct text *url, const char *string, const char *kept);
