/* A model's parameters, as a table of logical tensors with their Hugging Face names.
 *
 * Tensors that one product reads together, such as the query, key and value weights, are separate
 * rows of the table that lie end to end in memory. So files and the optimizer never see fusion. */
#pragma once

#include <stdint.h>

#include "model/compute.h"

enum parameter_kind {
    PARAMETER_MATRIX,  /* of a linear layer, whose first pass in a step sets its gradient */
    PARAMETER_ADAPTER, /* the same, of LoRA: no part of the model's own files */
    PARAMETER_TABLE,   /* a row for each token */
    PARAMETER_VECTOR,  /* one row. It is always fp32, and never decays */
};

/* Where a tensor-parallel rank's rectangle lies in the logical tensor. */
struct portion {
    size_t whole_rows;
    size_t whole_columns;
    size_t first_row;
    size_t first_column;
};

struct parameter {
    char name[128];
    enum parameter_kind kind;
    size_t rows; /* these two are the shape that this rank's operations read */
    size_t columns;

    /* Leave it as `{0}` for a whole tensor, and parameters_add fills it in. Where tensor-parallel
     * ranks each hold a tensor whole, each computes a term of its gradient. */
    struct portion portion;

    bool is_trainable;
    bool follows; /* it starts where the one before it ends */
    float mean;   /* these three are of its random values */
    float deviation;
    bool is_flat; /* uniform, and not bell-shaped */

    /* Set by parameters_lay_out. A frozen parameter has only `working`, which is what the
     * operations read; in fp32 that is the master itself. */
    enum element_type type;
    void *working;
    float *master;
    void
        *rounded; /* the master's place among the half-precision copies, or NULL in fp32. A vector's
                   * is never read: it is there so that neighbours can be updated as one array */
    float *gradient;
    float *moments[2];
};

/* Start it as `{0}`. */
struct parameters {
    struct parameter **items;
    size_t count;

    /* The trainable parameters' state, each as one array, with zeros in the gaps. */
    size_t state_length;
    float *masters;
    float *gradients;
    float *moments[2];
};

/* Adds a copy of `description` under a name. It stays at the address returned. */
struct parameter *parameters_add(struct parameters *parameters, struct parameter description,
                                 const char *format, ...) PRINTF_LIKE(3);
void parameters_destroy(struct parameters *parameters);

/* NULL if there is none. */
struct parameter *parameters_find(const struct parameters *parameters, const char *name);

size_t parameter_length(const struct parameter *parameter);

/* Whether tensor parallelism has cut it. */
bool parameter_is_portion(const struct parameter *parameter);

size_t parameters_total_length(const struct parameters *parameters, bool only_trainable);

/* Its most exact values, and their type. */
void *parameter_values(const struct parameter *parameter, enum element_type *type);

void parameters_lay_out(struct parameters *parameters, enum element_type type, struct arena *arena);

/* Clears the state, and gives random values to the adapters, or to everything. They depend only on
 * the seed, the tensor's name and the position in it. */
enum status parameters_initialise(struct parameters *parameters, struct compute *compute,
                                  uint64_t seed, bool only_adapters, struct error *error);

/* Brings the working copies into line with the masters. */
enum status parameters_refresh(struct parameters *parameters, struct compute *compute,
                               struct error *error);

/* Clears those gradients that operations add to, and perhaps others that lie between them. */
enum status parameters_begin_step(struct parameters *parameters, struct compute *compute,
                                  struct error *error);
