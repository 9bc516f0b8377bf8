/* What the cases of an encoder-decoder's operations share: sizes, hard inputs and dropout. */
#pragma once

#include "device/rig_trial.h"

/* These join an operation's own forms, which lie in the bits below them. */
enum {
    FORM_EXTREME = 1 << 8, /* rows of fp16's subnormals, of nearly its largest, and of zeros */
    FORM_SPOILED = 1 << 9, /* every other row holds one NaN or infinity */
};

/* For a case's description. */
const char *texture_name(unsigned form);

struct matrix *matrix_textured(struct trial *trial, struct matrix *matrix, unsigned form);
struct matrix *rows_create(struct trial *trial, const char *name, enum element_type type,
                           struct extent extent, unsigned form);

/* As trials_over_extents, with fp16 too, at translation's sizes and with the two forms above. */
void trials_over_sentences(struct rig *rig, unsigned form_count,
                           void (*check)(struct rig *rig, enum element_type type,
                                         struct extent extent, unsigned form));

/* Room for a sum's parts, which may end up as anything that adds up to it. Their number depends on
 * the extent: there may be one, several, or more than there are rows. */
struct matrix *parts_create(struct trial *trial, const char *name, struct extent extent);

/* Makes `sums` add the matrix's rows to the vector. */
void sums_include(struct sum_columns_args *sums, const struct matrix *matrix,
                  const struct matrix *vector);

struct reference_dropout {
    struct dropout device; /* for the operation */
    uint64_t seed;
};

/* With a key and a site that use all 64 bits, or with no key for a probability of zero. */
struct reference_dropout dropout_create(struct trial *trial, float probability);

double reference_factor(const struct reference_dropout *dropout, uint64_t index);
