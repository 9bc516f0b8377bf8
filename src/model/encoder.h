/* A frozen encoder in BERT's layout, on packed sequences: learnt positions, attention in both
 * directions, a GELU MLP, and a LayerNorm after each sublayer. It has no backward pass, so all its
 * layers share one set of buffers. */
#pragma once

#include "model/encoder_config.h"
#include "model/linear.h"
#include "model/safetensors.h"

struct encoder_norm {
    struct parameter *weight;
    struct parameter *bias;
};

struct encoder_layer {
    struct linear attention_input; /* queries, keys and values */
    struct linear attention_output;
    struct encoder_norm attention_norm;
    struct linear mlp_input;
    struct linear mlp_output;
    struct encoder_norm mlp_norm;
};

struct encoder {
    struct encoder_config config;
    struct parameters parameters; /* by their names in BertModel */
    struct parameter *tokens;
    struct parameter *positions;
    struct parameter *segment; /* the embedding of token type 0, which every token has */
    struct encoder_norm embedding_norm;
    struct encoder_layer *layers;

    /* Set by encoder_lay_out. Each has a row for every token. */
    float *stream;
    void *output; /* the stream in the model's type */
    void *wide;   /* the queries, keys and values, and then the MLP's activations */
    void *attended;
    float *log_sums;
};

/* Sequences end to end, in device memory. */
struct encoder_input {
    size_t row_count;
    size_t sequence_count;
    const int32_t *ids;
    const int32_t *positions;
    const int32_t *offsets;
};

struct encoder encoder_declare(const struct encoder_config *config);
void encoder_destroy(struct encoder *encoder);

/* Whether the device has kernels for this shape. */
enum status encoder_check(const struct encoder_config *config, const struct compute *compute,
                          struct error *error);

/* Its weights, and its buffers for that many rows. */
void encoder_lay_out(struct encoder *encoder, enum element_type type, size_t row_capacity,
                     struct arena *arena);

/* Leaves the last hidden states in `output`. It only enqueues. */
enum status encoder_forward(const struct encoder *encoder, struct compute *compute,
                            const struct encoder_input *input, struct error *error);

/* Of one sequence. */
double encoder_flops(const struct encoder_config *config, size_t length);

/* Whether the files hold this encoder, alone or under any head. It needs no device memory. */
enum status encoder_check_weights(const struct encoder *encoder, const struct safetensors *stored,
                                  const char *folder, struct error *error);

/* Of checked files. `digest` gets the SHA-256 of the values that are used. */
enum status encoder_load(const struct encoder *encoder, struct compute *compute,
                         const struct safetensors *stored, struct digest *digest,
                         struct error *error);
