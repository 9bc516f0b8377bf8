#include <stdlib.h>

#include "cli/judged_run.h"
#include "tasks/inference.h"
#include "tasks/rl/remote.h"
#include "tasks/wordle/tournament.h"

enum {
    GAME_TOKENS = 1024, /* ample for all that the game says, and a template's marks */
    DEFAULT_CONNECTIONS = 256,
};

struct settings {
    struct inference_settings inference;
    const char *url;
    double timeout_s;
    const char *words;
    int secrets;
    int64_t game_count;
    double temperature;
    double top_p;
    uint64_t most_new_tokens;
    uint64_t seed;
    const char *spec;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    {"games", OPTION_COUNT, FIELD(game_count), "N", NULL, NULL,
     "to play (default: one for each secret)"},
    {"secrets", OPTION_CHOICE, FIELD(secrets), NULL, "test", secret_set_names,
     "the test ones are never secrets in training"},
    {"words", OPTION_PATH, FIELD(words), "FILE", NULL, NULL, WORDS_HELP},
    {"temperature", OPTION_NUMBER, FIELD(temperature), "X", "0.6", NULL,
     "0 takes the likeliest token"},
    {"top-p", OPTION_NUMBER, FIELD(top_p), "X", "1", NULL,
     "draw among the likeliest tokens that make up this share"},
    {"max-new-tokens", OPTION_UNSIGNED, FIELD(most_new_tokens), "N", "1024", NULL, "of one reply"},
    {"url", OPTION_TEXT, FIELD(url), "URL", NULL, NULL,
     "an OpenAI-compatible server; --model is then a name there, and OPENAI_API_KEY its key"},
    {"timeout", OPTION_SECONDS, FIELD(timeout_s), "TIME", "10m", NULL,
     "of the server's silence, in each of a request's four tries"},
    INFERENCE_OPTIONS(FIELD(inference)),
    {"seed", OPTION_UNSIGNED, FIELD(seed), "N", "1", NULL, "of the secrets' order and the draws"},
    {"spec", OPTION_PATH, FIELD(spec), "FILE", NULL, NULL,
     "limits to judge the run by, such as a floor on wordle.win_rate"},
    {0},
};

struct evaluation {
    const struct settings *settings;
    struct record *record;
    struct progress progress;
    struct words words;
    struct environment *environment;
    struct tournament tournament;
    struct inference inference;
    struct rollout rollout;
    struct remote remote;
    struct text served_name;
};

static enum status play_here(void *player, struct episode *episodes, size_t count,
                             struct onlooker onlooker, struct error *error)
{
    struct rollout *rollout = player;
    rollout->onlooker = onlooker;
    return rollout_play(rollout, episodes, count, error);
}

static enum status play_there(void *player, struct episode *episodes, size_t count,
                              struct onlooker onlooker, struct error *error)
{
    struct remote *remote = player;
    remote->onlooker = onlooker;
    return remote_play(remote, episodes, count, error);
}

static struct sampling sampling_of(const struct settings *settings)
{
    return (struct sampling){.temperature = settings->temperature,
                             .top_p = settings->top_p,
                             .seed = settings->seed,
                             .most_new_tokens = settings->most_new_tokens};
}

static enum status open_model(struct evaluation *evaluation, struct error *error)
{
    struct inference *inference = &evaluation->inference;
    struct sampling sampling = sampling_of(evaluation->settings);
    struct inference_demand demand = {evaluation->tournament.game_count,
                                      GAME_TOKENS + MOST_TURNS * sampling.most_new_tokens};
    TRY(inference_read(inference, error));
    if (inference->encoder == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "the model has no tokenizer; give --tokenizer");
    }
    TRY(inference_start(inference, demand, error));
    inference_describe(inference, evaluation->record);
    sampling.stop_ids = inference->stops.ids;
    sampling.stop_id_count = inference->stops.count;
    evaluation->rollout = (struct rollout){.engine = inference->engine,
                                           .encoder = inference->encoder,
                                           .environment = evaluation->environment,
                                           .sampling = sampling,
                                           .most_turns = MOST_TURNS};
    evaluation->tournament.play = play_here;
    evaluation->tournament.player = &evaluation->rollout;
    return STATUS_OK;
}

