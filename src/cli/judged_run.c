#include "cli/judged_run.h"

#include "base/clock.h"

static enum status fill_and_conclude(struct invocation *invocation, struct judged_run run,
                                     const struct spec *spec, const struct run_folder *folder,
                                     struct error *error)
{
    double started_s = clock_now_s();
    TRY(run.fill(invocation, folder->path.text, error));
    TRY(spec_store(spec, folder->path.text, invocation->record, error));
    return invocation_conclude(invocation, spec, folder, started_s, error);
}

static enum status carry_out(struct invocation *invocation, struct judged_run run, bool is_in_place,
                             struct error *error)
{
    struct spec *spec = NULL;
    struct run_folder folder = {.lock = -1};
    TRY(invocation_describe(invocation, error));
    TRY(spec_load(run.spec_path, &spec, error));
    const char *out = invocation->output.out;
    enum status status = is_in_place ? run_folder_claim(out, run.name, &folder, error)
                                     : run_folder_draft(out, run.name, &folder, error);
    if (status == STATUS_OK) {
        status = fill_and_conclude(invocation, run, spec, &folder, error);
    }
    run_folder_release(&folder);
    spec_destroy(spec);
    return status;
}

enum status judged_run(struct invocation *invocation, struct judged_run run, struct error *error)
{
    return carry_out(invocation, run, false, error);
}

enum status judged_run_in_place(struct invocation *invocation, struct judged_run run,
                                struct error *error)
{
    return carry_out(invocation, run, true, error);
}

enum status refuse_zero_counts(const struct invocation *invocation, struct error *error)
{
    for (const struct option *option = invocation->command->options; option->name != NULL;
         option++) {
        const void *field = (const char *)invocation->settings + option->offset;
        if (option->type == OPTION_COUNT && *(const int64_t *)field == 0) {
            return FAIL(error, STATUS_BAD_INPUT, "--%s must be above 0", option->name);
        }
    }
    return STATUS_OK;
}
