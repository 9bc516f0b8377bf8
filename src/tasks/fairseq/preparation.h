/* The state and the stages of `assay mt prepare`. Private to this folder.
 *
 * Text is read and processed once. Each distinct word gets a number, and sentences wait on disk as
 * those numbers. BPE is then learnt from the words' counts and applied once to each distinct word,
 * so counting the pieces and writing their ids are passes over numbers alone. Memory grows only
 * with the number of distinct words. */
#pragma once

#include "base/draft.h"
#include "base/progress.h"
#include "tasks/fairseq/prepare.h"
#include "tasks/fairseq/recipe.h"
#include "tasks/fairseq/spool.h"
#include "text/subword/word_table.h"

enum split_kind {
    SPLIT_TRAIN,
    SPLIT_VALID,
    SPLIT_TEST,
};

/* What cleaning makes of a pair. */
enum fate {
    FATE_KEPT,
    FATE_TOO_SHORT,
    FATE_TOO_LONG,
    FATE_UNEVEN,
    FATE_COUNT,
};

struct split_side {
    const char *path;
    struct spool spool;
    uint64_t line_count;
    uint64_t stray_return_count;
    uint64_t token_count; /* written, with the end of each sentence */
    uint64_t unknown_count;
};

struct split {
    const char *name; /* "train", "valid1" */
    enum split_kind kind;
    struct split_side sides[SIDE_COUNT];
    size_t side_count; /* that are read */
    uint64_t fate_counts[FATE_COUNT];
};

struct preparation {
    const struct prepare_settings *settings;
    struct record *record;
    struct progress progress;
    struct pool pool;
    struct draft draft;
    int thread_count;

    struct split *splits; /* training data, if there is any, comes first */
    size_t split_count;
    size_t side_count; /* that are written */
    struct recipe recipe;
    struct dictionary_limits limits[SIDE_COUNT];
    struct dictionary *dictionaries[SIDE_COUNT]; /* a joined one stands in both places */
    bool holds_dictionary[SIDE_COUNT];           /* the destination has the one that was given */

    struct word_table words; /* of every split, with their counts in the training data */
    struct word_table pieces;
    struct id_list word_pieces; /* the pieces of each word in turn */
    size_t *first_pieces;       /* by word, where its own start there; and last their number */
};

/* Checks the settings, finds the inputs, loads the dictionaries and codes that were given, and
 * opens the draft. Whatever would be overwritten is refused now, before any long work. */
enum status preparation_plan(struct preparation *preparation, struct error *error);

/* The names of files in the data folder; a split's lacks ".bin" or ".idx". */
struct path preparation_dictionary_name(const struct preparation *preparation, size_t side);
struct path preparation_split_name(const struct preparation *preparation, const struct split *split,
                                   size_t side);

/* Reads a split's text into its spools and `words`. */
enum status preparation_scan(struct preparation *preparation, struct split *split,
                             struct error *error);

/* Cuts `words` into `pieces`. Without codes, a piece is a word as fairseq sees it. */
enum status preparation_cut_words(struct preparation *preparation, struct error *error);

/* Builds the dictionaries that were not given, from the training pairs that cleaning keeps. */
enum status preparation_build_dictionaries(struct preparation *preparation, struct error *error);

enum status preparation_write_split(struct preparation *preparation, struct split *split,
                                    struct error *error);

void preparation_report(const struct preparation *preparation, double duration_s);

/* Shows progress, and fails if a signal has asked to stop. `remaining_s` may be NaN. */
enum status preparation_go_on(struct preparation *preparation, const char *activity,
                              double remaining_s, struct error *error);
