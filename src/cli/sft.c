#include <stdlib.h>

#include "cli/training_job.h"
#include "cli/training_options.h"
#include "tasks/sft_run.h"

/* The run's settings with their defaults filled in, as --config reads them. */
#define SETTINGS_FILE "settings.json"

/* With whole paths, so that the run can be resumed from any folder. */
static enum status store_settings(const struct record *record, const char *folder,
                                  struct error *error)
{
    json_object *stored = json_object_new_object();
    json_merge(stored, record->settings);
    json_object_object_del(stored, "resume");
    for (const struct option *option = sft_options; option->name != NULL; option++) {
        const char *given = json_get_string(stored, option->name);
        struct path whole;
        if (option->type == OPTION_PATH && given != NULL && realpath(given, whole.text) != NULL) {
            json_set_string(stored, option->name, whole.text);
        }
    }
    enum status status = json_write_file(path_join(folder, SETTINGS_FILE).text, stored, error);
    json_object_put(stored);
    return status;
}

static enum status describe(struct training_job *job, struct sft *sft, struct error *error)
{
    struct record *record = job->invocation->record;
    TRY(invocation_describe(job->invocation, error));
    TRY(sft_describe(sft, record, error));
    return training_job_leads(job) ? store_settings(record, sft->folder, error) : STATUS_OK;
}

static enum status run_stage(void *sft, const struct spec *spec, struct record *record,
                             struct error *error)
{
    return sft_run(sft, spec, record, error);
}

static enum status train(struct training_job *job, struct sft *sft, struct error *error)
{
    TRY(mesh_regroup(job->mesh, sft_prepare(sft, error), error));
    TRY(mesh_regroup(job->mesh, describe(job, sft, error), error));
    return training_job_train(job, &(struct training_stage){&sft->loop, run_stage, sft}, error);
}

static bool goes_on_in(const struct sft_settings *settings, const char *folder)
{
    return settings->resumes && file_exists(path_join(folder, SETTINGS_FILE).text);
}

/* --resume on a new or empty folder starts the run, so a job can be queued again unchanged. */
static enum status take_folder(struct training_job *job, struct error *error)
{
    const struct invocation *invocation = job->invocation;
    const struct sft_settings *settings = invocation->settings;
    const struct strings *operands = &invocation->parsed.operands;
    const char *path = operands->count > 0 ? operands->items[0] : invocation->output.out;
    if (operands->count > 0 && (!settings->resumes || invocation->output.out != NULL)) {
        return FAIL(error, STATUS_BAD_INPUT, "unexpected '%s'; see assay sft --help", path);
    }
    if (settings->resumes && path == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "--resume needs the run's folder: --resume RUN");
    }
    bool goes_on = goes_on_in(settings, path);
    if (settings->resumes && !goes_on && settings->model == NULL && settings->preset == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "%s holds no run of assay sft to resume", path);
    }
    return training_job_take_folder(job, path, "sft", goes_on, error);
}

/* The layout goes as a whole: the stored one holds unless another is given or the ranks are not as
 * it needs them. */
static enum status recall_settings(struct training_job *job, struct error *error)
{
    struct parsed_options *parsed = &job->invocation->parsed;
    struct sft_settings *settings = job->invocation->settings;
    struct rank_flags given = settings->ranks;
    bool names_layout = strings_contain(&parsed->given, "fsdp") ||
                        strings_contain(&parsed->given, "tp") ||
                        strings_contain(&parsed->given, "cp");
    TRY(options_complete(&(struct option_group){sft_options, settings},
                         path_join(job->folder.path.text, SETTINGS_FILE).text, parsed, error));
    struct layout layout;
    struct error misfit;
    if (names_layout || rank_flags_lay_out(&settings->ranks, job->launcher.rank_count, &layout,
                                           &misfit) != STATUS_OK) {
        settings->ranks.shard = given.shard;
        settings->ranks.tensor = given.tensor;
        settings->ranks.context = given.context;
    }
    return STATUS_OK;
}

static enum status resolve(struct training_job *job, struct error *error)
{
    struct sft_settings *settings = job->invocation->settings;
    if (goes_on_in(settings, job->folder.path.text)) {
        TRY(recall_settings(job, error));
    }
    TRY(sft_settings_resolve(settings, error));
    return training_job_configure(job, &settings->ranks, settings->spec, error);
}

static enum status run_rank(struct training_job *job, struct error *error)
{
    TRY(take_folder(job, error));
    TRY(mesh_regroup(job->mesh, resolve(job, error), error));
    struct sft sft = {.settings = job->invocation->settings,
                      .folder = job->folder.path.text,
                      .progress = progress_start(),
                      .mesh = job->mesh};
    sft.progress.is_muted = !training_job_leads(job);
    enum status status = train(job, &sft, error);
    sft_destroy(&sft);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    return training_job_run(invocation, run_rank, error);
}

const struct command sft_command = {
    .name = "sft",
    .operands = "[RUN]",
    .most_operands = 1,
    .summary = "fine-tune a language model, from chats to a Hugging Face folder",
    .description =
        "Trains a model, or LoRA adapters for it, on the assistant's turns of chats. The model is\n"
        "written to model/ in the run folder, and the figures of each step to metrics.jsonl.\n"
        "SIGTERM and Ctrl-C save a checkpoint first.\n",
    .examples =
        "assay sft --model HuggingFaceTB/SmolLM2-135M-Instruct --data chats.jsonl --out run\n"
        "assay sft --model Qwen/Qwen3-1.7B --data chats.jsonl --train lora --epochs 2\n"
        "assay sft --model run/model --eval-data held-out.jsonl --steps 0\n"
        "assay sft --preset qwen3-1.7b --synthetic --steps 20 --no-save\n"
        "assay sft --model Qwen/Qwen3-8B --train projector --encoder rna-bert --data rna.fasta\n"
        "assay sft --resume run\n",
    .options = sft_options,
    .output_options = output_options,
    .settings_size = sizeof(struct sft_settings),
    .run = run,
};
