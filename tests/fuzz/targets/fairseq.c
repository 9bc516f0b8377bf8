/* fairseq's data folders: sentences hold only ids of their dictionary, and a dictionary that is
 * saved loads the same. The folder's recipe is applied to its sample.txt. */
#include <stdlib.h>

#include "base/input.h"
#include "fuzz/target.h"
#include "tasks/fairseq/data_folder.h"
#include "tasks/fairseq/recipe.h"

static void check_dictionary(const struct dictionary *dictionary, const char *folder,
                             struct error *error)
{
    struct path path = path_join(folder, "the copy");
    struct dictionary *copy = NULL;
    REQUIRE_OK(dictionary_save(dictionary, path.text, error));
    REQUIRE_OK(dictionary_load(path.text, &copy, error));
    REQUIRE(dictionary_equal(dictionary, copy));
    dictionary_destroy(copy);
}

static void check_sentences(const struct indexed_file *file, const struct dictionary *dictionary)
{
    uint64_t token_count = 0;
    for (size_t sentence = 0; sentence < indexed_sentence_count(file); sentence++) {
        REQUIRE(indexed_length(file, sentence) > 0);
        size_t length = (size_t)indexed_length(file, sentence);
        int32_t *ids = memory_allocate(length, sizeof *ids);
        indexed_read(file, sentence, ids);
        for (size_t index = 0; index < length; index++) {
            REQUIRE(ids[index] >= 0 && ids[index] < dictionary_size(dictionary));
        }
        token_count += length;
        free(ids);
    }
    REQUIRE(token_count == indexed_token_count(file));
}

static enum status read_split(const struct data_folder *folder, struct error *error)
{
    struct data_split split = {0};
    TRY(data_split_open(folder, "valid", &split, error));
    check_sentences(split.source, folder->source_dictionary);
    if (split.target != NULL) {
        check_sentences(split.target, folder->target_dictionary);
    }
    data_split_close(&split);
    return STATUS_OK;
}

static void encode_line(const struct recipe *recipe, const struct data_folder *folder,
                        const char *line)
{
    struct text words = {0};
    struct text decoded = {0};
    struct id_list ids = {0};
    recipe_apply(recipe, folder->source_language, line, &words);
    dictionary_encode(folder->source_dictionary, text_string(&words), &ids);
    REQUIRE(ids.count > 0 && ids.items[ids.count - 1] == DICTIONARY_EOS);
    dictionary_decode(folder->source_dictionary, ids.items, ids.count, NULL, &decoded);
    free(ids.items);
    text_destroy(&words);
    text_destroy(&decoded);
}

static enum status apply_recipe(const struct data_folder *folder, struct error *error)
{
    struct recipe recipe = {0};
    struct text sample = {0};
    struct strings lines = {0};
    enum status status = recipe_load(folder->path, &recipe, error);
    if (status == STATUS_OK && !recipe_is_empty(&recipe)) {
        status = input_read(path_join(folder->path, "sample.txt").text, MIB, &sample, error);
    }
    strings_split(&lines, status == STATUS_OK ? text_string(&sample) : "", "\n");
    for (size_t index = 0; index < lines.count; index++) {
        encode_line(&recipe, folder, lines.items[index]);
    }
    strings_destroy(&lines);
    text_destroy(&sample);
    recipe_destroy(&recipe);
    return status;
}

enum status fuzz_fairseq(struct trial trial, struct error *error)
{
    struct data_folder folder = {0};
    trial_write_files(trial);
    enum status status = data_folder_open(trial.folder, NULL, NULL, &folder, error);
    if (status == STATUS_OK) {
        check_dictionary(folder.source_dictionary, trial.folder, error);
        status = apply_recipe(&folder, error);
    }
    if (status == STATUS_OK) {
        status = read_split(&folder, error);
    }
    data_folder_close(&folder);
    return status;
}
