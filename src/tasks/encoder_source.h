/* From what a user gives as --encoder to its shape, its alphabet and its weights. */
#pragma once

#include "base/file.h"
#include "model/encoder.h"
#include "text/alphabet.h"

/* Start it as `{0}`, and close it even if opening fails. */
struct encoder_source {
    struct path name; /* a preset's, or a folder's whole path */
    bool is_preset;
    struct encoder_config config;
    struct alphabet alphabet;
    struct safetensors *weights; /* NULL for a preset, and where they were not asked for */
    struct digest digest;        /* of the weights, once they are loaded */
};

/* A folder goes before a preset of the same name. Weights are checked against the config. */
enum status encoder_source_open(const char *name, bool with_weights, struct encoder_source *source,
                                struct error *error);

/* Without weights, it leaves the encoder as it is. */
enum status encoder_source_load(struct encoder_source *source, const struct encoder *encoder,
                                struct compute *compute, struct error *error);

void encoder_source_close(struct encoder_source *source);
