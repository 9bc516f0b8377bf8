#include <errno.h>
#include <math.h>
#include <omp.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "tasks/fairseq/preparation.h"
#include "text/moses/tokenizer.h"

enum {
    MOST_PADDING_FACTOR = 1 << 20,
};

static const char *const side_flags[] = {"src", "tgt"};

/* A joined dictionary counts the target's words even where only the source is written. */
static bool builds_joined_dictionary(const struct prepare_settings *settings)
{
    return settings->joins_dictionaries && settings->dictionary_paths[SIDE_SOURCE] == NULL &&
           settings->dictionary_paths[SIDE_TARGET] == NULL;
}

static enum status check_combinations(const struct prepare_settings *settings, struct error *error)
{
    const char *source = settings->languages[SIDE_SOURCE];
    const char *target = settings->languages[SIDE_TARGET];
    bool has_train = settings->train_prefix != NULL;
    bool has_source_dictionary = settings->dictionary_paths[SIDE_SOURCE] != NULL;
    bool has_target_dictionary = settings->dictionary_paths[SIDE_TARGET] != NULL;
    bool has_dictionaries =
        settings->joins_dictionaries
            ? !builds_joined_dictionary(settings)
            : has_source_dictionary && (has_target_dictionary || settings->has_only_source);
    const struct {
        bool is_wrong;
        const char *complaint;
    } rules[] = {
        {!settings->has_only_source && (source == NULL || target == NULL),
         "give --source-lang and --target-lang, as in -s en -t de"},
        {source != NULL && string_equal(source, target),
         "--source-lang and --target-lang must differ, since they name the files"},
        {!has_train && !has_dictionaries,
         "give --trainpref to build dictionaries from, or --srcdict and --tgtdict"},
        {settings->joins_dictionaries && has_source_dictionary && has_target_dictionary,
         "--joined-dictionary takes --srcdict or --tgtdict, and not both"},
        {settings->padding_factor > MOST_PADDING_FACTOR, "--padding-factor is too large; try 8"},
        {settings->splits_hyphens && !settings->tokenizes, "--split-hyphens needs --tokenize"},
        {settings->keeps_test_punctuation && !settings->normalizes,
         "--keep-test-punctuation needs --normalize"},
        {settings->merge_count == 0, "--learn-bpe needs at least one merge"},
        {settings->merge_count > 0 && !has_train, "--learn-bpe needs --trainpref to learn from"},
        {settings->merge_count > 0 && settings->codes_path != NULL,
         "give --learn-bpe or --bpe-codes, and not both"},
        {settings->most_length >= 0 && settings->least_length > settings->most_length,
         "--min-length is above --max-length, which would keep nothing"},
        {settings->most_ratio < 1, "--max-ratio is the longer side over the shorter: 1 or more"},
        {!isnan(settings->most_ratio) && settings->has_only_source,
         "--max-ratio needs both sides; leave out --only-source"},
    };
    for (size_t index = 0; index < COUNT_OF(rules); index++) {
        if (rules[index].is_wrong) {
            return FAIL(error, STATUS_BAD_INPUT, "%s", rules[index].complaint);
        }
    }
    return STATUS_OK;
}

static enum status check_language(const struct prepare_settings *settings, const char *language,
                                  struct error *error)
{
    if (language != NULL && strchr(language, '/') != NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the language '%s' cannot be part of a file's name; give a code such as en",
                    language);
    }
    if (settings->tokenizes && !moses_knows_language(language)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--tokenize knows the languages en and de, and not '%s'; tokenise that text "
                    "beforehand, and leave the flag out",
                    language != NULL ? language : "");
    }
    return STATUS_OK;
}

