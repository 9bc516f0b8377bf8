#include "model/parameters.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "device/random.h"

enum {
    GPU_LONGEST_CLEARED_GAP = 1 << 21, /* elements that take about as long to clear as a launch */
};

struct parameter *parameters_add(struct parameters *parameters, struct parameter description,
                                 const char *format, ...)
{
    struct parameter *parameter = memory_allocate(1, sizeof *parameter);
    *parameter = description;
    if (description.portion.whole_rows == 0) {
        parameter->portion = (struct portion){description.rows, description.columns, 0, 0};
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(parameter->name, sizeof parameter->name, format, arguments);
    va_end(arguments);
    APPEND(parameters->items, parameters->count, parameter);
    return parameter;
}

void parameters_destroy(struct parameters *parameters)
{
    for (size_t index = 0; index < parameters->count; index++) {
        free(parameters->items[index]);
    }
    free(parameters->items);
    free(parameters->bundles);
    *parameters = (struct parameters){0};
}

void parameters_end_block(struct parameters *parameters, size_t first_item)
{
    parameters->block_count++;
    for (size_t index = first_item; index < parameters->count; index++) {
        parameters->items[index]->stage = parameters->block_count;
    }
}

struct parameter *parameters_find(const struct parameters *parameters, const char *name)
{
    for (size_t index = 0; index < parameters->count; index++) {
        if (string_equal(parameters->items[index]->name, name)) {
            return parameters->items[index];
        }
    }
    return NULL;
}

size_t parameter_length(const struct parameter *parameter)
{
    return parameter->rows * parameter->columns;
}

bool parameter_is_portion(const struct parameter *parameter)
{
    return parameter->rows != parameter->portion.whole_rows ||
           parameter->columns != parameter->portion.whole_columns;
}

struct rectangle parameter_whole(const struct parameter *parameter)
{
    return (struct rectangle){0, 0, parameter->portion.whole_rows,
                              parameter->portion.whole_columns};
}

size_t parameters_total_length(const struct parameters *parameters, bool only_trainable)
{
    size_t length = 0;
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        if (parameter->is_trainable || !only_trainable) {
            length += rectangle_area(parameter_whole(parameter));
        }
    }
    return length;
}

void *parameter_values(const struct parameter *parameter, enum element_type *type)
{
    *type = parameter->type;
    return parameter->is_sharded ? parameter->working : parameter_held_values(parameter, type);
}

void *parameter_held_values(const struct parameter *parameter, enum element_type *type)
{
    *type = parameter->is_trainable ? ELEMENT_FP32 : parameter->type;
    return parameter->is_trainable ? parameter->master : parameter->rounded;
}

size_t parameter_pieces(const struct parameter *parameter,
                        struct piece pieces[PARAMETER_MOST_PIECES])
{
    size_t width = parameter->columns;
    size_t count = 0;
    for (size_t offset = 0; offset < parameter->held_length; count++) {
        size_t row = (parameter->held_first + offset) / width;
        size_t column = (parameter->held_first + offset) % width;
        size_t left = parameter->held_length - offset;
        struct rectangle place = {
            .first_row = parameter->portion.first_row + row,
            .first_column = parameter->portion.first_column + column,
            .rows = column == 0 && left >= width ? left / width : 1,
            .columns = left < width - column ? left : width - column,
        };
        pieces[count] = (struct piece){place, offset};
        offset += rectangle_area(place);
    }
    return count;
}

static uint64_t seed_for(const struct parameter *parameter, uint64_t seed)
{
    for (const char *letter = parameter->name; *letter != '\0'; letter++) {
        seed = random_word(seed, (unsigned char)*letter);
    }
    return seed;
}

static enum status draw_piece(const struct parameter *parameter, struct piece piece,
                              struct compute *compute, uint64_t seed, struct error *error)
{
    struct overlap runs =
        overlap_joined(rectangles_overlap(parameter_whole(parameter), piece.place));
    struct initialise_args args = {
        .count = runs.length,
        .seed = seed_for(parameter, seed),
        .mean = parameter->mean,
        .deviation = parameter->deviation,
        .is_flat = parameter->is_flat,
    };
    void *held = parameter_held_values(parameter, &args.type);
    for (size_t run = 0; run < runs.count; run++) {
        size_t offset = piece.offset + run_start(runs.target, run);
        args.target = arena_within(held, offset * element_size(args.type));
        args.base_index = run_start(runs.source, run);
        TRY(compute->tensor->initialise(compute->stream, &args, error));
    }
    return STATUS_OK;
}

enum status parameters_initialise(struct parameters *parameters, struct compute *compute,
                                  uint64_t seed, bool only_adapters, struct error *error)
{
    float *const arrays[] = {parameters->masters, parameters->gradients, parameters->moments[0],
                             parameters->moments[1]};
    for (size_t index = 0; index < COUNT_OF(arrays); index++) {
        TRY(compute_clear(compute, arrays[index], parameters->state_length * sizeof(float), error));
    }
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        bool is_drawn = !only_adapters || parameter->kind == PARAMETER_ADAPTER;
        struct piece pieces[PARAMETER_MOST_PIECES];
        size_t piece_count = is_drawn ? parameter_pieces(parameter, pieces) : 0;
        for (size_t piece = 0; piece < piece_count; piece++) {
            TRY(draw_piece(parameter, pieces[piece], compute, seed, error));
        }
    }
    return parameters_refresh(parameters, compute, error);
}

enum status parameters_refresh(struct parameters *parameters, struct compute *compute,
                               struct error *error)
{
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        struct convert_args args = {parameter->rounded, compute->type,          parameter->master,
                                    ELEMENT_FP32,       parameter->held_length, 1};
        if (parameter->is_trainable && compute->type != ELEMENT_FP32 && args.count > 0) {
            TRY(compute->tensor->convert(compute->stream, &args, error));
        }
    }
    return STATUS_OK;
}

static enum status clear_between(struct compute *compute, float *start, const float *end,
                                 struct error *error)
{
    return start != NULL
               ? compute_clear(compute, start, (size_t)(end - start) * sizeof *start, error)
               : STATUS_OK;
}

enum status parameters_begin_step(struct parameters *parameters, struct compute *compute,
                                  struct error *error)
{
    ptrdiff_t longest_gap = compute_is_cpu(compute) ? 0 : GPU_LONGEST_CLEARED_GAP;
    float *start = NULL;
    float *end = NULL;
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        bool is_added_to =
            (parameter->kind == PARAMETER_TABLE || parameter->kind == PARAMETER_VECTOR) &&
            !parameter->is_set_by_pass;
        if (!parameter->is_trainable || parameter->is_sharded || !is_added_to) {
            continue;
        }
        if (start == NULL || parameter->gradient < end || parameter->gradient - end > longest_gap) {
            TRY(clear_between(compute, start, end, error));
            start = parameter->gradient;
        }
        end = parameter->gradient + parameter_length(parameter);
    }
    return clear_between(compute, start, end, error);
}
