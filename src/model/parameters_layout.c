/* Where parameters lie in memory.
 *
 * The state is laid out section by section, and within a section in the table's order. So a block's
 * gradients are one stretch, the next block's follow them, and any run of blocks is one collective.
 *
 * A sharded bundle is a flat array, cut into equal parts with no regard for where its tensors or
 * their rows end. An all-gather of the parts then gives the operations their tensors in place, and
 * a reduce-scatter takes their gradients from where they were computed: nothing is ever packed.
 * Vectors are not sharded. They are a few ten-thousandths of a model, and are fp32 among halves. */
#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "model/parameters.h"

enum {
    ALIGNMENT_BYTES = 256,
    SHARD_ALIGNMENT = ALIGNMENT_BYTES / 2, /* in elements, which have at least two bytes */
};

/* An array that is handed out from its start. In a dry run its base is NULL. */
struct supply {
    void *base;
    size_t used_bytes;
};

/* For sharded bundles while they are whole. */
struct room {
    struct supply working;
    struct supply gradients;
};

struct placement {
    struct parameters *parameters;
    const struct mesh *mesh;
    enum element_type type;
    size_t state_length;
    struct supply rounded;
    struct room rooms[1 + PARAMETER_SLOTS]; /* of what is outside the blocks, then the slots */
};

static size_t clamp(size_t value, size_t least, size_t most)
{
    return least_of(most_of(value, least), most);
}

static void *take(struct supply *supply, size_t size_bytes, bool follows)
{
    size_t offset_bytes = round_up(supply->used_bytes, follows ? 1 : ALIGNMENT_BYTES);
    supply->used_bytes = offset_bytes + size_bytes;
    return arena_within(supply->base, offset_bytes);
}

static float *floats_within(const float *array, size_t offset)
{
    return arena_within(array, offset * sizeof *array);
}

unsigned parameter_section(const struct parameter *parameter, const struct mesh *mesh)
{
    bool is_sharded = mesh_size(mesh, AXIS_SHARD) > 1 && parameter->kind != PARAMETER_VECTOR;
    bool is_repeated = mesh_size(mesh, AXIS_TENSOR) > 1 && !parameter_is_portion(parameter);
    return (is_sharded ? SECTION_SHARDED : 0) | (is_repeated ? SECTION_REPEATED : 0);
}

int section_copy_count(unsigned section, const struct mesh *mesh)
{
    return mesh_size(mesh, AXIS_REPLICA) *
           (section & SECTION_SHARDED ? 1 : mesh_size(mesh, AXIS_SHARD)) *
           (section & SECTION_REPEATED ? mesh_size(mesh, AXIS_TENSOR) : 1);
}

bool section_is_first_copy(unsigned section, const struct mesh *mesh)
{
    return mesh_index(mesh, AXIS_REPLICA) == 0 &&
           (section & SECTION_SHARDED || mesh_index(mesh, AXIS_SHARD) == 0) &&
           (!(section & SECTION_REPEATED) || mesh_index(mesh, AXIS_TENSOR) == 0);
}

static bool is_of_kind(const struct parameter *parameter, const struct bundle *bundle,
                       const struct mesh *mesh)
{
    return parameter->is_trainable == bundle->is_trainable &&
           parameter_section(parameter, mesh) == bundle->section;
}

/* Adds a bundle like `kind` for each run of its parameters that are of one stage. */
static void add_bundles(struct parameters *parameters, struct bundle kind, const struct mesh *mesh)
{
    size_t earlier_count = parameters->bundle_count;
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        if (!is_of_kind(parameter, &kind, mesh)) {
            continue;
        }
        if (parameters->bundle_count == earlier_count || parameter->stage != kind.stage) {
            kind.stage = parameter->stage;
            kind.first_item = index;
            APPEND(parameters->bundles, parameters->bundle_count, kind);
        }
        parameters->bundles[parameters->bundle_count - 1].end_item = index + 1;
    }
}

static void point_into_state(struct parameter *parameter, const struct parameters *parameters,
                             size_t offset)
{
    parameter->master = floats_within(parameters->masters, offset);
    parameter->held_gradient = floats_within(parameters->gradients, offset);
    parameter->moments[0] = floats_within(parameters->moments[0], offset);
    parameter->moments[1] = floats_within(parameters->moments[1], offset);
}

