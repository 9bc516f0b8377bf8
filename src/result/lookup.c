#include "result/lookup.h"

#include <math.h>

const struct measurement *record_find_measurement(const struct record *record, const char *name,
                                                  const char *subject)
{
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *item = &record->measurements[index];
        if (string_equal(item->name, name) &&
            (subject == NULL || string_equal(item->subject, subject))) {
            return item;
        }
    }
    return NULL;
}

double record_find_value(const struct record *record, const char *name, const char *subject)
{
    const struct measurement *item = record_find_measurement(record, name, subject);
    return item != NULL ? item->value : NAN;
}
