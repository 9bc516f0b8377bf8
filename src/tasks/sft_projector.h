/* What `--train projector` adds to each stage of a fine-tuning run. */
#pragma once

#include "tasks/corpus.h"
#include "tasks/encoder_source.h"
#include "tasks/projector_frame.h"

struct sft;

/* Start it as `{0}`. */
struct sft_projector {
    struct encoder_source encoder;
    struct input_frame frame;
    struct input_request inputs;
};

/* In the order of a run. For any other kind of run they do nothing. */
enum status sft_projector_read(struct sft *sft, struct error *error);
enum status sft_projector_declare(struct sft *sft, struct error *error);
enum status sft_projector_frame(struct sft *sft, struct error *error);
enum status sft_projector_load(struct sft *sft, struct error *error);
void sft_projector_identify(const struct sft *sft, json_object *identity);

/* Writes the projector's weights and its card. Every rank calls it. */
enum status sft_projector_save(struct sft *sft, const char *folder, struct error *error);

void sft_projector_destroy(struct sft_projector *projector);
