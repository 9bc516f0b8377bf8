/* "Did you mean": offer every valid name, then add the nearest to an error. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Start it as `{.typed = name}`. */
struct suggestion {
    const char *typed;
    const char *nearest; /* NULL while nothing is close enough */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* Appends "; did you mean 'NAME'?" if a name was close. `prefix` goes before the name. */
void suggestion_append(const struct suggestion *suggestion, const char *prefix,
                       struct error *error);

/* The position of a word that a person wrote among the NULL-terminated `names`, in any letter case,
 * or -1. */
int choice_index(const char *const *names, const char *typed);

/* Fails with "unknown WHAT 'typed'", the nearest of the NULL-terminated `names`, or all of them. */
enum status suggest_among(const char *what, const char *typed, const char *const *names,
                          struct error *error);
