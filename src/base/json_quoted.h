/* JSON that was converted from a table has its numbers in quotes. */
#pragma once

#include "base/json.h"

/* As json_number, but a string of a number will do. */
double json_quoted_number(json_object *value);
