#include "model/config_keys.h"

#include <math.h>

enum status key_refuse(const char *key, json_object *value, struct error *error)
{
    return FAIL(error, STATUS_BAD_INPUT, "%s is %.200s, which assay does not implement", key,
                json_to_line(value));
}

enum status key_check_restrictions(json_object *source, const struct key_restriction *restrictions,
                                   size_t count, struct error *error)
{
    for (size_t index = 0; index < count; index++) {
        json_object *value = json_get(source, restrictions[index].key);
        json_object *allowed = json_tokener_parse(restrictions[index].allowed);
        bool is_allowed = value == NULL || json_object_equal(value, allowed) ||
                          json_number(value) == json_number(allowed);
        json_object_put(allowed);
        if (!is_allowed) {
            return key_refuse(restrictions[index].key, value, error);
        }
    }
    return STATUS_OK;
}

enum status key_read_size(json_object *source, const char *key, size_t largest, size_t *size,
                          struct error *error)
{
    double value = json_get(source, key) != NULL ? json_get_number(source, key) : (double)*size;
    if (!(value >= 1 && value <= (double)largest && value == floor(value))) {
        return FAIL(error, STATUS_BAD_INPUT, "%s must be a whole number from 1 to %zu", key,
                    largest);
    }
    *size = (size_t)value;
    return STATUS_OK;
}

enum status key_read_fraction(json_object *source, const char *key, double fallback,
                              float *fraction, struct error *error)
{
    double value = json_get(source, key) != NULL ? json_get_number(source, key) : fallback;
    if (!(value >= 0 && value <= 1)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s must be a number from 0 to 1", key);
    }
    *fraction = (float)value;
    return STATUS_OK;
}
