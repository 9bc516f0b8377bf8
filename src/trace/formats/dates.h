/* Dates that are not written as ISO 8601 has them. Only rows that value_parse_date has refused come
 * here, so it need not be fast. */
#pragma once

#include "trace/formats/values.h"

/* Seconds since 1970, from such as "2023/11/16 8:17:03,98", "16.11.2023 18:17:03 UTC" or
 * "16 Nov 2023 18:17:03 +0800". A date such as 01/02/2023 is refused, since countries disagree on
 * it, and so is a time that has lost its seconds. */
bool date_parse_spelling(struct snippet text, double *time_s);
