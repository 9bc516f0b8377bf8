/* The "pre_tokenizer" of tokenizer.json: patterns that cut text into words, each pattern cutting
 * the pieces that the one before it left. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/json.h"
#include "text/span.h"

struct split_stage {
    pcre2_code *pattern;
    bool is_native; /* compiled to machine code, which some systems forbid */
};

/* Start it as `{0}`. */
struct splitter {
    struct split_stage *stages;
    size_t stage_count;
};

/* The caller destroys the splitter, also after a failure. */
enum status splitter_read(json_object *pre_tokenizer, struct splitter *splitter,
                          struct error *error);
void splitter_destroy(struct splitter *splitter);

/* Calls `take_word` on each word of the bytes `piece` of `text`, in order. They must be UTF-8. */
enum status splitter_run(const struct splitter *splitter, const char *text, struct span piece,
                         void (*take_word)(void *context, const char *text, struct span word),
                         void *context, struct error *error);
