#include "result/fields.h"

#include <math.h>

#include "base/file.h"
#include "base/suggest.h"

#define REQUIRED true
#define OPTIONAL false

const struct field input_fields[] = {
    {"path", FIELD_TEXT, offsetof(struct input, path), REQUIRED, NULL},
    {"sha256", FIELD_TEXT, offsetof(struct input, sha256), REQUIRED, NULL},
    {0},
};

const struct field member_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct member, name), REQUIRED, NULL},
    {"path", FIELD_PATH, offsetof(struct member, path), REQUIRED, NULL},
    {"verdict", FIELD_CHOICE, offsetof(struct member, verdict), REQUIRED, verdict_names},
    {0},
};

const struct field subject_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct subject, name), REQUIRED, NULL},
    {"kind", FIELD_TEXT, offsetof(struct subject, kind), REQUIRED, NULL},
    {"model", FIELD_TEXT, offsetof(struct subject, model), OPTIONAL, NULL},
    {"model_id", FIELD_TEXT, offsetof(struct subject, model_id), OPTIONAL, NULL},
    {0},
};

const struct field check_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct check, name), REQUIRED, NULL},
    {"subject", FIELD_TEXT, offsetof(struct check, subject), REQUIRED, NULL},
    {"status", FIELD_CHOICE, offsetof(struct check, status), REQUIRED, check_status_names},
    {"reason", FIELD_TEXT, offsetof(struct check, reason), OPTIONAL, NULL},
    {"duration_s", FIELD_NUMBER, offsetof(struct check, duration_s), OPTIONAL, NULL},
    {"log", FIELD_PATH, offsetof(struct check, log), OPTIONAL, NULL},
    {"run", FIELD_TEXT, offsetof(struct check, run), OPTIONAL, NULL},
    {0},
};

const struct field measurement_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct measurement, name), REQUIRED, NULL},
    {"subject", FIELD_TEXT, offsetof(struct measurement, subject), REQUIRED, NULL},
    {"labels", FIELD_OBJECT, offsetof(struct measurement, labels), OPTIONAL, NULL},
    {"value", FIELD_NUMBER, offsetof(struct measurement, value), REQUIRED, NULL},
    {"unit", FIELD_TEXT, offsetof(struct measurement, unit), OPTIONAL, NULL},
    {"origin", FIELD_CHOICE, offsetof(struct measurement, origin), OPTIONAL, origin_names},
    {"detail", FIELD_TEXT, offsetof(struct measurement, detail), OPTIONAL, NULL},
    {"samples", FIELD_ARRAY, offsetof(struct measurement, samples), OPTIONAL, NULL},
    {"interval", FIELD_ARRAY, offsetof(struct measurement, interval), OPTIONAL, NULL},
    {"headline", FIELD_FLAG, offsetof(struct measurement, is_headline), OPTIONAL, NULL},
    {0},
};

const struct field unmeasured_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct measurement, name), REQUIRED, NULL},
    {"subject", FIELD_TEXT, offsetof(struct measurement, subject), REQUIRED, NULL},
    {"labels", FIELD_OBJECT, offsetof(struct measurement, labels), OPTIONAL, NULL},
    {"why", FIELD_CHOICE, offsetof(struct measurement, absence), REQUIRED, absence_names},
    {"detail", FIELD_TEXT, offsetof(struct measurement, detail), OPTIONAL, NULL},
    {0},
};

const struct field table_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct table, name), REQUIRED, NULL},
    {"subject", FIELD_TEXT, offsetof(struct table, subject), REQUIRED, NULL},
    {"kind", FIELD_CHOICE, offsetof(struct table, kind), REQUIRED, table_kind_names},
    {"path", FIELD_PATH, offsetof(struct table, path), REQUIRED, NULL},
    {"title", FIELD_TEXT, offsetof(struct table, title), REQUIRED, NULL},
    {"charts", FIELD_OBJECT, offsetof(struct table, charts), OPTIONAL, NULL},
    {"run", FIELD_TEXT, offsetof(struct table, run), OPTIONAL, NULL},
    {0},
};

const struct field gate_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct gate, name), REQUIRED, NULL},
    {"subject", FIELD_TEXT, offsetof(struct gate, subject), REQUIRED, NULL},
    {"labels", FIELD_OBJECT, offsetof(struct gate, labels), OPTIONAL, NULL},
    {"verdict", FIELD_CHOICE, offsetof(struct gate, verdict), REQUIRED, verdict_names},
    {"value", FIELD_NUMBER, offsetof(struct gate, value), OPTIONAL, NULL},
    {"unit", FIELD_TEXT, offsetof(struct gate, unit), OPTIONAL, NULL},
    {"min", FIELD_NUMBER, offsetof(struct gate, minimum), OPTIONAL, NULL},
    {"max", FIELD_NUMBER, offsetof(struct gate, maximum), OPTIONAL, NULL},
    {"reason", FIELD_TEXT, offsetof(struct gate, reason), REQUIRED, NULL},
    {"source", FIELD_TEXT, offsetof(struct gate, source), REQUIRED, NULL},
    {"cause", FIELD_TEXT, offsetof(struct gate, cause), OPTIONAL, NULL},
    {"next_step", FIELD_TEXT, offsetof(struct gate, next_step), OPTIONAL, NULL},
    {"waiver", FIELD_TEXT, offsetof(struct gate, waiver), OPTIONAL, NULL},
    {0},
};

