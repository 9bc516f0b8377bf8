/* The server that a trace is replayed against: what it is, and what it can take. */
#pragma once

#include "base/file.h"
#include "base/memory.h"
#include "net/http.h"
#include "trace/paired.h"
#include "trace/replay/engines.h"

#define LONGEST_PAGE_BYTES (16 * MIB) /* of anything that it is asked about itself */

struct target {
    struct path root;       /* its URL, without /v1 */
    const char *api_key;    /* may be NULL. Never show it */
    struct strings secrets; /* the key, and all else that is hidden when the server is quoted */
    struct http_client *client;

    /* Set by target_identify. */
    const struct server_engine *engine;
    char *model; /* NULL if neither the user nor the server names one */
    struct server_facts facts;
    bool has_metrics;
};

/* Sends nothing. The key is taken from the environment variable `key_variable`, which must then be
 * set, or with NULL from OPENAI_API_KEY. Start the target as `{0}`, and close it even on failure.
 */
enum status target_open(struct target *target, const char *url, const char *key_variable,
                        struct error *error);
void target_close(struct target *target);

/* Whether it answers, and is past loading its model. */
bool target_is_ready(const struct target *target);

/* Asks it what it is. `model` may be NULL where it serves just one. */
enum status target_identify(struct target *target, const char *model, struct error *error);

/* Sets `server` in the record's environment. */
void target_describe(const struct target *target, struct record *record);

/* Refuses a trace that has a request beyond the server's context, and says what would lift that. */
enum status target_check_lengths(const struct target *target, const struct paired_trace *trace,
                                 struct error *error);

struct gauges target_read_gauges(const struct target *target);

/* Asks an idle server to empty its prefix cache. Not every one that agrees has done so. */
enum status target_reset_cache(const struct target *target, struct error *error);

/* Appends what the server wrote, made fit for a log: printable, and without the secrets. */
void target_quote(const struct target *target, const char *words, struct text *quotation);

/* The same for an error's body, of which only the start of the message is taken. */
void target_quote_error(const struct target *target, const char *body, struct text *quotation);
