/* What stands in front of a decoder while a projector trains: a frozen encoder, the projector, and
 * the inputs of one pass.
 *
 * The inputs are the runs of ids beyond the decoder's vocabulary (projector_frame.h). They are
 * packed for the encoder, and their projected rows take the place of embeddings in the decoder's
 * stream. The gradient comes back through every block of the decoder, and stops at the projector.
 */
#pragma once

#include "model/encoder.h"
#include "model/pass.h"
#include "model/projector.h"

struct projection_design {
    struct encoder_config encoder;
    const struct decoder_config *decoder;
    enum projector_kind kind;
    bool trains;
    uint64_t seed;
};

struct input_arrays {
    /* For each row of the encoder. */
    int32_t *ids;
    int32_t *positions;
    int32_t *places; /* its row in the decoder's stream, or -1 in the tail */

    int32_t *offsets; /* of each input, of the tail and of the end */
};

struct projection {
    struct projection_design design;
    struct encoder encoder;
    struct projector projector;

    size_t capacity; /* in rows */
    struct input_arrays host;
    struct input_arrays device;

    /* Of the inputs that were taken last. */
    size_t input_count;
    size_t row_count; /* a whole bucket */
    double flops;
};

struct projection *projection_create(const struct projection_design *design);

/* NULL is allowed. */
void projection_destroy(struct projection *projection);

/* `row_capacity` is a whole bucket. */
void projection_lay_out(struct projection *projection, const struct compute *compute,
                        size_t row_capacity, struct arena *arena);

/* Once it has its memory. The encoder and the projector get random weights, from the seed. */
enum status projection_prepare(struct projection *projection, struct compute *compute,
                               struct error *error);

/* Moves the inputs among these ids to the device, and leaves an id of 0 in their place. */
enum status projection_take_inputs(struct projection *projection, struct compute *compute,
                                   int32_t *ids, size_t count, struct error *error);

/* Encodes and projects them, into the projector's `output`. It only enqueues. */
enum status projection_forward(const struct projection *projection, struct compute *compute,
                               struct error *error);

/* As pass_run, for a batch whose inputs have been taken. */
enum status projection_run_pass(const struct projection *projection, const struct pass *pass,
                                bool trains, struct error *error);
