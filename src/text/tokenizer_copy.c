#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "text/bpe/folder.h"
#include "text/chat/sources.h"
#include "text/tokenizer.h"

/* Links to a file of the same name, or into the hub's cache, are how models are usually kept. */
static bool leads_to_another_file(const char *path)
{
    struct path real;
    return realpath(path, real.text) != NULL &&
           !string_equal(path_name(real.text), path_name(path)) &&
           strstr(real.text, "/blobs/") == NULL;
}

/* Whether the tokenizer was built from it, which shows that it is what its name says. */
static bool is_vocabulary(const char *folder, const char *name)
{
    return file_exists(path_join(folder, "tokenizer.json").text)
               ? string_equal(name, "tokenizer.json")
               : string_equal(name, "vocab.json") || string_equal(name, "merges.txt");
}

/* A model from elsewhere must not get a private file into ours, by a link that nothing reads. */
static enum status copy_if_present(const char *from_folder, const char *to_folder, const char *name,
                                   struct error *error)
{
    struct path from = path_join(from_folder, name);
    if (!file_exists(from.text) ||
        (leads_to_another_file(from.text) && !is_vocabulary(from_folder, name))) {
        return STATUS_OK;
    }
    return file_copy(from.text, path_join(to_folder, name).text, error);
}

/* Names the class that follows tokenizer.json as it is, where the present one would not do.
 * transformers 4 lacks TokenizersBackend, and transformers 5's GPT2Tokenizer replaces the file's
 * pre_tokenizer with its own, which gives SmolLM2 other ids round digits. */
static void choose_class(const char *folder, json_object *config)
{
    const char *class = json_get_string(config, "tokenizer_class");
    bool is_general = class == NULL || string_equal(class, "TokenizersBackend");
    bool needs_no_defaults =
        json_get(config, "bos_token") != NULL && json_get(config, "eos_token") != NULL;
    bool ignores_file = !is_general && string_starts_with(class, "GPT2Tokenizer") &&
                        file_exists(path_join(folder, "tokenizer.json").text);
    if (!is_general && !(ignores_file && needs_no_defaults)) {
        return;
    }
    json_set_string(config, "tokenizer_class", "PreTrainedTokenizerFast");
    if (json_get(config, "model_input_names") == NULL) {
        json_set(config, "model_input_names",
                 json_tokener_parse("[\"input_ids\", \"attention_mask\"]"));
    }
}

/* transformers 5 saves this list under a key at which 4 expects an object. */
static void rename_special_tokens(json_object *config)
{
    json_object *extra = json_get(config, "extra_special_tokens");
    if (json_object_is_type(extra, json_type_array)) {
        if (json_length(json_get(config, "additional_special_tokens")) == 0) {
            json_set(config, "additional_special_tokens", json_object_get(extra));
        }
        json_object_object_del(config, "extra_special_tokens");
    }
}

/* The folder's template for tools goes with its default one, and is dropped if that is replaced. */
static json_object *choose_templates(const struct template_sources *own, const char *chat_template)
{
    const char *own_default = own->items[TEMPLATE_DEFAULT].text;
    bool is_replaced = chat_template != NULL && !string_equal(chat_template, own_default);
    if (is_replaced || own->items[TEMPLATE_FOR_TOOLS].text == NULL) {
        const char *only = is_replaced ? chat_template : own_default;
        return only != NULL ? json_object_new_string(only) : NULL;
    }
    json_object *list = json_object_new_array();
    for (enum template_use use = 0; use < TEMPLATE_USE_COUNT; use++) {
        if (own->items[use].text != NULL) {
            json_object *named = json_append_object(list);
            json_set_string(named, "name", template_use_name(use));
            json_set(named, "template", json_object_new_string(own->items[use].text));
        }
    }
    return list;
}

/* Early versions of transformers 4 look for a template only in the config. */
static enum status write_config(const char *folder, json_object *config, struct error *error)
{
    choose_class(folder, config);
    rename_special_tokens(config);
    TRY(json_write_file(path_join(folder, "tokenizer_config.json").text, config, error));
    const char *only = json_get_string(config, "chat_template");
    if (only == NULL) {
        return STATUS_OK;
    }
    return file_write_atomic(path_join(folder, CHAT_TEMPLATE_FILE).text, only, strlen(only), error);
}

enum status tokenizer_copy_files(const char *from_folder, const char *to_folder,
                                 const char *chat_template, struct error *error)
{
    static const char *const unchanged[] = {"tokenizer.json", "vocab.json", "merges.txt",
                                            "special_tokens_map.json", "added_tokens.json"};
    TRY(folder_create(to_folder, error));
    for (size_t index = 0; index < COUNT_OF(unchanged); index++) {
        TRY(copy_if_present(from_folder, to_folder, unchanged[index], error));
    }
    json_object *config = NULL;
    TRY(tokenizer_files_read_optional(from_folder, "tokenizer_config.json", &config, error));
    struct template_sources own = {0};
    enum status status = template_sources_read_folder(from_folder, &own, error);
    if (status == STATUS_OK) {
        json_set(config, "chat_template", choose_templates(&own, chat_template));
        status = write_config(to_folder, config, error);
    }
    template_sources_destroy(&own);
    json_object_put(config);
    return status;
}
