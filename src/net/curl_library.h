/* libcurl, loaded at the first request. It brings some twenty libraries, which would slow the start
 * of every command and worker, and in the tarball would shadow those that a site's MPI needs. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

#include "base/error.h"

/* Each is the function of the same name after "curl_". */
struct curl_library {
    __typeof__(curl_global_init) *global_init;
    __typeof__(curl_easy_init) *easy_init;
    __typeof__(curl_easy_reset) *easy_reset;
    __typeof__(curl_easy_setopt) *easy_setopt;
    __typeof__(curl_easy_perform) *easy_perform;
    __typeof__(curl_easy_getinfo) *easy_getinfo;
    __typeof__(curl_easy_strerror) *easy_strerror;
    __typeof__(curl_easy_cleanup) *easy_cleanup;
    __typeof__(curl_slist_append) *slist_append;
    __typeof__(curl_slist_free_all) *slist_free_all;
    __typeof__(curl_multi_init) *multi_init;
    __typeof__(curl_multi_setopt) *multi_setopt;
    __typeof__(curl_multi_add_handle) *multi_add_handle;
    __typeof__(curl_multi_remove_handle) *multi_remove_handle;
    __typeof__(curl_multi_assign) *multi_assign;
    __typeof__(curl_multi_socket_action) *multi_socket_action;
    __typeof__(curl_multi_info_read) *multi_info_read;
    __typeof__(curl_multi_cleanup) *multi_cleanup;
};

/* Fails with STATUS_MISSING. */
enum status curl_library_load(struct curl_library *curl, struct error *error);

/* Sets what every request has: its user agent, and the certificates to trust. */
void curl_library_prepare(const struct curl_library *curl, CURL *handle);

/* The headers that every request has. `bearer_token` may be NULL. The caller frees the list. */
struct curl_slist *curl_library_list_headers(const struct curl_library *curl,
                                             const char *bearer_token, bool has_json_body);
