#include "tasks/rl/rl.h"

#include <stdlib.h>

#include "base/secrets.h"
#include "cli/training_options.h"
#include "cli/tuning_job.h"

#define FIELD(name) offsetof(struct rl_settings, name)

static const struct option options[] = {
    {"env", OPTION_CHOICE, FIELD(environment), NULL, NULL, rl_environment_names,
     "a task that is built in"},
    {"words", OPTION_PATH, FIELD(words), "FILE", NULL, NULL, WORDS_HELP},
    {"env-command", OPTION_TEXT, FIELD(command), "COMMAND", NULL, NULL,
     "instead, a program of your own that speaks JSON lines; each rank starts one"},
    {"env-timeout", OPTION_SECONDS, FIELD(timeout_s), "TIME", "300", NULL,
     "the longest that it may take over an answer"},
    {"steps", OPTION_UNSIGNED, FIELD(step_count), "N", "100", NULL, "of the optimizer"},
    {"groups", OPTION_UNSIGNED, FIELD(group_count), "N", "32", NULL,
     "tasks in a step, over all ranks"},
    {"group-size", OPTION_UNSIGNED, FIELD(group_size), "N", "16", NULL, "episodes of each task"},
    {"steps-per-rollout", OPTION_UNSIGNED, FIELD(round_steps), "N", "1", NULL,
     "play the episodes of this many steps at once, with the weights of the first"},
    {"lr", OPTION_NUMBER, FIELD(learning_rate), "RATE", NULL, NULL,
     "the peak learning rate (default: 1e-6, or 1e-5 for LoRA)"},
    {"clip-ratio", OPTION_NUMBER, FIELD(objective.clip), "X", "0.2", NULL,
     "how far a token's probability may move from the one it was drawn with"},
    {"kl", OPTION_NUMBER, FIELD(objective.kl_weight), "X", "0", NULL,
     "the weight of the divergence from the starting model, which is then kept too"},
    {"max-new-tokens", OPTION_UNSIGNED, FIELD(most_new_tokens), "N", "1024", NULL, "of one reply"},
    {"max-turns", OPTION_UNSIGNED, FIELD(most_turns), "N", "32", NULL, "replies in an episode"},
    {"max-length", OPTION_COUNT, FIELD(most_length), "N", NULL, NULL,
     "tokens in an episode's context (default: 4096)"},
    {"kv-blocks", OPTION_COUNT, FIELD(block_count), "N", NULL, NULL,
     "of 16 tokens, in the cache of keys and values (default: by the free memory)"},
    {"log-episodes", OPTION_UNSIGNED, FIELD(episodes_every), "N", "0", NULL,
     "write the episodes of every Nth step to episodes/"},
    {"train", OPTION_CHOICE, FIELD(tuning), NULL, NULL, rl_tuning_names,
     "every weight, or adapters (default: full, unless a LoRA option is given)"},
    {0},
};

/* The engine reads whole weights, so ranks can only be data-parallel. */
static const char *const only_for_sft[] = {
    "data",        "synthetic",    "eval-data",   "eval-every",   "reasoning", "overlong",
    "packing",     "no-shuffle",   "epochs",      "batch-tokens", "encoder",   "projector-type",
    "input-field", "target-field", "instruction", "fsdp",         "tp",        "cp",
    NULL,
};

static enum status resolve(struct training_job *job, struct error *error)
{
    struct invocation *invocation = job->invocation;
    struct sft_settings *shared = invocation->borrowed_settings;
    for (const char *const *name = only_for_sft; *name != NULL; name++) {
        if (strings_contain(&invocation->parsed.given, *name)) {
            return FAIL(error, STATUS_BAD_INPUT, "--%s is for assay sft; see assay rl --help",
                        *name);
        }
    }
    TRY(tuning_job_recall(job, shared, error));
    TRY(rl_settings_resolve(invocation->settings, shared, error));
    return training_job_configure(job, &shared->ranks, shared->spec, error);
}

static enum status describe(struct training_job *job, struct rl *rl, struct error *error)
{
    struct record *record = job->invocation->record;
    options_to_json(&(struct option_group){sft_options, rl->sft.settings}, record->settings);
    for (const char *const *name = only_for_sft; *name != NULL; name++) {
        json_object_object_del(record->settings, *name);
    }
    TRY(invocation_describe(job->invocation, error));
    if (rl->settings->command != NULL) {
        char *command = string_without_secrets(rl->settings->command);
        json_set_string(record->settings, "env-command", command);
        free(command);
    }
    TRY(rl_describe(rl, record, error));
    return tuning_job_store(job, error);
}

static enum status run_stage(void *rl, const struct spec *spec, struct record *record,
                             struct error *error)
{
    return rl_run(rl, spec, record, error);
}

static enum status train(struct training_job *job, struct rl *rl, struct error *error)
{
    TRY(mesh_regroup(job->mesh, rl_prepare(rl, error), error));
    TRY(mesh_regroup(job->mesh, describe(job, rl, error), error));
    return training_job_train(job, &(struct training_stage){&rl->sft.loop, run_stage, rl}, error);
}

static enum status run_rank(struct training_job *job, struct error *error)
{
    struct invocation *invocation = job->invocation;
    TRY(tuning_job_take_folder(job, invocation->borrowed_settings, error));
    TRY(mesh_regroup(job->mesh, resolve(job, error), error));
    struct rl rl = {.sft = tuning_job_start(job, invocation->borrowed_settings),
                    .settings = invocation->settings};
    enum status status = train(job, &rl, error);
    rl_destroy(&rl);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    return training_job_run(invocation, run_rank, error);
}

const struct command rl_command = {
    .name = "rl",
    .operands = "[RUN]",
    .most_operands = 1,
    .summary = "improve a language model from rewards, with multi-turn GRPO",
    .description =
        "Each step plays groups of episodes, and makes the replies of those that beat their group\n"
        "likelier. The model is written to model/ in the run folder, and each step's rewards to\n"
        "rl.csv. Under mpirun or srun, the ranks share the groups.\n",
    .examples = "assay rl --model tuned/model --env wordle --steps 100 --out run\n"
                "assay rl --model Qwen/Qwen3-1.7B --env-command ./my-task.py --kl 0.001\n"
                "assay rl --resume run --steps 200\n",
    .options = options,
    .borrowed = {sft_options, sizeof(struct sft_settings), only_for_sft},
    .output_options = output_options,
    .settings_size = sizeof(struct rl_settings),
    .run = run,
};
