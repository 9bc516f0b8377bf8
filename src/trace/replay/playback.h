/* Sending a trace's requests to a server, each when it is due, and reading the replies. */
#pragma once

#include "trace/outcomes.h"
#include "trace/replay/completion.h"
#include "trace/replay/monitor.h"
#include "trace/replay/timetable.h"

struct playback_listener {
    /* Each request that was sent comes here once, in the order of their ending. */
    void (*hear)(void *context, size_t request, const struct outcome *outcome,
                 const struct completion *completion);

    /* Ten times a second, for brief work. May be NULL. */
    enum status (*tick)(void *context, struct error *error);
    void *context;
};

struct playback {
    const struct target *target;
    const struct paired_trace *trace;
    struct token_range range;
    enum pacing pacing;
    double timeout_s; /* of a request */
    bool keeps_text;
    struct playback_listener listener;
    struct monitor *monitor; /* may be NULL */
    struct progress *progress;
    const char *activity; /* for the progress line */
};

enum playback_ending {
    PLAYBACK_COMPLETED,
    PLAYBACK_INTERRUPTED, /* by a signal: see train/stop.h */
    PLAYBACK_UNANSWERED,  /* so many in a row got no answer that the server must be gone */
};

struct playback_report {
    enum playback_ending ending;
    size_t sent_count;
    size_t most_open;
    double duration_s;
};

/* A request's failure is an outcome, and no failure of this. */
enum status playback_run(const struct playback *playback, struct playback_report *report,
                         struct error *error);
