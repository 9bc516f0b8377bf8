#include "net/hub_remote.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/number.h"
#include "net/hub_cache.h"

enum {
    MOST_TRIES = 5,
    MOST_REDIRECTS = 10,
};

#define FIRST_PAUSE_S 0.25

static char *file_url(const struct hub_remote *remote, const char *revision, const char *name)
{
    struct text url = {0};
    text_format(&url, "%s/%s/resolve/", remote->settings->endpoint.text, remote->name);
    http_append_escaped(&url, revision, "");
    text_append(&url, "/");
    http_append_escaped(&url, name, "/");
    return text_release(&url);
}

/* The hub describes a large file in the redirect that leads to it. */
static bool is_last_answer(const struct http_request *request, const struct http_response *response)
{
    return response->redirect_url == NULL ||
           (request->receive == NULL && http_header(response, "X-Linked-Etag") != NULL);
}

static enum status follow_redirects(struct hub_remote *remote, char **url, struct hub_file *file,
                                    struct http_request request, struct error *error)
{
    const struct hub_settings *settings = remote->settings;
    const struct http_response *response = &remote->response;
    for (int redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
        request.url = *url;
        request.bearer_token =
            http_same_origin(*url, settings->endpoint.text) ? settings->token : NULL;
        TRY(http_send(remote->client, &request, &remote->response, error));
        const char *commit = http_header(response, "X-Repo-Commit");
        if (file->commit[0] == '\0' && hub_is_commit(commit)) {
            memcpy(file->commit, commit, sizeof file->commit);
        }
        if (is_last_answer(&request, response)) {
            return STATUS_OK;
        }
        if (string_starts_with(*url, "https://") &&
            !string_starts_with(response->redirect_url, "https://")) {
            return FAIL(error, STATUS_SYSTEM, "it redirects to an address without TLS");
        }
        free(*url);
        *url = string_copy(response->redirect_url);
    }
    return FAIL(error, STATUS_SYSTEM, "it redirects more than %d times", MOST_REDIRECTS);
}

static const char *remedy_for(const struct hub_remote *remote)
{
    const char *cause = http_header(&remote->response, "X-Error-Code");
    const char *words = http_header(&remote->response, "X-Error-Message");
    bool has_token = remote->settings->token != NULL;
    if (string_equal(cause, "RevisionNotFound")) {
        return "the model has no such revision; check what follows the @";
    }
    if (string_equal(words, "Invalid credentials in Authorization header")) {
        return "the token is wrong or has expired, which bars even public models; renew HF_TOKEN "
               "or the token file, or set HF_HUB_DISABLE_IMPLICIT_TOKEN=1";
    }
    if (string_equal(words, "Access to this resource is disabled.")) {
        return "the hub has disabled this model; choose another";
    }
    if (string_equal(cause, "GatedRepo")) {
        return has_token ? "the model is gated; ask for access on its page, as the token's owner"
                         : "the model is gated; ask for access on its page, and set HF_TOKEN";
    }
    if (remote->response.code == HTTP_FORBIDDEN) {
        return "access is denied; check that HF_TOKEN, and any mirror or proxy, allow this model";
    }
    return has_token ? "there is no such model or folder, or the token (HF_TOKEN) cannot read it"
                     : "there is no such model or folder, or it is private and needs HF_TOKEN";
}

static enum status judge_answer(const struct hub_remote *remote, struct error *error)
{
    long code = remote->response.code;
    if (code == HTTP_OK || code == HTTP_PARTIAL_CONTENT || code == HTTP_RANGE_NOT_SATISFIABLE ||
        remote->response.redirect_url != NULL) {
        return STATUS_OK;
    }
    if (code == HTTP_UNAUTHORIZED || code == HTTP_FORBIDDEN || code == HTTP_NOT_FOUND) {
        return FAIL(error, STATUS_BAD_INPUT, "HTTP %ld: %s", code, remedy_for(remote));
    }
    bool is_limited = code == HTTP_TOO_MANY_REQUESTS && remote->settings->token == NULL;
    return FAIL(error, STATUS_SYSTEM, "HTTP %ld%s", code,
                is_limited ? " (too many requests from this address; HF_TOKEN has its own limit)"
                           : "");
}

enum status hub_remote_send(struct hub_remote *remote, const char *revision, struct hub_file *file,
                            struct http_request request, struct error *error)
{
    if (remote->client == NULL) {
        TRY(http_client_create(&remote->client, error));
    }
    char *url = file_url(remote, revision, file->name);
    enum status status = follow_redirects(remote, &url, file, request, error);
    free(url);
    return status == STATUS_OK ? judge_answer(remote, error) : status;
}

bool hub_remote_retries(struct hub_remote *remote, int *failures, const struct error *error)
{
    if (!remote->response.is_transient || remote->gives_up_at_once || ++*failures >= MOST_TRIES) {
        return false;
    }
    double asked_s = http_asked_pause_s(&remote->response);
    double pause_s = isnan(asked_s) ? ldexp(FIRST_PAUSE_S, *failures - 1) : asked_s;
    progress_say(remote->progress, "%s: %s; trying again in %g s", remote->settings->host.text,
                 error->message, pause_s);
    clock_sleep_s(pause_s);
    return true;
}

static bool take_etag(const char *header, struct hub_file *file)
{
    const char *safe = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
    header += string_starts_with(header, "W/") ? strlen("W/") : 0;
    header += header[0] == '"';
    size_t length = strcspn(header, "\"");
    snprintf(file->etag, sizeof file->etag, "%.*s", (int)length, header);
    return length > 0 && strspn(file->etag, safe) == length;
}

static enum status read_description(const struct http_response *response, struct hub_file *file,
                                    struct error *error)
{
    const char *etag = http_header(response, "X-Linked-Etag");
    etag = etag != NULL ? etag : http_header(response, "ETag");
    if (file->commit[0] == '\0' || etag == NULL || !take_etag(etag, file)) {
        return FAIL(error, STATUS_SYSTEM,
                    "the answer has no valid ETag and X-Repo-Commit, so it is not a hub's; check "
                    "HF_ENDPOINT and any proxy");
    }
    const char *size = http_header(response, "X-Linked-Size");
    if (size == NULL && response->code == HTTP_OK) {
        size = http_header(response, "Content-Length");
    }
    if (size == NULL || !number_parse_unsigned(size, &file->size_bytes)) {
        file->size_bytes = 0;
    }
    file->exists = true;
    return STATUS_OK;
}

enum status hub_remote_describe(struct hub_remote *remote, const char *revision, const char *name,
                                struct hub_file *file, struct error *error)
{
    struct http_request head = {.timeout_s = remote->settings->head_timeout_s};
    enum status status = STATUS_OK;
    int failures = 0;
    do {
        *file = (struct hub_file){.name = name};
        status = hub_remote_send(remote, revision, file, head, error);
    } while (status != STATUS_OK && hub_remote_retries(remote, &failures, error));

    const char *cause = http_header(&remote->response, "X-Error-Code");
    if (remote->response.code == HTTP_NOT_FOUND &&
        (cause == NULL || string_equal(cause, "EntryNotFound"))) {
        return STATUS_OK;
    }
    TRY(status);
    return read_description(&remote->response, file, error);
}

void hub_remote_close(struct hub_remote *remote)
{
    http_response_destroy(&remote->response);
    http_client_destroy(remote->client);
}
