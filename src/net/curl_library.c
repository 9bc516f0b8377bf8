#include "net/curl_library.h"

#include <dlfcn.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/library.h"
#include "base/memory.h"
#include "net/variables.h"

#define FIND(name) library_find(library, "curl_" #name, (void *)&curl->name)

enum status curl_library_load(struct curl_library *curl, struct error *error)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return FAIL(error, STATUS_MISSING, "HTTP requests need libcurl (%s); install it",
                    dlerror());
    }
    bool is_whole = FIND(global_init) && FIND(easy_init) && FIND(easy_reset) && FIND(easy_setopt) &&
                    FIND(easy_perform) && FIND(easy_getinfo) && FIND(easy_strerror) &&
                    FIND(easy_cleanup) && FIND(slist_append) && FIND(slist_free_all) &&
                    FIND(multi_init) && FIND(multi_setopt) && FIND(multi_add_handle) &&
                    FIND(multi_remove_handle) && FIND(multi_assign) && FIND(multi_socket_action) &&
                    FIND(multi_info_read) && FIND(multi_cleanup);

    /* libcurl would load the host's OpenSSL configuration: base/digest.c says why it must not. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    if (!is_whole || curl->global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        return FAIL(error, STATUS_MISSING, "libcurl.so.4 does not start; install it again");
    }
    return STATUS_OK;
}

/* The tarball's libcurl knows only where the system that built it keeps its certificates. */
static const char *find_certificates(void)
{
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem"};
    const char *bundle = FIRST_VARIABLE("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE");
    for (size_t index = 0; index < COUNT_OF(bundles) && bundle == NULL; index++) {
        bundle = file_exists(bundles[index]) ? bundles[index] : NULL;
    }
    return bundle;
}

void curl_library_prepare(const struct curl_library *curl, CURL *handle)
{
    curl->easy_setopt(handle, CURLOPT_USERAGENT, "assay/" ASSAY_VERSION);
    curl->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    const char *bundle = find_certificates();
    const char *folder = FIRST_VARIABLE("SSL_CERT_DIR");
    if (bundle != NULL && file_is_folder(bundle)) {
        folder = bundle;
    } else if (bundle != NULL) {
        curl->easy_setopt(handle, CURLOPT_CAINFO, bundle);
        curl->easy_setopt(handle, CURLOPT_PROXY_CAINFO, bundle);
    }
    if (folder != NULL) {
        curl->easy_setopt(handle, CURLOPT_CAPATH, folder);
    }
}

struct curl_slist *curl_library_list_headers(const struct curl_library *curl,
                                             const char *bearer_token, bool has_json_body)
{
    struct curl_slist *headers = curl->slist_append(NULL, "Accept-Encoding: identity");
    if (bearer_token != NULL) {
        char *header = string_format("Authorization: Bearer %s", bearer_token);
        headers = curl->slist_append(headers, header);
        free(header);
    }
    if (has_json_body) {
        headers = curl->slist_append(headers, "Content-Type: application/json");
        headers = curl->slist_append(headers, "Expect:"); /* which not all servers answer */
    }
    return headers;
}
