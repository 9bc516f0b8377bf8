#include <stdint.h>

#include "cli/stored_runs.h"

static enum status run(struct invocation *invocation, struct error *error)
{
    return stored_runs_republish(invocation, &(struct combination){.judges = false}, error);
}

const struct command report_command = {
    .name = "report",
    .operands = "RUN...",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "merge runs into one report, or rebuild a killed run",
    .description =
        "Writes one report over the runs, each with the verdicts that it has, into a new run\n"
        "folder. A run that was killed is rebuilt from its journal, and judged. Training runs\n"
        "that differ in their ranks or precision get a table of speed-up and scaling efficiency.\n",
    .examples = "assay report node17 node18 --out rack3\n"
                "assay report 1-gpu 2-gpus 4-gpus 4-gpus-fp16 --out scaling\n"
                "assay report assay-runs/accept-20260131-120000\n",
    .output_options = output_options,
    .run = run,
};
