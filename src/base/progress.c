#include "base/progress.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define TERMINAL_INTERVAL_S 0.2
#define LOG_INTERVAL_S 30.0

enum {
    LONGEST_ACTIVITY = 64,
};

struct progress progress_start(void)
{
    return (struct progress){.is_terminal = isatty(STDERR_FILENO), .shown_at_s = -INFINITY};
}

void progress_clear(struct progress *progress)
{
    if (progress->is_drawn) {
        fputs("\r\033[K", stderr);
        progress->is_drawn = false;
    }
}

void progress_update(struct progress *progress, const char *activity, double remaining_s)
{
    double now_s = clock_now_s();
    double interval_s = progress->is_terminal ? TERMINAL_INTERVAL_S : LOG_INTERVAL_S;
    if (progress->is_muted || now_s - progress->shown_at_s < interval_s) {
        return;
    }
    progress->shown_at_s = now_s;
    progress_clear(progress);
    long left_s = lround(fmax(remaining_s, 0));
    char eta[64] = "";
    if (!isnan(remaining_s)) {
        snprintf(eta, sizeof eta, ", ETA %ld:%02ld", left_s / 60, left_s % 60);
    }
    char start[LONGEST_ACTIVITY + 1];
    snprintf(start, sizeof start, "%.*s", LONGEST_ACTIVITY, activity);
    struct text printable = {0};
    text_append_printable(&printable, start);
    fprintf(stderr, "%s%s%s", text_string(&printable), eta, progress->is_terminal ? "" : "\n");
    text_destroy(&printable);
    progress->is_drawn = progress->is_terminal;
}

void progress_say(struct progress *progress, const char *format, ...)
{
    if (progress->is_muted) {
        return;
    }
    struct text line = {0};
    struct text printable = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&line, format, arguments);
    va_end(arguments);
    text_append_printable(&printable, text_string(&line));
    progress_clear(progress);
    fprintf(stderr, "%s\n", text_string(&printable));
    text_destroy(&line);
    text_destroy(&printable);
}
