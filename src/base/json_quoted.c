#include "base/json_quoted.h"

#include "base/number.h"

double json_quoted_number(json_object *value)
{
    double number = 0;
    bool is_quoted = json_object_is_type(value, json_type_string) &&
                     number_parse(json_object_get_string(value), &number);
    return is_quoted ? number : json_number(value);
}
