#include <stdlib.h>

#include "cli/judged_run.h"
#include "cli/trace_options.h"
#include "trace/pair.h"

struct settings {
    const char *rhos;
    double length_s;
    uint64_t block_size;
    int mode;
    int64_t most_total_tokens;
    bool drops_long;
    uint64_t seed;
    const char *prompts;
    const char *tokenizer;
    bool expands;
    uint64_t first_token;
    uint64_t last_token;
    struct trace_source_settings source;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    {"rho", OPTION_LIST, FIELD(rhos), "R,...", "1", NULL,
     "the shares of the sessions to keep, each above 0 and at most 1"},
    {"length", OPTION_SECONDS, FIELD(length_s), "TIME", NULL, NULL,
     "keep only the requests that arrive this early in the trace"},
    {"block-size", OPTION_UNSIGNED, FIELD(block_size), "N", "16", NULL,
     "of the engine's KV blocks, in tokens"},
    {"workload-mode", OPTION_CHOICE, FIELD(mode), NULL, "prefill_decode", workload_mode_names,
     "prefill_only has outputs of one token; decode_only starts with each prompt's KV in place"},
    {"max-total-tokens", OPTION_COUNT, FIELD(most_total_tokens), "N", NULL, NULL,
     "a request with more, of input and output, is an error; none is ever truncated"},
    {"drop-long", OPTION_FLAG, FIELD(drops_long), NULL, NULL, NULL,
     "leave such requests out, and count them"},
    {"seed", OPTION_UNSIGNED, FIELD(seed), "N", "0", NULL,
     "of each session's sampling_u, where the trace has none"},
    {"prompts", OPTION_PATH, FIELD(prompts), "FILE", NULL, NULL,
     "a sidecar of real prompts, in JSONL; a request without one fails the gate"},
    {"tokenizer", OPTION_PATH, FIELD(tokenizer), "DIR", NULL, NULL,
     "the model's folder, for prompts that are text or messages"},
    {"expand", OPTION_FLAG, FIELD(expands), NULL, NULL, NULL,
     "write out the token ids of synthetic prompts, for other tools to send"},
    {"first-token", OPTION_UNSIGNED, FIELD(first_token), "ID", "1000", NULL,
     "the lowest id that --expand writes"},
    {"last-token", OPTION_UNSIGNED, FIELD(last_token), "ID", "29999", NULL, "and the highest"},
    TRACE_SOURCE_OPTIONS(FIELD(source)),
    {0},
};

static enum status check(const struct settings *settings, const struct number_list *rhos,
                         struct error *error)
{
    if (rhos->count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--rho needs a number, such as 0.25");
    }
    if (settings->block_size == 0 || settings->block_size > LONGEST_TRACE_LENGTH) {
        return FAIL(error, STATUS_BAD_INPUT, "--block-size must be from 1 to %d",
                    LONGEST_TRACE_LENGTH);
    }
    if (settings->most_total_tokens == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--max-total-tokens must be above 0");
    }
    if (settings->drops_long && settings->most_total_tokens < 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--drop-long needs --max-total-tokens");
    }
    if (settings->tokenizer != NULL && settings->prompts == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "--tokenizer is for real prompts; give --prompts too");
    }
    if (settings->first_token >= settings->last_token || settings->last_token >= INT32_MAX) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--last-token must be above --first-token, and below 2^31 - 1");
    }
    return STATUS_OK;
}

static enum status fill_at(struct invocation *invocation, const struct number_list *rhos,
                           const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    TRY(check(settings, rhos, error));
    struct pair_settings pair = {
        .rhos = rhos->items,
        .rho_count = rhos->count,
        .block_size = (uint32_t)settings->block_size,
        .mode = (enum workload_mode)settings->mode,
        .seed = settings->seed,
        .length_s = settings->length_s,
        .most_total_tokens =
            settings->most_total_tokens > 0 ? (uint64_t)settings->most_total_tokens : 0,
        .drops_long = settings->drops_long,
        .prompts = settings->prompts,
        .tokenizer = settings->tokenizer,
        .expands = settings->expands,
        .range = {.first = (int32_t)settings->first_token,
                  .count = (int32_t)(settings->last_token - settings->first_token + 1)},
    };
    struct progress progress = progress_start();
    TRY(trace_source_from(invocation, &settings->source, &progress, &pair.source, error));
    enum status status = pair_run(&pair, folder, invocation->record, error);
    progress_clear(&progress);
    return status;
}

static enum status fill(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct number_list rhos = {0};
    enum status status = number_list_parse("rho", settings->rhos, 1, &rhos, error);
    if (status == STATUS_OK) {
        status = fill_at(invocation, &rhos, folder, error);
    }
    free(rhos.items);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    return judged_run(invocation, (struct judged_run){"trace-pair", settings->source.spec, fill},
                      error);
}

const struct command trace_pair_command = {
    .name = "trace pair",
    .operands = "FILE|DIR",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "sample a trace's sessions, as the same input for a simulator and a server",
    .description =
        "Keeps whole sessions, so that prefix reuse survives, and a smaller rho is a subset of a\n"
        "larger. For each rho it writes a folder rho-R with frontier.csv, real_requests.jsonl and\n"
        "manifest.json, whose digest both sides then report.\n",
    .examples = "assay trace pair windows/calibration.jsonl --rho 0.1,0.25,0.5 --out paired\n"
                "assay trace pair trace.jsonl --rho 0.1 --max-total-tokens 32768 --drop-long\n"
                "assay trace pair trace.jsonl --prompts prompts.jsonl --tokenizer Qwen3-8B\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
