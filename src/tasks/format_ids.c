/* {"input_ids": [...], "labels": [...]}, as transformers takes them: a label is its own token's id,
 * not the next one's, or -100 for no loss. */
#include <inttypes.h>
#include <math.h>

#include "base/json_quoted.h"
#include "base/memory.h"
#include "tasks/formats.h"

enum {
    IGNORED_LABEL = -100,
};

enum column {
    COLUMN_IDS,
    COLUMN_LABELS,
    COLUMN_ATTENTION,  /* 0 for padding, which is left out */
    COLUMN_COMPLETION, /* this and the next are TRL's: 0 for no loss */
    COLUMN_ASSISTANT,
    COLUMN_COUNT,
};

static const char *const column_keys[COLUMN_COUNT] = {"input_ids", "labels", "attention_mask",
                                                      "completion_mask", "assistant_masks"};

static enum status find_columns(json_object *row, json_object *columns[COLUMN_COUNT],
                                struct error *error)
{
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        TRY(row_get(row, column_keys[column], json_type_array, &columns[column], error));
        size_t length = json_length(columns[column]);
        if (columns[column] != NULL && length != json_length(columns[COLUMN_IDS])) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "'%s' has %zu items and 'input_ids' %zu; they must be as long",
                        column_keys[column], length, json_length(columns[COLUMN_IDS]));
        }
    }
    return STATUS_OK;
}

/* Such as 5.0 or "5". */
static bool parse_whole(json_object *item, int64_t *whole)
{
    double number = json_quoted_number(item);
    *whole = fabs(number) <= INT32_MAX ? (int64_t)number : 0;
    return (double)*whole == number;
}

/* A column that is absent lets the token through, supervised. */
static enum status read_position(json_object *const columns[COLUMN_COUNT], size_t position,
                                 int64_t values[COLUMN_COUNT], struct error *error)
{
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        json_object *item = json_at(columns[column], position);
        if (columns[column] == NULL) {
            values[column] = column == COLUMN_LABELS ? values[COLUMN_IDS] : 1;
        } else if (json_object_is_type(item, json_type_int)) {
            values[column] = json_object_get_int64(item);
        } else if (!parse_whole(item, &values[column])) {
            return FAIL(error, STATUS_BAD_INPUT, "item %zu of '%s' is %.40s; it must be an integer",
                        position + 1, column_keys[column], json_to_line(item));
        }
    }
    return STATUS_OK;
}

static enum status add_token(const int64_t values[COLUMN_COUNT], size_t position,
                             size_t vocabulary_size, struct chat_sample *sample,
                             struct error *error)
{
    int64_t id = values[COLUMN_IDS];
    int64_t label = values[COLUMN_LABELS];
    if (id < 0 || (uint64_t)id >= vocabulary_size || id > INT32_MAX) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "item %zu of 'input_ids' is %" PRId64 ", and the model's ids are 0 to %zu; "
                    "tokenize with its own tokenizer",
                    position + 1, id, vocabulary_size - 1);
    }
    if (label != id && label != IGNORED_LABEL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "item %zu of 'labels' is %" PRId64 "; it must be -100 or the same as in "
                    "'input_ids', %" PRId64 ", so do not shift the labels",
                    position + 1, label, id);
    }
    bool is_supervised =
        label == id && values[COLUMN_COMPLETION] != 0 && values[COLUMN_ASSISTANT] != 0;
    sample->tokens.ids[sample->tokens.count] = (int32_t)id;
    sample->is_supervised[sample->tokens.count++] = is_supervised;
    sample->supervised_count += is_supervised;
    return STATUS_OK;
}

enum status encode_ids(json_object *row, const struct row_context *context,
                       struct chat_samples *samples, struct error *error)
{
    json_object *columns[COLUMN_COUNT] = {0};
    TRY(find_columns(row, columns, error));
    size_t length = json_length(columns[COLUMN_IDS]);
    APPEND(samples->items, samples->count, (struct chat_sample){0});
    struct chat_sample *sample = &samples->items[samples->count - 1];
    sample->tokens.ids = memory_allocate(length, sizeof *sample->tokens.ids);
    sample->is_supervised = memory_allocate(length, sizeof *sample->is_supervised);
    for (size_t position = 0; position < length; position++) {
        int64_t values[COLUMN_COUNT] = {0};
        TRY(read_position(columns, position, values, error));
        if (values[COLUMN_ATTENTION] != 0) {
            TRY(add_token(values, position, context->vocabulary_size, sample, error));
        }
    }
    return STATUS_OK;
}
