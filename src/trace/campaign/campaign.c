#include "trace/campaign/campaign.h"

#include "report/publish.h"
#include "trace/campaign/cell.h"
#include "trace/campaign/freeze.h"
#include "trace/campaign/trial.h"
#include "train/stop.h"

#define AUDIT_STEP "audit"

const char *const stage_names[] = {"canary", "calibration", "held-out", NULL};

bool campaign_is_in(const char *folder)
{
    return file_exists(path_join(folder, STEPS_FILE).text) ||
           file_is_folder(path_join(folder, AUDIT_STEP).text);
}

/* Runs `audit` or `window` on the raw trace, into a folder of that name. */
static enum status examine_trace(struct steps *steps, const char *command, json_object *flags,
                                 struct record *record, bool *has_passed, struct error *error)
{
    struct step step = step_begin(path_format("%s", command), command);
    step_add_input(&step, steps, NULL, steps->agenda->trace);
    step_add_flags(&step, steps, flags);
    struct record *result = NULL;
    TRY(step_run(&step, steps, &result, error));
    *has_passed = cell_take_preliminary(command, result, record);
    record_destroy(result);
    return STATUS_OK;
}

static enum status run(struct steps *steps, enum stage last_stage, struct record *record,
                       struct error *error)
{
    const struct agenda *agenda = steps->agenda;
    record_add_subject(record, &(struct subject){"campaign", "campaign", NULL, NULL});
    for (size_t index = 0; index < agenda->deployment_count; index++) {
        TRY(freeze_check(steps, &agenda->deployments[index], error));
        trial_declare(&agenda->deployments[index], record);
    }
    stop_listen();
    publish_withdraw(steps->folder.text);
    bool has_passed = false;
    TRY(examine_trace(steps, AUDIT_STEP, agenda->audit, record, &has_passed, error));
    if (has_passed) {
        TRY(examine_trace(steps, WINDOW_STEP, agenda->window, record, &has_passed, error));
    }
    for (size_t index = 0; index < agenda->deployment_count; index++) {
        if (has_passed) {
            trial_run(&agenda->deployments[index], last_stage, steps, record);
        } else {
            trial_abandon(&agenda->deployments[index], "the trace failed a gate", record);
        }
    }
    return STATUS_OK;
}

enum status campaign_conduct(const struct agenda *agenda, enum stage last_stage, const char *folder,
                             struct record *record, struct error *error)
{
    struct progress progress = progress_start();
    struct steps steps = {0};
    enum status status = steps_open(&steps, agenda, folder, &progress, error);
    if (status == STATUS_OK) {
        status = run(&steps, last_stage, record, error);
    }
    steps_close(&steps);
    return status;
}
