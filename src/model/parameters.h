/* A model's parameters, as a table of logical tensors with their Hugging Face names.
 *
 * Tensors that one product reads together, such as the query, key and value weights, are separate
 * rows of the table that lie end to end in memory. So files and the optimizer never see fusion.
 *
 * Across ranks a tensor is cut twice. Tensor parallelism leaves a rank a portion, which is what its
 * operations read. Sharding leaves it a run of that portion's elements to hold between uses. */
#pragma once

#include <stdint.h>

#include "model/compute.h"
#include "model/rectangle.h"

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
    bool is_set_by_pass; /* a table or vector whose first pass sets its gradient, like a matrix's */
    bool follows;        /* it starts where the one before it ends */
    float mean;          /* these three are of its random values */
    float deviation;
    bool is_flat; /* uniform, and not bell-shaped */

    size_t stage; /* set by parameters_end_block: its block's number plus one, or 0 outside them */

    /* The rest is set by parameters_lay_out. A frozen parameter has no gradient, master or moments.
     *
     * What the operations read and write. In fp32, and unless it is sharded, `working` is the
     * master itself. Those of a sharded parameter are there only when train/passes.h says. */
    enum element_type type;
    void *working;
    float *gradient;

    /* What this rank holds: `held_length` elements from `held_first`, which may be none. */
    bool is_sharded;
    size_t held_first;
    size_t held_length;
    float *master;
    float *held_gradient;
    float *moments[2];

    /* The held elements in the model's type, or NULL where the master serves as that. A trainable
     * vector has them too, for a product that adds it as a bias. */
    void *rounded;
};

/* The state has a section for each way in which ranks can hold a parameter. The flags of that way
 * add up to the section's number. */
enum {
    SECTION_SHARDED = 1,  /* else each rank of a shard group has all of it, as with any vector */
    SECTION_REPEATED = 2, /* each of several tensor-parallel ranks has all of it */
    SECTION_COUNT = 4,
};

/* Of the state's arrays, in elements. */
struct stretch {
    size_t first;
    size_t length;
};

/* Parameters of one stage and section that lie together, and so travel in one collective. */
struct bundle {
    size_t stage;
    unsigned section;
    bool is_trainable;
    size_t first_item; /* its members are the table's rows between these two that are of its kind */
    size_t end_item;
    struct stretch state; /* empty if it is frozen */

    /* If it is sharded, each rank holds a part of `part_length` elements. */
    size_t part_length;
    void *part;      /* this rank's, in the model's type */
    void *working;   /* room for all the parts, like the next. Blocks take turns in it */
    float *gradient; /* NULL if it is frozen */
};

enum {
    PARAMETER_SLOTS = 2, /* sharded blocks that are whole at once: block b has slot b modulo this */
    PARAMETER_MOST_PIECES = 3,
};

/* Start it as `{0}`. */
struct parameters {
    struct parameter **items;
    size_t count;
    size_t block_count;

    /* What this rank holds of the trainable parameters' state, each as one array, with zeros in the
     * gaps. The trainable bundles cover it, in order. */
    size_t state_length;
    float *masters;
    float *gradients;
    float *moments[2];
    struct stretch sections[SECTION_COUNT];
    struct bundle *bundles;
    size_t bundle_count;
};

/* Adds a copy of `description` under a name. It stays at the address returned. */
struct parameter *parameters_add(struct parameters *parameters, struct parameter description,
                                 const char *format, ...) PRINTF_LIKE(3);
void parameters_destroy(struct parameters *parameters);

/* Makes the rows from `first_item` on those of the next block: only its passes touch them. */
void parameters_end_block(struct parameters *parameters, size_t first_item);

/* NULL if there is none. */
struct parameter *parameters_find(const struct parameters *parameters, const char *name);

size_t parameter_length(const struct parameter *parameter);

/* Whether tensor parallelism has cut it. */
bool parameter_is_portion(const struct parameter *parameter);

/* The logical tensor. */
struct rectangle parameter_whole(const struct parameter *parameter);

/* Of the logical tensors, however they are cut. */
size_t parameters_total_length(const struct parameters *parameters, bool only_trainable);

/* The most exact values that operations can read, and their type. */
void *parameter_values(const struct parameter *parameter, enum element_type *type);

/* The same of the elements that this rank holds. */
void *parameter_held_values(const struct parameter *parameter, enum element_type *type);

/* Some held elements, which lie row after row from `offset` among them. */
struct piece {
    struct rectangle place;
    size_t offset;
};

/* What this rank holds, as the end of a row, whole rows, and the start of a row. Returns how many
 * of those there are. */
size_t parameter_pieces(const struct parameter *parameter,
                        struct piece pieces[PARAMETER_MOST_PIECES]);

/* How many ranks hold each element of a section, and whether this one is the first of them. */
int section_copy_count(unsigned section, const struct mesh *mesh);
bool section_is_first_copy(unsigned section, const struct mesh *mesh);
unsigned parameter_section(const struct parameter *parameter, const struct mesh *mesh);

/* For a rank on its own, and for one of a mesh, which may be imagined. */
void parameters_lay_out(struct parameters *parameters, enum element_type type, struct arena *arena);
void parameters_lay_out_among(struct parameters *parameters, enum element_type type,
                              const struct mesh *mesh, struct arena *arena);

/* Clears the state, and gives random values to the adapters, or to everything. They depend only on
 * the seed, the tensor's name and the position in the logical tensor. */
enum status parameters_initialise(struct parameters *parameters, struct compute *compute,
                                  uint64_t seed, bool only_adapters, struct error *error);

/* Brings the working copies into line with the masters. */
enum status parameters_refresh(struct parameters *parameters, struct compute *compute,
                               struct error *error);

/* Clears those unsharded gradients that operations add to, and perhaps others between them. */
enum status parameters_begin_step(struct parameters *parameters, struct compute *compute,
                                  struct error *error);
