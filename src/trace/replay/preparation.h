/* What is done to a server before the requests that count, and is in none of their figures.
 *
 * Each function takes the playback that will be measured, and sends requests of its own in its
 * manner. One of those that fails is an error. */
#pragma once

#include "trace/replay/playback.h"

/* Sends requests as long as the trace's first `count`, but with prompts that share nothing with it.
 */
enum status preparation_warm_up(const struct playback *measured, size_t count, struct error *error);

/* Empties the prefix cache, and shows that it did: a prompt that the server had cached is no longer
 * found. STATUS_UNSUPPORTED says that this server cannot be made to, or cannot show it. */
enum status preparation_empty_cache(const struct playback *measured, struct error *error);

/* Refuses a trace whose prompts cannot all be in the server's cache at once. Sends nothing. */
enum status preparation_check_room(const struct target *target, const struct paired_trace *trace,
                                   struct error *error);

/* Has the server compute and cache every prompt. */
enum status preparation_fill_cache(const struct playback *measured, double *duration_s,
                                   struct error *error);
