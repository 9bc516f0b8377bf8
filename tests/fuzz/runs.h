/* What the targets that make a record share. */
#pragma once

#include "result/spec.h"

/* Loaded once, and never destroyed. */
const struct spec *built_in_spec(void);

/* Requires that a judged record can be shown and published into a folder, and that the result opens
 * again, unaltered and with the same verdict. */
void check_publishing(const struct record *record, const char *folder);
