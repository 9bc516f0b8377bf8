/* A user's program that answers each line on its standard input with one on its standard output.
 *
 * It shares our standard error. It has a process group of its own, so Ctrl-C leaves it running
 * while we finish; it should exit when its input ends. */
#pragma once

#include "base/text.h"

struct coprocess;

/* `command` is for the shell. `stop_signal` gives the one that has told us to stop, or 0. */
enum status coprocess_create(const char *command, int (*stop_signal)(void),
                             struct coprocess **coprocess, struct error *error);

/* Ends its input, waits a moment, and kills whatever is left of it. */
void coprocess_destroy(struct coprocess *coprocess);

/* Writes `requests`, which are `count` lines, and meanwhile adds as many to `answers`. It fails if
 * the program exits, or neither reads nor writes for `timeout_s`, or we are told to stop. */
enum status coprocess_exchange(struct coprocess *coprocess, const struct text *requests,
                               size_t count, double timeout_s, struct strings *answers,
                               struct error *error);
