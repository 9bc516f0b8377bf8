#include "net/http.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/number.h"
#include "net/curl_library.h"

#define LONGEST_TIMEOUT_S 86400.0
#define LONGEST_PAUSE_S 600.0

struct http_client {
    struct curl_library curl;
    CURL *handle;
};

/* One request under way. */
struct exchange {
    const struct http_client *client;
    const struct http_request *request;
    struct http_response *response;
    enum status receiver_status;
    struct error *error;
    char curl_message[CURL_ERROR_SIZE];
};

#define SET(client, option, value) (client)->curl.easy_setopt((client)->handle, (option), (value))

enum status http_client_create(struct http_client **client, struct error *error)
{
    struct curl_library curl;
    TRY(curl_library_load(&curl, error));
    CURL *handle = curl.easy_init();
    if (handle == NULL) {
        return FAIL(error, STATUS_SYSTEM, "libcurl cannot start a session");
    }
    *client = memory_allocate(1, sizeof **client);
    **client = (struct http_client){curl, handle};
    return STATUS_OK;
}

void http_client_destroy(struct http_client *client)
{
    if (client != NULL) {
        client->curl.easy_cleanup(client->handle);
        free(client);
    }
}

static size_t take_header(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    struct text line = {0};
    text_append_bytes(&line, bytes, size * count);
    if (string_starts_with(line.data, "HTTP/")) { /* a proxy's answer may have come first */
        strings_destroy(&exchange->response->headers);
    } else {
        strings_add(&exchange->response->headers, string_trim(line.data));
    }
    text_destroy(&line);
    return size * count;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    const struct http_client *client = exchange->client;
    struct http_response *response = exchange->response;
    client->curl.easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &response->code);
    if (response->code == HTTP_OK || response->code == HTTP_PARTIAL_CONTENT ||
        exchange->request->receives_errors) {
        exchange->receiver_status = exchange->request->receive(
            exchange->request->context, response, bytes, size * count, exchange->error);
    }
    return exchange->receiver_status == STATUS_OK ? size * count : 0;
}

static int heed_signal(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive;
    (void)received;
    (void)to_send;
    (void)sent;
    struct exchange *exchange = context;
    if (exchange->request->stop_signal() != 0) {
        exchange->receiver_status = FAIL(exchange->error, STATUS_SYSTEM, "interrupted");
    }
    return exchange->receiver_status != STATUS_OK;
}

static void set_options(struct exchange *exchange)
{
    const struct http_client *client = exchange->client;
    const struct http_request *request = exchange->request;
    long timeout_s = lround(ceil(fmin(request->timeout_s, LONGEST_TIMEOUT_S)));
    SET(client, CURLOPT_URL, request->url);
    SET(client, CURLOPT_NOBODY, (long)(request->receive == NULL));
    if (request->json_body != NULL) {
        SET(client, CURLOPT_POSTFIELDS, request->json_body);
    }
    SET(client, CURLOPT_CONNECTTIMEOUT, timeout_s);
    SET(client, CURLOPT_LOW_SPEED_TIME, timeout_s);
    SET(client, CURLOPT_LOW_SPEED_LIMIT, 1L);
    SET(client, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    SET(client, CURLOPT_ERRORBUFFER, exchange->curl_message);
    SET(client, CURLOPT_HEADERFUNCTION, take_header);
    SET(client, CURLOPT_HEADERDATA, exchange);
    SET(client, CURLOPT_WRITEFUNCTION, take_body);
    SET(client, CURLOPT_WRITEDATA, exchange);
    SET(client, CURLOPT_XFERINFOFUNCTION, heed_signal);
    SET(client, CURLOPT_XFERINFODATA, exchange);
    SET(client, CURLOPT_NOPROGRESS, (long)(request->stop_signal == NULL));
    curl_library_prepare(&client->curl, client->handle);
}

static struct curl_slist *list_headers(const struct http_client *client,
                                       const struct http_request *request)
{
    struct curl_slist *headers =
        curl_library_list_headers(&client->curl, request->bearer_token, request->json_body != NULL);
    if (request->range_start > 0) {
        char *header = string_format("Range: bytes=%" PRIu64 "-", request->range_start);
        headers = client->curl.slist_append(headers, header);
        free(header);
    }
    return headers;
}

static enum status explain_failure(const struct exchange *exchange, CURLcode outcome)
{
    bool is_untrusted =
        outcome == CURLE_PEER_FAILED_VERIFICATION || outcome == CURLE_SSL_CACERT_BADFILE;
    exchange->response->is_transient = !is_untrusted && outcome != CURLE_URL_MALFORMAT;
    return FAIL(exchange->error, STATUS_SYSTEM, "%s%s",
                exchange->curl_message[0] != '\0' ? exchange->curl_message
                                                  : exchange->client->curl.easy_strerror(outcome),
                is_untrusted ? " (REQUESTS_CA_BUNDLE names the certificates to trust)" : "");
}

enum status http_send(struct http_client *client, const struct http_request *request,
                      struct http_response *response, struct error *error)
{
    http_response_destroy(response);
    if (!string_starts_with(request->url, "https://") &&
        !string_starts_with(request->url, "http://")) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the address starts with neither https:// nor http://");
    }
    struct exchange exchange = {client, request, response, STATUS_OK, error, ""};
    struct curl_slist *headers = list_headers(client, request);
    set_options(&exchange);
    SET(client, CURLOPT_HTTPHEADER, headers);
    CURLcode outcome = client->curl.easy_perform(client->handle);

    const char *redirect_url = NULL;
    client->curl.easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &response->code);
    client->curl.easy_getinfo(client->handle, CURLINFO_REDIRECT_URL, &redirect_url);
    response->redirect_url = redirect_url != NULL ? string_copy(redirect_url) : NULL;
    client->curl.easy_reset(client->handle);
    client->curl.slist_free_all(headers);

    TRY(exchange.receiver_status);
    if (outcome != CURLE_OK) {
        return explain_failure(&exchange, outcome);
    }
    response->is_transient = response->code >= HTTP_FIRST_SERVER_ERROR ||
                             response->code == HTTP_TOO_MANY_REQUESTS ||
                             response->code == HTTP_REQUEST_TIMEOUT;
    return STATUS_OK;
}

