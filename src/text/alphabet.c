#include "text/alphabet.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "base/input.h"
#include "base/json.h"
#include "base/memory.h"

#define LARGEST_FILE_BYTES (16 * MIB)

enum {
    ABSENT = -1,
    LARGEST_ID = 1 << 21,
};

static struct alphabet empty_alphabet(void)
{
    struct alphabet alphabet = {.start_id = ABSENT, .end_id = ABSENT, .unknown_id = ABSENT};
    for (size_t character = 0; character < ALPHABET_CHARACTERS; character++) {
        alphabet.ids[character] = ABSENT;
    }
    return alphabet;
}

static bool is_special(const char *token)
{
    return (*token == '[' && string_ends_with(token, "]")) ||
           (*token == '<' && string_ends_with(token, ">"));
}

/* Returns false for a token that is neither special nor one character. */
static bool add_token(struct alphabet *alphabet, const char *token, int32_t id)
{
    alphabet->size = (size_t)id < alphabet->size ? alphabet->size : (size_t)id + 1;
    if (string_equal(token, "[CLS]") || string_equal(token, "<cls>")) {
        alphabet->start_id = id;
    } else if (string_equal(token, "[SEP]") || string_equal(token, "<eos>")) {
        alphabet->end_id = id;
    } else if (string_equal(token, "[UNK]") || string_equal(token, "<unk>")) {
        alphabet->unknown_id = id;
    } else if (strlen(token) == 1 && (unsigned char)*token < ALPHABET_CHARACTERS) {
        alphabet->ids[(unsigned char)*token] = id;
    } else {
        return *token == '\0' || is_special(token);
    }
    return true;
}

static void stand_in(struct alphabet *alphabet, int character, int32_t id)
{
    if (alphabet->ids[character] == ABSENT) {
        alphabet->ids[character] = id;
    }
}

static void fill_gaps(struct alphabet *alphabet)
{
    static const char twins[][2] = {{'T', 'U'}, {'U', 'T'}, {'t', 'u'}, {'u', 't'}};
    for (size_t index = 0; index < COUNT_OF(twins); index++) {
        stand_in(alphabet, twins[index][0], alphabet->ids[(int)twins[index][1]]);
    }
    for (int letter = 'A'; letter <= 'Z'; letter++) {
        stand_in(alphabet, letter, alphabet->ids[tolower(letter)]);
        stand_in(alphabet, tolower(letter), alphabet->ids[letter]);
    }
    for (int character = 0; character < ALPHABET_CHARACTERS; character++) {
        stand_in(alphabet, character, alphabet->unknown_id);
    }
}

static enum status refuse_token(const char *path, const char *token, struct error *error)
{
    return FAIL(error, STATUS_BAD_INPUT,
                "%s has the token '%.40s', and assay reads its input an ASCII character at a time; "
                "name an encoder with such a vocabulary, and not one of words or k-mers",
                path, token);
}

/* A token a line, whose number is its id. */
static enum status read_lines(const char *path, struct alphabet *alphabet, struct error *error)
{
    struct text contents = {0};
    enum status status = input_read(path, LARGEST_FILE_BYTES, &contents, error);
    char *rest = contents.data;
    for (int32_t id = 0; status == STATUS_OK && rest != NULL && *rest != '\0'; id++) {
        const char *token = string_trim(strsep(&rest, "\n"));
        status = add_token(alphabet, token, id) ? STATUS_OK : refuse_token(path, token, error);
    }
    text_destroy(&contents);
    return status;
}

static enum status add_members(const char *path, json_object *vocabulary, struct alphabet *alphabet,
                               struct error *error)
{
    JSON_FOR_EACH (member, vocabulary) {
        const char *token = json_member_key(member);
        double id = json_number(json_member_value(member));
        if (!(id >= 0 && id < LARGEST_ID)) {
            return FAIL(error, STATUS_BAD_INPUT, "%s: the token '%.40s' has no usable id", path,
                        token);
        }
        if (!add_token(alphabet, token, (int32_t)id)) {
            return refuse_token(path, token, error);
        }
    }
    return STATUS_OK;
}

static enum status read_json(const char *path, struct alphabet *alphabet, struct error *error)
{
    json_object *tokenizer = NULL;
    TRY(json_read_file(path, &tokenizer, error));
    json_object *vocabulary = json_get(json_get(tokenizer, "model"), "vocab");
    enum status status = add_members(path, vocabulary, alphabet, error);
    json_object_put(tokenizer);
    return status;
}

enum status alphabet_read(const char *folder, struct alphabet *alphabet, struct error *error)
{
    struct path lines = path_join(folder, "vocab.txt");
    struct path json = path_join(folder, "tokenizer.json");
    *alphabet = empty_alphabet();
    if (file_exists(lines.text)) {
        TRY(read_lines(lines.text, alphabet, error));
    } else if (file_exists(json.text)) {
        TRY(read_json(json.text, alphabet, error));
    } else {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no vocab.txt or tokenizer.json; put the encoder's vocabulary there",
                    folder);
    }
    if (alphabet->start_id == ABSENT || alphabet->end_id == ABSENT ||
        alphabet->unknown_id == ABSENT) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the vocabulary in %s must have [CLS], [SEP] and [UNK], or <cls>, <eos> and "
                    "<unk>",
                    folder);
    }
    fill_gaps(alphabet);
    return STATUS_OK;
}

struct alphabet alphabet_of_rna(void)
{
    static const char *const specials[] = {"<pad>", "<cls>", "<eos>", "<unk>", "<mask>", "<null>"};
    struct alphabet alphabet = empty_alphabet();
    for (size_t index = 0; index < COUNT_OF(specials); index++) {
        add_token(&alphabet, specials[index], (int32_t)alphabet.size);
    }
    for (const char *letter = "ACGUNRYSWKMBDHVIX|.*-?"; *letter != '\0'; letter++) {
        add_token(&alphabet, (char[]){*letter, '\0'}, (int32_t)alphabet.size);
    }
    fill_gaps(&alphabet);
    return alphabet;
}

size_t alphabet_encode(const struct alphabet *alphabet, const char *text, int32_t *ids)
{
    size_t count = 0;
    ids[count++] = alphabet->start_id;
    for (const unsigned char *byte = (const unsigned char *)text; *byte != '\0'; byte++) {
        bool starts_character = (*byte & 0xc0) != 0x80;
        if (starts_character && strchr(" \t\n\r", *byte) == NULL) {
            ids[count++] =
                *byte < ALPHABET_CHARACTERS ? alphabet->ids[*byte] : alphabet->unknown_id;
        }
    }
    ids[count++] = alphabet->end_id;
    return count;
}
