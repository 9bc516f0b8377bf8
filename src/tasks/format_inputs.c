/* A projector's rows: an input and its target, in two fields of JSON or as a record of FASTA. */
#include <stdlib.h>
#include <string.h>

#include "tasks/formats.h"
#include "tasks/rows.h"

static enum status get_field(json_object *row, const char *key, const char *flag,
                             const char **string, struct error *error)
{
    if (!json_object_object_get_ex(row, key, NULL)) {
        struct text present = {0};
        JSON_FOR_EACH (member, row) {
            text_separate(&present, ", ");
            text_append(&present, json_member_key(member));
        }
        error_format(error, "the row has no '%s'; name one of its keys (%.200s) with %s", key,
                     text_string(&present), flag);
        text_destroy(&present);
        return STATUS_BAD_INPUT;
    }
    json_object *value = NULL;
    TRY(row_get(row, key, json_type_string, &value, error));
    *string = value != NULL ? json_object_get_string(value) : "";
    if (value != NULL && strlen(*string) != (size_t)json_object_get_string_len(value)) {
        return FAIL(error, STATUS_BAD_INPUT, "'%s' holds a zero byte; remove it", key);
    }
    return STATUS_OK;
}

enum status row_get_field(json_object *row, const char *key, const char *flag, const char **string,
                          struct error *error)
{
    char *folded = row_fold_key(key);
    bool is_folded =
        !json_object_object_get_ex(row, key, NULL) && json_object_object_get_ex(row, folded, NULL);
    enum status status = get_field(row, is_folded ? folded : key, flag, string, error);
    free(folded);
    return status;
}

static enum status encode_fields(json_object *row, const struct row_context *context,
                                 struct chat_samples *samples, struct error *error)
{
    const struct input_request *inputs = context->inputs;
    const char *input = NULL;
    const char *target = NULL;
    TRY(row_get_field(row, inputs->input_field, "--input-field", &input, error));
    TRY(row_get_field(row, inputs->target_field, "--target-field", &target, error));
    return frame_encode(inputs->frame, input, target, samples, error);
}

static enum status encode_fasta(json_object *row, const struct row_context *context,
                                struct chat_samples *samples, struct error *error)
{
    return frame_encode(context->inputs->frame, json_get_string(row, FASTA_SEQUENCE_KEY),
                        json_get_string(row, FASTA_DESCRIPTION_KEY), samples, error);
}

const struct data_format fields_format = {.name = "fields", .encode = encode_fields};
const struct data_format fasta_format = {.name = "fasta", .encode = encode_fasta};
