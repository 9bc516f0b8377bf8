#include "cli/judged_run.h"
#include "tasks/fairseq/prepare.h"

#define FIELD(name) offsetof(struct prepare_settings, name)

static const char *const formats[] = {"mmap", NULL};

static const struct option options[] = {
    {.name = "s", .type = OPTION_LETTER},
    {"source-lang", OPTION_TEXT, FIELD(languages[SIDE_SOURCE]), "LANG", NULL, NULL,
     "the ending of the source files, such as en"},
    {.name = "t", .type = OPTION_LETTER},
    {"target-lang", OPTION_TEXT, FIELD(languages[SIDE_TARGET]), "LANG", NULL, NULL,
     "the ending of the target files, such as de"},
    {"trainpref", OPTION_PATH, FIELD(train_prefix), "PREFIX", NULL, NULL,
     "training text, in PREFIX.LANG or PREFIX.LANG.gz"},
    {"validpref", OPTION_LIST, FIELD(valid_prefixes), "PREFIX,...", NULL, NULL,
     "validation text, which becomes valid, valid1 and so on"},
    {"testpref", OPTION_LIST, FIELD(test_prefixes), "PREFIX,...", NULL, NULL,
     "test text, which becomes test, test1 and so on"},
    {"destdir", OPTION_PATH, FIELD(destination), "DIR", "data-bin", NULL, "the data folder"},
    {"nwordssrc", OPTION_TEXT, FIELD(dictionary_sizes[SIDE_SOURCE]), "N", "-1", NULL,
     "the most entries in the source's or the joined dictionary; -1 for any number"},
    {"nwordstgt", OPTION_TEXT, FIELD(dictionary_sizes[SIDE_TARGET]), "N", "-1", NULL,
     "the same for the target's"},
    {"thresholdsrc", OPTION_TEXT, FIELD(thresholds[SIDE_SOURCE]), "N", "0", NULL,
     "leave rarer words out of the source's or the joined dictionary"},
    {"thresholdtgt", OPTION_TEXT, FIELD(thresholds[SIDE_TARGET]), "N", "0", NULL,
     "the same for the target's"},
    {"srcdict", OPTION_PATH, FIELD(dictionary_paths[SIDE_SOURCE]), "FILE", NULL, NULL,
     "use this dictionary for the source, and build none"},
    {"tgtdict", OPTION_PATH, FIELD(dictionary_paths[SIDE_TARGET]), "FILE", NULL, NULL,
     "the same for the target"},
    {"joined-dictionary", OPTION_FLAG, FIELD(joins_dictionaries), NULL, NULL, NULL,
     "one dictionary for both languages"},
    {"only-source", OPTION_FLAG, FIELD(has_only_source), NULL, NULL, NULL, "write no target side"},
    {"padding-factor", OPTION_COUNT, FIELD(padding_factor), "N", "8", NULL,
     "fill a dictionary up to a multiple of this"},
    {"dict-only", OPTION_FLAG, FIELD(writes_only_dictionaries), NULL, NULL, NULL,
     "write no .bin or .idx"},
    {"workers", OPTION_COUNT, FIELD(worker_count), "N", NULL, NULL,
     "the most threads; the files do not depend on it (default: one a core)"},
    {"dataset-impl", OPTION_CHOICE, FIELD(format), NULL, "mmap", formats, "the files' format"},
    {"lowercase", OPTION_FLAG, FIELD(lowercases), NULL, NULL, NULL, "put the text in lower case"},
    {"normalize", OPTION_FLAG, FIELD(normalizes), NULL, NULL, NULL,
     "normalise punctuation and blank unprintable characters, as Moses does"},
    {"keep-test-punctuation", OPTION_FLAG, FIELD(keeps_test_punctuation), NULL, NULL, NULL,
     "do not normalise test text, as in fairseq's WMT14 recipe"},
    {"tokenize", OPTION_FLAG, FIELD(tokenizes), NULL, NULL, NULL,
     "tokenise English or German as Moses does"},
    {"split-hyphens", OPTION_FLAG, FIELD(splits_hyphens), NULL, NULL, NULL,
     "also write a-b as a @-@ b (Moses's -a)"},
    {"learn-bpe", OPTION_COUNT, FIELD(merge_count), "N", NULL, NULL,
     "learn this many merges from both sides of the training text, and apply them"},
    {"bpe-codes", OPTION_PATH, FIELD(codes_path), "FILE", NULL, NULL,
     "apply these codes, of subword-nmt or fastBPE"},
    {"min-length", OPTION_COUNT, FIELD(least_length), "N", NULL, NULL,
     "drop training and validation pairs with a side of fewer tokens, after BPE"},
    {"max-length", OPTION_COUNT, FIELD(most_length), "N", NULL, NULL,
     "drop those with a side of more"},
    {"max-ratio", OPTION_NUMBER, FIELD(most_ratio), "X", NULL, NULL,
     "drop those with one side over X times as long as the other"},
    {0},
};

static enum status fill(struct invocation *invocation, const char *folder, struct error *error)
{
    (void)folder;
    return prepare_run(invocation->settings, invocation->record, error);
}

static enum status run(struct invocation *invocation, struct error *error)
{
    return judged_run_in_place(invocation, (struct judged_run){"mt-prepare", NULL, fill}, error);
}

const struct command mt_prepare_command = {
    .name = "mt prepare",
    .operands = "",
    .summary = "turn parallel text into a fairseq data folder",
    .description =
        "Builds dictionaries, and writes each split as .bin and .idx files. With the flags of\n"
        "fairseq-preprocess alone, it writes the same files as that does. The flags from\n"
        "--lowercase on take raw text through Moses's steps, BPE and cleaning first.\n"
        "No file is overwritten, and after a failure the data folder is as it was.\n",
    .examples = "assay mt prepare -s en -t de --trainpref bpe/train --validpref bpe/valid "
                "--joined-dictionary\n"
                "assay mt prepare -s en -t de --trainpref raw/train --normalize --tokenize "
                "--learn-bpe 10000\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct prepare_settings),
    .run = run,
};
