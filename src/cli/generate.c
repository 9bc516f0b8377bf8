#include "tasks/generate.h"
#include "cli/judged_run.h"

#define FIELD(name) offsetof(struct generate_settings, name)

static const struct option options[] = {
    {"prompt", OPTION_TEXT, FIELD(prompt), "TEXT", NULL, NULL, "the text to continue"},
    {"input", OPTION_PATH, FIELD(input), "FILE", NULL, NULL,
     "instead, prompts or chats as JSONL, or a prompt a line; - is standard input"},
    {"chat", OPTION_FLAG, FIELD(is_chat), NULL, NULL, NULL,
     "take each text as a user's turn, and answer it"},
    {"system", OPTION_TEXT, FIELD(system), "TEXT", NULL, NULL,
     "the same, after this system message"},
    {"projector", OPTION_PATH, FIELD(projector), "DIR", NULL, NULL,
     "a trained projector, with its own model: prompts are its inputs, and --input may be FASTA"},
    {"encoder", OPTION_PATH, FIELD(encoder), "DIR", NULL, NULL,
     "the projector's encoder, if it has moved"},
    {"input-field", OPTION_TEXT, FIELD(input_field), "KEY", NULL, NULL,
     "of a JSON row, for that encoder to read (default: sequence)"},
    {"max-new-tokens", OPTION_COUNT, FIELD(most_new_tokens), "N", "256", NULL, "of each output"},
    {"min-new-tokens", OPTION_COUNT, FIELD(least_new_tokens), "N", "0", NULL,
     "before which an output cannot stop"},
    {"temperature", OPTION_NUMBER, FIELD(temperature), "X", "0", NULL,
     "0 takes the likeliest token"},
    {"top-k", OPTION_COUNT, FIELD(top_k), "N", "0", NULL,
     "draw from this many of the likeliest tokens; 0 for all"},
    {"top-p", OPTION_NUMBER, FIELD(top_p), "X", "1", NULL,
     "and from the fewest that have this much of the probability"},
    {"seed", OPTION_UNSIGNED, FIELD(seed), "N", "1", NULL, "of the draws"},
    {"stop", OPTION_TEXT, FIELD(stop), "TEXT", NULL, NULL, "end an output before this text"},
    {"ignore-eos", OPTION_FLAG, FIELD(ignores_eos), NULL, NULL, NULL,
     "go on past the tokens that end a text or a turn"},
    {"top-logprobs", OPTION_COUNT, FIELD(alternative_count), "N", "0", NULL,
     "also list this many of the likeliest tokens at each place"},
    INFERENCE_OPTIONS(FIELD(inference)),
    {"spec", OPTION_PATH, FIELD(spec), "FILE", NULL, NULL,
     "limits to judge the run by, such as a floor on generate.tokens_per_s"},
    {0},
};

/* `folder` is NULL for a run that is not kept. */
static enum status fill(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct generate_settings *settings = invocation->settings;
    struct generate generate = {settings, invocation->record, progress_start(), .folder = folder,
                                .prints_text =
                                    settings->prompt != NULL && !invocation->output.json};
    enum status status = generate_prepare(&generate, error);
    if (status == STATUS_OK) {
        status = generate_run(&generate, error);
    }
    generate_destroy(&generate);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct generate_settings *settings = invocation->settings;
    bool is_kept = settings->input != NULL || settings->spec != NULL ||
                   invocation->output.out != NULL || invocation->output.json;
    if (is_kept) {
        return judged_run_in_place(invocation,
                                   (struct judged_run){"generate", settings->spec, fill}, error);
    }
    TRY(fill(invocation, NULL, error));
    const struct check *check = &invocation->record->checks[0];
    return check->status == CHECK_COMPLETED ? STATUS_OK
                                            : FAIL(error, STATUS_SYSTEM, "%s", check->reason);
}

const struct command generate_command = {
    .name = "generate",
    .operands = "",
    .summary = "continue a prompt, or a file of them, with a language model",
    .description =
        "The continuation of --prompt is printed as it comes, and no run folder is made unless "
        "one\n"
        "is asked for. Those of --input go to " GENERATIONS_FILE " in the run folder, in the\n"
        "input's order, with their token ids and log-probabilities.\n",
    .examples = "assay generate --model Qwen/Qwen3-1.7B --chat --prompt 'What is a KV cache?'\n"
                "assay generate --model run/model --input prompts.jsonl --temperature 0.8\n"
                "assay generate --projector run/model --input rna.fasta\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct generate_settings),
    .run = run,
};
