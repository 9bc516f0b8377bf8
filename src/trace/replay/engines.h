/* The servers that a replay knows, and how they differ. Another is a row in engines.c. */
#pragma once

#include "base/json.h"
#include "net/prometheus.h"

/* What is read from /metrics. */
enum gauge {
    GAUGE_RUNNING,
    GAUGE_WAITING,
    GAUGE_KV_USAGE,
    GAUGE_PROMPT_TOKENS, /* this and the rest count up */
    GAUGE_CACHED_TOKENS,
    GAUGE_OUTPUT_TOKENS,
    GAUGE_PREEMPTIONS,
    GAUGE_COUNT,
};

extern const char *const gauge_names[GAUGE_COUNT];

/* NaN where the server does not say. */
struct gauges {
    double values[GAUGE_COUNT];
};

/* Zero where the server does not say. */
struct server_facts {
    size_t most_length; /* of a prompt and its output */
    size_t vocabulary_size;
    size_t kv_tokens;  /* that the cache holds */
    size_t block_size; /* the grain of its prefix cache */
    size_t most_sequences;
    size_t most_step_tokens;
    size_t tensor_ranks;
    bool lacks_prefix_cache;
    char version[64];
};

/* Any may be NULL. */
struct server_pages {
    json_object *model; /* its entry in /v1/models */
    json_object *details;
    const char *metrics;
};

struct server_engine {
    const char *name;
    const char *owner; /* `owned_by`, in /v1/models */

    /* The first that answers gives `details`. They can hold the server's API key. */
    const char *detail_routes[2];
    void (*read_facts)(const struct server_pages *pages, struct server_facts *facts);

    const char *metrics[GAUGE_COUNT][2];       /* each name, then an older one */
    struct prometheus_label request_totals[3]; /* of the series that count no request twice */
    bool omits_zero_cached; /* `cached_tokens` is absent both when it is 0 and when it is off */

    const char *reset_route; /* empties the prefix cache; NULL if nothing is known to */
    bool resets_by_slot;     /* the route goes on with "N?action=erase" */

    /* How to start the server so that it does more. */
    const char *context_advice;
    const char *reset_advice;
    const char *cached_advice;
};

/* Never NULL: an unknown owner, or none, gives a plain OpenAI-compatible server. */
const struct server_engine *server_engine_of(const char *owner);

/* Counts are summed over the page's engines and ranks, and a share is their mean. */
struct gauges server_engine_read_gauges(const struct server_engine *engine, const char *page);
