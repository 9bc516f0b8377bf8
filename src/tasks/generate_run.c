#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/append.h"
#include "base/clock.h"
#include "base/memory.h"
#include "tasks/generate.h"
#include "train/stop.h"

/* The engine gets only as many as keep it busy, since it sets memory aside for each. */
static enum status top_up(struct generate *generate, struct error *error)
{
    size_t most_open = 2 * generate->inference.limits.most_sequences;
    while (generate->added_count < generate->count &&
           generate->added_count - generate->ended_count < most_open) {
        struct continuation *continuation = generate->continuations[generate->added_count++];
        struct engine_request request = continuation_request(continuation);
        json_add_array(continuation->answer, "token_ids");
        json_add_array(continuation->answer, "logprobs");
        if (request.sampling.alternative_count > 0) {
            json_add_array(continuation->answer, "top_logprobs");
        }
        if (continuation->framed != NULL) {
            TRY(saved_projector_embed(&generate->projector, continuation->framed, &request, error));
        }
        TRY(engine_add(generate->inference.engine, &request, NULL, error));
    }
    return STATUS_OK;
}

static void note_token(struct continuation *continuation, const struct engine_output *output)
{
    json_object *answer = continuation->answer;
    size_t alternative_count = continuation->sampling.sampling.alternative_count;
    text_append_bytes(&continuation->text, output->text, output->text_length);
    json_object_array_add(json_get(answer, "token_ids"), json_object_new_int(output->token.id));
    json_object_array_add(json_get(answer, "logprobs"),
                          json_new_number(output->token.log_probability));
    if (alternative_count > 0) {
        json_object *alternatives = json_object_new_array();
        json_object_array_add(json_get(answer, "top_logprobs"), alternatives);
        for (size_t index = 0; index < alternative_count; index++) {
            json_object *alternative = json_append_object(alternatives);
            json_set_number(alternative, "id", output->alternatives[index].id);
            json_set_number(alternative, "logprob", output->alternatives[index].log_probability);
        }
    }
}

static void note_ending(struct generate *generate, const struct engine_output *output)
{
    struct continuation *continuation = output->owner;
    json_object *answer = continuation->answer;
    const struct text *text = &continuation->text;
    json_set(answer, "text", json_object_new_string_len(text_string(text), (int)text->length));
    json_set_string(answer, "finish_reason", query_finish_reason(output->ending));
    json_set_number(answer, "prompt_tokens", (double)continuation->prompt.length);
    json_set_number(answer, "cached_tokens", (double)output->cached_count);
    continuation->has_ended = true;
    generate->ended_count++;
    generate->out_of_length_count += output->ending == ENGINE_OUT_OF_LENGTH;
}

/* A model can write escape codes. A file or a pipe gets them, and a terminal does not. */
static void append_for_terminal(struct text *text, const char *bytes, size_t size)
{
    for (size_t start = 0; start < size;) {
        size_t end = start;
        while (end < size && bytes[end] != '\0' && bytes[end] != '\n' && bytes[end] != '\t') {
            end++;
        }
        char *piece = string_format("%.*s", (int)(end - start), bytes + start);
        text_append_printable(text, piece);
        free(piece);
        text_append_bytes(text, bytes + end, end < size && bytes[end] != '\0');
        start = end + 1;
    }
}

/* A reader that has left, like `head`, has had all that it wants. */
static enum status print(struct generate *generate, const struct engine_output *output,
                         struct error *error)
{
    struct text text = {0};
    if (isatty(STDOUT_FILENO)) {
        append_for_terminal(&text, output->text, output->text_length);
    } else {
        text_append_bytes(&text, output->text, output->text_length);
    }
    text_append(&text, output->ending != ENGINE_GOES_ON ? "\n" : "");
    enum status status =
        file_write_all(STDOUT_FILENO, "to standard output", text.data, text.length, error);
    generate->prints_text = status == STATUS_OK || errno != EPIPE;
    text_destroy(&text);
    return generate->prints_text ? status : STATUS_OK;
}

