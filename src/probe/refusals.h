/* Files of /sys and /proc that are there, and that this user may not read.
 *
 * The readers in this folder take such a file for an absent one, and a port or a memory controller
 * that is absent has no gates. So a check that relies on them asks here too. */
#pragma once

#include "base/error.h"

/* Fails, naming them, if any file below `root` that matches one of the patterns is refused, or a
 * folder on the way to one. A pattern's step may end in "*". The list is NULL-terminated. */
enum status refusals_check(const char *root, const char *const *patterns, struct error *error);
