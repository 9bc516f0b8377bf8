/* A cursor walks the trace. A turn whose time has come while its parent is open is passed over and
 * hung on the parent, whose end puts it in a queue. That queue is in order of time by itself. */
#include "trace/replay/timetable.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

#define NOBODY SIZE_MAX

struct turn {
    bool has_ended;
    size_t first_held; /* of its children */
    size_t next_held;  /* of its parent's */
};

struct timetable {
    const struct paired_trace *trace;
    enum pacing pacing;
    size_t cursor;
    size_t open_count;
    struct turn *turns;
    struct appointment *released;
    size_t released_count;
    size_t released_cursor;
};

struct timetable *timetable_create(const struct paired_trace *trace, enum pacing pacing)
{
    struct timetable *timetable = memory_allocate(1, sizeof *timetable);
    timetable->trace = trace;
    timetable->pacing = pacing;
    timetable->turns = memory_allocate(trace->request_count + 1, sizeof *timetable->turns);
    for (size_t index = 0; index < trace->request_count; index++) {
        timetable->turns[index].first_held = NOBODY;
    }
    return timetable;
}

void timetable_destroy(struct timetable *timetable)
{
    free(timetable->turns);
    free(timetable->released);
    free(timetable);
}

static void hold_early_turns(struct timetable *timetable, double now_s)
{
    for (; timetable->cursor < timetable->trace->request_count; timetable->cursor++) {
        const struct paired_request *request = &timetable->trace->requests[timetable->cursor];
        if (request->arrival_s > now_s || request->parent == NO_PARENT ||
            timetable->turns[request->parent].has_ended) {
            return;
        }
        struct turn *parent = &timetable->turns[request->parent];
        timetable->turns[timetable->cursor].next_held = parent->first_held;
        parent->first_held = timetable->cursor;
    }
}

struct appointment timetable_next(struct timetable *timetable, double now_s)
{
    if (timetable->released_cursor < timetable->released_count) {
        return timetable->released[timetable->released_cursor];
    }
    if (timetable->pacing == PACING_AFTER_PARENT) {
        hold_early_turns(timetable, now_s);
    }
    struct appointment next = {timetable->cursor, INFINITY};
    if (timetable->cursor == timetable->trace->request_count) {
        return next;
    }
    if (timetable->pacing != PACING_CLOSED) {
        next.due_s = timetable->trace->requests[timetable->cursor].arrival_s;
    } else if (timetable->open_count < CLOSED_LOOP_WIDTH) {
        next.due_s = now_s;
    }
    return next;
}

void timetable_take(struct timetable *timetable)
{
    if (timetable->released_cursor < timetable->released_count) {
        timetable->released_cursor++;
    } else {
        timetable->cursor++;
    }
    timetable->open_count++;
}

void timetable_end(struct timetable *timetable, size_t request, double now_s)
{
    timetable->open_count--;
    timetable->turns[request].has_ended = true;
    for (size_t child = timetable->turns[request].first_held; child != NOBODY;
         child = timetable->turns[child].next_held) {
        APPEND(timetable->released, timetable->released_count,
               ((struct appointment){child, now_s}));
    }
}
