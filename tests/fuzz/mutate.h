/* Small changes to an input, of the kinds that find faults in readers of text: a number at the edge
 * of a type, a value of another type, a line lost or doubled, a file cut short. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* Makes one change, which depends only on the input and `seed`. */
void mutate(struct text *input, uint64_t seed);
