#include "text/chat/transcript.h"

#include <stdlib.h>

#include "base/memory.h"
#include "text/chat/messages.h"

struct variables {
    struct jinja_variable *items;
    size_t count;
};

bool span_contains(struct span outer, struct span inner)
{
    return outer.begin <= inner.begin && inner.end <= outer.end;
}

static void add_variable(struct variables *variables, const char *name, json_object *value)
{
    struct jinja_variable variable = {name, value, string_equal(name, "messages")};
    APPEND(variables->items, variables->count, variable);
}

static void add_members(struct variables *variables, json_object *object)
{
    JSON_FOR_EACH (member, object) {
        add_variable(variables, json_member_key(member), json_member_value(member));
    }
}

/* A pass that wrote only white space belongs to a loop that was looking, not writing. */
static void take_loop_passes(struct transcript *transcript)
{
    struct slice text = slice_of_text(&transcript->output.text);
    for (size_t index = 0; index < transcript->output.mark_count; index++) {
        const struct jinja_mark *mark = &transcript->output.marks[index];
        if (mark->kind != JINJA_MARK_ITEM || mark->item >= transcript->message_count ||
            slice_trim(slice_part(text, mark->span)).size == 0) {
            continue;
        }
        struct passage *passage = &transcript->passages[mark->item];
        if (passage->origin == PASSAGE_ABSENT || span_contains(mark->span, passage->span)) {
            *passage = (struct passage){PASSAGE_FROM_LOOP, mark->span};
        } else {
            passage->origin = PASSAGE_SCATTERED;
        }
    }
}

/* Pairs the blocks with the assistant's turns in order, if no loop placed any of those and their
 * numbers agree. */
static void take_generation_blocks(struct transcript *transcript, json_object *messages)
{
    const struct jinja_output *output = &transcript->output;
    size_t unpaired = 0;
    for (size_t index = 0; index < output->mark_count; index++) {
        unpaired += output->marks[index].kind == JINJA_MARK_GENERATION;
    }
    for (size_t message = 0; message < transcript->message_count; message++) {
        if (message_is_assistants(json_at(messages, message))) {
            if (unpaired == 0 || transcript->passages[message].origin != PASSAGE_ABSENT) {
                return;
            }
            unpaired--;
        }
    }
    size_t message = 0;
    for (size_t index = 0; unpaired == 0 && index < output->mark_count; index++) {
        if (output->marks[index].kind == JINJA_MARK_GENERATION) {
            while (!message_is_assistants(json_at(messages, message))) {
                message++;
            }
            transcript->passages[message++] =
                (struct passage){PASSAGE_FROM_BLOCK, output->marks[index].span};
        }
    }
}

enum status transcript_render(const struct transcriber *transcriber, json_object *messages,
                              size_t message_count, bool adds_prompt, struct transcript *transcript,
                              struct error *error)
{
    json_object *shown = json_object_new_array();
    for (size_t index = 0; index < message_count; index++) {
        json_object_array_add(shown, json_object_get(json_at(messages, index)));
    }
    json_object *flag = json_object_new_boolean(adds_prompt);
    struct variables variables = {0};
    add_members(&variables, transcriber->special_tokens);
    add_variable(&variables, "documents", NULL);
    add_variable(&variables, "tools", transcriber->tools);
    add_members(&variables, transcriber->variables);
    add_variable(&variables, "add_generation_prompt", flag);
    add_variable(&variables, "messages", shown);
    enum status status = jinja_render(transcriber->template, variables.items, variables.count,
                                      &transcript->output, error);
    free(variables.items);
    json_object_put(flag);
    json_object_put(shown);

    transcript->message_count = message_count;
    transcript->passages = memory_allocate(message_count, sizeof *transcript->passages);
    take_loop_passes(transcript);
    take_generation_blocks(transcript, messages);
    return status;
}

void transcript_destroy(struct transcript *transcript)
{
    jinja_output_destroy(&transcript->output);
    free(transcript->passages);
    *transcript = (struct transcript){0};
}

struct slice transcript_passage(const struct transcript *transcript, size_t message)
{
    return slice_part(slice_of_text(&transcript->output.text), transcript->passages[message].span);
}

/* Some templates write the usual ones outside their loop, so those prove nothing. */
enum status transcript_check_roles(const struct transcript *transcript, json_object *messages,
                                   struct error *error)
{
    static const char *const usual[] = {"system", "user", "assistant", "tool", NULL};
    for (size_t index = 0; index < transcript->message_count; index++) {
        json_object *message = json_at(messages, index);
        const char *role = json_get_string(message, "role");
        if (string_index(usual, role) < 0 && transcript->passages[index].origin == PASSAGE_ABSENT &&
            !slice_find(slice_of_text(&transcript->output.text), message_answer(message), NULL)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "message %zu: the chat template writes nothing for the role '%s'; use "
                        "system, user, assistant or tool",
                        index + 1, role);
        }
    }
    return STATUS_OK;
}
