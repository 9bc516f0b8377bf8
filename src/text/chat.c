#include "text/chat.h"

#include <stdlib.h>

#include "base/memory.h"
#include "text/chat/messages.h"
#include "text/chat/policy.h"
#include "text/chat/samples.h"
#include "text/chat/sources.h"

const char *const reasoning_policy_names[] = {
    [REASONING_SPLIT] = "split",
    [REASONING_DROP] = "drop",
    NULL,
};

/* A template that is absent or unusable only matters once a chat needs it. */
struct chat_format {
    struct jinja_template *template; /* NULL if so, for the reason in `problem` */
    struct error problem;
    struct turn_frame frame; /* for chats without variables of their own */
    bool has_frame;
};

struct chat_encoder {
    struct tokenizer *tokenizer;
    json_object *special_tokens;
    struct template_sources sources;
    struct chat_format formats[TEMPLATE_USE_COUNT];
    enum reasoning_policy policy;
};

static void prepare_format(struct chat_encoder *encoder, enum template_use use, const char *folder)
{
    const struct template_source *source = &encoder->sources.items[use];
    struct chat_format *format = &encoder->formats[use];
    if (source->text == NULL) {
        error_format(&format->problem, "%s has no default chat template; give a template file",
                     folder);
    } else if (*source->text == '\0') {
        error_format(&format->problem, "%s is empty; give a chat template", source->name);
    } else if (jinja_compile(source->name, source->text, &format->template, &format->problem) ==
               STATUS_OK) {
        struct transcriber transcriber = {format->template, encoder->special_tokens, NULL, NULL};
        format->has_frame = turn_frame_learn(&transcriber, encoder->tokenizer, &format->frame,
                                             &format->problem) == STATUS_OK;
    }
}

static enum status prepare_encoder(struct chat_encoder *encoder, const char *folder,
                                   const char *template_path, struct error *error)
{
    TRY(template_path != NULL ? template_sources_read_file(template_path, &encoder->sources, error)
                              : template_sources_read_folder(folder, &encoder->sources, error));
    TRY(tokenizer_create(folder, &encoder->tokenizer, error));
    encoder->special_tokens = json_object_new_object();
    for (enum token_role role = 0; role < TOKEN_ROLE_COUNT; role++) {
        const char *text = tokenizer_role_text(encoder->tokenizer, role);
        if (text != NULL) {
            json_set(encoder->special_tokens, token_role_key(role), json_object_new_string(text));
        }
    }
    for (enum template_use use = 0; use < TEMPLATE_USE_COUNT; use++) {
        prepare_format(encoder, use, folder);
    }
    if (template_path != NULL && encoder->formats[TEMPLATE_DEFAULT].template == NULL) {
        *error = encoder->formats[TEMPLATE_DEFAULT].problem;
        return STATUS_BAD_INPUT;
    }
    return STATUS_OK;
}

enum status chat_encoder_create(const char *model_folder, const char *template_path,
                                enum reasoning_policy policy, struct chat_encoder **encoder,
                                struct error *error)
{
    *encoder = memory_allocate(1, sizeof **encoder);
    (*encoder)->policy = policy;
    enum status status = prepare_encoder(*encoder, model_folder, template_path, error);
    if (status != STATUS_OK) {
        chat_encoder_destroy(*encoder);
        *encoder = NULL;
    }
    return status;
}

void chat_encoder_destroy(struct chat_encoder *encoder)
{
    if (encoder == NULL) {
        return;
    }
    for (size_t use = 0; use < TEMPLATE_USE_COUNT; use++) {
        jinja_destroy(encoder->formats[use].template);
        turn_frame_destroy(&encoder->formats[use].frame);
    }
    template_sources_destroy(&encoder->sources);
    json_object_put(encoder->special_tokens);
    tokenizer_destroy(encoder->tokenizer);
    free(encoder);
}

const struct tokenizer *chat_encoder_tokenizer(const struct chat_encoder *encoder)
{
    return encoder->tokenizer;
}

const char *chat_encoder_template_source(const struct chat_encoder *encoder)
{
    return encoder->sources.items[TEMPLATE_DEFAULT].text;
}

int32_t chat_encoder_end_of_turn(const struct chat_encoder *encoder)
{
    const struct chat_format *format = &encoder->formats[TEMPLATE_DEFAULT];
    if (format->has_frame && format->frame.last_ending.id != TOKEN_NONE) {
        return format->frame.last_ending.id;
    }
    return tokenizer_role_id(encoder->tokenizer, TOKEN_EOS);
}

static const struct chat_format *choose_format(const struct chat_encoder *encoder,
                                               const struct chat *chat)
{
    bool is_for_tools =
        chat->tools != NULL && encoder->sources.items[TEMPLATE_FOR_TOOLS].text != NULL;
    return &encoder->formats[is_for_tools ? TEMPLATE_FOR_TOOLS : TEMPLATE_DEFAULT];
}

