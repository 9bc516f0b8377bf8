/* The summary on a terminal: failures first, within 100 columns and 40 lines. */
#pragma once

#include "result/record.h"

/* `folder` is where the whole report is; with NULL there is none, and every finding is shown. */
void terminal_render(const struct record *record, const char *folder, bool has_colour,
                     struct text *text);

/* Appends a paragraph, wrapped to the same width. */
void terminal_wrap(const char *paragraph, struct text *text);

/* Appends the table of where the ranks run, if the record has one. */
void terminal_render_placement(const struct record *record, struct text *text);
