/* A raw trace taken whole into memory, as a paired trace at rho 1. Private to this folder. */
#pragma once

#include "trace/contract.h"
#include "trace/links.h"
#include "trace/paired.h"

/* Where a trace's sessions come from, best first. */
enum session_source {
    SESSIONS_FROM_PARENTS,
    SESSIONS_FROM_IDS,
    SESSIONS_FROM_SAMPLING_U, /* rows with one value are one session */
    SESSIONS_FROM_PREFIXES,
    SESSIONS_FROM_ROWS,
};

extern const char *const session_source_names[];

/* What a request's row said, and the paired trace does not keep. */
struct origin_row {
    double time_s;
    size_t order; /* in the file */
    uint32_t scope;
    struct row_key id;
    struct row_key session;
    struct link link;
    size_t first_block; /* in the load's list */
    size_t block_count;
    struct paired_request request;
};

/* Start it as `{0}`. */
struct trace_load {
    struct paired_trace trace;
    struct origin_row *rows; /* one for each request */
    const char *format;
    struct contract contract;
    enum session_source session_source;
    uint64_t excluded_count;
    uint64_t broken_link_count;
    uint64_t overruled_count; /* of rows whose sampling_u was not their session's */
};

/* `record` may be NULL. Destroy the load even on failure. */
enum status load_trace(const struct trace_source *source, uint64_t seed, struct trace_load *load,
                       struct record *record, struct error *error);

void load_destroy(struct trace_load *load);

/* Gives each request its session, its parent and its sampling_u. */
void load_find_sessions(struct trace_load *load, struct links *links, uint64_t seed);
