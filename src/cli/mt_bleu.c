#include <stdlib.h>

#include "base/memory.h"
#include "cli/judged_run.h"
#include "tasks/translate/bleu_report.h"
#include "tasks/translate/lines.h"

#define SUBJECT "corpus"

enum {
    SUSPECT_LINE_COUNT = 100, /* of lines that end in " .", at which sacreBLEU warns */
};

struct settings {
    int tokenizer;
    bool lowercases;
    const char *spec;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    {"tokenize", OPTION_CHOICE, FIELD(tokenizer), NULL, "13a", bleu_tokenizer_names,
     "13a for plain text, none for text that is tokenised already"},
    {"lowercase", OPTION_FLAG, FIELD(lowercases), NULL, NULL, NULL, "ignore case"},
    {"spec", OPTION_PATH, FIELD(spec), "FILE", NULL, NULL,
     "limits to judge the run by, such as a floor on bleu"},
    {0},
};

static enum status read_files(const struct strings *paths, struct strings *files,
                              struct record *record, struct error *error)
{
    for (size_t index = 0; index < paths->count; index++) {
        TRY(lines_read(paths->items[index], &files[index], record, error));
        if (files[index].count != files[0].count) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s has %zu lines and %s has %zu; each translation needs its reference on "
                        "the same line",
                        paths->items[0], files[0].count, paths->items[index], files[index].count);
        }
    }
    return STATUS_OK;
}

static void note_suspect_text(const struct strings *hypotheses, enum bleu_tokenizer tokenizer,
                              struct record *record)
{
    size_t tokenised_count = 0;
    for (size_t line = 0; line < hypotheses->count; line++) {
        tokenised_count += string_ends_with(hypotheses->items[line], " .");
    }
    if (tokenizer == BLEU_TOKENIZER_13A && tokenised_count >= SUSPECT_LINE_COUNT) {
        record_add_note(record,
                        "%zu translations end in a tokenised period. Detokenise them for a score "
                        "that compares with published ones, or give --tokenize none.",
                        tokenised_count);
    }
}

/* The first of the files has the hypotheses. */
static void score(const struct settings *settings, const struct strings *files,
                  size_t reference_count, struct record *record)
{
    struct bleu_settings bleu = {.tokenizer = (enum bleu_tokenizer)settings->tokenizer,
                                 .lowercases = settings->lowercases};
    struct bleu_counts counts = {0};
    const char **references = memory_allocate(reference_count, sizeof *references);
    for (size_t line = 0; line < files[0].count; line++) {
        for (size_t index = 0; index < reference_count; index++) {
            references[index] = files[index + 1].items[line];
        }
        bleu_add(&counts, &bleu, files[0].items[line], references, reference_count);
    }
    free(references);
    record_add_subject(record, &(struct subject){SUBJECT, "text", NULL, NULL});
    bleu_report(&counts, &bleu, reference_count, SUBJECT, record);
    record_add_measurement(record, &(struct measurement){.name = "bleu.sentences",
                                                         .subject = SUBJECT,
                                                         .value = (double)files[0].count,
                                                         .unit = "sentences"});
    note_suspect_text(&files[0], bleu.tokenizer, record);
}

static enum status measure(struct invocation *invocation, const char *folder, struct error *error)
{
    (void)folder;
    const struct strings *paths = &invocation->parsed.operands;
    struct strings *files = memory_allocate(paths->count, sizeof *files);
    enum status status = read_files(paths, files, invocation->record, error);
    if (status == STATUS_OK) {
        score(invocation->settings, files, paths->count - 1, invocation->record);
    }
    for (size_t index = 0; index < paths->count; index++) {
        strings_destroy(&files[index]);
    }
    free(files);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    return judged_run(invocation, (struct judged_run){"mt-bleu", settings->spec, measure}, error);
}

const struct command mt_bleu_command = {
    .name = "mt bleu",
    .operands = "HYP REF [REF...]",
    .least_operands = 2,
    .most_operands = SIZE_MAX,
    .summary = "score translations against references, as sacreBLEU does",
    .description =
        "Gives corpus BLEU and its signature. Each file has one sentence a line, and - is\n"
        "standard input. The translations come first; each further file is one more reference.\n",
    .examples = "assay mt bleu translations.de newstest2014.de\n"
                "assay mt bleu hypotheses.tok reference.tok --tokenize none --lowercase\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
