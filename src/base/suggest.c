#include "base/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/counts.h"
#include "base/text.h"

enum {
    LONGEST_NAME = 96,
};

/* Levenshtein distance, ignoring case, with one row of the table kept. */
static size_t edit_distance(const char *from, const char *to)
{
    size_t width = strnlen(to, LONGEST_NAME);
    size_t row[LONGEST_NAME + 1];
    for (size_t column = 0; column <= LONGEST_NAME; column++) {
        row[column] = column;
    }
    for (size_t line = 0; from[line] != '\0'; line++) {
        size_t diagonal = row[0];
        row[0] = line + 1;
        for (size_t column = 1; column <= width; column++) {
            bool differs =
                tolower((unsigned char)from[line]) != tolower((unsigned char)to[column - 1]);
            size_t replaced = diagonal + differs;
            diagonal = row[column];
            row[column] = least_of(replaced, least_of(row[column], row[column - 1]) + 1);
        }
    }
    return row[width];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t length = strlen(suggestion->typed);
    size_t distance = edit_distance(suggestion->typed, candidate);
    bool is_abbreviation = length >= 3 && string_starts_with(candidate, suggestion->typed);
    bool is_close = is_abbreviation || distance <= 1 + length / 3;
    if (is_close && (suggestion->nearest == NULL || distance < suggestion->distance)) {
        suggestion->nearest = candidate;
        suggestion->distance = distance;
    }
}

void suggestion_append(const struct suggestion *suggestion, const char *prefix, struct error *error)
{
    if (suggestion->nearest != NULL) {
        size_t used = strlen(error->message);
        snprintf(error->message + used, sizeof error->message - used, "; did you mean '%s%s'?",
                 prefix, suggestion->nearest);
    }
}

int choice_index(const char *const *names, const char *typed)
{
    for (int index = 0; names[index] != NULL; index++) {
        if (strcasecmp(names[index], typed) == 0) {
            return index;
        }
    }
    return -1;
}

enum status suggest_among(const char *what, const char *typed, const char *const *names,
                          struct error *error)
{
    struct suggestion suggestion = {.typed = typed};
    struct text all = {0};
    for (size_t index = 0; names[index] != NULL; index++) {
        suggestion_offer(&suggestion, names[index]);
        text_separate(&all, ", ");
        text_append(&all, names[index]);
    }
    error_format(error, "unknown %s '%.100s' (known: %s)", what, typed, text_string(&all));
    suggestion_append(&suggestion, "", error);
    text_destroy(&all);
    return STATUS_BAD_INPUT;
}
