#include "cli/judged_run.h"
#include "cli/trace_options.h"
#include "trace/simulate.h"

struct settings {
    struct simulate_settings simulate;
    struct trace_source_settings source;
};

#define FIELD(name) offsetof(struct settings, simulate.name)

static const struct option options[] = {
    {"model-config", OPTION_PATH, FIELD(deployment.model_config), "FILE|NAME", NULL, NULL,
     "the model's config.json, or a preset; a table from assay needs none"},
    {"costs", OPTION_PATH, FIELD(deployment.costs), "DIR", NULL, NULL,
     "step costs: a run of assay trace profile, or LLMServingSim's tables"},
    {"gpu", OPTION_TEXT, FIELD(deployment.gpu), "CARD", NULL, NULL,
     "with no table, the card for a roofline, such as h100-sxm"},
    {"from-replay", OPTION_PATH, FIELD(deployment.replay), "RUN", NULL, NULL,
     "take the cache's size, and other limits, from this replay's server"},
    {"kv-blocks", OPTION_COUNT, FIELD(deployment.block_count), "N", NULL, NULL,
     "in each replica's cache, as the server reports them"},
    {"block-size", OPTION_COUNT, FIELD(deployment.block_size), "N", NULL, NULL,
     "tokens in a block (default: the table's, or 16)"},
    {"max-num-seqs", OPTION_COUNT, FIELD(deployment.most_sequences), "N", NULL, NULL,
     "that run at once (default: the table's, or 1024)"},
    {"max-num-batched-tokens", OPTION_COUNT, FIELD(deployment.most_step_tokens), "N", NULL, NULL,
     "of a step (default: the table's, or 8192)"},
    {"max-model-len", OPTION_COUNT, FIELD(deployment.most_length), "N", NULL, NULL,
     "a longer request is an error (default: what the cache holds)"},
    {"no-prefix-cache", OPTION_FLAG, FIELD(deployment.forgoes_prefix_cache), NULL, NULL, NULL,
     "compute every prompt whole"},
    {"no-async-scheduling", OPTION_FLAG, FIELD(deployment.forgoes_planning_ahead), NULL, NULL, NULL,
     "plan each step only once the last has ended"},
    {"tp", OPTION_COUNT, FIELD(deployment.tensor_ranks), "N", NULL, NULL,
     "tensor ranks in a replica (default: the table's, or 1)"},
    {"link-gbytes", OPTION_NUMBER, FIELD(deployment.link_gbytes_per_s), "X", NULL, NULL,
     "GB/s of bus bandwidth between them, where the costs have no collectives"},
    {"link-latency-us", OPTION_NUMBER, FIELD(deployment.link_latency_us), "X", NULL, NULL,
     "of one all-reduce (default: 10)"},
    {"replicas", OPTION_COUNT, FIELD(deployment.replica_count), "N", "1", NULL,
     "behind the router"},
    {"router", OPTION_CHOICE, FIELD(deployment.router), NULL, "round-robin", router_names,
     "session keeps each session on one replica"},
    OBJECTIVE_OPTIONS(FIELD(objectives)),
    {"find-knee", OPTION_FLAG, FIELD(finds_knee), NULL, NULL, NULL,
     "also find the greatest rho that keeps those, and three loads below it"},
    {"ledger", OPTION_FLAG, FIELD(writes_ledger), NULL, NULL, NULL,
     "write every step to " LEDGER_FILE},
    TRACE_SOURCE_OPTIONS(offsetof(struct settings, source)),
    {0},
};

static enum status simulate(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct progress progress = progress_start();
    struct simulate_settings simulation = settings->simulate;
    struct trace_source source;
    struct paired_trace trace = {0};
    simulation.progress = &progress;
    TRY(trace_source_from(invocation, &settings->source, &progress, &source, error));
    enum status status = paired_open(&source, &trace, invocation->record, error);
    if (status == STATUS_OK) {
        status = simulate_run(&simulation, &trace, folder, invocation->record, error);
    }
    progress_clear(&progress);
    paired_destroy(&trace);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    TRY(refuse_zero_counts(invocation, error));
    if (settings->simulate.deployment.link_gbytes_per_s == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--link-gbytes must be above 0");
    }
    return judged_run(
        invocation, (struct judged_run){"trace-simulate", settings->source.spec, simulate}, error);
}

const struct command trace_simulate_command = {
    .name = "trace simulate",
    .operands = "TRACE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "predict how a deployment would serve a trace, without a GPU",
    .description =
        "Runs the engine's own scheduler, which follows vLLM's, on a virtual clock. TRACE is a\n"
        "folder from assay trace pair, or a raw trace. The measurements are those of a replay.\n",
    .examples = "assay trace simulate paired/rho-0.1 --costs costs --from-replay real\n"
                "assay trace simulate trace.jsonl --model-config qwen3-8b --gpu h100-sxm "
                "--replicas 4 --find-knee --slo-ttft-ms 5000\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
