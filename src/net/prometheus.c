#include "net/prometheus.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What follows the name, in the first line from `start` on that is a series of it; or NULL. */
static const char *find_series(const char *page, const char *start, const char *name)
{
    size_t length = strlen(name);
    for (const char *found = strstr(start, name); found != NULL; found = strstr(found + 1, name)) {
        bool starts_line = found == page || found[-1] == '\n';
        if (starts_line && (found[length] == '{' || found[length] == ' ')) {
            return found + length;
        }
    }
    return NULL;
}

/* From inside a label's value to its closing quote, or to the page's end. */
static const char *skip_value(const char *cursor)
{
    while (*cursor != '\0' && *cursor != '"') {
        cursor += cursor[0] == '\\' && cursor[1] != '\0' ? 2 : 1;
    }
    return cursor;
}

static const char *skip_labels(const char *cursor)
{
    if (*cursor != '{') {
        return cursor;
    }
    while (*cursor != '\0' && *cursor != '}') {
        cursor = *cursor == '"' ? skip_value(cursor + 1) : cursor;
        cursor += *cursor != '\0';
    }
    return cursor + (*cursor == '}');
}

/* `cursor` is just past a series' name, or NULL. */
static bool find_label(const char *cursor, const char *label, struct text *value)
{
    while (cursor != NULL && (*cursor == '{' || *cursor == ',')) {
        const char *key = cursor + 1 + strspn(cursor + 1, " ");
        size_t length = strcspn(key, "=}\n");
        if (!string_starts_with(key + length, "=\"")) {
            break;
        }
        const char *start = key + length + strlen("=\"");
        const char *end = skip_value(start);
        if (length == strlen(label) && strncmp(key, label, length) == 0) {
            text_append_bytes(value, start, (size_t)(end - start));
            return true;
        }
        cursor = end + (*end != '\0');
    }
    return false;
}

static bool is_wanted(const char *series, const struct prometheus_label *only)
{
    bool fits = true;
    for (; fits && only != NULL && only->name != NULL; only++) {
        struct text value = {0};
        fits = !find_label(series, only->name, &value) ||
               string_equal(text_string(&value), only->value);
        text_destroy(&value);
    }
    return fits;
}

struct prometheus_total prometheus_add_up(const char *page, const char *name,
                                          const struct prometheus_label *only)
{
    struct prometheus_total total = {0};
    for (const char *series = find_series(page, page, name); series != NULL;
         series = find_series(page, series, name)) {
        const char *number = skip_labels(series);
        char *end = NULL;
        double value = strtod(number, &end);
        if (end != number && isfinite(value) && is_wanted(series, only)) {
            total.sum += value;
            total.count++;
        }
    }
    total.sum = total.count > 0 ? total.sum : NAN;
    return total;
}

bool prometheus_find_label(const char *page, const char *name, const char *label,
                           struct text *value)
{
    return find_label(find_series(page, page, name), label, value);
}
