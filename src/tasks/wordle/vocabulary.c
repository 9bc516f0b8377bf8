#include "tasks/wordle/vocabulary.h"

#include "tasks/wordle/solver.h"

#define END_TOKEN "<|end|>"

#define CHAT_TEMPLATE                                                                              \
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}" END_TOKEN           \
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"

#define BYTE_LEVEL                                                                                 \
    "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": false, "             \
    "\"use_regex\": true}"

enum {
    BYTE_COUNT = 256,
};

/* GPT-2's spelling: a printable byte is the character of that number, and the rest follow 255. */
static void add_bytes(json_object *vocabulary)
{
    unsigned next_spare = BYTE_COUNT;
    for (unsigned byte = 0; byte < BYTE_COUNT; byte++) {
        bool is_printable = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
        unsigned code = is_printable ? byte : next_spare++;
        char one_byte[] = {(char)code, '\0'};
        char two_bytes[] = {(char)(0xc0 | code >> 6), (char)(0x80 | (code & 0x3f)), '\0'};
        json_set_number(vocabulary, code < 0x80 ? one_byte : two_bytes, byte);
    }
}

static void add_token(json_object *added, const char *content, bool is_special)
{
    static const char *const unused[] = {"single_word", "lstrip", "rstrip", "normalized", NULL};
    size_t id = BYTE_COUNT + json_length(added);
    json_object *token = json_append_object(added);
    json_set_number(token, "id", (double)id);
    json_set(token, "content", json_object_new_string(content));
    json_set_flag(token, "special", is_special);
    for (const char *const *key = unused; *key != NULL; key++) {
        json_set_flag(token, *key, false);
    }
}

static void add_tokens(json_object *added)
{
    static const char *const special[] = {END_TOKEN, "<|system|>", "<|user|>", "<|assistant|>",
                                          NULL};
    for (const char *const *content = special; *content != NULL; content++) {
        add_token(added, *content, true);
    }
    struct strings phrases = {0};
    dialogue_list_phrases(&phrases);
    solver_list_phrases(&phrases);
    for (int capital = 'A'; capital <= 'Z'; capital++) {
        strings_add(&phrases, path_format(" %c", capital).text);
        strings_add(&phrases, path_format("\n%c", capital).text);
    }
    for (size_t index = 0; index < phrases.count; index++) {
        add_token(added, phrases.items[index], false);
    }
    strings_destroy(&phrases);
}

static json_object *describe_tokenizer(void)
{
    json_object *tokenizer = json_object_new_object();
    json_set_string(tokenizer, "version", "1.0");
    add_tokens(json_add_array(tokenizer, "added_tokens"));
    json_set(tokenizer, "pre_tokenizer", json_tokener_parse(BYTE_LEVEL));
    json_set(tokenizer, "decoder", json_tokener_parse(BYTE_LEVEL));
    json_object *model = json_add_object(tokenizer, "model");
    json_set_string(model, "type", "BPE");
    add_bytes(json_add_object(model, "vocab"));
    json_add_array(model, "merges");
    return tokenizer;
}

static json_object *describe_config(void)
{
    json_object *config = json_object_new_object();
    json_set_string(config, "tokenizer_class", "PreTrainedTokenizerFast");
    json_set_string(config, "eos_token", END_TOKEN);
    json_set_string(config, "chat_template", CHAT_TEMPLATE);
    return config;
}

static enum status write_and_release(const char *folder, const char *name, json_object *value,
                                     struct error *error)
{
    enum status status = json_write_file(path_join(folder, name).text, value, error);
    json_object_put(value);
    return status;
}

enum status wordle_write_tokenizer(const char *folder, struct error *error)
{
    TRY(folder_create(folder, error));
    TRY(write_and_release(folder, "tokenizer.json", describe_tokenizer(), error));
    return write_and_release(folder, "tokenizer_config.json", describe_config(), error);
}
