/* The state of one rendering, and the limits that keep a template from running away. Everything
 * lives in the arena, so a function that fails has nothing to release. */
#pragma once

#include "text/jinja/arena.h"
#include "text/jinja/template.h"

/* Where statements write: the template's output, or the text of a macro or a set block. */
struct sink {
    struct text *text;
    struct jinja_mark *marks;
    size_t mark_count;
};

struct render {
    struct jinja_arena arena;
    struct sink *sink;
    size_t steps;
    size_t scanned_bytes;
    size_t depth;
    bool has_overflowed; /* a text grew too long, and was left incomplete */
    size_t failed_line;  /* 0 until a failure has been given its line */
    struct error *error;
};

#define RENDER_FAIL(render, ...) FAIL((render)->error, STATUS_BAD_INPUT, __VA_ARGS__)

/* Counts work, and fails if any limit has been passed. */
enum status jinja_spend(struct render *render, size_t steps);

/* Counts bytes that were searched or compared. Past the limit, the next jinja_spend fails. */
void jinja_note_scan(struct render *render, size_t size_bytes);

/* Every recursion, over syntax or over values, goes between these. A failure ends the rendering,
 * so it need not ascend. */
enum status jinja_descend(struct render *render);
void jinja_ascend(struct render *render);

/* Appends within the limits. Past them it does nothing, and the next jinja_spend fails. */
void jinja_write(struct render *render, struct text *text, const char *bytes, size_t size);
void jinja_write_string(struct render *render, struct text *text, const char *string);
