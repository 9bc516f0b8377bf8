/* `assay mt prepare`: from parallel text to a data folder. docs/translation-data.md describes it.
 */
#pragma once

#include "result/record.h"
#include "tasks/fairseq/data_folder.h"

/* As base/options.h fills them. */
struct prepare_settings {
    /* fairseq-preprocess's */
    const char *languages[SIDE_COUNT];
    const char *train_prefix;
    const char *valid_prefixes;
    const char *test_prefixes;
    const char *destination;
    const char *dictionary_sizes[SIDE_COUNT]; /* text, since fairseq writes no limit as -1 */
    const char *thresholds[SIDE_COUNT];       /* likewise */
    const char *dictionary_paths[SIDE_COUNT];
    bool joins_dictionaries;
    bool has_only_source;
    int64_t padding_factor;
    bool writes_only_dictionaries;
    int64_t worker_count;
    int format;

    /* Our own */
    bool lowercases;
    bool normalizes;
    bool keeps_test_punctuation;
    bool tokenizes;
    bool splits_hyphens;
    int64_t merge_count;
    const char *codes_path;
    int64_t least_length;
    int64_t most_length;
    double most_ratio;
};

/* Makes the files, and adds its inputs, counts and notes to the record. After a failure, or a
 * signal to stop, the destination is as it was. */
enum status prepare_run(const struct prepare_settings *settings, struct record *record,
                        struct error *error);
