/* A trained projector, opened in front of a model that generates. Each input is encoded and
 * projected by itself, as its request is about to join the engine. */
#pragma once

#include "serve/query.h"
#include "tasks/encoder_source.h"
#include "tasks/inference.h"
#include "tasks/projection.h"
#include "tasks/projector_card.h"

/* Start it as `{0}`, and destroy it before the inference, whatever fails. It must not move. */
struct saved_projector {
    const char *folder;
    struct projector_card card;
    struct inference_settings settings; /* for the inference */
    struct encoder_source encoder;
    struct safetensors *weights;
    struct input_frame frame;

    struct inference *inference;
    struct projection *projection;
    struct arena arena;
    float *device_rows; /* the projector's output in fp32, and its copy on the host */
    float *rows;

    /* Of the inputs so far. */
    size_t input_count;
    size_t cut_count;
    size_t longest; /* in characters */
    size_t unknown_count;
};

/* The model, the tokenizer and the encoder are those of training, unless the flags or `encoder`
 * name others. */
enum status saved_projector_open(struct saved_projector *saved, const char *folder,
                                 const char *encoder, const struct inference_settings *flags,
                                 struct error *error);

/* Once the inference is read. It adds the projector's stop token to those of the model. */
enum status saved_projector_attach(struct saved_projector *saved, struct inference *inference,
                                   struct error *error);

/* `prompt` is for the engine, with an id of 0 for each row of the input, and `*framed` the same
 * with the input's ids. The caller frees both. An input is cut to the encoder's length. */
enum status saved_projector_frame(struct saved_projector *saved, const char *input,
                                  struct prompt *prompt, int32_t **framed, struct error *error);

/* In place of inference_start, once every input is framed. */
enum status saved_projector_start(struct saved_projector *saved, struct inference_demand demand,
                                  struct error *error);

/* Gives the request its embeddings, which last until the next call. It uses `framed` up. */
enum status saved_projector_embed(struct saved_projector *saved, int32_t *framed,
                                  struct engine_request *request, struct error *error);

/* Names the encoder, and says what became of the inputs, on the terminal too. */
void saved_projector_describe(const struct saved_projector *saved, struct record *record);

void saved_projector_destroy(struct saved_projector *saved);
