/* The vocabulary of an encoder that reads a token a character, as those of RNA, DNA and proteins
 * do.
 *
 * A letter that it lacks is read in its other case, and T and U stand in for each other. Anything
 * else that it lacks is its unknown token. It holds no memory, and any number of threads may use
 * it at once. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum {
    ALPHABET_CHARACTERS = 128, /* ASCII */
    ALPHABET_FRAME_LENGTH = 2, /* the tokens round a sequence */
};

struct alphabet {
    int32_t ids[ALPHABET_CHARACTERS];
    int32_t start_id;   /* [CLS] or <cls> */
    int32_t end_id;     /* [SEP] or <eos> */
    int32_t unknown_id; /* [UNK] or <unk> */
    size_t size;        /* one more than the largest id */
};

/* From the folder's vocab.txt, or else its tokenizer.json. A vocabulary of words or k-mers is
 * refused, since its model has never seen text cut into characters. */
enum status alphabet_read(const char *folder, struct alphabet *alphabet, struct error *error);

/* The IUPAC codes for RNA and a few marks: 28 tokens, as in MultiMolecule's models. */
struct alphabet alphabet_of_rna(void);

/* Writes the start token, a token for each character other than white space, and the end token, and
 * returns their number. `ids` needs room for the text's bytes and the frame. */
size_t alphabet_encode(const struct alphabet *alphabet, const char *text, int32_t *ids);
