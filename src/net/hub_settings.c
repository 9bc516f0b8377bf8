#include "net/hub_settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/home.h"
#include "base/input.h"
#include "base/memory.h"
#include "base/number.h"
#include "net/variables.h"

#define DEFAULT_TIMEOUT_S 10.0

/* $NAME and ${NAME}, which no shell has expanded if the value came from a container's or a
 * service's settings. One that is not set stays as it is. */
static struct path expand_variables(const char *path)
{
    const char *letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    struct path expanded = {""};
    for (const char *sign = strchr(path, '$'); sign != NULL; sign = strchr(sign + 1, '$')) {
        bool is_braced = sign[1] == '{';
        const char *name = sign + 1 + is_braced;
        size_t length = strspn(name, letters);
        const char *value = getenv(path_format("%.*s", (int)length, name).text);
        if (value != NULL && (!is_braced || name[length] == '}')) {
            expanded = path_format("%s%.*s%s", expanded.text, (int)(sign - path), path, value);
            path = name + length + is_braced;
        }
    }
    return path_format("%s%s", expanded.text, path);
}

/* `chosen` if it is not NULL, and else `name` in `folder`. */
static struct path choose_path(const char *chosen, const char *folder, const char *name)
{
    return expand_variables(
        home_expand(chosen != NULL ? chosen : path_join(folder, name).text).text);
}

static bool is_true(const char *value)
{
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    bool found = false;
    for (size_t index = 0; index < COUNT_OF(spellings) && value != NULL; index++) {
        found |= strcasecmp(value, spellings[index]) == 0;
    }
    return found;
}

static double read_timeout(const char *variable)
{
    const char *value = FIRST_VARIABLE(variable);
    double seconds = 0;
    bool is_given = value != NULL && number_parse(value, &seconds) && seconds > 0;
    return is_given ? seconds : DEFAULT_TIMEOUT_S;
}

static enum status read_endpoint(struct hub_settings *settings, struct error *error)
{
    const char *endpoint = FIRST_VARIABLE("HF_ENDPOINT");
    endpoint = endpoint != NULL ? endpoint : "https://huggingface.co";
    if (!string_starts_with(endpoint, "https://") && !string_starts_with(endpoint, "http://")) {
        return FAIL(error, STATUS_BAD_INPUT, "HF_ENDPOINT must start with https:// or http://");
    }
    int length = (int)strlen(endpoint) - string_ends_with(endpoint, "/");
    settings->endpoint = path_format("%.*s", length, endpoint);

    const char *host = strstr(endpoint, "://") + strlen("://");
    const char *password_end = strrchr(host, '@');
    host = password_end != NULL ? password_end + 1 : host;
    settings->host = path_format("%.*s", (int)strcspn(host, "/"), host);
    return STATUS_OK;
}

static enum status keep_token(struct hub_settings *settings, const char *token, const char *source,
                              struct error *error)
{
    for (const char *character = token; *character != '\0'; character++) {
        if (!isgraph((unsigned char)*character)) {
            return FAIL(error, STATUS_BAD_INPUT, "%s must hold the hub's token and nothing else",
                        source);
        }
    }
    settings->token = token[0] != '\0' ? string_copy(token) : NULL;
    return STATUS_OK;
}

/* A token file that cannot be read is someone else's, in a shared home. */
static enum status read_token(struct hub_settings *settings, const char *home, struct error *error)
{
    const char *variable = FIRST_VARIABLE("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    struct path file = choose_path(FIRST_VARIABLE("HF_TOKEN_PATH"), home, "token");
    struct text token = {0};
    text_append(&token, variable != NULL ? variable : "");
    enum status status = STATUS_OK;
    if (variable == NULL && access(file.text, R_OK) == 0) {
        status = input_read(file.text, 64 * KIB, &token, error);
    }
    if (status == STATUS_OK) {
        status = keep_token(settings, string_trim(token.data),
                            variable != NULL ? "HF_TOKEN" : file.text, error);
    }
    text_destroy(&token);
    return status;
}

enum status hub_settings_read(struct hub_settings *settings, struct error *error)
{
    struct path caches = choose_path(FIRST_VARIABLE("XDG_CACHE_HOME"), "~", ".cache");
    struct path home = choose_path(FIRST_VARIABLE("HF_HOME"), caches.text, "huggingface");
    *settings = (struct hub_settings){
        .cache =
            choose_path(FIRST_VARIABLE("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), home.text, "hub"),
        .is_offline = is_true(FIRST_VARIABLE("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
        .head_timeout_s = read_timeout("HF_HUB_ETAG_TIMEOUT"),
        .download_timeout_s = read_timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
    };
    TRY(read_endpoint(settings, error));
    if (settings->is_offline || is_true(FIRST_VARIABLE("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) {
        return STATUS_OK;
    }
    return read_token(settings, home.text, error);
}

void hub_settings_destroy(struct hub_settings *settings)
{
    free(settings->token);
    settings->token = NULL;
}
