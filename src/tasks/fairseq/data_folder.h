/* A data folder as fairseq-preprocess and `assay mt prepare` write it: dict.LANG.txt for each
 * language, and SPLIT.SOURCE-TARGET.LANG.bin and .idx for each side of each split. */
#pragma once

#include "base/file.h"
#include "tasks/fairseq/dictionary.h"
#include "tasks/fairseq/indexed.h"

enum side {
    SIDE_SOURCE,
    SIDE_TARGET,
    SIDE_COUNT,
};

/* It owns all that it points to. */
struct data_folder {
    char *path;
    char *source_language;
    char *target_language;
    struct dictionary *source_dictionary;
    struct dictionary *target_dictionary;
};

/* Sentence i of `target` translates sentence i of `source`. */
struct data_split {
    struct indexed_file *source;
    struct indexed_file *target; /* NULL if the folder has only the source side */
};

/* Loads both dictionaries. A language that is NULL is taken from the names of the files. Close the
 * folder whether or not this succeeds. */
enum status data_folder_open(const char *path, const char *source_language,
                             const char *target_language, struct data_folder *folder,
                             struct error *error);
void data_folder_close(struct data_folder *folder);

struct path data_folder_dictionary_path(const char *folder, const char *language);

/* `name` is "train", "valid", "test", "valid1" and so on. Files that are named for the reversed
 * pair serve as well. */
bool data_folder_has_split(const struct data_folder *folder, const char *name);

/* The path of one side of a split, less ".bin" or ".idx". */
struct path data_folder_prefix(const struct data_folder *folder, const char *name,
                               const char *language);

/* Sides that differ in their number of sentences are refused. On failure the split is empty. */
enum status data_split_open(const struct data_folder *folder, const char *name,
                            struct data_split *split, struct error *error);
void data_split_close(struct data_split *split);
