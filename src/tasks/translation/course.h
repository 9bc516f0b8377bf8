/* The workload of translation: an encoder-decoder on a device, and the pairs that it learns from.
 *
 * A step's batches are shared among the ranks, and each runs its own one after another. As in
 * fairseq their losses are summed, and it is the optimizer that divides by the target tokens, which
 * keeps fp16 gradients from underflowing. The cursor's position counts batches. A step's `tokens`
 * are those of the target. */
#pragma once

#include "model/translator/pair_pass.h"
#include "tasks/translate/eval_bleu.h"
#include "tasks/translation/settings.h"
#include "train/checkpoint.h"

struct split {
    struct pairs pairs;
    struct batches batches;
};

/* Set the first group of fields; then declare it, fill in the splits, and allocate. */
struct course {
    struct workload workload;
    const struct mt_settings *settings;
    const struct train_state *state; /* the loop's, for its step and its loss scale */
    struct progress *progress;
    struct mesh *mesh; /* NULL for a rank on its own */

    struct split training;
    struct split validation; /* with no batches if there is no validation */
    const struct dictionary *target_dictionary;

    /* Of the last evaluation. */
    double bleu; /* NaN without --eval-bleu */

    struct compute compute;
    struct translator model;
    struct optimizer optimizer;
    struct pair_batch batch;
    struct pair_activations activations;
    struct replays replays;
    struct generator generator;
    struct arena arena;
    int32_t *ids[SIDE_COUNT]; /* of one pair */
    uint32_t *order;          /* of the batches in `ordered_epoch` */
    uint64_t ordered_epoch;
    const struct split *filled_split; /* what `batch` holds; NULL for nothing */
    size_t filled_batch;
};

enum status course_declare(struct course *course, struct device *device,
                           const struct translator_config *config, struct error *error);

/* A dry run of the allocation. */
struct arena course_measure(struct course *course);

/* Refuses a run that does not fit before it allocates anything. The weights start random. */
enum status course_allocate(struct course *course, struct error *error);

/* Where passes are replayed, captures the graphs that the updates until `last_step` will need, up
 * to an epoch or a thousand batches. That costs less than running each kind of batch first. */
enum status course_rehearse(struct course *course, uint64_t last_step, struct error *error);

/* As in fairseq: --update-freq on each rank. */
uint64_t course_batches_per_update(const struct course *course);

void course_destroy(struct course *course);

/* Translates the validation split, and sets `bleu`. `hooks.before` is called between its steps. */
enum status course_score_bleu(struct course *course, struct block_hooks hooks, struct error *error);
