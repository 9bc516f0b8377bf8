#include "tasks/saved_projector.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/weights.h"

static bool is_preset(const struct frozen_model *model)
{
    return model->weights_sha256 == NULL;
}

enum status saved_projector_open(struct saved_projector *saved, const char *folder,
                                 const char *encoder, const struct inference_settings *flags,
                                 struct error *error)
{
    const struct projector_card *card = &saved->card;
    struct inference_settings *settings = &saved->settings;
    saved->folder = folder;
    TRY(projector_card_read(folder, &saved->card, &saved->frame, error));
    *settings = *flags;
    if (flags->model == NULL && flags->preset == NULL) {
        settings->model = is_preset(&card->model) ? NULL : card->model.name;
        settings->preset = is_preset(&card->model) ? card->model.name : NULL;
    }
    settings->tokenizer = flags->tokenizer != NULL ? flags->tokenizer : card->tokenizer;
    if (encoder == NULL && !is_preset(&card->encoder) && !file_is_folder(card->encoder.name)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the projector's encoder is no longer in %s; give its folder with --encoder",
                    card->encoder.name);
    }
    TRY(encoder_source_open(encoder != NULL ? encoder : card->encoder.name, true, &saved->encoder,
                            error));
    return safetensors_open(folder, &saved->weights, error);
}

static bool is_within(const struct tokens *tokens, int32_t end_id)
{
    for (size_t index = 0; index < tokens->count; index++) {
        if (tokens->ids[index] >= end_id) {
            return false;
        }
    }
    return true;
}

static enum status check_fit(const struct saved_projector *saved, struct error *error)
{
    const struct input_frame *frame = &saved->frame;
    if (!is_within(&frame->before, frame->first_input_id) ||
        !is_within(&frame->after, frame->first_input_id) ||
        frame->stop_id >= frame->first_input_id) {
        return FAIL(error, STATUS_BAD_INPUT, "its prompt has ids that the model lacks");
    }
    return weights_check(&saved->projection->projector.parameters, saved->weights, saved->folder,
                         error);
}

enum status saved_projector_attach(struct saved_projector *saved, struct inference *inference,
                                   struct error *error)
{
    struct projection_design design = {
        .encoder = saved->encoder.config,
        .decoder = &inference->config,
        .kind = saved->card.kind,
        .seed = saved->card.seed,
    };
    saved->inference = inference;
    saved->projection = projection_create(&design);
    saved->frame.alphabet = &saved->encoder.alphabet;
    saved->frame.first_input_id = (int32_t)inference->config.vocabulary_size;
    saved->frame.most_characters = design.encoder.most_positions - ALPHABET_FRAME_LENGTH;
    if (check_fit(saved, error) != STATUS_OK) {
        error_prefix(error, "the projector does not fit between this encoder and this model");
        return STATUS_BAD_INPUT;
    }
    stop_ids_add(&inference->stops, &inference->config, saved->frame.stop_id);
    return encoder_check(&design.encoder, &inference->compute, error);
}

static void cut_and_count(struct saved_projector *saved, struct chat_sample *sample)
{
    size_t most = saved->frame.most_characters;
    size_t length = frame_count_input(&saved->frame, sample).characters;
    if (length > most) {
        frame_cut_input(&saved->frame, sample, length - most);
        saved->cut_count++;
    }
    struct input_counts kept = frame_count_input(&saved->frame, sample);
    saved->input_count++;
    saved->longest = kept.characters > saved->longest ? kept.characters : saved->longest;
    saved->unknown_count += kept.unknown;
}

enum status saved_projector_frame(struct saved_projector *saved, const char *input,
                                  struct prompt *prompt, int32_t **framed, struct error *error)
{
    struct chat_samples samples = {0};
    TRY(frame_encode(&saved->frame, input, NULL, &samples, error));
    if (samples.count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "the input is empty; give a sequence to encode");
    }
    cut_and_count(saved, &samples.items[0]);
    const struct tokens *tokens = &samples.items[0].tokens;
    *prompt = (struct prompt){memory_allocate(tokens->count, sizeof(int32_t)), tokens->count};
    *framed = memory_allocate(tokens->count, sizeof(int32_t));
    for (size_t place = 0; place < tokens->count; place++) {
        int32_t id = tokens->ids[place];
        (*framed)[place] = id;
        prompt->ids[place] = id < saved->frame.first_input_id ? id : 0;
    }
    chat_samples_destroy(&samples);
    return STATUS_OK;
}

static void lay_out(struct saved_projector *saved, struct arena *arena)
{
    const struct inference *inference = saved->inference;
    size_t capacity = compute_bucket(&inference->compute, saved->longest + ALPHABET_FRAME_LENGTH);
    projection_lay_out(saved->projection, &inference->compute, capacity, arena);
    saved->device_rows =
        arena_take(arena, ARENA_SCRATCH, capacity * inference->config.width, sizeof(float));
}

