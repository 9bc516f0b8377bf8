/* `assay trace audit`: what a trace holds, and whether it is fit to replay. */
#pragma once

#include "trace/reader.h"

struct audit_settings {
    struct trace_source source;
    const double *caps; /* the candidates for max-model-len; with none, powers of two */
    size_t cap_count;
};

/* Reads the trace once, in memory that grows only with its distinct blocks and ids. Writes tables
 * in `folder`, and measures into the record, which the caller judges. A folder that holds several
 * formats is as many traces, each a subject of its own. */
enum status audit_run(const struct audit_settings *settings, const char *folder,
                      struct record *record, struct error *error);
