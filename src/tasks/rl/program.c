#include "tasks/rl/program.h"

#include <math.h>
#include <stdlib.h>

#include "base/coprocess.h"
#include "base/memory.h"
#include "train/stop.h"

struct program {
    struct environment environment;
    struct coprocess *coprocess;
    uint64_t seed;
    double timeout_s;
};

static enum status take_ending(struct episode *episode, json_object *answer, struct error *error)
{
    double reward = json_get_number(answer, "reward");
    json_object *success = json_get(answer, "success");
    if (!isfinite(reward)) {
        return FAIL(error, STATUS_BAD_INPUT, "\"reward\" must be a finite number");
    }
    if (success != NULL && !json_object_is_type(success, json_type_boolean)) {
        return FAIL(error, STATUS_BAD_INPUT, "\"success\" must be true or false");
    }
    if (episode->turn_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "an episode must open with \"messages\", not a reward");
    }
    episode_end(episode, reward, success != NULL ? (double)json_object_get_boolean(success) : NAN);
    return STATUS_OK;
}

static enum status take_answer(struct episode *episode, json_object *answer, struct error *error)
{
    if (json_get(answer, "reward") != NULL) {
        return take_ending(episode, answer, error);
    }
    json_object *messages = json_get(answer, "messages");
    if (episode->must_end) {
        return FAIL(error, STATUS_BAD_INPUT, "a request with \"must_end\" needs a \"reward\"");
    }
    if (json_length(messages) == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "it needs a list of new \"messages\", or a \"reward\"");
    }
    for (size_t index = 0; index < json_length(messages); index++) {
        json_object *message = json_at(messages, index);
        if (json_get_string(message, "role") == NULL) {
            return FAIL(error, STATUS_BAD_INPUT, "each message needs a \"role\"");
        }
        json_object_array_add(episode->messages, json_object_get(message));
    }
    return STATUS_OK;
}

static enum status take_line(struct episode *episode, const char *line, struct error *error)
{
    json_object *answer = NULL;
    enum status status = json_parse("its answer", line, &answer, error);
    if (status == STATUS_OK) {
        status = take_answer(episode, answer, error);
    }
    if (status != STATUS_OK) {
        struct text quote = {0};
        text_append_printable(&quote, line);
        error_prefix(error, "it wrote '%.100s'", text_string(&quote));
        text_destroy(&quote);
    }
    json_object_put(answer);
    return status;
}

static enum status advance(struct environment *environment, struct episode *const *episodes,
                           size_t count, struct error *error)
{
    struct program *program = (struct program *)environment;
    struct text requests = {0};
    struct strings answers = {0};
    for (size_t index = 0; index < count; index++) {
        json_object *request = episode_to_json(episodes[index]);
        json_set(request, "seed", json_object_new_uint64(program->seed));
        json_set_flag(request, "must_end", episodes[index]->must_end);
        text_format(&requests, "%s\n", json_to_line(request));
        json_object_put(request);
    }
    enum status status = coprocess_exchange(program->coprocess, &requests, count,
                                            program->timeout_s, &answers, error);
    for (size_t index = 0; status == STATUS_OK && index < count; index++) {
        status = take_line(episodes[index], answers.items[index], error);
    }
    if (status != STATUS_OK) {
        error_prefix(error, "--env-command");
    }
    text_destroy(&requests);
    strings_destroy(&answers);
    return status;
}

static void destroy(struct environment *environment)
{
    struct program *program = (struct program *)environment;
    coprocess_destroy(program->coprocess);
    free(program);
}

enum status program_environment_create(const char *command, uint64_t seed, double timeout_s,
                                       struct environment **environment, struct error *error)
{
    struct coprocess *coprocess = NULL;
    TRY(coprocess_create(command, stop_signal, &coprocess, error));
    struct program *program = memory_allocate(1, sizeof *program);
    *program = (struct program){{advance, destroy, "a program"}, coprocess, seed, timeout_s};
    *environment = &program->environment;
    return STATUS_OK;
}
