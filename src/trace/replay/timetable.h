/* When each request of a trace is due. It knows no clock: times are seconds from the start. */
#pragma once

#include "trace/paired.h"

enum pacing {
    PACING_TRACE,        /* at its own time, whatever has become of the others */
    PACING_AFTER_PARENT, /* the same, but not before the turn that it follows has ended */
    PACING_CLOSED,       /* as soon as fewer than CLOSED_LOOP_WIDTH are open */
};

enum {
    CLOSED_LOOP_WIDTH = 8,
};

struct appointment {
    size_t request; /* its index in the trace */
    double due_s;   /* infinite if none is due before another has ended, or none is left */
};

struct timetable;

struct timetable *timetable_create(const struct paired_trace *trace, enum pacing pacing);
void timetable_destroy(struct timetable *timetable);

/* The next to be sent, as things stand at `now_s`. */
struct appointment timetable_next(struct timetable *timetable, double now_s);

/* Says that the one which timetable_next just gave is being sent. */
void timetable_take(struct timetable *timetable);

void timetable_end(struct timetable *timetable, size_t request, double now_s);
