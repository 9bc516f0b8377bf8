#include "cli/judged_run.h"
#include "trace/compare.h"

struct settings {
    const char *spec;
};

static const struct option options[] = {
    {"spec", OPTION_PATH, offsetof(struct settings, spec), "FILE", NULL, NULL,
     "other limits, such as on compare.e2e.mean.error"},
    {0},
};

static enum status compare(struct invocation *invocation, const char *folder, struct error *error)
{
    char **operands = invocation->parsed.operands.items;
    struct compare_settings settings = {operands[0], operands[1]};
    return compare_run(&settings, folder, invocation->record, error);
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    return judged_run(invocation, (struct judged_run){"trace-compare", settings->spec, compare},
                      error);
}

const struct command trace_compare_command = {
    .name = "trace compare",
    .operands = "SIM REAL",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "judge a simulation against a real run of the same requests",
    .description =
        "SIM is a run of assay trace simulate, or Frontier's request_metrics.csv. REAL is a run\n"
        "of assay trace replay, or one of LLMServingSim's on vLLM. Runs of different requests\n"
        "are refused. An error above zero means that the simulation is the slower.\n",
    .examples = "assay trace compare sim real --out verdict\n"
                "assay trace compare frontier/request_metrics.csv real\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
