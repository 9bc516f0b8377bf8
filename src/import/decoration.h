/* What terminals, launchers and log collectors add to a line. All of these cut the line where it
 * lies. For import/log.c. */
#pragma once

#include <stdbool.h>

/* Removes terminal codes, a time stamp and a rank's label, and returns where the rest starts.
 * `*rank` is left alone if there is no label. */
char *decoration_remove(char *text, const char **rank);

/* Whether the line starts as if with a host's name. Many do that have none, so only a whole log can
 * tell. */
bool decoration_has_host(const char *text);

/* Removes that name and any time stamp after it. */
char *decoration_remove_host(char *text, const char **host);
