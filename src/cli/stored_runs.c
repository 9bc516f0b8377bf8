#include "cli/stored_runs.h"

enum status stored_runs_republish(struct invocation *invocation,
                                  const struct combination *combination, struct error *error)
{
    struct run_set set = {0};
    struct run_folder folder = {.lock = -1};
    enum status status = run_set_open(&invocation->parsed.operands, &set, error);
    if (status == STATUS_OK) {
        status =
            run_folder_draft(invocation->output.out, invocation->command->name, &folder, error);
    }
    if (status == STATUS_OK) {
        status = run_set_combine(&set, combination, folder.path.text, invocation->record, error);
    }
    if (status == STATUS_OK) {
        status = invocation_finish(invocation, &folder, error);
    }
    run_folder_release(&folder);
    run_set_destroy(&set);
    return status;
}
