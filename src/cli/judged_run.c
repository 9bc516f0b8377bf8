#include "cli/judged_run.h"

#include <math.h>

#include "base/clock.h"

enum manner {
    MANNER_DRAFTED,
    MANNER_UNTIMED,
    MANNER_IN_PLACE,
};

static enum status fill_and_conclude(struct invocation *invocation, struct judged_run run,
                                     enum manner manner, const struct run_folder *folder,
                                     struct error *error)
{
    double started_s = manner == MANNER_UNTIMED ? NAN : clock_now_s();
    TRY(run.fill(invocation, folder->path.text, error));
    TRY(spec_store(invocation->spec, folder->path.text, invocation->record, error));
    return invocation_conclude(invocation, invocation->spec, folder, started_s, error);
}

static enum status carry_out(struct invocation *invocation, struct judged_run run,
                             enum manner manner, struct error *error)
{
    struct spec *spec = NULL;
    struct run_folder folder = {.lock = -1};
    TRY(invocation_describe(invocation, error));
    TRY(spec_load(run.spec_path, &spec, error));
    invocation->spec = spec;
    const char *out = invocation->output.out;
    enum status status = manner == MANNER_IN_PLACE
                             ? run_folder_claim(out, run.name, &folder, error)
                             : run_folder_draft(out, run.name, &folder, error);
    if (status == STATUS_OK) {
        status = fill_and_conclude(invocation, run, manner, &folder, error);
    }
    run_folder_release(&folder);
    invocation->spec = NULL;
    spec_destroy(spec);
    return status;
}

enum status judged_run(struct invocation *invocation, struct judged_run run, struct error *error)
{
    return carry_out(invocation, run, MANNER_DRAFTED, error);
}

enum status judged_run_untimed(struct invocation *invocation, struct judged_run run,
                               struct error *error)
{
    return carry_out(invocation, run, MANNER_UNTIMED, error);
}

enum status judged_run_in_place(struct invocation *invocation, struct judged_run run,
                                struct error *error)
{
    return carry_out(invocation, run, MANNER_IN_PLACE, error);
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
