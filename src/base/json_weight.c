#include "base/json_weight.h"

#include <string.h>

#include "base/memory.h"

#define FREE_TREE_BYTES (128 * MIB)
#define LARGEST_TREE_BYTES (16 * GIB)

/* The sizes are json-c 0.16's, with malloc's overhead. */
enum {
    MOST_GROWTH = 48,
    OBJECT_BYTES = 800,
    LIST_BYTES = 160,
    KEY_BYTES = 64,
    VALUE_BYTES = 80,
};

/* From its opening quote to its closing one, or to the text's last character. */
static const char *pass_string(const char *at)
{
    for (at += 1 + strcspn(at + 1, "\"\\"); at[0] == '\\' && at[1] != '\0';) {
        at += 2 + strcspn(at + 2, "\"\\");
    }
    return *at != '\0' ? at : at - 1;
}

bool json_weight_add(struct json_weight *weight, const char *text)
{
    const char *at = text;
    bool knows_strings = true; /* until a single quote or a comment may hide a double quote */
    for (; *at != '\0'; at++) {
        if (*at == '"' && knows_strings) {
            at = pass_string(at);
            continue;
        }
        knows_strings &= *at != '\'' && *at != '/';
        weight->tree_bytes += (size_t)((*at == '{') * OBJECT_BYTES + (*at == '[') * LIST_BYTES +
                                       (*at == ':') * KEY_BYTES + (*at == ',') * VALUE_BYTES);
    }
    weight->text_bytes += (size_t)(at - text);
    return weight->tree_bytes <= FREE_TREE_BYTES + MOST_GROWTH * weight->text_bytes &&
           weight->tree_bytes <= LARGEST_TREE_BYTES;
}

bool json_weight_allows(const char *text)
{
    const size_t safe_length = FREE_TREE_BYTES / OBJECT_BYTES;
    return strnlen(text, safe_length) < safe_length ||
           json_weight_add(&(struct json_weight){0}, text);
}
