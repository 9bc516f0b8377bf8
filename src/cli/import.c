#include <stdint.h>

#include "cli/judged_run.h"
#include "import/import.h"

struct settings {
    struct import_settings import;
    const char *spec;
};

#define FIELD(name) offsetof(struct settings, import.name)

static const struct option options[] = {
    {"spec", OPTION_PATH, offsetof(struct settings, spec), "FILE", NULL, NULL,
     "a site's rails, cases, thresholds and waivers, over the built-in ones"},
    {"host", OPTION_LIST, FIELD(host), "NAME", NULL, NULL,
     "the host of logs that name none; two, as in a,b, for a test between them"},
    {"host-pattern", OPTION_TEXT, FIELD(host_pattern), "REGEX", NULL, NULL,
     "find those hosts in each log's path, as in 'node[0-9]+'"},
    {"collective", OPTION_CHOICE, FIELD(collective), NULL, NULL, import_collective_choices,
     "the collective of logs that name none; guess goes by figures and file names"},
    {0},
};

static enum status fill(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    return import_paths(&settings->import, &invocation->parsed.operands, invocation->spec, folder,
                        invocation->record, error);
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    return judged_run_untimed(invocation, (struct judged_run){"import", settings->spec, fill},
                              error);
}

const struct command import_command = {
    .name = "import",
    .operands = "FILE|DIR|ARCHIVE...",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "judge the logs of nccl-tests, perftest, nvidia-smi and other tools",
    .description =
        "Turns other tools' logs into a run, and judges it like assay's own. Logs of node pairs\n"
        "go to the fault locator. A log that failed or was cut short never passes.\n"
        "\n"
        "Formats are recognised by content: nccl-tests and rccl-tests, hccl_test, perftest,\n"
        "nvidia-smi (-q, -q -x, nvlink -s, topo -m, --format=csv), ibstat, dcgmi diag,\n"
        "nvbandwidth, gpu-burn, rocm-smi --json and kernel logs. They may be compressed, or in\n"
        "tar or zip archives.\n",
    .examples = "assay import all_reduce.log alltoall.log --spec contract.yaml\n"
                "assay import pair-logs.tar.gz --out pairs\n"
                "assay import smi.xml ibstat.txt dmesg.txt --host node17\n"
                "assay import vendor-logs/ --host-pattern 'gpu-[0-9]+'\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
