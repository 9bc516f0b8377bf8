#include "cli/command.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "report/publish.h"
#include "report/terminal.h"
#include "result/judge.h"
#include "result/record_json.h"

const struct option output_options[] = {
    OUT_OPTION("DIR", "the run folder, new or empty (default: a new one under assay-runs/)"),
    JSON_OPTION,
    {0},
};

enum status invocation_describe(struct invocation *invocation, struct error *error)
{
    struct record *record = invocation->record;
    struct option_group group = {invocation->command->options, invocation->settings};
    options_to_json(&group, record->settings);
    record->started = pool_copy(&record->pool, clock_timestamp().iso);
    const char *config_path = invocation->parsed.config_path;
    if (config_path != NULL) {
        TRY(record_add_file(record, config_path, error));
    }
    return STATUS_OK;
}

/* A reader that has left, like `head`, changes neither the verdict nor the exit status. */
enum status print_and_destroy(struct text *text, struct error *error)
{
    enum status status =
        file_write_all(STDOUT_FILENO, "to standard output", text_string(text), text->length, error);
    bool is_unread = status != STATUS_OK && errno == EPIPE;
    text_destroy(text);
    return is_unread ? STATUS_OK : status;
}

enum status invocation_show(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct record *record = invocation->record;
    struct text text = {0};
    if (invocation->output.json) {
        json_object *result = record_to_json(record);
        text_format(&text, "%s\n", json_to_page(result));
        json_object_put(result);
    } else {
        terminal_render(record, folder, isatty(STDOUT_FILENO) && getenv("NO_COLOR") == NULL, &text);
    }
    if (record->verdict != VERDICT_PASS) {
        invocation->exit_status = record->verdict == VERDICT_FAIL ? EXIT_FAILED : EXIT_INCOMPLETE;
    }
    return print_and_destroy(&text, error);
}

/* What was measured is shown even if it cannot be stored. */
enum status invocation_finish(struct invocation *invocation, const struct run_folder *folder,
                              struct error *error)
{
    enum status status = publish(invocation->record, folder->path.text, error);
    if (status == STATUS_OK) {
        status = run_folder_commit(folder, error);
    }
    if (status == STATUS_OK) {
        return invocation_show(invocation, draft_destination_of(folder->path.text).text, error);
    }
    struct error unprinted;
    invocation_show(invocation, NULL, &unprinted);
    error_prefix(error, "the result was not saved whole");
    return status;
}

enum status invocation_conclude(struct invocation *invocation, const struct spec *spec,
                                const struct run_folder *folder, double started_s,
                                struct error *error)
{
    invocation->record->duration_s = round(10 * (clock_now_s() - started_s)) / 10;
    record_judge(invocation->record, spec, folder->path.text);
    return invocation_finish(invocation, folder, error);
}
