#include "trace/formats/values.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "device/random.h"
#include "trace/large_memory.h"

enum {
    LONGEST_USUAL_NUMBER = 63,
    MINUTE_S = 60,
    HOUR_S = 3600,
    DAY_S = 86400,
};

void hash_list_reserve(struct hash_list *ids, size_t extra)
{
    if (ids->items == NULL || ids->count + extra > ids->capacity) {
        ids->capacity = 2 * (ids->count + extra);
        ids->items = large_memory_resize(ids->items, ids->capacity, sizeof *ids->items);
    }
}

void hash_list_add(struct hash_list *ids, uint64_t id)
{
    hash_list_reserve(ids, 1);
    ids->items[ids->count++] = id;
}

/* Kept apart, so that the usual case sets up no frame for it. */
__attribute__((noinline)) static bool parse_any_number(struct snippet text, double *value)
{
    char usual[LONGEST_USUAL_NUMBER + 1];
    char *copy = text.length < sizeof usual ? usual : memory_allocate(text.length + 1, 1);
    memcpy(copy, text.start, text.length);
    copy[text.length] = '\0';
    bool is_number = number_parse(copy, value);
    if (copy != usual) {
        free(copy);
    }
    return is_number;
}

/* Returns the length of the decimal that the text starts with, or 0 if it has none or a long one. A
 * short one is the quotient of two exact doubles, and so is rounded correctly (Clinger, How to read
 * floating point numbers accurately, 1990). */
static inline size_t take_short_decimal(struct snippet text, double *value)
{
    static const double powers[EXACT_DIGITS] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                                1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    const char *end = text.start + text.length;
    uint64_t digits = 0;
    const char *point = append_digits(text.start, end, &digits);
    const char *after =
        point < end && *point == '.' ? append_digits(point + 1, end, &digits) : point;
    if (point == text.start || after - text.start > EXACT_DIGITS) {
        return 0;
    }
    *value = (double)(int64_t)digits;
    if (after > point) {
        *value /= powers[after - point - 1];
    }
    return (size_t)(after - text.start);
}

bool value_parse_number(struct snippet text, double *value)
{
    size_t length = take_short_decimal(text, value);
    return (length > 0 && length == text.length) || parse_any_number(text, value);
}

/* -1 unless both are digits. */
static int two_digits(const char *at)
{
    return is_digit(at[0]) && is_digit(at[1]) ? 10 * (at[0] - '0') + at[1] - '0' : -1;
}

static bool is_within(int value, int least, int most)
{
    return value >= least && value <= most;
}

/* The days from 1970 to "2023-11-16". timegm would take longer than all the rest of a row. */
static bool parse_day(const char *at, int *days)
{
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    const int leap_days_before_1970 = 477;
    int year = 100 * two_digits(at) + two_digits(at + 2);
    int month = two_digits(at + 5);
    int day = two_digits(at + 8);
    if (year < 1 || two_digits(at + 2) < 0 || at[4] != '-' || at[7] != '-' ||
        !is_within(month, 1, 12)) {
        return false;
    }
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    int last = month > 2 ? year : year - 1; /* whose February has passed */
    int leap_days = last / 4 - last / 100 + last / 400 - leap_days_before_1970;
    *days = 365 * (year - 1970) + leap_days + days_before[month - 1] + day - 1;
    return is_within(day, 1, days_before[month] - days_before[month - 1] + (is_leap && month == 2));
}

/* Nothing, "Z", "+08", "+0800" or "+08:00". */
static bool parse_zone(struct snippet text, int *offset_s)
{
    *offset_s = 0;
    if (text.length == 0 || snippet_equals(text, "Z")) {
        return true;
    }
    bool has_minutes = text.length == 5 || (text.length == 6 && text.start[3] == ':');
    if ((text.start[0] != '+' && text.start[0] != '-') || (text.length != 3 && !has_minutes)) {
        return false;
    }
    int hours = two_digits(text.start + 1);
    int minutes = has_minutes ? two_digits(text.start + text.length - 2) : 0;
    *offset_s = (text.start[0] == '-' ? -1 : 1) * (hours * HOUR_S + minutes * MINUTE_S);
    return is_within(hours, 0, 23) && is_within(minutes, 0, 59);
}

static bool parse_minute(const char *at, struct date_minute *minute)
{
    int days = 0;
    int hours = two_digits(at + 11);
    int minutes = two_digits(at + 14);
    if (!parse_day(at, &days) || (at[10] != ' ' && at[10] != 'T') || at[13] != ':' ||
        at[16] != ':' || !is_within(hours, 0, 23) || !is_within(minutes, 0, 59)) {
        return false;
    }
    memcpy(minute->text, at, sizeof minute->text);
    minute->time_s = (double)days * DAY_S + (hours * HOUR_S + minutes * MINUTE_S);
    return true;
}

/* Returns their length, or 0. */
static size_t take_seconds(struct snippet text, double *seconds)
{
    size_t length = take_short_decimal(text, seconds);
    if (length > 0) {
        return length;
    }
    while (length < text.length && (is_digit(text.start[length]) || text.start[length] == '.')) {
        length++;
    }
    return parse_any_number((struct snippet){text.start, length}, seconds) ? length : 0;
}

bool value_parse_date(struct snippet text, struct date_minute *last, double *time_s)
{
    const size_t known = sizeof last->text;
    if (text.length < known + 2 ||
        (memcmp(text.start, last->text, known) != 0 && !parse_minute(text.start, last))) {
        return false;
    }
    struct snippet rest = {text.start + known, text.length - known};
    double seconds = 0;
    int offset_s = 0;
    size_t length = take_seconds(rest, &seconds);
    if (length < 2 ||
        !parse_zone((struct snippet){rest.start + length, rest.length - length}, &offset_s)) {
        return false;
    }
    *time_s = last->time_s - offset_s + seconds;
    return seconds < MINUTE_S + 1;
}

static uint64_t hash_text(struct snippet text)
{
    uint64_t hash = text.length;
    for (size_t start = 0; start < text.length; start += sizeof hash) {
        uint64_t word = 0;
        size_t left = text.length - start;
        memcpy(&word, text.start + start, left < sizeof word ? left : sizeof word);
        hash = random_mix(hash + RANDOM_STEP) ^ word;
    }
    return random_mix(hash);
}

uint64_t value_parse_id(struct snippet text)
{
    size_t first = text.length > 0 && text.start[0] == '-';
    size_t end = first;
    uint64_t value = 0;
    for (; end < text.length && is_digit(text.start[end]); end++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, (uint64_t)(text.start[end] - '0'), &value)) {
            return hash_text(text);
        }
    }
    struct snippet rest = {text.start + end, text.length - end};
    if (end == first || (rest.length > 0 && !snippet_equals(rest, ".0"))) {
        return hash_text(text);
    }
    return first == 0 ? value : 0 - value;
}
