/* The bodies that `serve` takes, for a chat or a completion: the engine runs whatever is
 * admitted, draws only tokens that it has, and gets every block back. */
#include "fuzz/target.h"
#include "serve/api/call.h"
#include "tasks/inference.h"

enum {
    MOST_CHOICES = 4,
    MOST_STEPS = 2,
    LONGEST_RUN_PROMPT = 8, /* a longer one is cut, since the time should go to parsing */
};

/* Opened once, and never closed. */
static const struct served_model *open_model(struct error *error)
{
    static const struct inference_settings settings = {
        .preset = "tiny",
        .tokenizer = FUZZ_SEEDS "/model",
        .device = "cpu",
        .precision = -1,
        .most_length = 512,
        .most_sequences = MOST_CHOICES,
        .most_step_tokens = 32,
        .block_count = 64,
        .block_size = 16,
    };
    static struct progress progress = {.is_muted = true};
    static struct inference inference = {.settings = &settings, .progress = &progress};
    static struct served_model model;
    if (model.engine == NULL) {
        REQUIRE(file_is_folder(settings.tokenizer));
        REQUIRE_OK(inference_read(&inference, error));
        REQUIRE_OK(inference_start(&inference, (struct inference_demand){0}, error));
        model = (struct served_model){
            .engine = inference.engine,
            .limits = inference.limits,
            .vocabulary_size = inference.config.vocabulary_size,
            .encoder = inference.encoder,
        };
    }
    return &model;
}

static void run(const struct served_model *model, struct engine_request request,
                struct error *error)
{
    uint64_t ticket = 0;
    if (request.prompt_length > LONGEST_RUN_PROMPT) {
        request.prompt_length = LONGEST_RUN_PROMPT;
    }
    REQUIRE_OK(engine_add(model->engine, &request, &ticket, error));
    for (size_t step = 1; !engine_is_idle(model->engine); step++) {
        const struct engine_output *outputs = NULL;
        size_t count = 0;
        REQUIRE_OK(engine_step(model->engine, &outputs, &count, error));
        for (size_t index = 0; index < count; index++) {
            struct scored_token token = outputs[index].token;
            REQUIRE(token.id >= 0 && (size_t)token.id < model->vocabulary_size);
            REQUIRE(token.log_probability <= 0);
        }
        if (step == MOST_STEPS) {
            engine_cancel(model->engine, ticket);
        }
    }
    REQUIRE(engine_counts(model->engine).used_blocks == 0);
}

static enum status answer(json_object *body, bool is_chat, struct error *error)
{
    struct call *call = memory_allocate(1, sizeof *call);
    *call = (struct call){.model = open_model(error), .is_chat = is_chat};
    enum status status = call_read(call, body, MOST_CHOICES, error);
    if (status == STATUS_OK) {
        REQUIRE(call->choice_count > 0 && call->choice_count <= MOST_CHOICES);
        run(call->model, call->choices[0].job.request, error);
    }
    call_destroy(call);
    return status;
}

enum status fuzz_http(struct trial trial, struct error *error)
{
    json_object *body = NULL;
    TRY(json_parse("the body", trial.input->data, &body, error));
    enum status status = answer(body, json_get(body, "messages") != NULL, error);
    json_object_put(body);
    return status;
}
