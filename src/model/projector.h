/* The layers that take an encoder's states to a decoder's embeddings: one linear layer, or two with
 * a GELU between them. What comes before is frozen, so no gradient is made for the input. */
#pragma once

#include "model/linear.h"

/* What a saved projector's folder has in place of a config. */
#define PROJECTOR_CARD_FILE "projector_config.json"

enum projector_kind {
    PROJECTOR_LINEAR,
    PROJECTOR_MLP,
};

/* As --projector-type spells them; NULL-terminated. */
extern const char *const projector_kind_names[];

struct projector {
    enum projector_kind kind;
    struct parameters parameters;
    struct linear first;
    struct linear second; /* of an MLP, like the next two buffers */

    /* Set by projector_lay_out. Each has a row for every token, in the model's type. */
    void *hidden;
    void *activated;
    void *output; /* for the backward pass, the caller puts its gradient here */
};

struct projector projector_declare(enum projector_kind kind, size_t input_width,
                                   size_t output_width, bool trains);
void projector_destroy(struct projector *projector);

/* Its parameters, and its buffers for that many rows. */
void projector_lay_out(struct projector *projector, enum element_type type, size_t row_capacity,
                       struct arena *arena);

/* These two only enqueue, and take the same input. */
enum status projector_forward(const struct projector *projector, const struct linear_pass *pass,
                              const void *input, struct error *error);
enum status projector_backward(const struct projector *projector, const struct linear_pass *pass,
                               const void *input, struct error *error);

/* Of the forward and backward passes of one row. */
double projector_training_flops(const struct projector *projector);