void fields_adopt(const struct field *fields, void *item, struct pool *pool)
{
    for (const struct field *field = fields; field->key != NULL; field++) {
        void *place = (char *)item + field->offset;
        if (field->type == FIELD_TEXT || field->type == FIELD_PATH) {
            *(const char **)place = pool_copy(pool, *(const char **)place);
        } else if (field->type == FIELD_OBJECT || field->type == FIELD_ARRAY) {
            pool_take_json(pool, json_object_get(*(json_object **)place));
        }
    }
}

static json_object *value_to_json(const struct field *field, const void *place)
{
    switch (field->type) {
    case FIELD_TEXT:
    case FIELD_PATH:
        return json_new_string(*(const char *const *)place);
    case FIELD_NUMBER:
        return json_new_number(*(const double *)place);
    case FIELD_FLAG:
        return *(const bool *)place ? json_object_new_boolean(true) : NULL;
    case FIELD_CHOICE:
        return json_new_string(field->choices[*(const int *)place]);
    default:
        return json_object_get(*(json_object *const *)place);
    }
}

json_object *fields_to_json(const struct field *fields, const void *item)
{
    json_object *object = json_object_new_object();
    for (const struct field *field = fields; field->key != NULL; field++) {
        json_set(object, field->key, value_to_json(field, (const char *)item + field->offset));
    }
    return object;
}

static bool has_type(const struct field *field, json_object *value)
{
    switch (field->type) {
    case FIELD_NUMBER:
        return !isnan(json_number(value));
    case FIELD_FLAG:
        return json_object_is_type(value, json_type_boolean);
    case FIELD_OBJECT:
        return json_object_is_type(value, json_type_object);
    case FIELD_ARRAY:
        return json_object_is_type(value, json_type_array);
    default:
        return json_object_is_type(value, json_type_string);
    }
}

/* Labels are matched by their text, and some JSON tools write 8 as 8.0. */
static json_object *with_whole_numbers(json_object *object)
{
    JSON_FOR_EACH (member, object) {
        json_object *value = json_member_value(member);
        double number = json_number(value);
        if (json_object_is_type(value, json_type_double) && number == floor(number) &&
            fabs(number) < 0x1p62) {
            json_set(object, json_member_key(member), json_object_new_int64((int64_t)number));
        }
    }
    return object;
}

/* `value` is NULL for an optional field that is absent. */
static enum status value_from_json(const struct field *field, json_object *value, void *place,
                                   struct error *error)
{
    bool is_string = json_object_is_type(value, json_type_string);
    const char *string = is_string ? json_object_get_string(value) : NULL;
    switch (field->type) {
    case FIELD_PATH:
        if (string != NULL && !path_is_inside(string)) {
            return FAIL(error, STATUS_BAD_INPUT, "'%s' leads outside the run folder", string);
        }
        *(const char **)place = string;
        break;
    case FIELD_TEXT:
        *(const char **)place = string;
        break;
    case FIELD_NUMBER:
        *(double *)place = json_number(value);
        break;
    case FIELD_FLAG:
        *(bool *)place = json_object_get_boolean(value);
        break;
    case FIELD_CHOICE:
        if (string != NULL && string_index(field->choices, string) < 0) {
            return suggest_among(field->key, string, field->choices, error);
        }
        *(int *)place = string != NULL ? string_index(field->choices, string) : 0;
        break;
    case FIELD_OBJECT:
        *(json_object **)place = with_whole_numbers(value);
        break;
    default:
        *(json_object **)place = value;
    }
    return STATUS_OK;
}

enum status fields_from_json(const struct field *fields, json_object *object, void *item,
                             struct error *error)
{
    for (const struct field *field = fields; field->key != NULL; field++) {
        json_object *value = json_get(object, field->key);
        if (value == NULL && field->is_required) {
            return FAIL(error, STATUS_BAD_INPUT, "'%s' is missing", field->key);
        }
        if (value != NULL && !has_type(field, value)) {
            return FAIL(error, STATUS_BAD_INPUT, "'%s' has the wrong type", field->key);
        }
        TRY(value_from_json(field, value, (char *)item + field->offset, error));
    }
    return STATUS_OK;
}