/* A negative number is no limit, as 0 is. */
static enum status parse_limit(const char *flag, size_t side, const char *value, int64_t *limit,
                               struct error *error)
{
    bool is_negative = *value == '-';
    uint64_t number = 0;
    if (!number_parse_unsigned(value + is_negative, &number) || number > INT64_MAX) {
        return FAIL(error, STATUS_BAD_INPUT, "--%s%s: expected a whole number, not '%s'", flag,
                    side_flags[side], value);
    }
    *limit = is_negative ? 0 : (int64_t)number;
    return STATUS_OK;
}

static enum status read_limits(struct preparation *preparation, size_t side, struct error *error)
{
    const struct prepare_settings *settings = preparation->settings;
    struct dictionary_limits *limits = &preparation->limits[side];
    limits->padding_factor = settings->padding_factor;
    TRY(parse_limit("nwords", side, settings->dictionary_sizes[side], &limits->size, error));
    return parse_limit("threshold", side, settings->thresholds[side], &limits->least_count, error);
}

static struct path with_language(const char *stem, const char *language)
{
    return language != NULL ? path_format("%s.%s", stem, language) : path_format("%s", stem);
}

struct path preparation_dictionary_name(const struct preparation *preparation, size_t side)
{
    return path_format("%s.txt",
                       with_language("dict", preparation->settings->languages[side]).text);
}

struct path preparation_split_name(const struct preparation *preparation, const struct split *split,
                                   size_t side)
{
    const char *const *languages = preparation->settings->languages;
    if (languages[side] == NULL) {
        return path_format("%s", split->name);
    }
    const char *target = languages[SIDE_TARGET] != NULL ? languages[SIDE_TARGET] : "None";
    return path_format("%s.%s-%s.%s", split->name, languages[SIDE_SOURCE], target, languages[side]);
}

static enum status find_input(struct preparation *preparation, const char *prefix, size_t side,
                              const char **path, struct error *error)
{
    static const char *const endings[] = {"", ".gz", ".zst"};
    const char *language = preparation->settings->languages[side];
    struct path plain = with_language(prefix, language);
    TRY(check_language(preparation->settings, language, error));
    for (size_t index = 0; index < COUNT_OF(endings); index++) {
        *path = pool_format(&preparation->pool, "%s%s", plain.text, endings[index]);
        if (file_exists(*path)) {
            return STATUS_OK;
        }
    }
    return FAIL(error, STATUS_BAD_INPUT,
                "there is no %s, nor a .gz or .zst of it; a prefix is the files' path less .LANG",
                plain.text);
}

static enum status add_split(struct preparation *preparation, enum split_kind kind, size_t number,
                             const char *prefix, struct error *error)
{
    static const char *const names[] = {"train", "valid", "test"};
    const struct prepare_settings *settings = preparation->settings;
    struct split split = {.name = names[kind], .kind = kind, .side_count = preparation->side_count};
    if (number > 0) {
        split.name = pool_format(&preparation->pool, "%s%zu", names[kind], number);
    }
    if (kind == SPLIT_TRAIN && builds_joined_dictionary(settings) &&
        settings->languages[SIDE_TARGET] != NULL) {
        split.side_count = SIDE_COUNT;
    }
    for (size_t side = 0; side < split.side_count; side++) {
        TRY(find_input(preparation, prefix, side, &split.sides[side].path, error));
    }
    APPEND(preparation->splits, preparation->split_count, split);
    return STATUS_OK;
}

static enum status add_listed_splits(struct preparation *preparation, enum split_kind kind,
                                     const char *list, struct error *error)
{
    struct strings prefixes = {0};
    strings_split(&prefixes, list != NULL ? list : "", ",");
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < prefixes.count; index++) {
        status = add_split(preparation, kind, index, prefixes.items[index], error);
    }
    strings_destroy(&prefixes);
    return status;
}