/* The caller releases `messages`, also after a failure. */
static enum status prepare_chat(const struct chat_encoder *encoder, const struct chat *chat,
                                struct transcriber *transcriber, json_object **messages,
                                struct error *error)
{
    const struct chat_format *format = choose_format(encoder, chat);
    if (format->template == NULL) {
        *error = format->problem;
        return STATUS_BAD_INPUT;
    }
    if (chat->tools != NULL && !json_object_is_type(chat->tools, json_type_array)) {
        return FAIL(error, STATUS_BAD_INPUT, "the tools must be a list");
    }
    if (chat->variables != NULL && !json_object_is_type(chat->variables, json_type_object)) {
        return FAIL(error, STATUS_BAD_INPUT, "the template's variables must be an object");
    }
    *transcriber = (struct transcriber){format->template, encoder->special_tokens, chat->tools,
                                        chat->variables};
    return messages_prepare(chat->messages, messages, error);
}

enum status chat_encode(const struct chat_encoder *encoder, const struct chat *chat,
                        struct chat_samples *samples, struct error *error)
{
    const struct chat_format *format = choose_format(encoder, chat);
    struct chat_job job = {
        .finder = {.tokenizer = encoder->tokenizer, .frame = &format->frame},
        .policy = encoder->policy,
        .first_supervised = chat->first_supervised,
    };
    struct turn_frame own_frame = {0};
    enum status status = prepare_chat(encoder, chat, &job.transcriber, &job.finder.messages, error);

    /* Variables may change the frame, and a template may need this chat's tools to render at all.
     */
    if (status == STATUS_OK && (chat->variables != NULL || !format->has_frame)) {
        job.finder.frame = &own_frame;
        status = turn_frame_learn(&job.transcriber, encoder->tokenizer, &own_frame, error);
    }
    if (status == STATUS_OK) {
        job.finder.uses_generation_blocks = jinja_has_generation_blocks(format->template);
        status = chat_job_run(&job, samples, error);
    }
    turn_frame_destroy(&own_frame);
    json_object_put(job.finder.messages);
    return status;
}

enum status chat_render_prompt(const struct chat_encoder *encoder, const struct chat *chat,
                               struct text *prompt, struct error *error)
{
    struct transcriber transcriber;
    json_object *messages = NULL;
    struct transcript transcript = {0};
    enum status status = prepare_chat(encoder, chat, &transcriber, &messages, error);
    if (status == STATUS_OK) {
        status = transcript_render(&transcriber, messages, json_length(messages), true, &transcript,
                                   error);
    }
    if (status == STATUS_OK) {
        status = transcript_check_roles(&transcript, messages, error);
    }
    if (status == STATUS_OK) {
        text_append_bytes(prompt, text_string(&transcript.output.text),
                          transcript.output.text.length);
    }
    transcript_destroy(&transcript);
    json_object_put(messages);
    return status;
}

/* Without a `prompt`, even the BOS is supervised. */
static enum status encode_strings(const struct tokenizer *tokenizer, const struct slice *prompt,
                                  struct slice completion, struct chat_samples *samples,
                                  struct error *error)
{
    const char *bos =
        tokenizer_adds_bos(tokenizer) ? tokenizer_role_text(tokenizer, TOKEN_BOS) : "";
    const char *eos = tokenizer_role_text(tokenizer, TOKEN_EOS);
    if (eos == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the tokenizer has no token to end a text; set eos_token in its "
                    "tokenizer_config.json");
    }
    struct chat_sample sample = {0};
    struct slice first = prompt != NULL && prompt->size > 0 ? *prompt : completion;
    text_append(&sample.text, slice_starts_with(first, slice_of_string(bos)) ? "" : bos);
    struct span supervised = {0, 0};
    if (prompt != NULL) {
        text_append_bytes(&sample.text, prompt->bytes, prompt->size);
        supervised.begin = sample.text.length;
    }
    text_append_bytes(&sample.text, completion.bytes, completion.size);
    text_append(&sample.text, slice_ends_with(completion, slice_of_string(eos)) ? "" : eos);
    supervised.end = sample.text.length;
    APPEND(sample.spans, sample.span_count, supervised);
    return chat_samples_finish(tokenizer, &sample, samples, error);
}

enum status chat_encode_text(const struct chat_encoder *encoder, const char *text, size_t size,
                             struct chat_samples *samples, struct error *error)
{
    return encode_strings(encoder->tokenizer, NULL, (struct slice){text, size}, samples, error);
}

enum status chat_encode_pair(const struct chat_encoder *encoder, const char *prompt,
                             size_t prompt_size, const char *completion, size_t completion_size,
                             struct chat_samples *samples, struct error *error)
{
    return encode_strings(encoder->tokenizer, &(struct slice){prompt, prompt_size},
                          (struct slice){completion, completion_size}, samples, error);
}
