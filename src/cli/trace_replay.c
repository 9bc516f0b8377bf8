#include <stdlib.h>

#include "cli/judged_run.h"
#include "trace/replay/replay.h"

struct settings {
    struct replay_settings replay;
    const char *spec;
};

#define FIELD(name) offsetof(struct settings, replay.name)

static const struct option options[] = {
    {"url", OPTION_TEXT, FIELD(url), "URL", NULL, NULL,
     "of vLLM, SGLang, llama.cpp's server or assay serve"},
    {"model", OPTION_TEXT, FIELD(model), "NAME", NULL, NULL,
     "the server's name for it (default: the one that it serves)"},
    {"api-key-env", OPTION_TEXT, FIELD(key_variable), "VARIABLE", NULL, NULL,
     "that holds the server's API key (default: OPENAI_API_KEY)"},
    {"allow-synthetic-prompts", OPTION_FLAG, FIELD(allows_synthetic), NULL, NULL, NULL,
     "send random token ids where the trace has no real prompt"},
    {"pacing", OPTION_CHOICE, FIELD(pacing), NULL, "trace", replay_pacing_names,
     "each request at its time, or a turn not before its parent has ended"},
    OBJECTIVE_OPTIONS(FIELD(objectives)),
    {"warm-up", OPTION_COUNT, FIELD(warm_up_count), "N", "0", NULL,
     "unmeasured requests to send first, with prompts of their own"},
    {"prefix-cache", OPTION_CHOICE, FIELD(cache_policy), NULL, "keep", cache_policy_names,
     "reset empties the server's after the warm-up, and proves it"},
    {"max-model-len", OPTION_COUNT, FIELD(most_length), "N", NULL, NULL,
     "the server's context limit (default: what it says)"},
    {"vocab-size", OPTION_COUNT, FIELD(vocabulary_size), "N", NULL, NULL,
     "synthetic ids stay below it (default: what the server says, or 32000)"},
    {"seed", OPTION_UNSIGNED, FIELD(seed), "N", "1", NULL, "of the synthetic prompts"},
    {"request-timeout", OPTION_SECONDS, FIELD(timeout_s), "TIME", "30m", NULL,
     "a request that takes longer has failed"},
    {"save-detailed", OPTION_FLAG, FIELD(is_detailed), NULL, NULL, NULL,
     "put each request's gaps and text in vllm_bench.json too"},
    {"spec", OPTION_PATH, offsetof(struct settings, spec), "FILE", NULL, NULL,
     "limits to judge the run by, such as a ceiling on serve.ttft.p99"},
    {0},
};

static enum status replay(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct progress progress = progress_start();
    struct trace_source source = {invocation->parsed.operands.items[0], .progress = &progress};
    struct paired_trace trace = {0};
    enum status status = paired_open(&source, &trace, invocation->record, error);
    progress_clear(&progress);
    if (status == STATUS_OK) {
        status = replay_run(&settings->replay, &trace, folder, invocation->record, error);
    }
    struct path whole;
    if (status == STATUS_OK && realpath(source.path, whole.text) != NULL) {
        json_set_string(json_get(invocation->record->environment, "trace"), "path", whole.text);
    }
    paired_destroy(&trace);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    if (settings->replay.url == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "give the --url of a server");
    }
    if (settings->replay.most_length == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--max-model-len must be above 0");
    }
    return judged_run_in_place(invocation,
                               (struct judged_run){"trace-replay", settings->spec, replay}, error);
}

const struct command trace_replay_command = {
    .name = "trace replay",
    .operands = "TRACE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "send a trace to a server at its own pace, and measure the latencies",
    .description =
        "TRACE is a folder from assay trace pair, or a raw trace, which is sent whole. Latencies\n"
        "are as vllm bench serve defines them. The run fails if a request does, if requests were\n"
        "sent late, or if the server's queue keeps growing.\n",
    .examples = "assay trace replay paired/rho-0.1 --url http://localhost:8000 "
                "--allow-synthetic-prompts\n"
                "assay trace replay paired/rho-0.1 --url http://gpu7:30000 --warm-up 16 "
                "--prefix-cache reset\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
