#include "serve/speller.h"

#include <string.h>

#include "base/memory.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

/* Table 3-7 of the Unicode standard. Bytes after the second are 0x80 to 0xbf. */
static const struct form {
    unsigned char first[2];
    unsigned char second[2];
    size_t size;
} forms[] = {
    {{0x00, 0x7f}, {0x00, 0x00}, 1}, {{0xc2, 0xdf}, {0x80, 0xbf}, 2},
    {{0xe0, 0xe0}, {0xa0, 0xbf}, 3}, {{0xe1, 0xec}, {0x80, 0xbf}, 3},
    {{0xed, 0xed}, {0x80, 0x9f}, 3}, {{0xee, 0xef}, {0x80, 0xbf}, 3},
    {{0xf0, 0xf0}, {0x90, 0xbf}, 4}, {{0xf1, 0xf3}, {0x80, 0xbf}, 4},
    {{0xf4, 0xf4}, {0x80, 0x8f}, 4},
};

static bool is_within(char byte, const unsigned char range[2])
{
    return (unsigned char)byte >= range[0] && (unsigned char)byte <= range[1];
}

/* How many of the bytes fit the character that they start. `whole_size` is that character's size,
 * or 0 if the first byte starts none. */
static size_t fitting_size(const char *bytes, size_t size, size_t *whole_size)
{
    static const unsigned char later[2] = {0x80, 0xbf};
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        if (is_within(bytes[0], form->first)) {
            size_t fitting = 1;
            while (fitting < form->size && fitting < size &&
                   is_within(bytes[fitting], fitting == 1 ? form->second : later)) {
                fitting++;
            }
            *whole_size = form->size;
            return fitting;
        }
    }
    *whole_size = 0;
    return 1;
}

static void take_characters(struct speller *speller)
{
    size_t taken = 0;
    while (taken < speller->bytes.length) {
        const char *next = speller->bytes.data + taken;
        size_t left = speller->bytes.length - taken;
        size_t whole_size = 0;
        size_t size = fitting_size(next, left, &whole_size);
        if (size == whole_size) {
            text_append_bytes(&speller->held, next, size);
        } else if (size == left && size < whole_size) {
            break;
        } else {
            text_append(&speller->held, REPLACEMENT_CHARACTER);
        }
        taken += size;
    }
    text_remove_start(&speller->bytes, taken);
}

/* Where the earliest stop string starts, or the text's length. With `is_cut`, only one that the
 * text's end cuts short counts. */
static size_t find_stop(const struct text *text, const struct strings *stop_strings, bool is_cut)
{
    for (size_t start = 0; start < text->length; start++) {
        size_t left = text->length - start;
        for (size_t index = 0; index < stop_strings->count; index++) {
            const char *stop = stop_strings->items[index];
            size_t size = stop[0] == text->data[start] ? strlen(stop) : 0;
            if (size > 0 && (size > left) == is_cut &&
                memcmp(text->data + start, stop, is_cut ? left : size) == 0) {
                return start;
            }
        }
    }
    return text->length;
}

bool speller_advance(struct speller *speller, const struct strings *stop_strings, bool may_stop,
                     struct text *certain)
{
    struct text *held = &speller->held;
    take_characters(speller);
    size_t stop = may_stop ? find_stop(held, stop_strings, false) : held->length;
    if (stop < held->length) {
        text_append_bytes(certain, held->data, stop);
        speller_destroy(speller);
        return true;
    }
    size_t size = find_stop(held, stop_strings, true);
    text_append_bytes(certain, text_string(held), size);
    text_remove_start(held, size);
    return false;
}

void speller_finish(struct speller *speller, struct text *certain)
{
    text_append_bytes(certain, text_string(&speller->held), speller->held.length);
    if (speller->bytes.length > 0) {
        text_append(certain, REPLACEMENT_CHARACTER);
    }
    speller_destroy(speller);
}

void speller_destroy(struct speller *speller)
{
    text_destroy(&speller->bytes);
    text_destroy(&speller->held);
}
