/* Reading server-sent events (WHATWG HTML, 9.2) from bytes that come in any pieces. */
#pragma once

#include "base/text.h"

/* Start it as `{0}`. */
struct sse_reader {
    struct text line; /* so far */
    struct text data; /* of the event so far */
    bool is_error;
    bool follows_return; /* a line feed that comes next ends no line */
};

struct sse_event {
    const char *data; /* its lines, joined by line feeds */
    bool is_error;    /* `event: error`, or the field `error:` that llama.cpp once sent */
};

struct sse_listener {
    void (*hear)(void *context, const struct sse_event *event);
    void *context;
};

/* Passes on each event that these bytes complete. Comments, which keep a connection alive, are
 * dropped. Returns false if an event is longer than any server would send. */
bool sse_read(struct sse_reader *reader, const char *bytes, size_t size,
              struct sse_listener listener);

/* At the stream's end: passes on an event that lacks only its blank line. */
void sse_finish(struct sse_reader *reader, struct sse_listener listener);

void sse_destroy(struct sse_reader *reader);
