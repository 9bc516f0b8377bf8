/* The models in a save folder, under the names that fairseq gives its checkpoints. Each is a folder
 * that `assay mt translate` loads, and appears whole or not at all. */
#pragma once

#include "model/translator/translator.h"
#include "tasks/fairseq/data_folder.h"
#include "tasks/fairseq/recipe.h"

#define LAST_MODEL "checkpoint_last"
#define BEST_MODEL "checkpoint_best"
#define AVERAGE_MODEL "checkpoint_average"
#define PROVISIONAL_FILE "no-checkpoint-yet"

struct shelf {
    struct path folder;

    /* What goes beside the weights. Without data there are no dictionaries. */
    const struct data_folder *data;
    struct recipe recipe;
};

struct path shelf_epoch_name(uint64_t epoch);

/* A run's first models are written before its first checkpoint. If it is killed in between, they
 * must not be taken for a finished model, which is never trained over. So a shelf is provisional
 * from a run's start until its first checkpoint, or its end. */
bool shelf_is_provisional(const char *folder);

/* Also removes what a killed run left. For the first rank alone, like the next. */
enum status shelf_begin(const struct shelf *shelf, bool has_checkpoint, struct error *error);
void shelf_confirm(const struct shelf *shelf);

/* Every rank calls this one, and only the first writes. The rest are for the first alone. */
enum status shelf_save(const struct shelf *shelf, const char *name, const struct translator *model,
                       struct compute *compute, struct error *error);

/* The two share their files, where the file system has hard links. */
enum status shelf_copy(const struct shelf *shelf, const char *from, const char *to,
                       struct error *error);

/* Removes all but the newest `kept_count` of the epochs' models up to `epoch`. */
void shelf_prune(const struct shelf *shelf, uint64_t epoch, size_t kept_count);

/* Writes AVERAGE_MODEL from the newest of the epochs' models up to `epoch`, or from LAST_MODEL if
 * there are none. `*count` comes in as the most to take, and goes out as the number taken. */
enum status shelf_average(const struct shelf *shelf, uint64_t epoch, size_t *count,
                          struct error *error);
