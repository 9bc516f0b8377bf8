/* Progress on standard error: one line redrawn on a terminal, and a line now and then in a log. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct progress {
    bool is_terminal;
    bool is_muted; /* as on every rank but the first */
    bool is_drawn; /* a live line is on the screen */
    double shown_at_s;
};

struct progress progress_start(void);

/* Shows what is being done and the time left unless that is NaN. Call it as often as you like. */
void progress_update(struct progress *progress, const char *activity, double remaining_s);

/* Prints a line that stays. */
void progress_say(struct progress *progress, const char *format, ...) PRINTF_LIKE(2);

/* Wipes the live line. */
void progress_clear(struct progress *progress);