const char *http_header(const struct http_response *response, const char *name)
{
    size_t length = strlen(name);
    for (size_t index = 0; index < response->headers.count; index++) {
        const char *line = response->headers.items[index];
        if (strncasecmp(line, name, length) == 0 && line[length] == ':') {
            const char *value = line + length + 1;
            return value + strspn(value, " \t");
        }
    }
    return NULL;
}

/* From a header such as `"resolvers";r=0;t=55`. */
static double parameter_of(const char *header, const char *key)
{
    struct strings parts = {0};
    strings_split(&parts, header != NULL ? header : "", ";,");
    double value = NAN;
    for (size_t index = 0; index < parts.count && isnan(value); index++) {
        uint64_t number = 0;
        if (string_starts_with(parts.items[index], key) &&
            number_parse_unsigned(parts.items[index] + strlen(key), &number)) {
            value = (double)number;
        }
    }
    strings_destroy(&parts);
    return value;
}

double http_asked_pause_s(const struct http_response *response)
{
    const char *limit = http_header(response, "RateLimit");
    const char *after = http_header(response, "Retry-After");
    double pause_s = NAN;
    uint64_t after_s = 0;
    if (response->code == HTTP_TOO_MANY_REQUESTS && parameter_of(limit, "r=") == 0) {
        pause_s = parameter_of(limit, "t=") + 1; /* it is rounded down */
    } else if (after != NULL && number_parse_unsigned(after, &after_s)) {
        pause_s = (double)after_s;
    }
    return pause_s > LONGEST_PAUSE_S ? LONGEST_PAUSE_S : pause_s;
}

void http_response_destroy(struct http_response *response)
{
    strings_destroy(&response->headers);
    free(response->redirect_url);
    *response = (struct http_response){0};
}

static size_t origin_length(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end != NULL ? scheme_end + strlen("://") : url;
    return (size_t)(host - url) + strcspn(host, "/?#");
}

bool http_same_origin(const char *left, const char *right)
{
    size_t length = origin_length(left);
    return length == origin_length(right) && strncasecmp(left, right, length) == 0;
}

void http_append_escaped(struct text *url, const char *string, const char *kept)
{
    for (; *string != '\0'; string++) {
        unsigned char byte = (unsigned char)*string;
        bool is_plain = isalnum(byte) || strchr("-._~", byte) != NULL || strchr(kept, byte) != NULL;
        text_format(url, is_plain ? "%c" : "%%%02X", byte);
    }
}
