#include "text/bpe/added.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "text/bpe/vocabulary.h"

static int compare_ids(const void *left, const void *right)
{
    int32_t left_id = ((const struct added_token *)left)->id;
    int32_t right_id = ((const struct added_token *)right)->id;
    return (left_id > right_id) - (left_id < right_id);
}

static void note_place(struct added_tokens *added, size_t index)
{
    json_set(added->places, added->items[index].content, json_object_new_uint64(index));
}

static void sort_by_id(struct added_tokens *added)
{
    if (added->count > 0) {
        qsort(added->items, added->count, sizeof *added->items, compare_ids);
    }
    for (size_t index = 0; index < added->count; index++) {
        note_place(added, index);
    }
}

static struct added_token *find_content(const struct added_tokens *added, const char *content)
{
    json_object *place = json_get(added->places, content);
    return place != NULL ? &added->items[json_object_get_uint64(place)] : NULL;
}

/* A token is declared as its text, or as an object with "content". NULL if it has no text. */
static const char *content_of(json_object *declared)
{
    const char *content = json_object_is_type(declared, json_type_string)
                              ? json_object_get_string(declared)
                              : json_get_string(declared, "content");
    return string_equal(content, "") ? NULL : content;
}

/* A later declaration of the same text replaces the earlier one. */
static void declare(struct added_tokens *added, json_object *declared, int32_t id, bool is_special)
{
    bool says_normalized = json_get(declared, "normalized") != NULL;
    struct added_token token = {
        .id = id,
        .content = string_copy(content_of(declared)),
        .is_special = is_special,
        .strips_left = setting_is_on(declared, "lstrip"),
        .strips_right = setting_is_on(declared, "rstrip"),
        .is_single_word = setting_is_on(declared, "single_word"),
        .is_normalized = says_normalized ? setting_is_on(declared, "normalized") : !is_special,
    };
    struct added_token *earlier = find_content(added, token.content);
    if (earlier != NULL) {
        free(earlier->content);
        *earlier = token;
    } else {
        APPEND(added->items, added->count, token);
        note_place(added, added->count - 1);
    }
}

static enum status declare_numbered(struct added_tokens *added, json_object *declared,
                                    const char *id_text, const char *path, struct error *error)
{
    uint64_t id = 0;
    if (content_of(declared) == NULL || !number_parse_unsigned(id_text, &id) || id > INT32_MAX) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s: the added token %s needs a content and an id; download the file again",
                    path, json_to_line(declared));
    }
    declare(added, declared, (int32_t)id, setting_is_on(declared, "special"));
    return STATUS_OK;
}

/* transformers ignores the declared ids and numbers new tokens in turn, so the two must agree. */
static enum status check_ids(const struct tokenizer_files *files, struct added_tokens *added,
                             struct error *error)
{
    json_object *model = json_get(files->description, "model");
    for (size_t index = 0; index < added->count; index++) {
        const struct added_token *token = &added->items[index];
        int32_t expected = vocabulary_id_in(model, token->content);
        if (expected == TOKEN_NONE) {
            expected = (int32_t)added->id_limit++;
        }
        if (token->id != expected) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s: the added token '%s' has the id %d where the vocabulary implies %d; "
                        "take all the tokenizer's files from the same model",
                        files->description_path.text, token->content, token->id, expected);
        }
    }
    return STATUS_OK;
}

/* A token that the config names is an added token, whether or not it was declared as one. */
static int32_t declare_named(const struct tokenizer_files *files, struct added_tokens *added,
                             json_object *declared)
{
    const char *content = content_of(declared);
    if (content == NULL) {
        return TOKEN_NONE;
    }
    const struct added_token *known = find_content(added, content);
    if (known != NULL) {
        return known->id;
    }
    int32_t id = vocabulary_id_in(json_get(files->description, "model"), content);
    if (id == TOKEN_NONE) {
        id = (int32_t)added->id_limit++;
    }
    declare(added, declared, id, true);
    return id;
}

static void declare_all_named(const struct tokenizer_files *files, struct added_tokens *added)
{
    static const enum token_role roles[] = {TOKEN_BOS, TOKEN_EOS, TOKEN_UNKNOWN, TOKEN_PAD};
    static const char *const others[] = {"sep_token", "cls_token", "mask_token"};
    static const char *const lists[] = {"additional_special_tokens", "extra_special_tokens"};
    for (size_t index = 0; index < COUNT_OF(roles); index++) {
        json_object *declared = json_get(files->config, token_role_key(roles[index]));
        added->role_ids[roles[index]] = declare_named(files, added, declared);
    }
    for (size_t index = 0; index < COUNT_OF(others); index++) {
        declare_named(files, added, json_get(files->config, others[index]));
    }
    for (size_t index = 0; index < COUNT_OF(lists); index++) {
        json_object *list = json_get(files->config, lists[index]);
        for (size_t item = 0; item < json_length(list); item++) {
            declare_named(files, added, json_at(list, item));
        }
        JSON_FOR_EACH (member, list) {
            declare_named(files, added, json_member_value(member));
        }
    }
}

enum status added_tokens_read(const struct tokenizer_files *files, size_t vocabulary_count,
                              struct added_tokens *added, struct error *error)
{
    added->id_limit = vocabulary_count;
    added->places = json_object_new_object();
    json_object *list = json_get(files->description, "added_tokens");
    for (size_t index = 0; index < json_length(list); index++) {
        json_object *declared = json_at(list, index);
        TRY(declare_numbered(added, declared, json_to_line(json_get(declared, "id")),
                             files->description_path.text, error));
    }
    JSON_FOR_EACH (member, json_get(files->config, "added_tokens_decoder")) {
        TRY(declare_numbered(added, json_member_value(member), json_member_key(member),
                             files->config_path.text, error));
    }
    sort_by_id(added);
    TRY(check_ids(files, added, error));
    declare_all_named(files, added);
    sort_by_id(added);
    return STATUS_OK;
}

void added_tokens_destroy(struct added_tokens *added)
{
    for (size_t index = 0; index < added->count; index++) {
        free(added->items[index].content);
    }
    free(added->items);
    json_object_put(added->places);
}

const struct added_token *added_tokens_find(const struct added_tokens *added, int32_t id)
{
    struct added_token key = {.id = id};
    if (added->count == 0) {
        return NULL;
    }
    return bsearch(&key, added->items, added->count, sizeof *added->items, compare_ids);
}
