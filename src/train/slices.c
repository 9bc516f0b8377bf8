#include "train/slices.h"

#include "base/file.h"
#include "base/number.h"
#include "device/random.h"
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

static bool is_written(const struct parameter *parameter, const struct mesh *mesh)
{
    return parameter->is_trainable && parameter->held_length > 0 &&
           section_is_first_copy(parameter_section(parameter, mesh), mesh);
}

static void declare(struct safetensors_writer *writer, const struct parameter *parameter,
                    size_t state)
{
    struct piece pieces[PARAMETER_MOST_PIECES];
    size_t piece_count = parameter_pieces(parameter, pieces);
    bool is_vector = parameter->kind == PARAMETER_VECTOR;
    for (size_t index = 0; index < piece_count; index++) {
        struct rectangle place = pieces[index].place;
        const uint64_t shape[] = {place.rows, place.columns};
        struct path name =
            path_format("%s:%s:%zu", parameter->name, state_names[state], place.first_row);
        if (place.columns < parameter->portion.whole_columns) {
            name = path_format("%s:%zu", name.text, place.first_column);
        }
        safetensors_declare(writer, name.text, ELEMENT_FP32, is_vector ? &shape[1] : shape,
                            is_vector ? 1 : 2);
    }
}

/* Returns whether there is anything to write. */
static bool declare_all(struct safetensors_writer *writer, const struct parameters *parameters,
                        const struct mesh *mesh)
{
    bool has_any = false;
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        for (size_t state = 0; is_written(parameter, mesh) && state < STATE_COUNT; state++) {
            declare(writer, parameter, state);
            has_any = true;
        }
    }
    return has_any;
}

static enum status write_all(const struct parameters *parameters, struct compute *compute,
                             struct safetensors_writer *writer, struct error *error)
{
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        for (size_t state = 0; is_written(parameter, compute->mesh) && state < STATE_COUNT;
             state++) {
            TRY(transfer_out(compute, state_of(parameter, state), ELEMENT_FP32,
                             parameter->held_length, writer, ELEMENT_FP32, error));
        }
    }
    return STATUS_OK;
}

enum status slices_write(const char *path, const struct parameters *parameters,
                         struct compute *compute, struct digest *digest, struct error *error)
{
    struct safetensors_writer *writer = safetensors_writer_create(path);
    bool has_any = declare_all(writer, parameters, compute->mesh);
    enum status status = write_all(parameters, compute, writer, error);
    *digest = (struct digest){0};
    if (status != STATUS_OK || !has_any) {
        safetensors_abandon(writer);
        return status;
    }
    return safetensors_finish(writer, digest, error);
}

/* Where a stored tensor belongs. */
struct slice {
    struct held_array array;
    struct rectangle place;
    size_t state;
};

/* Which numbers of the state some slices hold. Each place has a random weight: the step of one
 * random sequence at its row, times that of another at its column. So a rectangle's weights add up
 * at once, and slices that overlap cannot make up for a gap. */
struct coverage {
    size_t length;
    uint64_t weight;
};

static void cover(struct coverage *coverage, const struct parameter *parameter, size_t state,
                  struct rectangle place)
{
    uint64_t seed = (uintptr_t)parameter + state;
    uint64_t down =
        random_word(seed, place.first_row + place.rows) - random_word(seed, place.first_row);
    uint64_t across = random_word(~seed, place.first_column + place.columns) -
                      random_word(~seed, place.first_column);
    coverage->length += rectangle_area(place);
    coverage->weight += down * across;
}

static enum status check_coverage(struct coverage found, const struct parameters *parameters,
                                  struct error *error)
{
    struct coverage wanted = {0};
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        for (size_t state = 0; parameter->is_trainable && state < STATE_COUNT; state++) {
            cover(&wanted, parameter, state, parameter_whole(parameter));
        }
    }
    if (found.length != wanted.length) {
        return FAIL(error, STATUS_BAD_INPUT, "it holds %zu numbers, and this model's state has %zu",
                    found.length, wanted.length);
    }
    if (found.weight != wanted.weight) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "it holds some of this model's state twice, and lacks the rest");
    }
    return STATUS_OK;
}

static bool lies_within(size_t first, size_t length, size_t end)
{
    return first <= end && length <= end - first;
}

static bool parse_slice(const struct parameters *parameters, const struct stored_tensor *stored,
                        const struct strings *words, struct slice *slice)
{
    uint64_t row = 0;
    uint64_t column = 0;
    if (words->count < 3 || words->count > 4 || !number_parse_unsigned(words->items[2], &row) ||
        (words->count == 4 && !number_parse_unsigned(words->items[3], &column))) {
        return false;
    }
    const struct parameter *parameter = parameters_find(parameters, words->items[0]);
    int state = string_index(state_names, words->items[1]);
    size_t width = stored->dimension_count > 0 ? stored->shape[stored->dimension_count - 1] : 0;
    if (parameter == NULL || !parameter->is_trainable || state < 0 || width == 0) {
        return false;
    }
    struct rectangle whole = parameter_whole(parameter);
    *slice = (struct slice){{parameter, state_of(parameter, (size_t)state), ELEMENT_FP32},
                            {row, column, stored->element_count / width, width},
                            (size_t)state};
    return lies_within(row, slice->place.rows, whole.rows) &&
           (words->count == 4 ? lies_within(column, width, whole.columns) : width == whole.columns);
}

static enum status read_slices(const struct safetensors *file, struct parameters *parameters,
                               struct compute *compute, struct coverage *coverage,
                               struct error *error)
{
    for (size_t index = 0; index < safetensors_count(file); index++) {
        const struct stored_tensor *stored = safetensors_at(file, index);
        struct strings words = {0};
        struct slice slice = {0};
        strings_split(&words, stored->name, ":");
        bool belongs = parse_slice(parameters, stored, &words, &slice);
        strings_destroy(&words);
        if (!belongs) {
            return FAIL(error, STATUS_BAD_INPUT, "%s is no part of this model", stored->name);
        }
        TRY(transfer_in_slice(compute, stored, slice.place, slice.array, error));
        cover(coverage, slice.array.parameter, slice.state, slice.place);
    }
    return STATUS_OK;
}

enum status slices_read(const char *folder, json_object *files, struct parameters *parameters,
                        struct compute *compute, struct error *error)
{
    struct coverage coverage = {0};
    for (size_t index = 0; index < json_length(files); index++) {
        const char *name = json_object_get_string(json_at(files, index));
        struct safetensors *file = NULL;
        if (name == NULL || !path_is_inside(name)) {
            return FAIL(error, STATUS_BAD_INPUT, "it names a file outside its folder");
        }
        TRY(safetensors_open(path_join(folder, name).text, &file, error));
        enum status status = read_slices(file, parameters, compute, &coverage, error);
        safetensors_close(file);
        TRY(status);
    }
    TRY(check_coverage(coverage, parameters, error));
    return parameters_refresh(parameters, compute, error);
}
