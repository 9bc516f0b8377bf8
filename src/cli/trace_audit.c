#include <stdlib.h>

#include "cli/trace_job.h"
#include "trace/audit.h"

struct settings {
    const char *caps;
    struct trace_source_settings source;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    {"max-model-len", OPTION_LIST, FIELD(caps), "N,...", NULL, NULL,
     "the candidates to give coverage at (default: powers of two from 2048)"},
    TRACE_SOURCE_OPTIONS(FIELD(source)),
    {0},
};

static enum status work(const void *context, const char *folder, struct record *record,
                        struct error *error)
{
    return audit_run(context, folder, record, error);
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct number_list caps = {0};
    enum status status =
        number_list_parse("max-model-len", settings->caps, INT32_MAX, &caps, error);
    if (status == STATUS_OK) {
        struct audit_settings audit = {.caps = caps.items, .cap_count = caps.count};
        struct trace_job job = {"trace-audit", &settings->source, &audit.source, work, &audit};
        status = trace_job_run(invocation, &job, error);
    }
    free(caps.items);
    return status;
}

const struct command trace_audit_command = {
    .name = "trace audit",
    .operands = "FILE|DIR",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "say what a trace of requests holds, and whether it is fit to replay",
    .description =
        "Reads Bailian, Mooncake, Azure, BurstGPT, WEKA, Vidur and Frontier traces, told by\n"
        "content. Gives lengths, rates, prefix reuse, the contract of the hashes, and how much\n"
        "each max-model-len would cover. It fails a trace whose rows contradict each other.\n",
    .examples = "assay trace audit conversation_trace.jsonl\n"
                "assay trace audit traces/ --max-model-len 32768,131072 --out audit\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
