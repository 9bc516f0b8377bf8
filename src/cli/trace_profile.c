#include "cli/judged_run.h"
#include "trace/cost_fit.h"
#include "trace/cost_measure.h"

struct settings {
    struct inference_settings inference;
    struct deployment_settings fitted; /* but for the limits, which are among the others */
    const char *trace;
    const char *engine;
    const char *spec;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    INFERENCE_OPTIONS(FIELD(inference)),
    {"from-replay", OPTION_PATH, FIELD(fitted.replay), "RUN", NULL, NULL,
     "measure nothing here, and fit the table to this replay's server"},
    {"trace", OPTION_PATH, FIELD(trace), "TRACE", NULL, NULL,
     "the one that it replayed, if that has moved"},
    {"engine", OPTION_TEXT, FIELD(engine), "NAME", NULL, NULL,
     "its server, such as vllm (default: as the replay found)"},
    {"tp", OPTION_COUNT, FIELD(fitted.tensor_ranks), "N", NULL, NULL,
     "that server's tensor ranks (default: as the replay found, or 1)"},
    {"model-config", OPTION_PATH, FIELD(fitted.model_config), "FILE|NAME", NULL, NULL,
     "its model, so that the table refuses any other"},
    {"spec", OPTION_PATH, FIELD(spec), "FILE", NULL, NULL,
     "limits to judge the run by, such as a ceiling on costs.decode_step"},
    {0},
};

static const char *const flags_of_fitting[] = {"trace", "engine", "tp", "model-config", NULL};
static const char *const flags_of_measuring[] = {
    "model", "preset", "tokenizer", "chat-template", "precision", "device", "no-graphs", NULL};

static enum status measure(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    return cost_measure_run(&settings->inference, folder, invocation->record, error);
}

static enum status open_replayed(const struct settings *settings, struct paired_trace *trace,
                                 struct record *record, struct error *error)
{
    struct stored_run replay;
    TRY(stored_run_open(settings->fitted.replay, &replay, error));
    const char *path = json_get_string(json_get(replay.record->environment, "trace"), "path");
    struct trace_source source = {.path = settings->trace != NULL ? settings->trace : path};
    enum status status =
        settings->trace != NULL || (path != NULL && file_exists(path))
            ? paired_open(&source, trace, record, error)
            : FAIL(error, STATUS_BAD_INPUT, "the trace that %s replayed is not found; give --trace",
                   settings->fitted.replay);
    record_destroy(replay.record);
    return status;
}

static enum status fit(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    const struct inference_settings *limits = &settings->inference;
    struct deployment_settings server = settings->fitted;
    server.block_count = limits->block_count;
    server.block_size =
        strings_contain(&invocation->parsed.given, "block-size") ? limits->block_size : 0;
    server.most_sequences = limits->most_sequences;
    server.most_step_tokens = limits->most_step_tokens;
    server.most_length = limits->most_length;
    server.forgoes_prefix_cache = limits->forgoes_prefix_cache;
    struct paired_trace trace = {0};
    enum status status = open_replayed(settings, &trace, invocation->record, error);
    if (status == STATUS_OK) {
        status = cost_fit_run(&server, settings->engine, &trace, folder, invocation->record, error);
    }
    paired_destroy(&trace);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    bool is_fitting = settings->fitted.replay != NULL;
    for (const char *const *flag = is_fitting ? flags_of_measuring : flags_of_fitting;
         *flag != NULL; flag++) {
        if (strings_contain(&invocation->parsed.given, *flag)) {
            return FAIL(error, STATUS_BAD_INPUT, "--%s %s --from-replay", *flag,
                        is_fitting ? "does not go with" : "goes only with");
        }
    }
    TRY(refuse_zero_counts(invocation, error));
    struct judged_run profile = {"trace-profile", settings->spec, is_fitting ? fit : measure};
    return judged_run(invocation, profile, error);
}

const struct command trace_profile_command = {
    .name = "trace profile",
    .operands = "",
    .summary = "make a table of step costs for the simulator",
    .description =
        "Times the engine's steps on this device, with contexts up to --max-model-len: by default\n"
        "131072 on a GPU and 4096 on a CPU. Give the limits that assay serve will have. With\n"
        "--from-replay it fits a table to any server instead. The run folder serves as --costs.\n",
    .examples = "assay trace profile --preset qwen3-1.7b --out costs\n"
                "assay trace profile --from-replay real --tp 2 --max-num-seqs 256 --out costs\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
