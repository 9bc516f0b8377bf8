/* The `replay.*` measurements: whether the server was given the load that the trace describes, in
 * the state that the trace assumes. specs/replay.yaml has their gates. */
#pragma once

#include "trace/replay/playback.h"

struct validity {
    const struct target *target;
    const struct paired_trace *trace;
    const struct outcomes *outcomes;
    struct playback_report playback;
    double counted_cached_tokens; /* by the server's metrics; NaN without them */
    bool has_emptied_cache;
    double fill_s; /* of a decode-only trace */
};

void validity_measure(const struct validity *validity, struct record *record);

/* The share of prompt tokens that were cached, by the server's counter alone; NaN without one. */
double validity_counted_hit_ratio(const struct validity *validity);
