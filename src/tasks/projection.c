#include "tasks/projection.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    ARRAY_COUNT = 4,
    SPARE_OFFSETS = 2, /* the end, and the tail's sequence */
};

struct projection *projection_create(const struct projection_design *design)
{
    struct projection *projection = memory_allocate(1, sizeof *projection);
    projection->design = *design;
    projection->encoder = encoder_declare(&design->encoder);
    projection->projector = projector_declare(design->kind, design->encoder.width,
                                              design->decoder->width, design->trains);
    return projection;
}

void projection_destroy(struct projection *projection)
{
    if (projection != NULL) {
        encoder_destroy(&projection->encoder);
        projector_destroy(&projection->projector);
        free(projection->host.ids);
        free(projection);
    }
}

static size_t size_bytes_of(const struct projection *projection)
{
    return (ARRAY_COUNT * projection->capacity + SPARE_OFFSETS) * sizeof(int32_t);
}

static struct input_arrays arrays_in(void *memory, size_t capacity)
{
    size_t array_bytes = capacity * sizeof(int32_t);
    return (struct input_arrays){memory, arena_within(memory, array_bytes),
                                 arena_within(memory, 2 * array_bytes),
                                 arena_within(memory, 3 * array_bytes)};
}

void projection_lay_out(struct projection *projection, const struct compute *compute,
                        size_t row_capacity, struct arena *arena)
{
    encoder_lay_out(&projection->encoder, compute->type, row_capacity, arena);
    projector_lay_out(&projection->projector, compute->type, row_capacity, arena);
    projection->capacity = row_capacity;
    projection->device =
        arrays_in(arena_take(arena, ARENA_SCRATCH, size_bytes_of(projection), 1), row_capacity);
}

enum status projection_prepare(struct projection *projection, struct compute *compute,
                               struct error *error)
{
    uint64_t seed = projection->design.seed;
    free(projection->host.ids);
    projection->host =
        arrays_in(memory_allocate(size_bytes_of(projection), 1), projection->capacity);
    TRY(parameters_initialise(&projection->encoder.parameters, compute, seed, false, error));
    return parameters_initialise(&projection->projector.parameters, compute, seed, false, error);
}

/* Takes the input that starts at `place`, and returns its length. */
static size_t take_input(struct projection *projection, int32_t *ids, size_t count, size_t place)
{
    struct input_arrays *host = &projection->host;
    int32_t first_id = (int32_t)projection->design.decoder->vocabulary_size;
    size_t first_row = (size_t)host->offsets[projection->input_count];
    size_t length = 0;
    for (; place + length < count && ids[place + length] >= first_id; length++) {
        host->ids[first_row + length] = ids[place + length] - first_id;
        host->positions[first_row + length] = (int32_t)length;
        host->places[first_row + length] = (int32_t)(place + length);
        ids[place + length] = 0;
    }
    host->offsets[++projection->input_count] = (int32_t)(first_row + length);
    projection->flops += encoder_flops(&projection->design.encoder, length) +
                         (double)length * projector_training_flops(&projection->projector);
    return length;
}

/* As in a batch, the tail is one more sequence, whose gradient is exactly zero. */
static void fill_tail(struct projection *projection, const struct compute *compute)
{
    struct input_arrays *host = &projection->host;
    size_t real_count = (size_t)host->offsets[projection->input_count];
    projection->row_count = compute_bucket(compute, real_count > 0 ? real_count : 1);
    for (size_t row = real_count; row < projection->row_count; row++) {
        host->ids[row] = 0;
        host->positions[row] = 0;
        host->places[row] = -1;
    }
    host->offsets[projection->input_count + 1] = (int32_t)projection->row_count;
}

enum status projection_take_inputs(struct projection *projection, struct compute *compute,
                                   int32_t *ids, size_t count, struct error *error)
{
    projection->input_count = 0;
    projection->flops = 0;
    for (size_t place = 0; place < count;) {
        bool is_input = (size_t)ids[place] >= projection->design.decoder->vocabulary_size;
        place += is_input ? take_input(projection, ids, count, place) : 1;
    }
    fill_tail(projection, compute);
    return compute_feed(compute, projection->device.ids, projection->host.ids,
                        size_bytes_of(projection), error);
}

enum status projection_forward(const struct projection *projection, struct compute *compute,
                               struct error *error)
{
    struct encoder_input input = {
        .row_count = projection->row_count,
        .sequence_count = projection->input_count + 1,
        .ids = projection->device.ids,
        .positions = projection->device.positions,
        .offsets = projection->device.offsets,
    };
    struct linear_pass pass = {.compute = compute, .row_count = projection->row_count};
    TRY(encoder_forward(&projection->encoder, compute, &input, error));
    return projector_forward(&projection->projector, &pass, projection->encoder.output, error);
}

static enum status replace_embeddings(const struct projection *projection, const struct pass *pass,
                                      struct error *error)
{
    struct compute *compute = pass->compute;
    const struct input_arrays *host = &projection->host;
    size_t width = projection->design.decoder->width;
    for (size_t input = 0; input < projection->input_count; input++) {
        size_t first_row = (size_t)host->offsets[input];
        struct convert_args args = {
            .target = pass->activations->scratch.stream + (size_t)host->places[first_row] * width,
            .target_type = ELEMENT_FP32,
            .source = compute_element(compute, projection->projector.output, first_row * width),
            .source_type = compute->type,
            .count = ((size_t)host->offsets[input + 1] - first_row) * width,
            .scale = 1,
        };
        TRY(compute->tensor->convert(compute->stream, &args, error));
    }
    return STATUS_OK;
}

static enum status backward(const struct projection *projection, const struct pass *pass,
                            struct error *error)
{
    struct compute *compute = pass->compute;
    struct gather_args gradient = {
        .target = projection->projector.output,
        .target_type = compute->type,
        .source = pass->activations->scratch.stream_gradient,
        .source_type = ELEMENT_FP32,
        .rows = projection->device.places,
        .row_count = projection->row_count,
        .width = projection->design.decoder->width,
    };
    struct linear_pass linear = {
        .compute = compute, .row_count = projection->row_count, .accumulates = pass->accumulates};
    TRY(pass_backward(pass, error));
    TRY(compute->tensor->gather(compute->stream, &gradient, error));
    return projector_backward(&projection->projector, &linear, projection->encoder.output, error);
}

enum status projection_run_pass(const struct projection *projection, const struct pass *pass,
                                bool trains, struct error *error)
{
    TRY(projection_forward(projection, pass->compute, error));
    TRY(pass_embed(pass, error));
    TRY(replace_embeddings(projection, pass, error));
    TRY(pass_forward(pass, error));
    TRY(pass_loss(pass, trains, error));
    return trains ? backward(projection, pass, error) : STATUS_OK;
}