static enum status open_server(struct evaluation *evaluation, struct error *error)
{
    const struct settings *settings = evaluation->settings;
    int64_t most = settings->inference.most_sequences;
    struct remote *remote = &evaluation->remote;
    *remote = (struct remote){.url = settings->url,
                              .model = settings->inference.model,
                              .api_key = getenv("OPENAI_API_KEY"),
                              .connection_count = most > 0 ? (size_t)most : DEFAULT_CONNECTIONS,
                              .timeout_s = settings->timeout_s,
                              .environment = evaluation->environment,
                              .sampling = sampling_of(settings),
                              .most_turns = MOST_TURNS};
    if (remote->model == NULL) {
        TRY(remote_find_model(remote, &evaluation->served_name, error));
        remote->model = text_string(&evaluation->served_name);
    }
    json_set_string(json_add_object(evaluation->record->environment, "model"), "name",
                    remote->model);
    evaluation->tournament.play = play_there;
    evaluation->tournament.player = remote;
    return STATUS_OK;
}

/* Scores compare only where these agree, which `diff` checks. */
static void describe_conditions(const struct evaluation *evaluation)
{
    const struct settings *settings = evaluation->settings;
    json_object *conditions = json_add_object(evaluation->record->environment, "conditions");
    json_set_string(conditions, "words", evaluation->words.digest.hex);
    json_set_string(conditions, "secrets", secret_set_names[settings->secrets]);
    json_set_number(conditions, "temperature", settings->temperature);
    json_set_number(conditions, "top_p", settings->top_p);
    json_set_number(conditions, "max_new_tokens", (double)settings->most_new_tokens);
}

static enum status play(struct evaluation *evaluation, const char *folder, struct error *error)
{
    const struct settings *settings = evaluation->settings;
    enum secret_set set = (enum secret_set)settings->secrets;
    TRY(words_read(settings->words, settings->seed, &evaluation->words, error));
    evaluation->environment = wordle_environment_create(&evaluation->words, set);
    evaluation->tournament = (struct tournament){
        .words = &evaluation->words,
        .set = set,
        .game_count = settings->game_count > 0 ? (uint64_t)settings->game_count
                                               : evaluation->words.secret_counts[set],
        .progress = &evaluation->progress,
    };
    describe_conditions(evaluation);
    TRY(settings->url != NULL ? open_server(evaluation, error) : open_model(evaluation, error));
    return tournament_run(&evaluation->tournament, folder, evaluation->record, error);
}

static enum status evaluate(struct invocation *invocation, const char *folder, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct evaluation evaluation = {
        .settings = settings, .record = invocation->record, .progress = progress_start()};
    evaluation.inference.settings = &settings->inference;
    evaluation.inference.progress = &evaluation.progress;
    enum status status = play(&evaluation, folder, error);
    progress_clear(&evaluation.progress);
    inference_destroy(&evaluation.inference);
    environment_destroy(evaluation.environment);
    words_destroy(&evaluation.words);
    text_destroy(&evaluation.served_name);
    return status;
}

static enum status check(const struct settings *settings, struct error *error)
{
    const struct inference_settings *inference = &settings->inference;
    if (settings->url == NULL && inference->model == NULL && inference->preset == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "give --model, or the --url of a server");
    }
    if (settings->url != NULL && (inference->preset != NULL || inference->tokenizer != NULL ||
                                  inference->chat_template != NULL)) {
        return FAIL(
            error, STATUS_BAD_INPUT,
            "--url takes no --preset, --tokenizer or --chat-template: the server has its own");
    }
    if (settings->game_count == 0 || settings->most_new_tokens == 0 ||
        settings->most_new_tokens > INT32_MAX) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--games and --max-new-tokens must be above 0, and the latter below 2^31");
    }
    if (settings->top_p <= 0 || settings->top_p > 1) {
        return FAIL(error, STATUS_BAD_INPUT, "--top-p must be above 0 and at most 1");
    }
    return settings->url != NULL ? remote_check_url(settings->url, error) : STATUS_OK;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    TRY(check(settings, error));
    return judged_run_in_place(invocation,
                               (struct judged_run){"wordle-eval", settings->spec, evaluate}, error);
}

const struct command wordle_eval_command = {
    .name = "wordle eval",
    .operands = "",
    .summary = "score a model at Wordle, on secrets that it was not trained on",
    .description =
        "Plays the games at once, with no constraint on what the model writes. Gives the rates of\n"
        "wins, right format, legal guesses and guesses that agree with the feedback, each with "
        "its\n"
        "95% interval, and writes the transcripts to games.jsonl. assay diff compares two runs.\n",
    .examples = "assay wordle eval --model run/model --out score\n"
                "assay wordle eval --url http://localhost:8000 --games 200 --temperature 0\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
