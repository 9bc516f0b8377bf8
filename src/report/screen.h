/* Text that is wrapped to a terminal's width, with its lines counted. */
#pragma once

#include "report/outline.h"

enum {
    SCREEN_WIDTH = 100,
};

struct screen {
    struct text *text;
    struct outline outline;
    bool has_colour;
    size_t line_count;
    size_t height; /* without the footer */
};

/* How many columns of a terminal the text takes: a Chinese character has two. */
size_t screen_width_of(const char *string);

void screen_end_line(struct screen *screen);
size_t screen_lines_left(const struct screen *screen);

/* Continues a line that has `indent` columns so far. What needs more lines ends in "...". */
void screen_wrap(struct screen *screen, size_t indent, size_t most_lines, const char *string);

/* The same, with the later lines starting `hang` further in. */
void screen_wrap_hanging(struct screen *screen, size_t indent, size_t hang, size_t most_lines,
                         const char *string);
