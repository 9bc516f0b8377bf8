#include "tasks/rl/rollout.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"

enum {
    LEAST_PARALLEL_COUNT = 32, /* of prompts, below which threads cost more than they save */
};

struct play {
    const struct rollout *rollout;
    struct episode *episodes;
    size_t count;
    size_t over_count;
    struct text *replies;     /* of each episode, so far */
    struct episode **waiting; /* for the environment */
    size_t waiting_count;
    struct tokens *prompts; /* of those that are waiting */
};

static enum status encode_prompt(const struct chat_encoder *encoder, const struct episode *episode,
                                 struct tokens *prompt, struct error *error)
{
    struct chat chat = {.messages = episode->messages};
    struct text text = {0};
    enum status status = chat_render_prompt(encoder, &chat, &text, error);
    if (status == STATUS_OK) {
        status = tokenizer_encode(chat_encoder_tokenizer(encoder), text_string(&text), text.length,
                                  TOKENIZER_BARE, prompt, error);
    }
    if (status != STATUS_OK) {
        error_prefix(error, "episode %" PRIu64, episode->number);
    }
    text_destroy(&text);
    return status;
}

/* For a small model, templates take longer than the device does. */
static enum status encode_prompts(struct play *play, struct error *error)
{
    enum status status = STATUS_OK;
#pragma omp parallel for schedule(dynamic, 8) if (play->waiting_count >= LEAST_PARALLEL_COUNT)
    for (size_t index = 0; index < play->waiting_count; index++) {
        const struct episode *episode = play->waiting[index];
        struct error own;
        if (!episode->is_over && encode_prompt(play->rollout->encoder, episode,
                                               &play->prompts[index], &own) != STATUS_OK) {
#pragma omp critical
            status = FAIL(error, STATUS_BAD_INPUT, "%s", own.message);
        }
    }
    return status;
}

static enum status start_turn(const struct rollout *rollout, struct episode *episode,
                              const struct tokens *prompt, struct error *error)
{
    struct engine_request request = {.prompt = prompt->ids,
                                     .prompt_length = prompt->count,
                                     .sampling = rollout->sampling,
                                     .owner = episode};
    request.sampling.seed = episode_seed(episode, rollout->sampling.seed);
    episode_add_prompt(episode, prompt->ids, prompt->count);
    return engine_add(rollout->engine, &request, NULL, error);
}

/* Those with no room for another turn are left waiting, to be ended. */
static enum status answer_waiting(struct play *play, struct error *error)
{
    const struct rollout *rollout = play->rollout;
    struct environment *environment = rollout->environment;
    TRY(environment->advance(environment, play->waiting, play->waiting_count, error));
    TRY(encode_prompts(play, error));
    size_t full_count = 0;
    for (size_t index = 0; index < play->waiting_count; index++) {
        struct episode *episode = play->waiting[index];
        const struct tokens *prompt = &play->prompts[index];
        if (episode->is_over) {
            play->over_count++;
        } else if (prompt->count < engine_most_length(rollout->engine)) {
            TRY(start_turn(rollout, episode, prompt, error));
        } else if (episode->turn_count > 0) {
            episode->must_end = true;
            play->waiting[full_count++] = episode;
        } else {
            return FAIL(error, STATUS_BAD_INPUT,
                        "the opening of task %" PRIu64
                        " has %zu tokens, and the context holds %zu; "
                        "give it a longer one",
                        episode->task, prompt->count, engine_most_length(rollout->engine));
        }
    }
    play->waiting_count = full_count;
    return STATUS_OK;
}

static void take_output(struct play *play, const struct engine_output *output)
{
    struct episode *episode = output->owner;
    struct text *reply = &play->replies[episode - play->episodes];
    episode_add_token(episode, output->token.id, output->token.log_probability);
    text_append_bytes(reply, output->text, output->text_length);
    if (output->ending == ENGINE_GOES_ON) {
        return;
    }
    episode_reply(episode, reply);
    text_remove_start(reply, reply->length);
    episode->cut_count += output->ending == ENGINE_OUT_OF_LENGTH;
    episode->must_end = episode->turn_count >= play->rollout->most_turns;
    play->waiting[play->waiting_count++] = episode;
}

static enum status play_all(struct play *play, struct error *error)
{
    const struct onlooker *onlooker = &play->rollout->onlooker;
    while (play->over_count < play->count || !engine_is_idle(play->rollout->engine)) {
        if (play->waiting_count > 0) {
            TRY(answer_waiting(play, error));
            continue;
        }
        const struct engine_output *outputs = NULL;
        size_t output_count = 0;
        TRY(onlooker->look(onlooker->context, play->over_count, play->count, error));
        TRY(engine_step(play->rollout->engine, &outputs, &output_count, error));
        for (size_t index = 0; index < output_count; index++) {
            take_output(play, &outputs[index]);
        }
    }
    return STATUS_OK;
}

enum status rollout_play(const struct rollout *rollout, struct episode *episodes, size_t count,
                         struct error *error)
{
    struct play play = {
        .rollout = rollout,
        .episodes = episodes,
        .count = count,
        .replies = memory_allocate(count, sizeof(struct text)),
        .waiting = memory_allocate(count, sizeof(struct episode *)),
        .waiting_count = count,
        .prompts = memory_allocate(count, sizeof(struct tokens)),
    };
    for (size_t index = 0; index < count; index++) {
        play.waiting[index] = &episodes[index];
    }
    enum status status = play_all(&play, error);
    for (size_t index = 0; index < count; index++) {
        text_destroy(&play.replies[index]);
        tokens_destroy(&play.prompts[index]);
    }
    free(play.replies);
    free(play.waiting);
    free(play.prompts);
    return status;
}
