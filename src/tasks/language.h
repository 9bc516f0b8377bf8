/* The workload of next-token prediction: a decoder on a device, and the feeds that it learns from.
 *
 * A step's samples are split among the ranks and their passes. Each token's loss is weighted by one
 * over the supervised tokens of the whole step, so the gradient does not depend on the split. */
#pragma once

#include "tasks/feed.h"
#include "tasks/projection.h"
#include "train/optimizer.h"

/* Start it as `{0}`; then declare, plan as often as is needed, and allocate. */
struct language {
    struct workload workload;
    struct compute compute;
    struct decoder decoder;
    struct optimizer optimizer;
    struct activations activations;
    struct batch batch;
    struct arena arena;
    struct sample_buffer sample;
    size_t pass_tokens;

    /* NULL, but where a projector is what learns. Set it after declaring; the language owns it. */
    struct projection *projection;

    struct feed *training; /* the caller's; either may be NULL */
    struct feed *held_out;
    struct mesh *mesh; /* the caller's, set before declaring; NULL for a rank on its own */
};

struct language_plan {
    size_t pass_tokens; /* the most real tokens in a pass */
    size_t longest;
    enum recompute recompute;
};

enum status language_declare(struct language *language, struct device *device,
                             enum precision precision, const struct decoder_config *config,
                             const struct tuning *tuning, struct error *error);

/* A dry run of the allocation. */
struct arena language_measure(struct language *language, const struct language_plan *plan);

/* The weights are then still to be loaded or initialised. */
enum status language_allocate(struct language *language, const struct language_plan *plan,
                              struct error *error);

void language_destroy(struct language *language);
