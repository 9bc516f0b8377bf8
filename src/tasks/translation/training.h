/* A run of `assay mt train`, from a data folder to the models in its save folder.
 *
 * Preparing only creates and locks the save folder, so a run that is refused changes no file that
 * was there. */
#pragma once

#include "result/run_folder.h"
#include "tasks/translation/course.h"
#include "tasks/translation/log.h"
#include "tasks/translation/shelf.h"

/* What validation has shown so far. It is the checkpoints' `job`. */
struct standing {
    double batches; /* taken when the run last validated and saved, or decided not to */
    double best;    /* of --best-checkpoint-metric; NaN at first, like the next */
    double bleu;    /* the latest */
    double best_at_epoch_end;
    double stale_count; /* validations at an epoch's end since that last improved */
};

struct mt_training {
    const struct mt_settings *settings; /* resolved */
    const char *folder;
    struct progress progress;
    struct mesh *mesh; /* NULL for a rank on its own */

    struct data_folder data;
    struct digest data_digests[SIDE_COUNT]; /* of the training split's .bin files */
    struct shelf shelf;
    struct run_folder shelf_lock;
    struct venue venue;
    struct course course;
    struct loop loop;
    struct log log;
    struct standing standing;
};

struct mt_training mt_training_start(const struct mt_settings *settings, const char *folder,
                                     struct mesh *mesh);
void mt_training_destroy(struct mt_training *training);

/* Whether the folder is that of an earlier run, which these settings would resume. */
bool mt_training_goes_on_in(const struct mt_settings *settings, const char *folder);

/* Reads the data, fits the run to the device, and restores any checkpoint. */
enum status mt_training_prepare(struct mt_training *training, struct error *error);

/* Steps of that, for a caller that tries several settings on one reading of the data. The second
 * forms the batches anew. */
enum status mt_training_read(struct mt_training *training, struct error *error);
enum status mt_training_regroup(struct mt_training *training, struct error *error);
enum status mt_training_declare(struct mt_training *training, struct error *error);

/* Adds the device, the inputs and what became of the data to the record. */
enum status mt_training_describe(struct mt_training *training, struct record *record,
                                 struct error *error);

/* Trains, and says in the record how that ended. It fails only where no result can be written. */
enum status mt_training_run(struct mt_training *training, const struct spec *spec,
                            struct record *record, struct error *error);

/* The loop's hooks: they log, validate, save and stop when fairseq would. They take the standing
 * from the loop's state, so ask for them once that is restored. */
struct loop_hooks mt_training_hooks(struct mt_training *training);

/* Whether --patience has run out. */
bool mt_training_is_stale(const struct mt_training *training);

/* Removes the models that --keep-last-epochs does not keep. For the first rank alone. */
void mt_training_prune(const struct mt_training *training);

/* The .bin file of one side of a split. */
struct path mt_training_data_file(const struct mt_training *training, const char *split,
                                  enum side side);