static void place_whole(struct placement *placement, struct parameter *parameter)
{
    size_t length = parameter_length(parameter);
    bool follows = parameter->follows;
    parameter->type = parameter->kind == PARAMETER_VECTOR ? ELEMENT_FP32 : placement->type;
    parameter->is_sharded = false;
    parameter->held_first = 0;
    parameter->held_length = length;
    if (!parameter->is_trainable) {
        parameter->rounded =
            take(&placement->rounded, length * element_size(parameter->type), follows);
        parameter->working = parameter->rounded;
        return;
    }
    size_t offset =
        round_up(placement->state_length, follows ? 1 : ALIGNMENT_BYTES / sizeof(float));
    placement->state_length = offset + length;
    point_into_state(parameter, placement->parameters, offset);
    parameter->gradient = parameter->held_gradient;
    parameter->rounded =
        placement->type != ELEMENT_FP32
            ? take(&placement->rounded, length * element_size(placement->type), follows)
            : NULL;
    parameter->working = parameter->type == ELEMENT_FP32 ? parameter->master : parameter->rounded;
}

/* Returns the parameter's offset in a sharded bundle whose end is `*end`, and moves the end. */
static size_t append_to_bundle(const struct parameter *parameter, size_t *end)
{
    size_t offset = round_up(*end, parameter->follows ? 1 : SHARD_ALIGNMENT);
    *end = offset + parameter_length(parameter);
    return offset;
}

static void place_shard(const struct placement *placement, const struct bundle *bundle,
                        struct parameter *parameter, size_t offset)
{
    size_t size = element_size(placement->type);
    size_t part_first = (size_t)mesh_index(placement->mesh, AXIS_SHARD) * bundle->part_length;
    size_t part_end = part_first + bundle->part_length;
    size_t first = clamp(offset, part_first, part_end);
    size_t end = clamp(offset + parameter_length(parameter), part_first, part_end);
    parameter->type = placement->type;
    parameter->working = arena_within(bundle->working, offset * size);
    parameter->gradient = floats_within(bundle->gradient, offset);
    parameter->is_sharded = true;
    parameter->held_first = end > first ? first - offset : 0;
    parameter->held_length = end - first;
    parameter->rounded = arena_within(bundle->part, (first - part_first) * size);
    if (parameter->is_trainable) {
        point_into_state(parameter, placement->parameters,
                         bundle->state.first + first - part_first);
        parameter->rounded = placement->type != ELEMENT_FP32 ? parameter->rounded : NULL;
    }
}

static void cut_into_parts(struct placement *placement, struct bundle *bundle)
{
    const struct parameters *parameters = placement->parameters;
    size_t part_count = (size_t)mesh_size(placement->mesh, AXIS_SHARD);
    size_t length = 0;
    for (size_t index = bundle->first_item; index < bundle->end_item; index++) {
        if (is_of_kind(parameters->items[index], bundle, placement->mesh)) {
            append_to_bundle(parameters->items[index], &length);
        }
    }
    bundle->part_length = round_up(length, part_count * SHARD_ALIGNMENT) / part_count;
    bundle->part =
        bundle->is_trainable && placement->type == ELEMENT_FP32
            ? floats_within(parameters->masters, bundle->state.first)
            : take(&placement->rounded, bundle->part_length * element_size(placement->type), false);
    placement->state_length += bundle->is_trainable ? bundle->part_length : 0;
}

static void place_bundle(struct placement *placement, struct bundle *bundle)
{
    struct parameters *parameters = placement->parameters;
    bundle->state.first = placement->state_length;
    if (bundle->section & SECTION_SHARDED) {
        cut_into_parts(placement, bundle);
    } else {
        for (size_t index = bundle->first_item; index < bundle->end_item; index++) {
            if (is_of_kind(parameters->items[index], bundle, placement->mesh)) {
                place_whole(placement, parameters->items[index]);
            }
        }
    }
    placement->state_length = round_up(placement->state_length, ALIGNMENT_BYTES / sizeof(float));
    bundle->state.length = placement->state_length - bundle->state.first;
    struct stretch *section = &parameters->sections[bundle->section];
    section->first = section->length > 0 ? section->first : bundle->state.first;
    section->length += bundle->state.length;
}

