#include <stdlib.h>

#include "cli/judged_run.h"
#include "cli/trace_options.h"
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

static enum status fill(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct progress progress = progress_start();
    struct audit_settings audit = {0};
    struct number_list caps = {0};
    TRY(trace_source_from(invocation, &settings->source, &progress, &audit.source, error));
    enum status status =
        number_list_parse("max-model-len", settings->caps, INT32_MAX, &caps, error);
    if (status == STATUS_OK) {
        audit.caps = caps.items;
        audit.cap_count = caps.count;
        status = audit_run(&audit, folder, invocation->record, error);
    }
    progress_clear(&progress);
    free(caps.items);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    return judged_run(invocation, (struct judged_run){"trace-audit", settings->source.spec, fill},
                      error);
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
