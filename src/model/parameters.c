#include "model/parameters.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "device/random.h"

enum {
    ALIGNMENT_BYTES = 256,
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
    *parameters = (struct parameters){0};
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

size_t parameters_total_length(const struct parameters *parameters, bool only_trainable)
{
    size_t length = 0;
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        length += parameter->is_trainable || !only_trainable ? parameter_length(parameter) : 0;
    }
    return length;
}

void *parameter_values(const struct parameter *parameter, enum element_type *type)
{
    *type = parameter->is_trainable ? ELEMENT_FP32 : parameter->type;
    return parameter->is_trainable ? parameter->master : parameter->working;
}

/* Returns the parameter's offset in an array whose end is `*end_bytes`, and moves the end. */
static size_t place(const struct parameter *parameter, enum element_type type, size_t *end_bytes)
{
    size_t aligned = (*end_bytes + ALIGNMENT_BYTES - 1) / ALIGNMENT_BYTES * ALIGNMENT_BYTES;
    size_t offset_bytes = parameter->follows ? *end_bytes : aligned;
    *end_bytes = offset_bytes + parameter_length(parameter) * element_size(type);
    return offset_bytes;
}

/* Points each parameter into the arrays, sets `state_length`, and returns the size of `working`. */
static size_t place_all(struct parameters *parameters, enum element_type type, void *working)
{
    size_t state_bytes = 0;
    size_t working_bytes = 0;
    for (size_t index = 0; index < parameters->count; index++) {
        struct parameter *parameter = parameters->items[index];
        parameter->type = parameter->kind == PARAMETER_VECTOR ? ELEMENT_FP32 : type;
        if (parameter->is_trainable) {
            size_t offset_bytes = place(parameter, ELEMENT_FP32, &state_bytes);
            parameter->master = arena_within(parameters->masters, offset_bytes);
            parameter->gradient = arena_within(parameters->gradients, offset_bytes);
            parameter->moments[0] = arena_within(parameters->moments[0], offset_bytes);
            parameter->moments[1] = arena_within(parameters->moments[1], offset_bytes);
            parameter->rounded = type != ELEMENT_FP32
                                     ? arena_within(working, place(parameter, type, &working_bytes))
                                     : NULL;
            parameter->working =
                parameter->type == ELEMENT_FP32 ? parameter->master : parameter->rounded;
        } else {
            parameter->working =
                arena_within(working, place(parameter, parameter->type, &working_bytes));
        }
    }
    parameters->state_length = state_bytes / sizeof(float);
    return working_bytes;
}

void parameters_lay_out(struct parameters *parameters, enum element_type type, struct arena *arena)
{
    size_t working_bytes = place_all(parameters, type, NULL);
    size_t length = parameters->state_length;
    parameters->masters = arena_take(arena, ARENA_WEIGHTS, length, sizeof(float));
    parameters->gradients = arena_take(arena, ARENA_GRADIENTS, length, sizeof(float));
    parameters->moments[0] = arena_take(arena, ARENA_OPTIMIZER, length, sizeof(float));
    parameters->moments[1] = arena_take(arena, ARENA_OPTIMIZER, length, sizeof(float));
    place_all(parameters, type, arena_take(arena, ARENA_WEIGHTS, working_bytes, 1));
}

static uint64_t seed_for(const struct parameter *parameter, uint64_t seed)
{
    for (const char *letter = parameter->name; *letter != '\0'; letter++) {
        seed = random_word(seed, (unsigned char)*letter);
    }
    return seed;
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
        struct initialise_args args = {
            .count = parameter_length(parameter),
            .seed = seed_for(parameter, seed),
            .mean = parameter->mean,
            .deviation = parameter->deviation,
            .is_flat = parameter->is_flat,
        };
        args.target = parameter_values(parameter, &args.type);
        if (!only_adapters || parameter->kind == PARAMETER_ADAPTER) {
            TRY(compute->tensor->initialise(compute->stream, &args, error));
        }
    }
    return parameters_refresh(parameters, compute, error);
}

enum status parameters_refresh(struct parameters *parameters, struct compute *compute,
                               struct error *error)
{
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        struct convert_args args = {parameter->working,          parameter->type,
                                    parameter->master,           ELEMENT_FP32,
                                    parameter_length(parameter), 1};
        if (parameter->is_trainable && parameter->working != parameter->master) {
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
            parameter->kind == PARAMETER_TABLE || parameter->kind == PARAMETER_VECTOR;
        if (!parameter->is_trainable || !is_added_to) {
            continue;
        }
        if (start == NULL || parameter->gradient - end > longest_gap) {
            TRY(clear_between(compute, start, end, error));
            start = parameter->gradient;
        }
        end = parameter->gradient + parameter_length(parameter);
    }
    return clear_between(compute, start, end, error);
}