static void give_room(struct placement *placement, struct bundle *bundle, struct room *room)
{
    size_t length = bundle->part_length * (size_t)mesh_size(placement->mesh, AXIS_SHARD);
    bundle->working = take(&room->working, length * element_size(placement->type), false);
    bundle->gradient =
        bundle->is_trainable ? take(&room->gradients, length * sizeof(float), false) : NULL;
    size_t end = 0;
    for (size_t index = bundle->first_item; index < bundle->end_item; index++) {
        struct parameter *parameter = placement->parameters->items[index];
        if (is_of_kind(parameter, bundle, placement->mesh)) {
            place_shard(placement, bundle, parameter, append_to_bundle(parameter, &end));
        }
    }
}

/* A room is as large as the largest of the stages that take turns in it. */
static void place_stage(struct placement *placement, size_t stage)
{
    struct room *shared = &placement->rooms[stage > 0 ? 1 + (stage - 1) % PARAMETER_SLOTS : 0];
    struct room room = {{shared->working.base, 0}, {shared->gradients.base, 0}};
    for (size_t index = 0; index < placement->parameters->bundle_count; index++) {
        struct bundle *bundle = &placement->parameters->bundles[index];
        if (bundle->stage == stage && bundle->section & SECTION_SHARDED) {
            give_room(placement, bundle, &room);
        }
    }
    shared->working.used_bytes = most_of(room.working.used_bytes, shared->working.used_bytes);
    shared->gradients.used_bytes = most_of(room.gradients.used_bytes, shared->gradients.used_bytes);
}

static void place_all(struct placement *placement)
{
    struct parameters *parameters = placement->parameters;
    for (unsigned section = 0; section < SECTION_COUNT; section++) {
        parameters->sections[section] = (struct stretch){0};
    }
    for (size_t index = 0; index < parameters->bundle_count; index++) {
        place_bundle(placement, &parameters->bundles[index]);
    }
    for (size_t stage = 0; stage <= parameters->block_count; stage++) {
        place_stage(placement, stage);
    }
}

static struct supply supply_for(struct supply needed, enum arena_use use, struct arena *arena)
{
    return (struct supply){arena_take(arena, use, needed.used_bytes, 1), 0};
}

void parameters_lay_out_among(struct parameters *parameters, enum element_type type,
                              const struct mesh *mesh, struct arena *arena)
{
    free(parameters->bundles);
    parameters->bundles = NULL;
    parameters->bundle_count = 0;
    for (unsigned section = 0; section < SECTION_COUNT; section++) {
        add_bundles(parameters, (struct bundle){.section = section, .is_trainable = true}, mesh);
        add_bundles(parameters, (struct bundle){.section = section}, mesh);
    }
    struct placement dry = {.parameters = parameters, .mesh = mesh, .type = type};
    struct placement real = dry;
    place_all(&dry);

    size_t length = dry.state_length;
    parameters->state_length = length;
    parameters->masters = arena_take(arena, ARENA_WEIGHTS, length, sizeof(float));
    parameters->gradients = arena_take(arena, ARENA_GRADIENTS, length, sizeof(float));
    parameters->moments[0] = arena_take(arena, ARENA_OPTIMIZER, length, sizeof(float));
    parameters->moments[1] = arena_take(arena, ARENA_OPTIMIZER, length, sizeof(float));
    real.rounded = supply_for(dry.rounded, ARENA_WEIGHTS, arena);
    for (size_t index = 0; index < COUNT_OF(real.rooms); index++) {
        real.rooms[index].working = supply_for(dry.rooms[index].working, ARENA_WEIGHTS, arena);
        real.rooms[index].gradients =
            supply_for(dry.rooms[index].gradients, ARENA_GRADIENTS, arena);
    }
    place_all(&real);
}

void parameters_lay_out(struct parameters *parameters, enum element_type type, struct arena *arena)
{
    parameters_lay_out_among(parameters, type, NULL, arena);
}