/* Rows keep the input's order, so one waits for those before it, unless `skips_open`. */
static enum status write_ended(struct generate *generate, bool skips_open, struct error *error)
{
    struct text rows = {0};
    for (; generate->written_count < generate->added_count; generate->written_count++) {
        struct continuation **next = &generate->continuations[generate->written_count];
        if ((*next)->has_ended) {
            text_format(&rows, "%s\n", json_to_line((*next)->answer));
            continuation_destroy(*next);
            *next = NULL;
        } else if (!skips_open) {
            break;
        }
    }
    if (generate->folder == NULL || rows.length == 0) {
        text_destroy(&rows);
        return STATUS_OK;
    }
    return append_and_destroy(path_join(generate->folder, GENERATIONS_FILE).text, &rows, error);
}

static enum status take_step(struct generate *generate, struct error *error)
{
    const struct engine_output *outputs = NULL;
    size_t count = 0;
    TRY(top_up(generate, error));
    TRY(engine_step(generate->inference.engine, &outputs, &count, error));
    for (const struct engine_output *output = outputs; output < outputs + count; output++) {
        note_token(output->owner, output);
        if (output->ending != ENGINE_GOES_ON) {
            note_ending(generate, output);
        }
        if (generate->prints_text) {
            TRY(print(generate, output, error));
        }
    }
    return write_ended(generate, false, error);
}

static enum status take_steps(struct generate *generate, double started_s, struct error *error)
{
    while (generate->ended_count < generate->count) {
        if (stop_signal() != 0) {
            return FAIL(error, STATUS_SYSTEM, "interrupted, with %zu of %zu prompts done",
                        generate->ended_count, generate->count);
        }
        TRY(take_step(generate, error));
        if (generate->settings->input != NULL) {
            double share = (double)generate->ended_count / (double)generate->count;
            struct path activity =
                path_format("%zu of %zu prompts", generate->ended_count, generate->count);
            progress_update(&generate->progress, activity.text,
                            share > 0 ? (clock_now_s() - started_s) * (1 / share - 1) : NAN);
        }
    }
    return STATUS_OK;
}

static void report(const struct generate *generate, double duration_s)
{
    struct engine_counts counts = engine_counts(generate->inference.engine);
    const struct measurement figures[] = {
        {"generate.tokens_per_s", .value = (double)counts.generated_tokens / duration_s, "tokens/s",
         .is_headline = true},
        {"generate.step_time", .value = 1e3 * counts.busy_s / (double)counts.steps, "ms"},
        {"generate.prompts", .value = (double)generate->count, "prompts"},
        {"generate.prompt_tokens", .value = (double)counts.prompt_tokens, "tokens"},
        {"generate.cached_tokens", .value = (double)counts.cached_tokens, "tokens"},
        {"generate.tokens", .value = (double)counts.generated_tokens, "tokens"},
        {"generate.out_of_length", .value = (double)generate->out_of_length_count, "prompts"},
        {"generate.steps", .value = (double)counts.steps, "steps"},
        {"generate.preemptions", .value = (double)counts.preemptions, "events"},
    };
    for (size_t index = 0; index < COUNT_OF(figures); index++) {
        struct measurement measurement = figures[index];
        measurement.subject = generate->inference.venue.subject.name;
        record_add_measurement(generate->record, &measurement);
    }
    record_add_note(generate->record, "The outputs are in " GENERATIONS_FILE ".");
    if (generate->out_of_length_count > 0) {
        record_add_note(generate->record, "%zu of %zu outputs ended at their limit of tokens.",
                        generate->out_of_length_count, generate->count);
    }
}

enum status generate_run(struct generate *generate, struct error *error)
{
    struct check check = {.name = "generate", generate->inference.venue.host, CHECK_COMPLETED};
    struct error failure;
    stop_listen();
    inference_describe(&generate->inference, generate->record);
    double started_s = clock_now_s();
    if (take_steps(generate, started_s, &failure) != STATUS_OK) {
        check.status = stop_signal() != 0 ? CHECK_INTERRUPTED : CHECK_ERROR;
        check.reason = failure.message;
    }
    double duration_s = clock_now_s() - started_s;
    check.duration_s = round(10 * duration_s) / 10;
    record_add_check(generate->record, &check);
    progress_clear(&generate->progress);
    if (check.status == CHECK_COMPLETED) {
        report(generate, duration_s);
    }
    return write_ended(generate, true, error);
}