static enum status allocate(struct saved_projector *saved, struct error *error)
{
    struct device *device = saved->inference->compute.device;
    struct arena dry = {0};
    void *memory = NULL;
    lay_out(saved, &dry);
    TRY(device->runtime.allocate(device, MEMORY_DEVICE, dry.used_bytes, &memory, error));
    saved->arena = (struct arena){.base = memory};
    lay_out(saved, &saved->arena);
    saved->rows = memory_allocate(saved->projection->capacity * saved->inference->config.width,
                                  sizeof(float));
    return STATUS_OK;
}

/* `digest` is NULL for a preset. */
static bool is_as_trained(const struct frozen_model *trained, const char *name, const char *digest)
{
    return digest != NULL ? string_equal(digest, trained->weights_sha256)
                          : is_preset(trained) && string_equal(name, trained->name);
}

static enum status load(struct saved_projector *saved, struct error *error)
{
    struct projection *projection = saved->projection;
    struct encoder_source *encoder = &saved->encoder;
    struct compute *compute = &saved->inference->compute;
    TRY(projection_prepare(projection, compute, error));
    TRY(encoder_source_load(encoder, &projection->encoder, compute, error));
    if (!is_as_trained(&saved->card.encoder, encoder->name.text,
                       encoder->is_preset ? NULL : encoder->digest.hex)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the weights of %s are not those that the projector was trained with, from %s; "
                    "give those with --encoder",
                    encoder->name.text, saved->card.encoder.name);
    }
    return weights_load(&projection->projector.parameters, compute, saved->weights, NULL, error);
}

/* The memory is taken first, since the engine's cache may take all that is left. */
enum status saved_projector_start(struct saved_projector *saved, struct inference_demand demand,
                                  struct error *error)
{
    struct inference *inference = saved->inference;
    TRY(allocate(saved, error));
    TRY(inference_start(inference, demand, error));
    if (inference->weights == NULL) {
        TRY(parameters_initialise(&inference->decoder.parameters, &inference->compute,
                                  saved->card.seed, false, error));
    }
    return load(saved, error);
}

enum status saved_projector_embed(struct saved_projector *saved, int32_t *framed,
                                  struct engine_request *request, struct error *error)
{
    struct projection *projection = saved->projection;
    struct compute *compute = &saved->inference->compute;
    request->embeddings = saved->rows;
    request->first_embedded = saved->frame.before.count;
    request->embedded_count =
        request->prompt_length - saved->frame.before.count - saved->frame.after.count;
    struct convert_args widen = {
        .target = saved->device_rows,
        .target_type = ELEMENT_FP32,
        .source = projection->projector.output,
        .source_type = compute->type,
        .count = request->embedded_count * saved->inference->config.width,
        .scale = 1,
    };
    TRY(projection_take_inputs(projection, compute, framed, request->prompt_length, error));
    TRY(projection_forward(projection, compute, error));
    TRY(compute->tensor->convert(compute->stream, &widen, error));
    TRY(compute_copy(compute, saved->rows, saved->device_rows, widen.count * sizeof(float), error));
    return compute_wait(compute, error);
}

static void note(const struct saved_projector *saved, struct record *record, struct path sentence)
{
    progress_say(saved->inference->progress, "%s", sentence.text);
    record_add_note(record, "%s", sentence.text);
}

void saved_projector_describe(const struct saved_projector *saved, struct record *record)
{
    const struct inference *inference = saved->inference;
    json_object *encoder = json_add_object(record->environment, "encoder");
    json_set_string(encoder, "name", saved->encoder.name.text);
    json_set_string(encoder, "weights_sha256", saved->card.encoder.weights_sha256);
    if (!is_as_trained(&saved->card.model, saved->settings.preset,
                       inference->weights != NULL ? inference->weights_digest.hex : NULL)) {
        note(saved, record,
             path_format("The model's weights are not those that the projector was trained with, "
                         "from %s.",
                         saved->card.model.name));
    }
    if (saved->cut_count > 0) {
        note(saved, record,
             path_format("%zu of %zu inputs are cut to the encoder's %zu characters.",
                         saved->cut_count, saved->input_count, saved->frame.most_characters));
    }
    if (saved->unknown_count > 0) {
        note(saved, record,
             path_format("%zu input characters are not in the encoder's vocabulary, and are read "
                         "as its unknown token.",
                         saved->unknown_count));
    }
}

void saved_projector_destroy(struct saved_projector *saved)
{
    if (saved->arena.base != NULL) {
        struct device *device = saved->inference->compute.device;
        device->runtime.release(device, MEMORY_DEVICE, saved->arena.base);
    }
    free(saved->rows);
    projection_destroy(saved->projection);
    frame_destroy(&saved->frame);
    safetensors_close(saved->weights);
    encoder_source_close(&saved->encoder);
    json_object_put(saved->card.source);
}
