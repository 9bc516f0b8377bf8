#include "cli/command.h"
#include "serve/api/server.h"
#include "tasks/inference.h"

struct serve_settings {
    struct inference_settings inference;
    const char *host;
    int64_t port;
    const char *name;
    const char *api_key;
    int64_t most_body_bytes;
    int64_t most_queued;
    int64_t most_connections;
    double silence_s;
    double drain_s;
};

#define FIELD(name) offsetof(struct serve_settings, name)

static const struct option options[] = {
    INFERENCE_OPTIONS(FIELD(inference)),
    {"host", OPTION_TEXT, FIELD(host), "ADDRESS", "127.0.0.1", NULL,
     "to listen on; 0.0.0.0 lets other machines in"},
    {"port", OPTION_COUNT, FIELD(port), "N", "8000", NULL, "0 takes any that is free"},
    {"served-model-name", OPTION_TEXT, FIELD(name), "NAME", NULL, NULL,
     "that requests ask for (default: --model or --preset, as typed)"},
    {"api-key", OPTION_TEXT, FIELD(api_key), "KEY", NULL, NULL,
     "that requests under /v1 must carry"},
    {"max-body-bytes", OPTION_COUNT, FIELD(most_body_bytes), "N", "8388608", NULL,
     "a longer request gets 413"},
    {"max-queue", OPTION_COUNT, FIELD(most_queued), "N", "4096", NULL,
     "sequences taken beyond --max-num-seqs; more get 429"},
    {"max-connections", OPTION_COUNT, FIELD(most_connections), "N", "65536", NULL,
     "open at once; more get 503"},
    {"client-timeout", OPTION_SECONDS, FIELD(silence_s), "TIME", "2m", NULL,
     "of a client's silence; a whole request may take five times as long to arrive"},
    {"drain-timeout", OPTION_SECONDS, FIELD(drain_s), "TIME", "5m", NULL,
     "after SIGTERM, for the open requests to end"},
    {0},
};

static enum status load_and_serve(const struct serve_settings *settings, struct server *server,
                                  struct inference *inference, struct error *error)
{
    const struct inference_settings *own = &settings->inference;
    TRY(inference_read(inference, error));
    TRY(inference_start(inference, (struct inference_demand){0}, error));
    struct served_model model = {
        .name = own->model != NULL ? own->model : own->preset,
        .engine = inference->engine,
        .limits = inference->limits,
        .vocabulary_size = inference->config.vocabulary_size,
        .encoder = inference->encoder,
        .stop_ids = inference->stops.ids,
        .stop_id_count = inference->stops.count,
    };
    model.name = settings->name != NULL ? settings->name : model.name;
    return server_run(server, &model, error);
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct serve_settings *settings = invocation->settings;
    if (settings->port > UINT16_MAX) {
        return FAIL(error, STATUS_BAD_INPUT, "--port must be from 0 to %d", UINT16_MAX);
    }
    if (string_equal(settings->api_key, "")) {
        return FAIL(error, STATUS_BAD_INPUT, "--api-key is empty; give a key, or leave it out");
    }
    struct server_settings listening = {
        .host = settings->host,
        .port = (uint16_t)settings->port,
        .api_key = settings->api_key,
        .most_body_bytes = (size_t)settings->most_body_bytes,
        .most_queued = (size_t)settings->most_queued,
        .most_connections = (size_t)settings->most_connections,
        .silence_s = settings->silence_s,
        .drain_s = settings->drain_s,
    };
    struct progress progress = progress_start();
    struct inference inference = {.settings = &settings->inference, .progress = &progress};
    struct server *server = NULL;
    enum status status = server_create(&listening, &server, error);
    if (status == STATUS_OK) {
        status = load_and_serve(settings, server, &inference, error);
    }
    progress_clear(&progress);
    server_destroy(server);
    inference_destroy(&inference);
    return status;
}

const struct command serve_command = {
    .name = "serve",
    .operands = "",
    .summary = "serve a language model over OpenAI's API",
    .description =
        "It answers /v1/completions, /v1/chat/completions, /v1/models, /health and /metrics. On\n"
        "SIGTERM or Ctrl-C it takes no more requests, finishes those that it has, and exits.\n",
    .examples = "assay serve --model Qwen/Qwen3-1.7B --port 8000\n"
                "assay serve --preset qwen3-8b --max-num-seqs 256 --api-key secret\n",
    .options = options,
    .settings_size = sizeof(struct serve_settings),
    .run = run,
};
