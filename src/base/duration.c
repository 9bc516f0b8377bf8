#include "base/duration.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define LONGEST_DURATION_S (366.0 * 24 * 3600)

bool duration_parse(const char *string, double *seconds)
{
    char *number = string_copy(string);
    double scale = string_ends_with(string, "h") ? 3600 : (string_ends_with(string, "m") ? 60 : 1);
    if (scale > 1 || string_ends_with(string, "s")) {
        number[strlen(number) - 1] = '\0';
    }
    bool is_number = number_parse(string_trim(number), seconds);
    free(number);
    if (!is_number) {
        return false;
    }
    *seconds *= scale;
    return *seconds >= 0 && *seconds <= LONGEST_DURATION_S;
}
