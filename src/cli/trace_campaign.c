#include "base/clock.h"
#include "base/digest.h"
#include "base/memory.h"
#include "cli/command.h"
#include "trace/campaign/campaign.h"

struct settings {
    bool resumes;
    int last_stage;
};

static const struct option options[] = {
    {"resume", OPTION_FLAG, offsetof(struct settings, resumes), NULL, NULL, NULL,
     "go on in --out, keeping every step whose inputs have not changed"},
    {"stop-after", OPTION_CHOICE, offsetof(struct settings, last_stage), NULL, "held-out",
     stage_names, "to look, and to change things, before they are frozen"},
    {0},
};

static struct command_options look_up(const char *name)
{
    struct path whole = path_format("trace %s", name);
    const struct command *const *command = commands;
    while (!string_equal((*command)->name, whole.text)) {
        command++;
    }
    return (struct command_options){(*command)->options, (*command)->settings_size};
}

static enum status take_folder(const struct invocation *invocation, struct run_folder *folder,
                               struct error *error)
{
    const struct settings *settings = invocation->settings;
    const char *out = invocation->output.out;
    if (settings->resumes && out == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "--resume needs the campaign's folder, as --out");
    }
    if (out == NULL || !campaign_is_in(out)) {
        return run_folder_claim(out, "trace-campaign", folder, error);
    }
    if (!settings->resumes) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s holds a campaign; give --resume to go on with it, or a new --out", out);
    }
    return run_folder_reopen(out, folder, error);
}

static enum status conduct(struct invocation *invocation, const struct agenda *agenda,
                           const struct spec *spec, struct error *error)
{
    const struct settings *settings = invocation->settings;
    double started_s = clock_now_s();
    struct run_folder folder = {.lock = -1};
    enum status status = take_folder(invocation, &folder, error);
    if (status == STATUS_OK) {
        status = campaign_conduct(agenda, (enum stage)settings->last_stage, folder.path.text,
                                  invocation->record, error);
    }
    if (status == STATUS_OK) {
        status = invocation_conclude(invocation, spec, &folder, started_s, error);
    }
    run_folder_release(&folder);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const char *path = invocation->parsed.operands.items[0];
    struct spec *spec = NULL;
    struct digest digest;
    TRY(invocation_describe(invocation, error));
    TRY(spec_load(NULL, &spec, error));
    struct agenda agenda = {0};
    enum status status = agenda_read(path, look_up, &agenda, error);
    if (status == STATUS_OK) {
        status = digest_file(path, &digest, error);
    }
    if (status == STATUS_OK) {
        record_add_input(invocation->record, &(struct input){path, digest.hex});
        status = conduct(invocation, &agenda, spec, error);
    }
    agenda_destroy(&agenda);
    spec_destroy(spec);
    return status;
}

const struct command trace_campaign_command = {
    .name = "trace campaign",
    .operands = "FILE.yaml",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "go from a raw trace to a verdict on the simulator, over deployments",
    .description =
        "Audits the trace and picks its windows. Then, for each deployment: a short canary, a\n"
        "replay and a simulation at each load, and the same on the held-out window, under\n"
        "criteria that are frozen first. It runs the file's start and stop commands in a shell.\n",
    .examples = "assay trace campaign campaign.yaml --out study --stop-after calibration\n"
                "assay trace campaign campaign.yaml --out study --resume\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
