/* A projector's samples: an input, which the encoder reads, framed in the language model's tokens.
 *
 *     before | start, a token a character, end | after | target, stop
 *
 * Only the target and the stop carry loss. The input's tokens are numbered on from the end of the
 * model's vocabulary, so a corpus, its packing and its feed treat such a sample like any other. */
#pragma once

#include "text/alphabet.h"
#include "text/chat.h"

/* Fill in the first four members; then build it, or read the rest from a saved projector. */
struct input_frame {
    const struct alphabet *alphabet;
    const struct tokenizer *tokenizer; /* NULL for a preset without one: then a token is a byte */
    int32_t first_input_id;            /* the size of the model's vocabulary */
    size_t most_characters;            /* that the encoder has positions for */

    struct tokens before;
    struct tokens after;
    int32_t stop_id;
};

/* With a chat template, the input and the instruction are a user's turn and the target is the
 * reply, without reasoning. Otherwise they simply follow each other. The instruction may be NULL,
 * and so may `chats` if the tokenizer is. */
enum status frame_build(struct input_frame *frame, const struct chat_encoder *chats,
                        const char *instruction, struct error *error);

void frame_destroy(struct input_frame *frame);

/* Adds one sample, which has no text or spans, or none if the input or the target is blank. Without
 * a target the sample is a prompt, and ends after the frame. */
enum status frame_encode(const struct input_frame *frame, const char *input, const char *target,
                         struct chat_samples *samples, struct error *error);

struct input_counts {
    size_t characters;
    size_t unknown; /* of those, the ones that the alphabet lacks */
};

struct input_counts frame_count_input(const struct input_frame *frame,
                                      const struct chat_sample *sample);

/* Takes the last `count` characters off the sample's input, which must have more. */
void frame_cut_input(const struct input_frame *frame, struct chat_sample *sample, size_t count);
