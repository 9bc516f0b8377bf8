#include "text/bpe/folder.h"

#include <string.h>

#include "base/input.h"
#include "base/memory.h"

#define LARGEST_MERGES_BYTES (256 * MIB)

/* What transformers' classes know and the folder does not say. */
struct tokenizer_class {
    const char *name;
    const char *description;
    const char *defaults;
};

static const struct tokenizer_class classes[] = {
    {
        "Qwen2Tokenizer",
        "{\"normalizer\": {\"type\": \"NFC\"},"
        " \"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": ["
        "  {\"type\": \"Split\", \"behavior\": \"Isolated\", \"pattern\": {\"Regex\": \""
        "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}|"
        " ?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n]*|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+\"}},"
        "  {\"type\": \"ByteLevel\", \"use_regex\": false}]}}",
        "{\"unk_token\": \"<|endoftext|>\", \"eos_token\": \"<|endoftext|>\","
        " \"pad_token\": \"<|endoftext|>\"}",
    },
    {
        "GPT2Tokenizer",
        "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"use_regex\": true}}",
        "{\"unk_token\": \"<|endoftext|>\", \"eos_token\": \"<|endoftext|>\","
        " \"bos_token\": \"<|endoftext|>\"}",
    },
};

bool setting_is_on(json_object *object, const char *key)
{
    return json_object_get_boolean(json_get(object, key));
}

bool part_has_type(json_object *part, const char *type)
{
    return string_equal(json_get_string(part, "type"), type);
}

enum status part_refuse(json_object *part, const char *name, const char *implemented,
                        struct error *error)
{
    const char *type = json_get_string(part, "type");
    if (part != NULL && type == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "the %s has no \"type\"; copy the file again", name);
    }
    return FAIL(error, STATUS_BAD_INPUT,
                "the %s '%s' is not implemented (only %s); use a model with a byte-level BPE "
                "tokenizer, such as Qwen, Llama 3 or SmolLM2",
                name, type != NULL ? type : "none", implemented);
}

enum status tokenizer_files_read_optional(const char *folder, const char *name,
                                          json_object **object, struct error *error)
{
    struct path path = path_join(folder, name);
    if (file_exists(path.text)) {
        return json_read_file(path.text, object, error);
    }
    *object = json_object_new_object();
    return STATUS_OK;
}

/* A class and its twin whose name ends in "Fast" tokenize alike. */
static const struct tokenizer_class *find_class(json_object *config)
{
    const char *name = json_get_string(config, "tokenizer_class");
    for (size_t index = 0; name != NULL && index < COUNT_OF(classes); index++) {
        if (string_starts_with(name, classes[index].name)) {
            return &classes[index];
        }
    }
    return NULL;
}

/* A key that is there stays, even if it is null. Releases `source`. */
static void fill_absent(json_object *config, json_object *source)
{
    JSON_FOR_EACH (member, source) {
        if (!json_object_object_get_ex(config, json_member_key(member), NULL)) {
            json_object_object_add(config, json_member_key(member),
                                   json_object_get(json_member_value(member)));
        }
    }
    json_object_put(source);
}

static enum status read_older_added_tokens(const char *folder, json_object *config,
                                           struct error *error)
{
    json_object *ids = NULL;
    TRY(tokenizer_files_read_optional(folder, "added_tokens.json", &ids, error));
    json_object *decoder = json_add_object(config, "added_tokens_decoder");
    JSON_FOR_EACH (member, ids) {
        json_object *token = json_add_object(decoder, json_to_line(json_member_value(member)));
        json_set(token, "content", json_object_new_string(json_member_key(member)));
    }
    json_object_put(ids);
    return STATUS_OK;
}

static enum status read_config(const char *folder, json_object **config, struct error *error)
{
    json_object *special = NULL;
    TRY(tokenizer_files_read_optional(folder, "tokenizer_config.json", config, error));
    TRY(tokenizer_files_read_optional(folder, "special_tokens_map.json", &special, error));
    fill_absent(*config, special);
    const struct tokenizer_class *class = find_class(*config);
    if (class != NULL) {
        fill_absent(*config, json_tokener_parse(class->defaults));
    }
    return STATUS_OK;
}

