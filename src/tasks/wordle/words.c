#include "tasks/wordle/words.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/input.h"
#include "base/memory.h"
#include "device/random.h"

#define INSTALLED_FILE "wordle-words.txt"
#define LARGEST_FILE_BYTES (256 * MIB)

enum {
    WORDS_PER_TEST_SECRET = 5,
};

const char *const secret_set_names[] = {"train", "test", NULL};

bool word_parse(const char *letters, size_t length, struct word *word)
{
    *word = (struct word){0};
    if (length != WORD_LENGTH) {
        return false;
    }
    for (size_t index = 0; index < WORD_LENGTH; index++) {
        if (!isalpha((unsigned char)letters[index])) {
            return false;
        }
        word->letters[index] = (char)tolower((unsigned char)letters[index]);
    }
    return true;
}

static int compare_words(const void *left, const void *right)
{
    return memcmp(left, right, WORD_LENGTH);
}

bool words_contain(const struct words *words, const struct word *word)
{
    return bsearch(word, words->all, words->count, sizeof *word, compare_words) != NULL;
}

const struct word *words_secret(const struct words *words, enum secret_set set, uint64_t task)
{
    return &words->secrets[set][task % words->secret_counts[set]];
}

static enum status find_installed(struct path *path, struct error *error)
{
    static const char *const folders[] = {".", "../share/assay"};
    struct path home = path_parent(path_of_executable().text);
    for (size_t index = 0; index < COUNT_OF(folders); index++) {
        struct path candidate = path_format("%s/%s/" INSTALLED_FILE, home.text, folders[index]);
        if (realpath(candidate.text, path->text) != NULL) {
            return STATUS_OK;
        }
    }
    return FAIL(error, STATUS_BAD_INPUT,
                "this assay was built without SCOWL, and has no words of its own; give --words");
}

/* A spreadsheet may have put quotes round a word, and separators after it. */
static void take_line(struct words *words, char *line, size_t number)
{
    static const char wrapping[] = " \t\",;";
    line += strspn(line, wrapping);
    size_t length = strcspn(line, wrapping);
    bool is_alone = line[length + strspn(line + length, wrapping)] == '\0';
    struct word word;
    if (is_alone && word_parse(line, length, &word)) {
        APPEND(words->all, words->count, word);
    } else if (length > 0 && words->unusable_count++ == 0) {
        words->first_unusable_line = number;
    }
}

static enum status read_lines(struct words *words, struct error *error)
{
    struct text raw = {0};
    struct text contents = {0};
    enum status status = file_read(words->path.text, LARGEST_FILE_BYTES, &raw, error);
    if (status == STATUS_OK) {
        words->file_digest = digest_bytes(text_string(&raw), raw.length);
        status = input_decode(words->path.text, &raw, LARGEST_FILE_BYTES, &contents, error);
    }
    char *rest = status == STATUS_OK ? contents.data : NULL;
    for (size_t number = 1; rest != NULL; number++) {
        take_line(words, strsep(&rest, "\n"), number);
    }
    text_destroy(&raw);
    text_destroy(&contents);
    return status;
}

static void drop_repeats(struct words *words)
{
    size_t kept_count = 1;
    qsort(words->all, words->count, sizeof *words->all, compare_words);
    for (size_t index = 1; index < words->count; index++) {
        if (compare_words(&words->all[index], &words->all[kept_count - 1]) != 0) {
            words->all[kept_count++] = words->all[index];
        }
    }
    words->repeated_count = words->count - kept_count;
    words->count = kept_count;
}

/* Models have been trained on this rule, so it can never change: see docs/wordle.md. */
static enum secret_set set_of(const struct word *word)
{
    struct digest digest = digest_bytes(word->letters, WORD_LENGTH);
    digest.hex[8] = '\0';
    return strtoul(digest.hex, NULL, 16) % WORDS_PER_TEST_SECRET == 0 ? SECRETS_TEST
                                                                      : SECRETS_TRAIN;
}

/* Each word changes places with one before it, or itself, which shuffles them evenly. */
static void deal_secrets(struct words *words, uint64_t seed)
{
    for (size_t index = 0; index < words->count; index++) {
        const struct word *word = &words->all[index];
        enum secret_set set = set_of(word);
        APPEND(words->secrets[set], words->secret_counts[set], *word);
        struct word *secrets = words->secrets[set];
        size_t place = random_word(seed, index) % words->secret_counts[set];
        secrets[words->secret_counts[set] - 1] = secrets[place];
        secrets[place] = *word;
    }
}

enum status words_read(const char *path, uint64_t seed, struct words *words, struct error *error)
{
    if (path != NULL) {
        words->path = path_format("%s", path);
    } else {
        TRY(find_installed(&words->path, error));
    }
    TRY(read_lines(words, error));
    if (words->count == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no line with just a word of five letters from a to z",
                    words->path.text);
    }
    drop_repeats(words);
    deal_secrets(words, seed);
    words->digest = digest_bytes(words->all, words->count * sizeof *words->all);
    for (size_t set = 0; set < SECRET_SET_COUNT; set++) {
        if (words->secret_counts[set] == 0) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "none of the %zu words in %s is a %s secret; give a longer list",
                        words->count, words->path.text, secret_set_names[set]);
        }
    }
    return STATUS_OK;
}

void words_destroy(struct words *words)
{
    free(words->all);
    for (size_t set = 0; set < SECRET_SET_COUNT; set++) {
        free(words->secrets[set]);
    }
}

void words_describe(const struct words *words, const char *subject, struct record *record)
{
    const struct measurement counts[] = {
        {"wordle.words", subject, .value = (double)words->count},
        {"wordle.train_secrets", subject, .value = (double)words->secret_counts[SECRETS_TRAIN]},
        {"wordle.test_secrets", subject, .value = (double)words->secret_counts[SECRETS_TEST]},
        {"wordle.repeated_words", subject, .value = (double)words->repeated_count},
        {"wordle.unusable_lines", subject, .value = (double)words->unusable_count},
    };
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        record_add_measurement(record, &counts[index]);
    }
    record_add_input(record, &(struct input){words->path.text, words->file_digest.hex});
    if (words->unusable_count > 0) {
        record_add_note(record,
                        "%zu lines of %s are not just a word of five letters from a to z, and are "
                        "left out. The first is line %zu.",
                        words->unusable_count, path_name(words->path.text),
                        words->first_unusable_line);
    }
}
