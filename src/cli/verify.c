#include "report/verify.h"

#include "cli/command.h"

static const struct option options[] = {
    OUT_OPTION("DIR", "keep the result in this run folder (default: write nothing)"),
    JSON_OPTION,
    {0},
};

static enum status run(struct invocation *invocation, struct error *error)
{
    TRY(verify(invocation->parsed.operands.items[0], invocation->record, error));
    if (invocation->output.out == NULL) {
        return invocation_show(invocation, NULL, error);
    }
    struct run_folder folder;
    enum status status = run_folder_draft(invocation->output.out, "verify", &folder, error);
    if (status == STATUS_OK) {
        status = invocation_finish(invocation, &folder, error);
    }
    run_folder_release(&folder);
    return status;
}

const struct command verify_command = {
    .name = "verify",
    .operands = "BUNDLE|RUN",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "check a bundle or run folder against its checksums",
    .description =
        "Names each file that is changed, missing or added. It shows that the evidence is whole,\n"
        "not that the node passed.\n",
    .examples = "assay verify rack3.tar.gz\n",
    .output_options = options,
    .run = run,
};
