#include "cli/measure.h"

#include <stdlib.h>

#include "base/clock.h"

static enum status measure_and_judge(struct invocation *invocation,
                                     const struct measuring *measuring, const struct spec *spec,
                                     const struct run_folder *folder, struct supervisor *supervisor,
                                     struct error *error)
{
    struct record *record = invocation->record;
    const char *path = folder->path.text;
    double started_s = clock_now_s();
    TRY(spec_store(spec, path, record, error));
    TRY(measuring->alone != NULL
            ? measuring->alone(invocation, supervisor, path, error)
            : launch_lead(&measuring->launch, spec, supervisor, path, record, error));
    return invocation_conclude(invocation, spec, folder, started_s, error);
}

/* Signals are held from before the folder exists until its result is written. */
static enum status run_supervised(struct invocation *invocation, const struct measuring *measuring,
                                  const struct spec *spec, struct error *error)
{
    struct supervisor supervisor;
    struct run_folder folder;
    TRY(supervisor_start(&supervisor, error));
    enum status status =
        run_folder_claim(invocation->output.out, invocation->command->name, &folder, error);
    if (status == STATUS_OK) {
        status = measure_and_judge(invocation, measuring, spec, &folder, &supervisor, error);
    }
    run_folder_release(&folder);
    supervisor_stop(&supervisor);
    return status;
}

enum status measure_and_publish(struct invocation *invocation, struct measuring measuring,
                                struct error *error)
{
    launcher_vacate_descriptor(WORKER_DESCRIPTOR);
    if (measuring.launch.launcher.name != NULL) {
        setenv("NO_COLOR", "1", 1); /* mpirun gives a terminal even where it writes to a file */
    }
    measuring.launch.command = invocation->command->name;
    if (measuring.launch.launcher.rank > 0) {
        return launch_follow(&measuring.launch, error);
    }
    struct spec *spec = NULL;
    TRY(invocation_describe(invocation, error));
    TRY(spec_load(measuring.spec_path, &spec, error));
    measuring.launch.settings = invocation->record->settings;
    enum status status = run_supervised(invocation, &measuring, spec, error);
    spec_destroy(spec);
    return status;
}
