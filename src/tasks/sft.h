/* Supervised fine-tuning, from a model and a data file to a Hugging Face folder.
 *
 * Preparing writes nothing to the run folder, so a run that is refused leaves it as it was. */
#pragma once

#include "model/safetensors.h"
#include "net/hub.h"
#include "tasks/language.h"
#include "tasks/sft_projector.h"
#include "tasks/sft_settings.h"
#include "train/loop.h"

#define MODEL_FOLDER "model"

/* Start it with the first four members. */
struct sft {
    struct sft_settings *settings; /* resolved; preparing fills in the rest of the defaults */
    const char *folder;
    struct progress progress;
    struct mesh *mesh; /* NULL for a rank on its own */

    bool skips_weights;     /* their files are neither fetched nor opened */
    struct hub_model model; /* its folder is empty for a preset */
    struct decoder_config config;
    struct safetensors *weights;
    struct digest weights_digest;
    struct path tokenizer_folder; /* empty without a tokenizer */
    struct chat_encoder *encoder;
    struct strings lora_targets;
    struct sft_projector projector;

    struct corpus *training_corpus;
    struct corpus *held_out_corpus;
    struct feed training;
    struct feed held_out;

    struct venue venue;
    struct language language;
    struct loop loop;
};

/* Reads the model and the data, fits the run to the device, and restores any checkpoint. */
enum status sft_prepare(struct sft *sft, struct error *error);

/* Its three parts, for a workload that makes its own samples: that many tokens in a step, and that
 * long. It goes into the loop between the last two. */
enum status sft_open(struct sft *sft, struct error *error);
enum status sft_place(struct sft *sft, size_t step_tokens, size_t longest, struct error *error);
enum status sft_restore(struct sft *sft, struct error *error);

/* What sft_open does once the venue is open: it reads and declares, and allocates nothing. */
enum status sft_read(struct sft *sft, struct error *error);

/* Steps of that, to be taken again under other settings. Destroy what each made first: the
 * language, or the corpora. */
enum status sft_declare(struct sft *sft, struct error *error);
enum status sft_read_data(struct sft *sft, struct error *error);

/* Adds the device, the inputs and what became of the data to the record. */
enum status sft_describe(struct sft *sft, struct record *record, struct error *error);

/* Writes the run's model folder, whole or not at all. Every rank calls it. */
enum status sft_export(struct sft *sft, struct error *error);

void sft_destroy(struct sft *sft);
