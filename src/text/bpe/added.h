/* Added tokens, such as <|im_end|>: the list that a folder declares. */
#pragma once

#include "text/bpe/folder.h"
#include "text/tokenizer.h"

struct added_token {
    int32_t id;
    char *content;
    bool is_special;
    bool strips_left; /* it takes the white space on that side with it */
    bool strips_right;
    bool is_single_word; /* it does not match beside a letter or digit */
    bool is_normalized;  /* it is looked for after normalisation, not before */
};

/* Start it as `{0}`. */
struct added_tokens {
    struct added_token *items; /* by rising id */
    size_t count;
    json_object *places; /* from each content to its place in `items` */
    int32_t role_ids[TOKEN_ROLE_COUNT];
    size_t id_limit; /* one more than the largest id, here or in the vocabulary */
};

/* The caller destroys the list, also after a failure. */
enum status added_tokens_read(const struct tokenizer_files *files, size_t vocabulary_count,
                              struct added_tokens *added, struct error *error);
void added_tokens_destroy(struct added_tokens *added);

/* NULL if the id is not that of an added token. */
const struct added_token *added_tokens_find(const struct added_tokens *added, int32_t id);
