/* The values in a trace's rows, from their text. JSON and CSV share these, so a number in quotes or
 * a date means the same in both. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "trace/formats/digits.h"

enum {
    EXACT_DIGITS = 15, /* so many are always a double, exactly */
};

/* Part of a longer text. */
struct snippet {
    const char *start;
    size_t length;
};

/* Start it as `{0}`, and free the items. */
struct hash_list {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

static inline bool snippet_equals(struct snippet snippet, const char *string)
{
    size_t same = 0;
    while (same < snippet.length && snippet.start[same] == string[same]) {
        same++;
    }
    return same == snippet.length && string[same] == '\0';
}

/* Makes room for so many more. */
void hash_list_reserve(struct hash_list *ids, size_t extra);
void hash_list_add(struct hash_list *ids, uint64_t id);

/* The same double as number_parse gives. */
bool value_parse_number(struct snippet text, double *value);

/* The minute of the date that was read last, which the next nearly always shares. Start it as
 * `{0}`. */
struct date_minute {
    char text[sizeof "2023-11-16 18:17:" - 1];
    double time_s;
};

/* Seconds since 1970, from "2023-11-16 18:17:03.9799600", with a T or a zone or neither. A time
 * with no zone counts as UTC. */
bool value_parse_date(struct snippet text, struct date_minute *last, double *time_s);

/* The same for a date in that last minute, with no zone and from one to eight digits after its
 * point, at the start of a longer text. Returns its length, or 0 if none is there or the text ends
 * soon. */
static inline size_t value_take_near_date(struct snippet text, const struct date_minute *last,
                                          double *time_s)
{
    const size_t known = sizeof last->text;
    const size_t before_fraction = known + strlen("03.");
    if (text.length < before_fraction + WORD_BYTES || memcmp(text.start, last->text, known) != 0) {
        return 0;
    }
    const char *at = text.start + known;
    uint64_t fraction = 0;
    size_t count = take_digits(text.start + before_fraction, &fraction);
    if (at[0] < '0' || at[0] > '5' || !is_digit(at[1]) || at[2] != '.' || count == 0) {
        return 0;
    }
    int64_t scale = (int64_t)power_of_ten(count);
    int64_t digits = (10 * (at[0] - '0') + at[1] - '0') * scale + (int64_t)fraction;
    *time_s = last->time_s + (double)digits / (double)scale;
    return before_fraction + count;
}

/* An integer that fits in 64 bits, signed or not, is itself, even if it is written as 7.0. Anything
 * else, such as a UUID or a longer hash, is hashed to 64 bits. */
uint64_t value_parse_id(struct snippet text);
