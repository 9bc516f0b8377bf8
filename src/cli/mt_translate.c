#include "cli/judged_run.h"
#include "comm/launcher.h"
#include "tasks/translate/translate.h"

#define FIELD(name) offsetof(struct translate_request, name)

static const struct option options[] = {
    {"path", OPTION_PATH, FIELD(model), "DIR", NULL, NULL, "a model that assay mt train saved"},
    {"gen-subset", OPTION_TEXT, FIELD(split), "SPLIT", NULL, NULL,
     "the split to translate and score (default: test)"},
    {"input", OPTION_PATH, FIELD(input), "FILE", NULL, NULL,
     "instead, raw text with one sentence a line; - is standard input"},
    {"output", OPTION_PATH, FIELD(output), "FILE", NULL, NULL, "also write the translations here"},
    {"s", OPTION_LETTER, 0, NULL, NULL, NULL, NULL},
    {"source-lang", OPTION_TEXT, FIELD(source_language), "LANG", NULL, NULL,
     "such as en (default: from the names of the files)"},
    {"t", OPTION_LETTER, 0, NULL, NULL, NULL, NULL},
    {"target-lang", OPTION_TEXT, FIELD(target_language), "LANG", NULL, NULL,
     "such as de (default: from the names of the files)"},
    {"beam", OPTION_COUNT, FIELD(beam), "N", "5", NULL, "hypotheses kept for each sentence"},
    {"lenpen", OPTION_NUMBER, FIELD(lenpen), "X", "1", NULL,
     "scores are divided by length to this power; more favours longer"},
    {"unkpen", OPTION_NUMBER, FIELD(unkpen), "X", "0", NULL,
     "taken from the log-probability of the unknown word"},
    {"max-len-a", OPTION_NUMBER, FIELD(max_len_a), "A", "0", NULL,
     "a translation has at most A x source length + B tokens"},
    {"max-len-b", OPTION_NUMBER, FIELD(max_len_b), "B", "200", NULL, "see --max-len-a"},
    {"min-len", OPTION_COUNT, FIELD(min_len), "N", "1", NULL, "the fewest tokens of a translation"},
    {"remove-bpe", OPTION_FLAG, FIELD(removes_bpe), NULL, NULL, NULL,
     "join subwords, in the translations and before scoring"},
    {"sacrebleu", OPTION_FLAG, FIELD(detokenizes), NULL, NULL, NULL,
     "also detokenise, and score by 13a and not on tokens"},
    {"max-tokens", OPTION_COUNT, FIELD(most_tokens), "N", NULL, NULL,
     "of a batch (default: 12000, without --batch-size)"},
    {"batch-size", OPTION_COUNT, FIELD(most_sentences), "N", NULL, NULL,
     "the most sentences of a batch"},
    {"fp16", OPTION_FLAG, FIELD(uses_fp16), NULL, NULL, NULL, "compute in fp16, and not fp32"},
    {"bf16", OPTION_FLAG, FIELD(uses_bf16), NULL, NULL, NULL, "compute in bf16, and not fp32"},
    {"device", OPTION_TEXT, FIELD(device), "DEVICE", "auto", NULL, "auto, cpu, cuda or cuda:N"},
    {"spec", OPTION_PATH, FIELD(spec), "FILE", NULL, NULL,
     "limits to judge the run by, such as a floor on bleu"},
    {0},
};

static enum status fill(struct invocation *invocation, const char *folder, struct error *error)
{
    TRY(translate_request_check_output(invocation->settings, error));
    struct translate translate = {.request = invocation->settings,
                                  .folder = folder,
                                  .record = invocation->record,
                                  .progress = progress_start()};
    enum status status = translate_prepare(&translate, error);
    if (status == STATUS_OK) {
        status = translate_run(&translate, error);
    }
    translate_destroy(&translate);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    struct translate_request *request = invocation->settings;
    struct launcher launcher;
    TRY(launcher_detect(&launcher, error));
    if (launcher.rank_count > 1) {
        return FAIL(error, STATUS_BAD_INPUT, "assay mt translate uses one device; start one rank");
    }
    request->data = invocation->parsed.operands.items[0];
    TRY(translate_request_resolve(request, error));
    return judged_run_in_place(invocation, (struct judged_run){"mt-translate", request->spec, fill},
                               error);
}

const struct command mt_translate_command = {
    .name = "mt translate",
    .operands = "DATA",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "translate a split or raw text by beam search, as fairseq-generate does",
    .description =
        "DATA is the data folder that the model was trained on. The translations are written to\n"
        "translations.txt in the run folder, one a line in the input's order. A split is also\n"
        "scored against its references.\n",
    .examples = "assay mt translate data --path run/models/checkpoint_best --beam 5 --remove-bpe\n"
                "assay mt translate data --path run/models/checkpoint_best --sacrebleu --fp16\n"
                "assay mt translate data --path run/models/checkpoint_best --input news.en "
                "--output news.de\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct translate_request),
    .run = run,
};
