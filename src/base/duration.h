/* Lengths of time as people type them. */
#pragma once

#include <stdbool.h>

/* Reads "90", "90s", "30m" or "2h": any time from zero up to a year. */
bool duration_parse(const char *string, double *seconds);
