#include "tasks/projector_frame.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Stands where the input will, while the template is rendered. */
#define INPUT_MARK "@@input@@"

enum {
    BYTE_STOP_ID = 256,
};

static enum status tokenize(const struct input_frame *frame, const char *text, size_t size,
                            enum tokenizer_framing framing, struct tokens *tokens,
                            struct error *error)
{
    if (frame->tokenizer != NULL) {
        return tokenizer_encode(frame->tokenizer, text, size, framing, tokens, error);
    }
    *tokens = (struct tokens){.ids = memory_allocate(size, sizeof(int32_t)), .count = size};
    for (size_t index = 0; index < size; index++) {
        tokens->ids[index] = (unsigned char)text[index];
    }
    return STATUS_OK;
}

static enum status render_turn(const struct chat_encoder *chats, const char *instruction,
                               struct text *prompt, struct error *error)
{
    char *content = string_format(INPUT_MARK "%s%s", *instruction != '\0' ? "\n" : "", instruction);
    struct chat chat = {.messages = json_object_new_array(), .variables = json_object_new_object()};
    json_object *message = json_append_object(chat.messages);
    json_set_string(message, "role", "user");
    json_set(message, "content", json_object_new_string(content));
    json_set_flag(chat.variables, "enable_thinking", false);
    enum status status = chat_render_prompt(chats, &chat, prompt, error);
    json_object_put(chat.messages);
    json_object_put(chat.variables);
    free(content);
    return status;
}

static enum status split_at_input(struct input_frame *frame, const char *prompt,
                                  enum tokenizer_framing framing, struct error *error)
{
    const char *mark = strstr(prompt, INPUT_MARK);
    if (mark == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the chat template does not write the user's turn, where the input goes; give "
                    "another with --chat-template");
    }
    const char *rest = mark + strlen(INPUT_MARK);
    TRY(tokenize(frame, prompt, (size_t)(mark - prompt), framing, &frame->before, error));
    return tokenize(frame, rest, strlen(rest), TOKENIZER_BARE, &frame->after, error);
}

static enum status choose_stop(struct input_frame *frame, const struct chat_encoder *chats,
                               struct error *error)
{
    size_t size = chats != NULL ? tokenizer_size(frame->tokenizer) : BYTE_STOP_ID + 1;
    if (size > (size_t)frame->first_input_id) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the tokenizer has %zu ids, and the model %d; use the tokenizer that belongs "
                    "to the model",
                    size, frame->first_input_id);
    }
    frame->stop_id = chats != NULL ? chat_encoder_end_of_turn(chats) : BYTE_STOP_ID;
    if (frame->stop_id == TOKEN_NONE) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the tokenizer has no token to end a text; set eos_token in its "
                    "tokenizer_config.json");
    }
    return STATUS_OK;
}

enum status frame_build(struct input_frame *frame, const struct chat_encoder *chats,
                        const char *instruction, struct error *error)
{
    TRY(choose_stop(frame, chats, error));
    instruction = instruction != NULL ? instruction : "";
    bool is_chat = chats != NULL && chat_encoder_template_source(chats) != NULL;
    struct text prompt = {0};
    enum status status = STATUS_OK;
    if (is_chat) {
        status = render_turn(chats, instruction, &prompt, error);
    } else {
        text_format(&prompt, INPUT_MARK "%s", instruction);
    }
    if (status == STATUS_OK) {
        status = split_at_input(frame, text_string(&prompt),
                                is_chat ? TOKENIZER_BARE : TOKENIZER_WITH_BOS, error);
    }
    text_destroy(&prompt);
    return status;
}

void frame_destroy(struct input_frame *frame)
{
    tokens_destroy(&frame->before);
    tokens_destroy(&frame->after);
}

static bool is_blank(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '\0';
}

static void append_ids(struct chat_sample *sample, const int32_t *ids, size_t count,
                       bool is_supervised)
{
    for (size_t index = 0; index < count; index++) {
        sample->is_supervised[sample->tokens.count] = is_supervised;
        sample->tokens.ids[sample->tokens.count++] = ids[index];
    }
    sample->supervised_count += is_supervised ? count : 0;
}

static struct chat_sample assemble(const struct input_frame *frame, const char *input,
                                   const struct tokens *target)
{
    size_t room = frame->before.count + strlen(input) + ALPHABET_FRAME_LENGTH + frame->after.count +
                  (target != NULL ? target->count + 1 : 0);
    struct chat_sample sample = {.tokens.ids = memory_allocate(room, sizeof(int32_t)),
                                 .is_supervised = memory_allocate(room, sizeof(bool))};
    append_ids(&sample, frame->before.ids, frame->before.count, false);
    int32_t *input_ids = sample.tokens.ids + sample.tokens.count;
    size_t input_length = alphabet_encode(frame->alphabet, input, input_ids);
    for (size_t position = 0; position < input_length; position++) {
        input_ids[position] += frame->first_input_id;
    }
    sample.tokens.count += input_length;
    append_ids(&sample, frame->after.ids, frame->after.count, false);
    if (target != NULL) {
        append_ids(&sample, target->ids, target->count, true);
        append_ids(&sample, &frame->stop_id, 1, true);
    }
    return sample;
}

enum status frame_encode(const struct input_frame *frame, const char *input, const char *target,
                         struct chat_samples *samples, struct error *error)
{
    if (is_blank(input) || (target != NULL && is_blank(target))) {
        return STATUS_OK;
    }
    struct tokens tokens = {0};
    enum status status = STATUS_OK;
    if (target != NULL) {
        status = tokenize(frame, target, strlen(target), TOKENIZER_BARE, &tokens, error);
    }
    if (status == STATUS_OK) {
        APPEND(samples->items, samples->count,
               assemble(frame, input, target != NULL ? &tokens : NULL));
    }
    tokens_destroy(&tokens);
    return status;
}

struct input_counts frame_count_input(const struct input_frame *frame,
                                      const struct chat_sample *sample)
{
    const int32_t *ids = sample->tokens.ids;
    struct input_counts counts = {0};
    for (size_t position = frame->before.count + 1;
         ids[position] != frame->first_input_id + frame->alphabet->end_id; position++) {
        counts.characters++;
        counts.unknown += ids[position] == frame->first_input_id + frame->alphabet->unknown_id;
    }
    return counts;
}

void frame_cut_input(const struct input_frame *frame, struct chat_sample *sample, size_t count)
{
    size_t end = frame->before.count + 1 + frame_count_input(frame, sample).characters;
    size_t moved = sample->tokens.count - end;
    memmove(sample->tokens.ids + end - count, sample->tokens.ids + end, moved * sizeof(int32_t));
    memmove(sample->is_supervised + end - count, sample->is_supervised + end, moved * sizeof(bool));
    sample->tokens.count -= count;
}
