#include "net/curl_library.h"

#include <dlfcn.h>
#include <openssl/crypto.h>

#include "base/library.h"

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
                    FIND(easy_cleanup) && FIND(slist_append) && FIND(slist_free_all);

    /* libcurl would load the host's OpenSSL configuration: base/digest.c says why it must not. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    if (!is_whole || curl->global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        return FAIL(error, STATUS_MISSING, "libcurl.so.4 does not start; install it again");
    }
    return STATUS_OK;
}
