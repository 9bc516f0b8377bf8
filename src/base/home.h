/* Paths that no shell has seen: those in a file, in a variable, or in --out=~/run. */
#pragma once

#include "base/file.h"

/* Puts the user's home folder in the place of a leading "~/". */
struct path home_expand(const char *path);
