/* `assay trace pair`: from a trace to a paired trace (trace/paired.h) at each load. */
#pragma once

#include "base/file.h"
#include "trace/paired.h"

/* Zero and NULL are the defaults, except where a comment says otherwise. */
struct pair_settings {
    struct trace_source source;
    const double *rhos; /* required; each in (0, 1] */
    size_t rho_count;
    uint32_t block_size; /* the engine's; required */
    enum workload_mode mode;
    uint64_t seed;   /* of `sampling_u`, where the trace has none */
    double length_s; /* only the arrivals of the first so many seconds, as for a canary */
    uint64_t most_total_tokens; /* a longer request is an error, unless it is to be left out */
    bool drops_long;

    const char *prompts;   /* a sidecar of real prompts */
    const char *tokenizer; /* for those of them that are text */
    bool expands;          /* synthetic prompts are written out, from this range */
    struct token_range range;
};

/* Where pair_run puts the paired trace of one rho: "FOLDER/rho-0.25". */
struct path pair_folder(const char *folder, double rho);

/* Writes the paired traces below `folder`, and measures them into the record, which the caller
 * judges. Bad input writes nothing. */
enum status pair_run(const struct pair_settings *settings, const char *folder,
                     struct record *record, struct error *error);
