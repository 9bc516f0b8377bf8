#include "report/diff.h"

#include "base/number.h"
#include "cli/command.h"

struct settings {
    const char *floor;
};

static const struct option options[] = {
    {"floor", OPTION_TEXT, offsetof(struct settings, floor), "PERCENT", "2", NULL,
     "a smaller change in a figure is noise, however steady its samples"},
    {0},
};

static enum status compare(struct invocation *invocation, struct diff_side sides[2],
                           struct error *error)
{
    const struct settings *settings = invocation->settings;
    double floor_percent = 0;
    if (!number_parse(settings->floor, &floor_percent) || floor_percent < 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--floor is '%s'; write a percentage, such as 2.5",
                    settings->floor);
    }
    TRY(invocation_describe(invocation, error));
    for (size_t side = 0; side < 2; side++) {
        TRY(diff_side_open(invocation->parsed.operands.items[side], invocation->record,
                           &sides[side], error));
    }
    diff(sides, floor_percent, invocation->record);
    return STATUS_OK;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    struct diff_side sides[2] = {0};
    struct run_folder folder = {.lock = -1};
    enum status status = compare(invocation, sides, error);
    if (status == STATUS_OK) {
        status = run_folder_draft(invocation->output.out, "diff", &folder, error);
    }
    if (status == STATUS_OK) {
        status = invocation_finish(invocation, &folder, error);
    }
    run_folder_release(&folder);
    diff_side_destroy(&sides[0]);
    diff_side_destroy(&sides[1]);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .operands = "RUN|SPEC RUN|SPEC",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "say whether two environments are equivalent, and which figures moved",
    .description =
        "Compares hardware, firmware, software and settings item by item: same, different or\n"
        "unknown. Serial numbers and host names are no difference. A spec describes a reference\n"
        "under 'environment:', as in {gpus: 8, gpu_model: NVIDIA H100*, rails: 8, driver: 550.*}.\n"
        "It exits with 1 if an item differs, and with 3 if one that matters is unknown.\n",
    .examples = "assay diff before-upgrade after-upgrade\n"
                "assay diff vendor-reference.yaml rack3\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
