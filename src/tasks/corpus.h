/* A data file, tokenized once. The tokens go to a nameless scratch file, and memory holds only an
 * index, so a corpus may be far larger than memory. */
#pragma once

#include <stdint.h>

#include "base/digest.h"
#include "base/progress.h"

struct chat_encoder;
struct input_frame;

enum overlong_policy {
    OVERLONG_TRUNCATE, /* keep its start, unless no supervised token is left */
    OVERLONG_DROP,
};

/* As --overlong spells them; NULL-terminated. */
extern const char *const overlong_names[];

/* For a projector, whose rows are FASTA, or JSON with these two fields. An over-long sample is cut
 * at the end of its input, so that it keeps its target. */
struct input_request {
    const struct input_frame *frame;
    const char *input_field;
    const char *target_field;
};

struct corpus_request {
    const char *path;
    struct chat_encoder *encoder; /* NULL if the model has no tokenizer: then only ids are read */
    size_t vocabulary_size;       /* the model's; a larger id is an error */
    size_t max_length;
    enum overlong_policy overlong;
    const char *scratch_folder;
    struct progress *progress;          /* may be NULL */
    const struct input_request *inputs; /* NULL, but for a projector */
};

/* Every row of the file is in these counts. A chat can give several samples. */
struct corpus_counts {
    uint64_t rows;
    uint64_t empty;     /* left out: nothing in them is supervised */
    uint64_t dropped;   /* left out: over-long */
    uint64_t truncated; /* over-long, and kept in part */
    uint64_t split;     /* rows that gave several samples */
    uint64_t tokens;    /* of the samples that are kept */
    uint64_t supervised_tokens;
    uint64_t longest; /* before any cut */

    /* Supervised turns whose reasoning, or whose tool calls, the template did not write. */
    uint64_t lost_reasoning;
    uint64_t lost_tool_calls;

    /* Of a projector's kept inputs, and those among them that its encoder has no token for. */
    uint64_t characters;
    uint64_t unknown_characters;
};

struct corpus {
    const char *format; /* such as "messages" or "fasta" */
    struct corpus_counts counts;
    struct digest file_digest;  /* of the file as it is on disk */
    struct digest token_digest; /* of the kept samples' tokens and marks, in order */
    size_t sample_count;        /* at least 1 */
    uint32_t *lengths;          /* each at least 2 */
    uint32_t *supervised_counts;
    uint32_t *input_lengths; /* in characters; NULL, but for a projector */

    struct corpus_store *store;
};

/* A file that gives no sample at all is an error, which says where its rows went. */
enum status corpus_create(const struct corpus_request *request, struct corpus **corpus,
                          struct error *error);

/* Fills lengths[sample] of each. `supervised[i]` says that token i is to be predicted from those
 * before it, and so is never set for the first. */
enum status corpus_read(const struct corpus *corpus, size_t sample, int32_t *tokens,
                        uint8_t *supervised, struct error *error);

/* NULL is allowed. */
void corpus_destroy(struct corpus *corpus);
