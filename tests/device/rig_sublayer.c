#include "device/rig_sublayer.h"

#include <math.h>

const char *texture_name(unsigned form)
{
    if ((form & FORM_SPOILED) != 0) {
        return "NaN and infinity";
    }
    return (form & FORM_EXTREME) != 0 ? "extreme rows" : "plain rows";
}

struct matrix *matrix_textured(struct trial *trial, struct matrix *matrix, unsigned form)
{
    const double levels[] = {2e-6, 2e4, 0, 3e-3, 1};
    const double spoilers[] = {NAN, INFINITY, -INFINITY};
    size_t width = matrix->columns;
    const size_t places[] = {width - 1, 0, width / 2, width / 3};
    for (size_t row = 0; row < matrix->rows; row++) {
        double level = (form & FORM_EXTREME) != 0 ? levels[row % COUNT_OF(levels)] : 1;
        for (size_t column = 0; column < width; column++) {
            matrix_set(matrix, row, column, level * trial_random(trial));
        }
        if ((form & FORM_SPOILED) != 0 && row % 2 == 1) {
            matrix_set(matrix, row, places[row / 2 % COUNT_OF(places)],
                       spoilers[row / 2 % COUNT_OF(spoilers)]);
        }
    }
    return matrix;
}

struct matrix *rows_create(struct trial *trial, const char *name, enum element_type type,
                           struct extent extent, unsigned form)
{
    return matrix_textured(trial, matrix_create(trial, name, type, extent.rows, extent.width),
                           form);
}

void trials_over_sentences(struct rig *rig, unsigned form_count,
                           void (*check)(struct rig *rig, enum element_type type,
                                         struct extent extent, unsigned form))
{
    static const struct extent small[] = {{1, 8}, {5, 512}, {3, 37}, {2, 1032}};
    static const struct extent hard[] = {{24, 40}, {11, 1024}, {6, 2056}};
    static const struct extent large[] = {
        {1, 1},    {33, 8},  {61, 32},   {1100, 64}, {130, 100}, {60, 128}, {131, 256}, {67, 264},
        {70, 512}, {9, 768}, {35, 1024}, {9, 2048},  {5, 4096},  {3, 8200}, {2, 18944},
    };
    /* More rows than a grid's second dimension holds, or than a GPU has blocks for. */
    static const struct extent tall[] = {{66001, 8}, {2500, 512}, {1300, 1024}};
    for (unsigned kind = 0; kind < COUNT_OF(sublayer_types); kind++) {
        enum element_type type = sublayer_types[kind];
        for (unsigned index = 0; index < COUNT_OF(small) * form_count; index++) {
            check(rig, type, small[index / form_count], index % form_count);
        }
        for (unsigned index = 0; index < COUNT_OF(hard); index++) {
            check(rig, type, hard[index], (5 * index + kind) % form_count | FORM_EXTREME);
            check(rig, type, hard[index], (7 * index + kind) % form_count | FORM_SPOILED);
        }
        for (unsigned index = 0; index < COUNT_OF(large); index++) {
            check(rig, type, large[index], (5 * index + 7 * kind) % form_count);
        }
        if (string_equal(rig->backend->kind, "gpu")) {
            check(rig, type, tall[kind], 0);
        }
    }
    trials_conclude(rig);
}

static uint64_t pick_word(struct trial *trial)
{
    uint64_t upper = trial_pick(trial, UINT32_MAX);
    return upper << 32 | trial_pick(trial, UINT32_MAX);
}

struct reference_dropout dropout_create(struct trial *trial, float probability)
{
    if (probability == 0) {
        return (struct reference_dropout){0};
    }
    uint64_t key = pick_word(trial);
    uint64_t site = pick_word(trial);
    struct matrix *stored = matrix_create(trial, "dropout's key", ELEMENT_INT8, 1, sizeof key);
    matrix_set_bytes(stored, &key);
    return (struct reference_dropout){{probability, stored->device, site},
                                      dropout_seed(&(struct dropout){probability, &key, site})};
}

double reference_factor(const struct reference_dropout *dropout, uint64_t index)
{
    return dropout_factor(dropout->device.probability,
                          dropout_word(dropout->seed, index / DROPOUT_LANES),
                          index % DROPOUT_LANES);
}

struct matrix *parts_create(struct trial *trial, const char *name, struct extent extent)
{
    size_t count = extent.rows >= 1024 ? 132 : 1 + (extent.rows + extent.width / 8) % 5;
    struct matrix *parts = matrix_create(trial, name, ELEMENT_FP32, count, extent.width);
    for (size_t part = 0; part < count; part++) {
        matrix_allow_anything(parts, part);
    }
    return parts;
}

void sums_include(struct sum_columns_args *sums, const struct matrix *matrix,
                  const struct matrix *vector)
{
    sums->items[sums->count++] = (struct bias_args){matrix->type, matrix->device, vector->device,
                                                    matrix->rows, matrix->columns};
}
