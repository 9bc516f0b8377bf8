#include "tasks/inference.h"

#include <math.h>

#include "base/memory.h"
#include "model/weights.h"
#include "tasks/inference_limits.h"

enum {
    PRESET_SEED = 1,
};

const char *const inference_precision_names[] = {"bf16", "fp32", NULL};

static enum status read_model(struct inference *inference, struct error *error)
{
    const struct inference_settings *settings = inference->settings;
    if (settings->preset != NULL) {
        return config_from_preset(settings->preset, &inference->config, error);
    }
    const char *name = settings->model;
    if (adapter_is_in(name)) {
        TRY(adapter_open(&inference->adapter, name, error));
        name = inference->adapter.base_name;
    }
    /* The config first, so that no weights are fetched for a model that is then refused. */
    TRY(hub_resolve(name, HUB_WITHOUT_WEIGHTS, inference->progress, &inference->model, error));
    TRY(config_read(inference->model.folder.text, &inference->config, error));
    TRY(hub_resolve(name, HUB_WITH_WEIGHTS, inference->progress, &inference->model, error));
    return safetensors_open(inference->model.folder.text, &inference->weights, error);
}

/* An adapter's own file where it has one, and else its model's. NULL if neither has it. */
static const char *folder_with(const struct inference *inference, const char *name)
{
    const char *own = inference->adapter.config != NULL ? inference->settings->model : "";
    const char *folders[] = {own, inference->model.folder.text};
    for (size_t index = 0; index < COUNT_OF(folders); index++) {
        if (*folders[index] != '\0' && file_exists(path_join(folders[index], name).text)) {
            return folders[index];
        }
    }
    return NULL;
}

static enum status read_tokenizer(struct inference *inference, struct error *error)
{
    const struct inference_settings *settings = inference->settings;
    const char *folder = folder_with(inference, "tokenizer.json");
    folder = folder != NULL ? folder : folder_with(inference, "vocab.json");
    struct hub_model other;
    if (settings->tokenizer != NULL) {
        TRY(hub_resolve(settings->tokenizer, HUB_WITHOUT_WEIGHTS, inference->progress, &other,
                        error));
        folder = other.folder.text;
    }
    if (folder == NULL) {
        return settings->chat_template == NULL
                   ? STATUS_OK
                   : FAIL(error, STATUS_BAD_INPUT, "--chat-template needs a --tokenizer");
    }
    TRY(chat_encoder_create(folder, settings->chat_template, REASONING_SPLIT, &inference->encoder,
                            error));
    inference->tokenizer = chat_encoder_tokenizer(inference->encoder);
    return STATUS_OK;
}

static enum status declare(struct inference *inference, struct error *error)
{
    int choice = inference->settings->precision;
    enum precision precision =
        string_equal(inference->venue.subject.kind, "cpu") ? PRECISION_FP32 : PRECISION_BF16;
    if (choice >= 0) {
        precision =
            (enum precision)string_index(precision_names, inference_precision_names[choice]);
    }
    inference->decoder = decoder_declare(&inference->config, &inference->adapter.tuning);
    TRY(compute_open(&inference->compute, inference->venue.device, precision, error));
    TRY(decoder_check(&inference->config, &inference->compute, error));
    if (inference->weights == NULL) {
        return STATUS_OK;
    }
    return weights_check(&inference->decoder.parameters, inference->weights,
                         inference->model.folder.text, error);
}

enum status inference_read(struct inference *inference, struct error *error)
{
    const struct inference_settings *settings = inference->settings;
    if ((settings->model == NULL) == (settings->preset == NULL)) {
        return FAIL(error, STATUS_BAD_INPUT, "give either --model or --preset");
    }
    TRY(inference_check_limits(settings, error));
    TRY(venue_open(&inference->venue, settings->device, error));
    TRY(read_model(inference, error));
    TRY(declare(inference, error));
    TRY(read_tokenizer(inference, error));
    return stop_ids_read(folder_with(inference, GENERATION_FILE), &inference->config,
                         inference->encoder, &inference->stops, error);
}

static void lay_out(struct inference *inference, struct arena *arena)
{
    parameters_lay_out(&inference->decoder.parameters, inference->compute.type, arena);
    compute_lay_out(&inference->compute, arena);
    engine_lay_out(inference->engine, &inference->limits, arena);
}

static size_t planned_bytes(struct inference *inference)
{
    struct arena dry = {0};
    lay_out(inference, &dry);
    return dry.used_bytes;
}

static enum status load(struct inference *inference, struct error *error)
{
    struct parameters *parameters = &inference->decoder.parameters;
    struct compute *compute = &inference->compute;
    progress_update(inference->progress, "loading the weights", NAN);
    TRY(parameters_initialise(parameters, compute, PRESET_SEED, inference->weights != NULL, error));
    if (inference->adapter.tensors != NULL) {
        TRY(adapter_load(&inference->adapter, parameters, compute, error));
    }
    if (inference->weights != NULL) {
        TRY(weights_load(parameters, compute, inference->weights, &inference->weights_digest,
                         error));
    }
    return compute_wait(compute, error);
}

enum status inference_start(struct inference *inference, struct inference_demand demand,
                            struct error *error)
{
    struct device *device = inference->venue.device;
    void *memory = NULL;
    inference->engine =
        engine_create(&inference->decoder, &inference->compute, inference->tokenizer);
    TRY(inference_choose_limits(inference, demand, error));
    TRY(inference_size_cache(inference, planned_bytes(inference), error));
    TRY(device->runtime.allocate(device, MEMORY_DEVICE, planned_bytes(inference), &memory, error));
    inference->arena = (struct arena){.base = memory};
    lay_out(inference, &inference->arena);
    TRY(engine_open(inference->engine, error));
    TRY(load(inference, error));
    progress_clear(inference->progress);
    return STATUS_OK;
}

void inference_describe(const struct inference *inference, struct record *record)
{
    const struct engine_settings *limits = &inference->limits;
    venue_describe(&inference->venue, record);
    json_set_string(record->settings, "precision", precision_names[inference->compute.precision]);
    json_set_number(record->settings, "max-model-len", (double)limits->most_length);
    json_set_number(record->settings, "max-num-seqs", (double)limits->most_sequences);
    json_set_number(record->settings, "max-num-batched-tokens", (double)limits->most_step_tokens);
    json_set_number(record->settings, "kv-blocks", (double)limits->block_count);
    const struct inference_settings *settings = inference->settings;
    const char *commit = inference->model.commit;
    json_object *model = json_add_object(record->environment, "model");
    json_set_string(model, "name", settings->preset != NULL ? settings->preset : settings->model);
    json_set_string(model, "family", inference->config.family);
    json_set_string(model, "commit", *commit != '\0' ? commit : NULL);
    json_set_string(model, "weights_sha256",
                    inference->weights != NULL ? inference->weights_digest.hex : NULL);
    json_set_string(model, "base", inference->adapter.base_name);
}

void inference_destroy(struct inference *inference)
{
    struct device *device = inference->venue.device;
    engine_destroy(inference->engine);
    if (inference->arena.base != NULL) {
        device->runtime.release(device, MEMORY_DEVICE, inference->arena.base);
    }
    decoder_destroy(&inference->decoder);
    compute_close(&inference->compute);
    adapter_close(&inference->adapter);
    safetensors_close(inference->weights);
    chat_encoder_destroy(inference->encoder);
    config_destroy(&inference->config);
    venue_close(&inference->venue);
}
