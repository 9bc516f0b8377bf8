#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/training_options.h"
#include "comm/launcher.h"
#include "result/judge.h"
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

static enum status train(struct invocation *invocation, struct sft *sft, const struct spec *spec,
                         const struct run_folder *folder, struct error *error)
{
    struct record *record = invocation->record;
    double started_s = clock_now_s();
    TRY(sft_prepare(sft, error));
    TRY(invocation_describe(invocation, error));
    TRY(sft_describe(sft, record, error));
    TRY(store_settings(record, sft->folder, error));
    TRY(spec_store(spec, sft->folder, record, error));
    TRY(sft_run(sft, spec, record, error));
    record->duration_s = round(10 * (clock_now_s() - started_s)) / 10;
    record_judge(record, spec, sft->folder);
    return invocation_finish(invocation, folder, error);
}

static enum status run_in(struct invocation *invocation, const struct run_folder *folder,
                          struct error *error)
{
    struct sft sft = {.settings = invocation->settings,
                      .folder = folder->path.text,
                      .progress = progress_start()};
    struct spec *spec = NULL;
    TRY(sft_settings_resolve(sft.settings, error));
    TRY(spec_load(sft.settings->spec, &spec, error));
    enum status status = train(invocation, &sft, spec, folder, error);
    sft_destroy(&sft);
    spec_destroy(spec);
    return status;
}

/* --resume on a new or empty folder starts the run, so a job can be queued again unchanged. */
static enum status take_folder(struct invocation *invocation, struct run_folder *folder,
                               struct error *error)
{
    const struct sft_settings *settings = invocation->settings;
    const struct strings *operands = &invocation->parsed.operands;
    const char *path = operands->count > 0 ? operands->items[0] : invocation->output.out;
    if (operands->count > 0 && (!settings->resumes || invocation->output.out != NULL)) {
        return FAIL(error, STATUS_BAD_INPUT, "unexpected '%s'; see assay sft --help", path);
    }
    if (settings->resumes && path == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "--resume needs the run's folder: --resume RUN");
    }
    struct path stored = path_join(path != NULL ? path : "", SETTINGS_FILE);
    if (settings->resumes && file_exists(stored.text)) {
        TRY(run_folder_reopen(path, folder, error));
        return options_complete(&(struct option_group){sft_options, invocation->settings},
                                stored.text, &invocation->parsed, error);
    }
    if (settings->resumes && settings->model == NULL && settings->preset == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "%s holds no run of assay sft to resume", path);
    }
    return run_folder_claim(path, "sft", folder, error);
}

static enum status run(struct invocation *invocation, struct error *error)
{
    struct launcher launcher;
    TRY(launcher_detect(&launcher, error));
    if (launcher.rank_count > 1) {
        return FAIL(error, STATUS_BAD_INPUT, "assay sft trains on one device; start one rank");
    }
    struct run_folder folder = {.lock = -1};
    enum status status = take_folder(invocation, &folder, error);
    if (status == STATUS_OK) {
        status = run_in(invocation, &folder, error);
    }
    run_folder_release(&folder);
    return status;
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
        "assay sft --resume run\n",
    .options = sft_options,
    .output_options = output_options,
    .settings_size = sizeof(struct sft_settings),
    .run = run,
};
