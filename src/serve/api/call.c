#include "serve/api/call.h"

#include <stdlib.h>

#include "base/memory.h"
#include "serve/api/unimplemented.h"

enum {
    COMPLETION_TOKENS = 16, /* OpenAI's default. A chat's is all that fit */
};

static enum status read_form(struct call *call, json_object *body, struct error *error)
{
    json_object *options = json_get(body, "stream_options");
    if (options != NULL && !json_object_is_type(options, json_type_object)) {
        return FAIL(error, STATUS_BAD_INPUT, "'stream_options' must be an object");
    }
    if (json_get(body, "model") != NULL && json_get_string(body, "model") == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "'model' must be a string");
    }
    TRY(query_flag(body, "stream", &call->is_streamed, error));
    TRY(query_flag(options, "include_usage", &call->ends_with_usage, error));
    TRY(query_flag(options, "continuous_usage_stats", &call->always_has_usage, error));
    return query_flag(body, "return_token_ids", &call->has_token_ids, error);
}

static enum status read_sampling(struct call *call, json_object *body, struct error *error)
{
    struct sampling defaults = {
        .temperature = 1,
        .top_p = 1,
        .seed = call->number,
        .most_new_tokens = call->is_chat ? SIZE_MAX : COMPLETION_TOKENS,
        .stop_ids = call->model->stop_ids,
        .stop_id_count = call->model->stop_id_count,
    };
    if (call->is_chat) {
        TRY(query_flag(body, "logprobs", &call->has_scores, error));
        TRY(query_count(body, "top_logprobs", &defaults.alternative_count, error));
    } else {
        call->has_scores = json_get(body, "logprobs") != NULL;
        TRY(query_count(body, "logprobs", &defaults.alternative_count, error));
    }
    if (defaults.alternative_count > 0 && !call->has_scores) {
        return FAIL(error, STATUS_BAD_INPUT, "'top_logprobs' needs 'logprobs' to be true");
    }
    return query_read_sampling(body, &defaults, &call->sampling, error);
}

/* A list of strings or of lists is several prompts, and a list of ids is one. */
static bool is_batch(const struct call *call, json_object *prompt)
{
    json_object *first = json_at(prompt, 0);
    return !call->is_chat && (json_object_is_type(first, json_type_string) ||
                              json_object_is_type(first, json_type_array));
}

static enum status read_prompts(struct call *call, json_object *body, size_t count,
                                struct error *error)
{
    const struct chat_encoder *encoder = call->model->encoder;
    json_object *prompt = json_get(body, "prompt");
    call->prompts = memory_allocate(count, sizeof *call->prompts);
    call->prompt_count = count;
    if (call->is_chat) {
        return query_read_chat(body, encoder, call->prompts, error);
    }
    for (size_t index = 0; index < count; index++) {
        TRY(query_read_prompt(is_batch(call, prompt) ? json_at(prompt, index) : prompt, encoder,
                              &call->prompts[index], error));
    }
    return STATUS_OK;
}

/* Unlike the engine, the API does not cut short what was asked for in so many tokens. */
static enum status check(struct call *call, const struct engine_request *request,
                         struct error *error)
{
    size_t most_length = engine_most_length(call->model->engine);
    size_t most_new = request->sampling.most_new_tokens;
    size_t least_new = request->sampling.least_new_tokens;
    size_t asked = most_new != SIZE_MAX ? most_new : least_new;
    asked = asked > 0 ? asked : 1;
    if (request->prompt_length + asked > most_length) {
        call->is_too_long = true;
        return FAIL(error, STATUS_BAD_INPUT,
                    "this model's maximum context length is %zu tokens; the prompt has %zu, and "
                    "%zu more are asked for",
                    most_length, request->prompt_length, asked);
    }
    return engine_check(call->model->engine, request, error);
}

static enum status make_choices(struct call *call, size_t each_count, struct error *error)
{
    call->choice_count = call->prompt_count * each_count;
    call->choices = memory_allocate(call->choice_count, sizeof *call->choices);
    for (size_t index = 0; index < call->choice_count; index++) {
        struct choice *choice = &call->choices[index];
        const struct prompt *prompt = &call->prompts[index / each_count];
        choice->call = call;
        choice->job.request = (struct engine_request){
            .prompt = prompt->ids,
            .prompt_length = prompt->length,
            .sampling = call->sampling.sampling,
            .owner = choice,
        };
        choice->job.request.sampling.seed += index;
        TRY(check(call, &choice->job.request, error));
    }
    return STATUS_OK;
}

enum status call_read(struct call *call, json_object *body, size_t most_choices,
                      struct error *error)
{
    json_object *prompt = json_get(body, "prompt");
    size_t prompt_count = is_batch(call, prompt) ? json_length(prompt) : 1;
    size_t each_count = 1;
    TRY(unimplemented_refuse(body, call->is_chat, error));
    TRY(read_form(call, body, error));
    TRY(read_sampling(call, body, error));
    TRY(query_count(body, "n", &each_count, error));
    if (each_count == 0 || prompt_count * each_count > most_choices) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "'n' times the number of prompts must be from 1 to %zu", most_choices);
    }
    TRY(read_prompts(call, body, prompt_count, error));
    return make_choices(call, each_count, error);
}

void call_destroy(struct call *call)
{
    for (size_t index = 0; index < call->choice_count; index++) {
        text_destroy(&call->choices[index].text);
        json_object_put(call->choices[index].scores);
        json_object_put(call->choices[index].token_ids);
    }
    for (size_t index = 0; index < call->prompt_count; index++) {
        free(call->prompts[index].ids);
    }
    free(call->choices);
    free(call->prompts);
    query_sampling_destroy(&call->sampling);
    free(call);
}
