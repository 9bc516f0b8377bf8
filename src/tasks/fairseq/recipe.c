#include "tasks/fairseq/recipe.h"

#include "base/file.h"
#include "base/json.h"
#include "text/moses/normalizer.h"
#include "text/moses/tokenizer.h"

enum {
    RECIPE_FORMAT = 1,
};

bool recipe_is_empty(const struct recipe *recipe)
{
    return !recipe->lowercases && !recipe->normalizes && !recipe->tokenizes &&
           recipe->codes == NULL;
}

static enum status read_step(json_object *stored, const char *key, bool *is_taken,
                             struct error *error)
{
    json_object *value = json_get(stored, key);
    if (!json_object_is_type(value, json_type_boolean)) {
        return FAIL(error, STATUS_BAD_INPUT, "'%s' must be true or false; prepare the data again",
                    key);
    }
    *is_taken = json_object_get_boolean(value);
    return STATUS_OK;
}

static enum status read_steps(json_object *stored, struct recipe *recipe, bool *has_codes,
                              struct error *error)
{
    double format = json_get_number(stored, "format");
    if (format > RECIPE_FORMAT) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "its format is %g, and this assay reads up to %d; use a newer assay", format,
                    RECIPE_FORMAT);
    }
    if (format != RECIPE_FORMAT) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "it is not a recipe of format %d; prepare the data again with this version",
                    RECIPE_FORMAT);
    }
    TRY(read_step(stored, "lowercase", &recipe->lowercases, error));
    TRY(read_step(stored, "normalize", &recipe->normalizes, error));
    TRY(read_step(stored, "tokenize", &recipe->tokenizes, error));
    TRY(read_step(stored, "split-hyphens", &recipe->splits_hyphens, error));
    return read_step(stored, "bpe", has_codes, error);
}

enum status recipe_load(const char *folder, struct recipe *recipe, struct error *error)
{
    *recipe = (struct recipe){0};
    struct path path = path_join(folder, RECIPE_FILE);
    if (!file_exists(path.text)) {
        return STATUS_OK;
    }
    json_object *stored = NULL;
    bool has_codes = false;
    TRY(json_read_file(path.text, &stored, error));
    enum status status = read_steps(stored, recipe, &has_codes, error);
    json_object_put(stored);
    if (status != STATUS_OK) {
        error_prefix(error, "%s", path.text);
    } else if (has_codes) {
        status =
            subword_codes_load(path_join(folder, RECIPE_CODES_FILE).text, &recipe->codes, error);
    }
    return status;
}

enum status recipe_save(const struct recipe *recipe, const char *folder, struct error *error)
{
    if (recipe_is_empty(recipe)) {
        return STATUS_OK;
    }
    if (recipe->codes != NULL) {
        TRY(subword_codes_save(recipe->codes, path_join(folder, RECIPE_CODES_FILE).text, error));
    }
    json_object *stored = json_object_new_object();
    json_set_number(stored, "format", RECIPE_FORMAT);
    json_set_flag(stored, "lowercase", recipe->lowercases);
    json_set_flag(stored, "normalize", recipe->normalizes);
    json_set_flag(stored, "tokenize", recipe->tokenizes);
    json_set_flag(stored, "split-hyphens", recipe->splits_hyphens);
    json_set_flag(stored, "bpe", recipe->codes != NULL);
    enum status status = json_write_file(path_join(folder, RECIPE_FILE).text, stored, error);
    json_object_put(stored);
    return status;
}

void recipe_destroy(struct recipe *recipe)
{
    subword_codes_destroy(recipe->codes);
    *recipe = (struct recipe){0};
}

void recipe_apply_to_words(const struct recipe *recipe, const char *language, const char *line,
                           struct text *words)
{
    struct text lowered = {0};
    struct text normalized = {0};
    struct text printable = {0};
    if (recipe->lowercases) {
        moses_lowercase(line, &lowered);
        line = text_string(&lowered);
    }
    if (recipe->normalizes) {
        moses_normalize(language, line, &normalized);
        moses_blank_unprintable(text_string(&normalized), &printable);
        line = text_string(&printable);
    }
    if (recipe->tokenizes) {
        moses_tokenize(language, recipe->splits_hyphens, line, words);
    } else {
        text_append(words, line);
    }
    text_destroy(&lowered);
    text_destroy(&normalized);
    text_destroy(&printable);
}

void recipe_apply(const struct recipe *recipe, const char *language, const char *line,
                  struct text *words)
{
    if (recipe->codes == NULL) {
        recipe_apply_to_words(recipe, language, line, words);
        return;
    }
    struct text whole = {0};
    recipe_apply_to_words(recipe, language, line, &whole);
    subword_apply(recipe->codes, text_string(&whole), words);
    text_destroy(&whole);
}