static enum status read_merges(const char *path, json_object *merges, struct error *error)
{
    struct text contents = {0};
    enum status status = input_read(path, LARGEST_MERGES_BYTES, &contents, error);
    char *rest = contents.data;
    for (size_t number = 1; status == STATUS_OK && rest != NULL; number++) {
        const char *line = string_trim(strsep(&rest, "\n"));
        if (line[0] == '\0' || string_starts_with(line, "#version")) {
            continue;
        }
        const char *space = strchr(line, ' ');
        if (space == NULL || strchr(space + 1, ' ') != NULL) {
            status = FAIL(error, STATUS_BAD_INPUT,
                          "%s:%zu: expected two tokens and one space; download the file again",
                          path, number);
        }
        json_object_array_add(merges, json_object_new_string(line));
    }
    /* A tokenizer of plain bytes has no merges, but its file still has the header. */
    bool has_header = string_starts_with(text_string(&contents), "#version");
    text_destroy(&contents);
    if (status == STATUS_OK && json_length(merges) == 0 && !has_header) {
        return FAIL(error, STATUS_BAD_INPUT, "%s holds no merges; download the file again", path);
    }
    return status;
}

static enum status check_class_settings(const struct tokenizer_files *files, struct error *error)
{
    static const char *const refused[] = {"add_prefix_space", "add_eos_token"};
    if (find_class(files->config) == NULL) {
        const char *name = json_get_string(files->config, "tokenizer_class");
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s: without a tokenizer.json, tokenizer_class must be Qwen2Tokenizer or "
                    "GPT2Tokenizer, not %s; add the model's tokenizer.json",
                    files->config_path.text, name != NULL ? name : "absent");
    }
    for (size_t index = 0; index < COUNT_OF(refused); index++) {
        if (setting_is_on(files->config, refused[index])) {
            return FAIL(error, STATUS_BAD_INPUT, "%s: %s is not implemented",
                        files->config_path.text, refused[index]);
        }
    }
    return STATUS_OK;
}

static enum status describe_from_vocabulary(const char *folder, struct tokenizer_files *files,
                                            struct error *error)
{
    struct path vocabulary_path = path_join(folder, "vocab.json");
    struct path merges_path = path_join(folder, "merges.txt");
    if (!file_exists(vocabulary_path.text) || !file_exists(merges_path.text)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no tokenizer: it needs tokenizer.json, or vocab.json and merges.txt",
                    folder);
    }
    TRY(check_class_settings(files, error));
    if (json_get(files->config, "added_tokens_decoder") == NULL) {
        TRY(read_older_added_tokens(folder, files->config, error));
    }
    files->description_path = path_format("%s and merges.txt", vocabulary_path.text);
    files->description = json_tokener_parse(find_class(files->config)->description);
    json_set_flag(files->description, "add_bos_token",
                  setting_is_on(files->config, "add_bos_token"));
    json_object *model = json_add_object(files->description, "model");
    json_object *vocabulary = NULL;
    TRY(json_read_file(vocabulary_path.text, &vocabulary, error));
    json_set(model, "vocab", vocabulary);
    return read_merges(merges_path.text, json_add_array(model, "merges"), error);
}

enum status tokenizer_files_read(const char *folder, struct tokenizer_files *files,
                                 struct error *error)
{
    *files = (struct tokenizer_files){
        .description_path = path_join(folder, "tokenizer.json"),
        .config_path = path_join(folder, "tokenizer_config.json"),
    };
    TRY(read_config(folder, &files->config, error));
    if (setting_is_on(files->config, "split_special_tokens")) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s: split_special_tokens is not implemented; set it to false",
                    files->config_path.text);
    }
    if (file_exists(files->description_path.text)) {
        return json_read_file(files->description_path.text, &files->description, error);
    }
    return describe_from_vocabulary(folder, files, error);
}

void tokenizer_files_destroy(struct tokenizer_files *files)
{
    json_object_put(files->description);
    json_object_put(files->config);
}
