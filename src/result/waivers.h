/* Waivers lift failures and warnings, and never what is incomplete. Private to this folder. */
#pragma once

#include "result/spec.h"

/* Whether one of the site's waivers names the gate. */
bool waivers_cover(const struct spec *spec, const struct gate *gate);

/* Gives each gate from `first` on to the first of the site's waivers that names it. Returns a flag
 * for each waiver, which the caller frees: whether it lifted any. */
bool *waivers_apply(const struct layer *site, struct record *record, size_t first);
