/* assay runs in the C locale, whatever the user's, so numbers and sorting never vary. A library
 * that converts file names to the locale's encoding, as libarchive does, would lose all but ASCII
 * there. Call it between these two. */
#pragma once

#include <locale.h>

/* For the calling thread's characters only. Returns what utf8_locale_leave takes. */
locale_t utf8_locale_enter(void);
void utf8_locale_leave(locale_t previous);