static enum status find_splits(struct preparation *preparation, struct error *error)
{
    const struct prepare_settings *settings = preparation->settings;
    if (settings->train_prefix != NULL) {
        TRY(add_split(preparation, SPLIT_TRAIN, 0, settings->train_prefix, error));
    }
    if (settings->writes_only_dictionaries) {
        return STATUS_OK;
    }
    TRY(add_listed_splits(preparation, SPLIT_VALID, settings->valid_prefixes, error));
    TRY(add_listed_splits(preparation, SPLIT_TEST, settings->test_prefixes, error));
    if (preparation->split_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "give --trainpref, --validpref or --testpref");
    }
    return STATUS_OK;
}

static enum status load_given_files(struct preparation *preparation, struct error *error)
{
    const struct prepare_settings *settings = preparation->settings;
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        const char *path = settings->dictionary_paths[side];
        if (path == NULL) {
            continue;
        }
        TRY(dictionary_load(path, &preparation->dictionaries[side], error));
        if (settings->joins_dictionaries) {
            preparation->dictionaries[1 - side] = preparation->dictionaries[side];
        }
        TRY(record_add_file(preparation->record, path, error));
    }
    if (settings->codes_path != NULL) {
        TRY(subword_codes_load(settings->codes_path, &preparation->recipe.codes, error));
        TRY(record_add_file(preparation->record, settings->codes_path, error));
    }
    return STATUS_OK;
}

/* A split may be added to a folder, with the dictionaries that it holds. */
static enum status check_dictionary_name(struct preparation *preparation, size_t side,
                                         struct error *error)
{
    struct path name = preparation_dictionary_name(preparation, side);
    struct path path = path_join(preparation->draft.destination.text, name.text);
    const struct dictionary *given = preparation->dictionaries[side];
    struct dictionary *held = NULL;
    bool is_same = given != NULL && dictionary_load(path.text, &held, error) == STATUS_OK &&
                   dictionary_equal(given, held);
    dictionary_destroy(held);
    preparation->holds_dictionary[side] = is_same;
    return is_same ? STATUS_OK : draft_check_name(&preparation->draft, name.text, error);
}

static enum status check_names(struct preparation *preparation, size_t side, struct error *error)
{
    TRY(check_dictionary_name(preparation, side, error));
    if (preparation->settings->writes_only_dictionaries) {
        return STATUS_OK;
    }
    for (size_t index = 0; index < preparation->split_count; index++) {
        struct path name = preparation_split_name(preparation, &preparation->splits[index], side);
        TRY(draft_check_name(&preparation->draft, path_format("%s.bin", name.text).text, error));
        TRY(draft_check_name(&preparation->draft, path_format("%s.idx", name.text).text, error));
    }
    return STATUS_OK;
}

/* A --destdir that may not be written is a mistake of usage, unlike a disk that fills. */
static enum status open_draft(struct preparation *preparation, struct error *error)
{
    enum status status = draft_open(preparation->settings->destination, &preparation->draft, error);
    bool is_forbidden = errno == EACCES || errno == EPERM || errno == EROFS;
    return status != STATUS_OK && is_forbidden ? STATUS_BAD_INPUT : status;
}

enum status preparation_plan(struct preparation *preparation, struct error *error)
{
    const struct prepare_settings *settings = preparation->settings;
    TRY(check_combinations(settings, error));
    TRY(read_limits(preparation, SIDE_SOURCE, error));
    TRY(read_limits(preparation, SIDE_TARGET, error));
    bool is_capped = settings->worker_count > 0 && settings->worker_count < omp_get_max_threads();
    preparation->thread_count = is_capped ? (int)settings->worker_count : omp_get_max_threads();
    preparation->side_count = settings->has_only_source ? 1 : SIDE_COUNT;
    preparation->recipe = (struct recipe){settings->lowercases, settings->normalizes,
                                          settings->tokenizes, settings->splits_hyphens, NULL};
    TRY(find_splits(preparation, error));
    TRY(load_given_files(preparation, error));
    TRY(open_draft(preparation, error));
    for (size_t side = 0; side < preparation->side_count; side++) {
        TRY(check_names(preparation, side, error));
    }
    return STATUS_OK;
}
