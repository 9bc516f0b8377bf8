#include "trace/formats/dates.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    LONGEST_DATE = 63,
    EARLIEST_YEAR = 1970 - 1900, /* as struct tm counts; it keeps out years of two digits */
};

/* Reads up to the seconds, and returns where they start, or NULL. */
static const char *take_minute(const char *date, struct tm *minute)
{
    static const char *const days[] = {
        "%Y-%m-%d",  "%Y/%m/%d", "%Y.%m.%d",    "%Y\u5e74%m\u6708%d\u65e5",
        "%d.%m.%Y",  "%d %b %Y", "%d-%b-%Y",    "%d/%b/%Y",
        "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y"};
    for (size_t index = 0; index < COUNT_OF(days); index++) {
        const char *rest = strptime(date, days[index], minute);
        if (rest != NULL && minute->tm_year >= EARLIEST_YEAR && strspn(rest, " T,:") > 0) {
            return strptime(rest + strspn(rest, " T,:"), "%H:%M:", minute);
        }
    }
    return NULL;
}

bool date_parse_spelling(struct snippet text, double *time_s)
{
    char date[LONGEST_DATE + 1];
    if (text.length > LONGEST_DATE) {
        return false;
    }
    snprintf(date, sizeof date, "%.*s", (int)text.length, text.start);
    struct tm minute = {0};
    const char *seconds = take_minute(date, &minute);
    if (seconds == NULL) {
        return false;
    }
    size_t seconds_length = strspn(seconds, "0123456789.,");
    const char *zone = seconds + seconds_length + strspn(seconds + seconds_length, " ");
    zone += strncmp(zone, "UTC", 3) == 0 || strncmp(zone, "GMT", 3) == 0 ? 3 : 0;

    char iso[2 * LONGEST_DATE];
    size_t length = strftime(iso, sizeof iso, "%Y-%m-%d %H:%M:", &minute);
    snprintf(iso + length, sizeof iso - length, "%.*s%s", (int)seconds_length, seconds, zone);
    char *comma = strchr(iso, ',');
    if (comma != NULL) {
        *comma = '.';
    }
    return value_parse_date((struct snippet){iso, strlen(iso)}, &(struct date_minute){0}, time_s);
}
