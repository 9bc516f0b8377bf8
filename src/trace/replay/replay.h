/* `assay trace replay`: a trace against a real server. docs/replaying.md is its manual. */
#pragma once

#include "trace/paired.h"
#include "trace/service.h"

/* The first two of `enum pacing`. */
extern const char *const replay_pacing_names[];

enum cache_policy {
    CACHE_KEEP,
    CACHE_RESET,
    CACHE_TRY_RESET, /* a server that cannot gets a note, and not an error */
};

extern const char *const cache_policy_names[];

/* As the command's options fill them. */
struct replay_settings {
    const char *url;
    const char *model;
    const char *key_variable;
    int pacing;
    int cache_policy;
    int64_t warm_up_count;
    bool allows_synthetic;
    uint64_t seed;
    int64_t vocabulary_size;
    int64_t most_length;
    double timeout_s;
    bool is_detailed;
    struct objectives objectives;
};

/* Writes tables and the export in `folder`, and measures into the record, which the caller judges.
 * A trace that the server cannot take is refused before anything is sent or written. A run that a
 * signal or a dead server cuts short is no error: the record says so. */
enum status replay_run(const struct replay_settings *settings, const struct paired_trace *trace,
                       const char *folder, struct record *record, struct error *error);
