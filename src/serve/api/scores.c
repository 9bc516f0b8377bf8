#include "serve/api/scores.h"

#include <string.h>

#include "text/unicode.h"

/* A token's bytes, and a name for it that no other token has. */
struct spelling {
    struct text bytes;
    struct text name;
};

/* As in OpenAI's API, a token that is not whole characters is named by its bytes. */
static struct spelling spell(const struct call *call, int32_t id)
{
    struct spelling spelling = {0};
    const struct text *bytes = &spelling.bytes;
    if (call->model->encoder != NULL) {
        tokenizer_decode(chat_encoder_tokenizer(call->model->encoder), &id, 1, false,
                         &spelling.bytes);
    }
    if (bytes->length == 0) {
        text_format(&spelling.name, "token_id:%d", id);
    } else if (unicode_valid_size(bytes->data, strlen(bytes->data)) == bytes->length) {
        text_append(&spelling.name, bytes->data);
    } else {
        text_append(&spelling.name, "bytes:");
        for (size_t index = 0; index < bytes->length; index++) {
            text_format(&spelling.name, "\\x%02x", (unsigned char)bytes->data[index]);
        }
    }
    return spelling;
}

static void spelling_destroy(struct spelling *spelling)
{
    text_destroy(&spelling->bytes);
    text_destroy(&spelling->name);
}

static json_object *list_in(json_object *scores, const char *key)
{
    json_object *list = json_get(scores, key);
    return list != NULL ? list : json_add_array(scores, key);
}

static json_object *append_entry(const struct call *call, json_object *list,
                                 struct scored_token token)
{
    struct spelling spelling = spell(call, token.id);
    json_object *entry = json_append_object(list);
    json_set(entry, "token", json_object_new_string(spelling.name.data));
    json_object_object_add(entry, "logprob", json_new_number(token.log_probability));
    json_object *bytes = json_add_array(entry, "bytes");
    for (size_t index = 0; index < spelling.bytes.length; index++) {
        json_object_array_add(bytes,
                              json_object_new_int((unsigned char)spelling.bytes.data[index]));
    }
    spelling_destroy(&spelling);
    return entry;
}

static void add_to_chat(const struct choice *choice, const struct engine_output *output)
{
    const struct call *call = choice->call;
    json_object *entry = append_entry(call, list_in(choice->scores, "content"), output->token);
    json_object *likeliest = json_add_array(entry, "top_logprobs");
    for (size_t index = 0; index < call->sampling.sampling.alternative_count; index++) {
        append_entry(call, likeliest, output->alternatives[index]);
    }
}

static void set_by_name(const struct call *call, json_object *object, struct scored_token token)
{
    struct spelling spelling = spell(call, token.id);
    json_object_object_add(object, spelling.name.data, json_new_number(token.log_probability));
    spelling_destroy(&spelling);
}

/* Here the token that was drawn is always among the likeliest. */
static void add_to_completion(const struct choice *choice, const struct engine_output *output)
{
    const struct call *call = choice->call;
    struct spelling spelling = spell(call, output->token.id);
    json_object_array_add(list_in(choice->scores, "tokens"),
                          json_object_new_string(spelling.name.data));
    spelling_destroy(&spelling);
    json_object_array_add(list_in(choice->scores, "token_logprobs"),
                          json_new_number(output->token.log_probability));
    json_object_array_add(list_in(choice->scores, "text_offset"),
                          json_new_number((double)choice->character_count));
    json_object *likeliest = json_append_object(list_in(choice->scores, "top_logprobs"));
    for (size_t index = 0; index < call->sampling.sampling.alternative_count; index++) {
        set_by_name(call, likeliest, output->alternatives[index]);
    }
    set_by_name(call, likeliest, output->token);
}

void scores_add(struct choice *choice, const struct engine_output *output)
{
    choice->scores = choice->scores != NULL ? choice->scores : json_object_new_object();
    if (choice->call->is_chat) {
        add_to_chat(choice, output);
    } else {
        add_to_completion(choice, output);
    }
}
