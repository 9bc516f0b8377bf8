#include "train/slices.h"

#include "base/file.h"
#include "base/number.h"
#include "model/transfer.h"

enum {
    STATE_COUNT = 3,
};

static const char *const state_names[STATE_COUNT + 1] = {"weight", "first_moment", "second_moment",
                                                         NULL};

static float *state_of(const struct parameter *parameter, size_t state)
{
    return state == 0 ? parameter->master : parameter->moments[state - 1];
}

static enum status write_all(const struct parameters *parameters, struct compute *compute,
                             struct safetensors_writer *writer, struct error *error)
{
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        for (size_t state = 0; parameter->is_trainable && state < STATE_COUNT; state++) {
            struct path name = path_format("%s:%s:0", parameter->name, state_names[state]);
            transfer_declare(writer, name.text, parameter, ELEMENT_FP32);
        }
    }
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        for (size_t state = 0; parameter->is_trainable && state < STATE_COUNT; state++) {
            TRY(transfer_out(compute, state_of(parameter, state), ELEMENT_FP32,
                             parameter_length(parameter), writer, ELEMENT_FP32, error));
        }
    }
    return STATUS_OK;
}

enum status slices_write(const char *path, const struct parameters *parameters,
                         struct compute *compute, struct digest *digest, struct error *error)
{
    struct safetensors_writer *writer = safetensors_writer_create(path);
    enum status status = write_all(parameters, compute, writer, error);
    if (status != STATUS_OK) {
        safetensors_abandon(writer);
        return status;
    }
    return safetensors_finish(writer, digest, error);
}

/* Where the slice belongs, or nowhere if it is no slice of this model. */
static struct held_array find_place(const struct parameters *parameters,
                                    const struct stored_tensor *slice, struct rectangle *place)
{
    struct strings words = {0};
    strings_split(&words, slice->name, ":");
    uint64_t first_row = 0;
    bool is_named = words.count == 3 && number_parse_unsigned(words.items[2], &first_row);
    struct parameter *parameter = is_named ? parameters_find(parameters, words.items[0]) : NULL;
    int state = is_named ? string_index(state_names, words.items[1]) : -1;
    strings_destroy(&words);
    if (parameter == NULL || !parameter->is_trainable || state < 0 || slice->dimension_count == 0 ||
        slice->shape[slice->dimension_count - 1] != parameter->columns ||
        first_row > parameter->rows ||
        slice->element_count > (parameter->rows - first_row) * parameter->columns) {
        return (struct held_array){0};
    }
    *place = (struct rectangle){first_row, 0, slice->element_count / parameter->columns,
                                parameter->columns};
    return (struct held_array){parameter, state_of(parameter, (size_t)state), ELEMENT_FP32};
}

static enum status read_slices(const struct safetensors *file, struct parameters *parameters,
                               struct compute *compute, size_t *length, struct error *error)
{
    for (size_t index = 0; index < safetensors_count(file); index++) {
        const struct stored_tensor *slice = safetensors_at(file, index);
        struct rectangle place = {0};
        struct held_array array = find_place(parameters, slice, &place);
        if (array.parameter == NULL) {
            return FAIL(error, STATUS_BAD_INPUT, "%s is no part of this model", slice->name);
        }
        TRY(transfer_in_slice(compute, slice, place, array, error));
        *length += slice->element_count;
    }
    return STATUS_OK;
}

enum status slices_read(const char *folder, json_object *files, struct parameters *parameters,
                        struct compute *compute, struct error *error)
{
    size_t length = 0;
    for (size_t index = 0; index < json_length(files); index++) {
        const char *name = json_object_get_string(json_at(files, index));
        struct safetensors *file = NULL;
        if (name == NULL || !path_is_inside(name)) {
            return FAIL(error, STATUS_BAD_INPUT, "it names a file outside its folder");
        }
        TRY(safetensors_open(path_join(folder, name).text, &file, error));
        enum status status = read_slices(file, parameters, compute, &length, error);
        safetensors_close(file);
        TRY(status);
    }
    size_t wanted = STATE_COUNT * parameters_total_length(parameters, true);
    if (length != wanted) {
        return FAIL(error, STATUS_BAD_INPUT, "it holds %zu numbers, and this model's state has %zu",
                    length, wanted);
    }
    return parameters_refresh(parameters, compute, error);
}
