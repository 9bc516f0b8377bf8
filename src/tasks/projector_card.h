/* projector_config.json: what a saved projector stands between, and how its input is framed.
 * docs/projector.md describes the format. */
#pragma once

#include "model/projector.h"
#include "tasks/projector_frame.h"

/* A frozen model, which the projector's folder only refers to. */
struct frozen_model {
    const char *name;
    const char *weights_sha256; /* NULL for a preset, whose weights come from the seed */
};

struct projector_card {
    enum projector_kind kind;
    uint64_t seed;
    struct frozen_model encoder;
    struct frozen_model model;
    const char *tokenizer; /* NULL for the model's own */
    json_object *source;   /* of a card that was read; it holds the strings */
};

enum status projector_card_write(const struct projector_card *card, const struct input_frame *frame,
                                 const char *folder, struct error *error);

/* Of the frame it fills what frame_build would. Release the card's source and destroy the frame
 * even if this fails. */
enum status projector_card_read(const char *folder, struct projector_card *card,
                                struct input_frame *frame, struct error *error);
