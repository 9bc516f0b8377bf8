/* Finding one figure in a record. It is a scan: judging, which needs millions, has its own index.
 */
#pragma once

#include "result/record.h"

/* The first of that name, whatever its labels; NULL if there is none. A NULL `subject` is any. */
const struct measurement *record_find_measurement(const struct record *record, const char *name,
                                                  const char *subject);

/* Its value, which is NaN if it is not there or was not measured. */
double record_find_value(const struct record *record, const char *name, const char *subject);
