/* Turns the bytes of tokens, as they come, into text that will not have to be taken back.
 *
 * A token may end within a character, or within what turns out to be a stop string, so such an end
 * is held back. Bytes that are not UTF-8 become U+FFFD, as they do in transformers. */
#pragma once

#include "base/text.h"

/* Start it as `{0}`. */
struct speller {
    struct text bytes; /* append each token's bytes here; the start of a character stays */
    struct text held;  /* whole characters that may be the start of a stop string */
};

void speller_destroy(struct speller *speller);

/* Appends what is now certain. With `may_stop`, it returns whether a stop string has been spelled,
 * and the text then ends before that. No stop string may be empty. */
bool speller_advance(struct speller *speller, const struct strings *stop_strings, bool may_stop,
                     struct text *certain);

/* Appends all that is held back. */
void speller_finish(struct speller *speller, struct text *certain);
