/* What a JSON text would take as a tree, known before it is parsed.
 *
 * json-c spends some 800 bytes on an object, so 8 MiB of "{}," would take 2 GiB. Real texts take
 * up to 40 times their size, which is a list of single digits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define JSON_TOO_HEAVY "its values pass the limit on memory (48 times its size, or 16 GiB)"

/* Start it as `{0}`. */
struct json_weight {
    size_t text_bytes;
    size_t tree_bytes;
};

/* Adds a text, or a line of one. Returns whether all so far is within the limit. */
bool json_weight_add(struct json_weight *weight, const char *text);

/* The same for a whole text. It does not look at one too short to pass the limit. */
bool json_weight_allows(const char *text);
