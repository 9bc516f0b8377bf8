#include "cli/tuning_job.h"

#include <stdlib.h>

static bool goes_on_in(const struct sft_settings *settings, const char *folder)
{
    return settings->resumes && file_exists(path_join(folder, SETTINGS_FILE).text);
}

enum status tuning_job_take_folder(struct training_job *job, const struct sft_settings *settings,
                                   struct error *error)
{
    const struct invocation *invocation = job->invocation;
    const char *name = invocation->command->name;
    const struct strings *operands = &invocation->parsed.operands;
    const char *path = operands->count > 0 ? operands->items[0] : invocation->output.out;
    if (operands->count > 0 && (!settings->resumes || invocation->output.out != NULL)) {
        return FAIL(error, STATUS_BAD_INPUT, "unexpected '%s'; see assay %s --help", path, name);
    }
    if (settings->resumes && path == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "--resume needs the run's folder: --resume RUN");
    }
    bool goes_on = goes_on_in(settings, path);
    if (settings->resumes && !goes_on && settings->model == NULL && settings->preset == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "%s holds no run of assay %s to resume", path, name);
    }
    return training_job_take_folder(job, path, name, goes_on, error);
}

static enum status check_maker(const struct training_job *job, const char *path,
                               struct error *error)
{
    json_object *stored = NULL;
    TRY(json_read_file(path, &stored, error));
    const char *maker = json_get(stored, "group-size") != NULL ? "rl" : "sft";
    json_object_put(stored);
    if (!string_equal(maker, job->invocation->command->name)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is a run of assay %s; resume it with that, or give its model/ as --model",
                    job->folder.path.text, maker);
    }
    return STATUS_OK;
}

/* The layout goes as a whole: the stored one holds unless another is given or the ranks are not as
 * it needs them. */
enum status tuning_job_recall(struct training_job *job, struct sft_settings *settings,
                              struct error *error)
{
    if (!goes_on_in(settings, job->folder.path.text)) {
        return STATUS_OK;
    }
    struct invocation *invocation = job->invocation;
    struct parsed_options *parsed = &invocation->parsed;
    const struct option *borrowed = invocation->command->borrowed.options;
    struct option_group groups[] = {{invocation->command->options, invocation->settings},
                                    {borrowed, invocation->borrowed_settings}};
    struct path path = path_join(job->folder.path.text, SETTINGS_FILE);
    struct rank_flags given = settings->ranks;
    bool names_layout = strings_contain(&parsed->given, "fsdp") ||
                        strings_contain(&parsed->given, "tp") ||
                        strings_contain(&parsed->given, "cp");
    TRY(check_maker(job, path.text, error));
    TRY(options_complete(groups, borrowed != NULL ? 2 : 1, path.text, parsed, error));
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

struct sft tuning_job_start(const struct training_job *job, struct sft_settings *settings)
{
    struct sft sft = {.settings = settings,
                      .folder = job->folder.path.text,
                      .progress = progress_start(),
                      .mesh = job->mesh};
    sft.progress.is_muted = !training_job_leads(job);
    return sft;
}

/* So that the run can be resumed from any folder. */
static void make_paths_whole(const struct option *option, json_object *stored)
{
    for (; option != NULL && option->name != NULL; option++) {
        const char *given = json_get_string(stored, option->name);
        struct path whole;
        if (option->type == OPTION_PATH && given != NULL && realpath(given, whole.text) != NULL) {
            json_set_string(stored, option->name, whole.text);
        }
    }
}

enum status tuning_job_store(const struct training_job *job, struct error *error)
{
    if (!training_job_leads(job)) {
        return STATUS_OK;
    }
    const struct command *command = job->invocation->command;
    json_object *stored = json_object_new_object();
    json_merge(stored, job->invocation->record->settings);
    json_object_object_del(stored, "resume");
    make_paths_whole(command->options, stored);
    make_paths_whole(command->borrowed.options, stored);
    enum status status =
        json_write_file(path_join(job->folder.path.text, SETTINGS_FILE).text, stored, error);
    json_object_put(stored);
    return status;
}
