/* The turns are visited from the last to the first, starting with the whole chat as the current
 * sample. A turn joins that sample if all reasoning up to and including its own reads there as it
 * does in the chat cut off after the turn, which is what the model sees as it writes. Otherwise
 * that shorter chat becomes the current sample. */
#include "text/chat/policy.h"

#include "base/memory.h"
#include "text/chat/messages.h"
#include "text/chat/samples.h"

struct walk {
    const struct chat_job *job;
    json_object *messages;
    struct transcript transcript; /* of the current sample */
    struct chat_sample sample;
    struct chat_samples finished; /* the latest turns first */
};

static bool has_reasoning(json_object *message)
{
    return message_is_assistants(message) && message_reasoning(message).size > 0;
}

static enum status finish_sample(struct walk *walk, struct error *error)
{
    walk->sample.text = walk->transcript.output.text;
    walk->transcript.output.text = (struct text){0};
    return chat_samples_finish(walk->job->finder.tokenizer, &walk->sample, &walk->finished, error);
}

static bool shows_same_reasoning(const struct walk *walk, const struct transcript *shorter)
{
    const struct turn_frame *frame = walk->job->finder.frame;
    for (size_t index = 0; index < shorter->message_count; index++) {
        if (has_reasoning(json_at(walk->messages, index)) &&
            !slice_equal(turn_without_ending(frame, shorter, index),
                         turn_without_ending(frame, &walk->transcript, index))) {
            return false;
        }
    }
    return true;
}

static enum status split_if_needed(struct walk *walk, size_t turn, struct error *error)
{
    struct transcript shorter = {0};
    enum status status = transcript_render(&walk->job->transcriber, walk->messages, turn + 1, false,
                                           &shorter, error);
    if (status != STATUS_OK || shows_same_reasoning(walk, &shorter)) {
        transcript_destroy(&shorter);
        return status;
    }
    if (walk->sample.span_count > 0) {
        status = finish_sample(walk, error);
    }
    transcript_destroy(&walk->transcript);
    walk->transcript = shorter;
    return status;
}

/* The sizes matter where the answer repeats the reasoning. */
static void count_losses(struct walk *walk, size_t turn)
{
    json_object *message = json_at(walk->messages, turn);
    struct slice written = turn_without_ending(walk->job->finder.frame, &walk->transcript, turn);
    struct slice reasoning = message_reasoning(message);
    size_t least_size =
        walk->job->finder.frame->header.length + reasoning.size + message_answer(message).size;
    if (reasoning.size > 0 &&
        (written.size < least_size || !slice_find(written, reasoning, NULL))) {
        walk->finished.lost_reasoning_count++;
    }
    const char *tool = message_called_tool(message);
    if (tool != NULL && !slice_find(written, slice_of_string(tool), NULL)) {
        walk->finished.lost_tool_call_count++;
    }
}

static enum status visit_turn(struct walk *walk, size_t turn, bool may_split, struct error *error)
{
    if (may_split && turn + 1 < walk->transcript.message_count) {
        TRY(split_if_needed(walk, turn, error));
    }
    count_losses(walk, turn);
    return turn_add_spans(&walk->job->finder, &walk->transcript, turn, &walk->sample, error);
}

static enum status visit_turns(struct walk *walk, struct error *error)
{
    const struct chat_job *job = walk->job;
    size_t count = json_length(walk->messages);
    size_t first_reasoning = 0;
    while (first_reasoning < count && !has_reasoning(json_at(walk->messages, first_reasoning))) {
        first_reasoning++;
    }
    if (count > 0) {
        TRY(transcript_render(&job->transcriber, walk->messages, count, false, &walk->transcript,
                              error));
        TRY(transcript_check_roles(&walk->transcript, walk->messages, error));
    }
    for (size_t turn = count; turn-- > job->first_supervised;) {
        json_object *message = json_at(walk->messages, turn);
        if (!message_is_assistants(message) || !message_has_weight(message)) {
            continue;
        }
        bool may_split = job->policy == REASONING_SPLIT && turn >= first_reasoning;
        enum status status = visit_turn(walk, turn, may_split, error);
        if (status != STATUS_OK) {
            error_prefix(error, "message %zu", turn + 1);
            return status;
        }
    }
    return finish_sample(walk, error);
}

enum status chat_job_run(const struct chat_job *job, struct chat_samples *samples,
                         struct error *error)
{
    struct walk walk = {.job = job, .messages = job->finder.messages};
    enum status status = visit_turns(&walk, error);
    if (status == STATUS_OK) {
        while (walk.finished.count > 0) {
            walk.finished.count--;
            APPEND(samples->items, samples->count, walk.finished.items[walk.finished.count]);
        }
        samples->lost_reasoning_count += walk.finished.lost_reasoning_count;
        samples->lost_tool_call_count += walk.finished.lost_tool_call_count;
    }
    transcript_destroy(&walk.transcript);
    chat_sample_destroy(&walk.sample);
    chat_samples_destroy(&walk.finished);
    return status;
}
