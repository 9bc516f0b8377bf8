/* Steps in Chrome's trace event format, which Perfetto and chrome://tracing open. A rank is a
 * process, with a track for the host and one for each stream. */
#pragma once

#include "base/text.h"
#include "device/timeline.h"

struct trace_step {
    const struct timeline *timeline; /* stopped */
    uint64_t number;
    int rank;
    double start_s; /* since the first step of the trace began */
    double duration_s;
};

/* What the trace and the table both call a gap. */
const char *gap_name(bool awaits_data);

/* Start `events` as `{0}`. */
void trace_file_add_step(struct text *events, const struct trace_step *step);

/* Makes the folder above the file too. */
enum status trace_file_write(const struct text *events, int rank, const char *path,
                             struct error *error);
