/* The words of the game. Any may be guessed, and each is a secret in training or in tests, never
 * both. Which of the two depends only on the word itself, so that no seed, and no change to the
 * list, can move a test secret into training. */
#pragma once

#include <stdint.h>

#include "base/digest.h"
#include "base/file.h"
#include "result/record.h"

#define WORDS_HELP "a word on each line (default: those of SCOWL that are installed)"

enum {
    WORD_LENGTH = 5,
};

struct word {
    char letters[WORD_LENGTH + 1]; /* a to z */
};

enum secret_set {
    SECRETS_TRAIN,
    SECRETS_TEST,
    SECRET_SET_COUNT,
};

/* As --secrets spells them; NULL-terminated. */
extern const char *const secret_set_names[];

/* Start it as `{0}`. */
struct words {
    struct word *all; /* sorted */
    size_t count;
    struct word *secrets[SECRET_SET_COUNT]; /* in an order that the seed decides */
    size_t secret_counts[SECRET_SET_COUNT];

    struct path path;
    struct digest file_digest;
    struct digest digest; /* of the words, however the file spells and orders them */
    size_t repeated_count;
    size_t unusable_count; /* of lines */
    size_t first_unusable_line;
};

/* `path` is a file with a word on each line, or NULL for the list that is installed. Destroy the
 * words even if this fails. */
enum status words_read(const char *path, uint64_t seed, struct words *words, struct error *error);
void words_destroy(struct words *words);

/* False unless these bytes are five letters, in either case. */
bool word_parse(const char *letters, size_t length, struct word *word);

bool words_contain(const struct words *words, const struct word *word);

/* Tasks go through the set's secrets in turn, again and again. */
const struct word *words_secret(const struct words *words, enum secret_set set, uint64_t task);

/* Adds the file and its counts to the record. */
void words_describe(const struct words *words, const char *subject, struct record *record);
