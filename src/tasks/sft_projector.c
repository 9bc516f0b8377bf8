#include "tasks/sft_projector.h"

#include <stdlib.h>

#include "model/weights.h"
#include "tasks/projector_card.h"
#include "tasks/sft.h"

static bool is_projector_run(const struct sft *sft)
{
    return sft->settings->tuning == TUNING_PROJECTOR;
}

enum status sft_projector_read(struct sft *sft, struct error *error)
{
    return is_projector_run(sft) ? encoder_source_open(sft->settings->encoder, !sft->skips_weights,
                                                       &sft->projector.encoder, error)
                                 : STATUS_OK;
}

enum status sft_projector_declare(struct sft *sft, struct error *error)
{
    if (!is_projector_run(sft)) {
        return STATUS_OK;
    }
    struct layout layout = mesh_layout(sft->language.compute.mesh);
    if (layout.tensor > 1 || layout.context > 1 || layout.shard > 1) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--train projector takes no --tp, --cp or --fsdp; without them each rank holds "
                    "the frozen models whole, and takes its own samples");
    }
    struct projection_design design = {
        .encoder = sft->projector.encoder.config,
        .decoder = &sft->config,
        .kind = (enum projector_kind)sft->settings->projector_kind,
        .trains = sft->settings->steps != 0,
        .seed = sft->settings->seed,
    };
    sft->language.projection = projection_create(&design);
    return encoder_check(&design.encoder, &sft->language.compute, error);
}

enum status sft_projector_frame(struct sft *sft, struct error *error)
{
    const struct sft_settings *settings = sft->settings;
    struct sft_projector *projector = &sft->projector;
    if (!is_projector_run(sft)) {
        return STATUS_OK;
    }
    if (sft->encoder == NULL && settings->preset == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no tokenizer for the targets; name one with --tokenizer",
                    settings->model);
    }
    projector->frame = (struct input_frame){
        .alphabet = &projector->encoder.alphabet,
        .tokenizer = sft->encoder != NULL ? chat_encoder_tokenizer(sft->encoder) : NULL,
        .first_input_id = (int32_t)sft->config.vocabulary_size,
        .most_characters = projector->encoder.config.most_positions - ALPHABET_FRAME_LENGTH,
    };
    projector->inputs =
        (struct input_request){&projector->frame, settings->input_field, settings->target_field};
    return frame_build(&projector->frame, sft->encoder, settings->instruction, error);
}

enum status sft_projector_load(struct sft *sft, struct error *error)
{
    struct language *language = &sft->language;
    return is_projector_run(sft)
               ? encoder_source_load(&sft->projector.encoder, &language->projection->encoder,
                                     &language->compute, error)
               : STATUS_OK;
}

void sft_projector_identify(const struct sft *sft, json_object *identity)
{
    const struct encoder_source *encoder = &sft->projector.encoder;
    if (is_projector_run(sft)) {
        json_set_string(identity, "encoder",
                        encoder->is_preset ? encoder->name.text : encoder->digest.hex);
        json_set_string(identity, "--projector-type",
                        projector_kind_names[sft->settings->projector_kind]);
    }
}

/* A folder by its whole path, and anything else by its name. */
static struct path lasting_name(const char *given)
{
    struct path name;
    return file_is_folder(given) && realpath(given, name.text) != NULL ? name
                                                                       : path_format("%s", given);
}

enum status sft_projector_save(struct sft *sft, const char *folder, struct error *error)
{
    const struct encoder_source *encoder = &sft->projector.encoder;
    const struct projector *projector = &sft->language.projection->projector;
    const struct sft_settings *settings = sft->settings;
    struct path model = settings->model != NULL ? lasting_name(settings->model)
                                                : path_format("%s", settings->preset);
    struct path tokenizer = lasting_name(settings->tokenizer != NULL ? settings->tokenizer : "");
    struct projector_card card = {
        .kind = projector->kind,
        .seed = settings->seed,
        .encoder = {encoder->name.text, encoder->is_preset ? NULL : encoder->digest.hex},
        .model = {model.text, sft->weights != NULL ? sft->weights_digest.hex : NULL},
        .tokenizer = settings->tokenizer != NULL ? tokenizer.text : NULL,
    };
    TRY(weights_write(&projector->parameters, &sft->language.compute, ELEMENT_FP32, folder, error));
    return mesh_rank(sft->mesh) == 0
               ? projector_card_write(&card, &sft->projector.frame, folder, error)
               : STATUS_OK;
}

void sft_projector_destroy(struct sft_projector *projector)
{
    frame_destroy(&projector->frame);
    encoder_source_close(&projector->encoder);
}
