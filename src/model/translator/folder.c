#include "model/translator/folder.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "model/transfer.h"
#include "model/weights.h"

enum {
    PIECE_LENGTH = 1 << 12, /* elements that are averaged at a time */
};

enum status translator_save(const struct translator *translator, struct compute *compute,
                            const char *folder, struct error *error)
{
    TRY(weights_write(&translator->parameters, compute, ELEMENT_FP32, folder, error));
    return mesh_rank(compute->mesh) == 0
               ? translator_config_write(&translator->config, folder, error)
               : STATUS_OK;
}

/* Close `*stored` even if this fails. */
static enum status open_weights(const struct translator *translator, const char *folder,
                                const char *wanted, struct safetensors **stored,
                                struct error *error)
{
    struct translator_config config;
    TRY(translator_config_read(folder, &config, error));
    if (!translator_config_same_shape(&config, &translator->config)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the sizes or shared embeddings in %s/" CONFIG_FILE " are not those of %s",
                    folder, wanted);
    }
    TRY(safetensors_open(folder, stored, error));
    return weights_check(&translator->parameters, *stored, folder, error);
}

enum status translator_load(struct translator *translator, struct compute *compute,
                            const char *folder, struct digest *digest, struct error *error)
{
    struct safetensors *stored = NULL;
    enum status status = open_weights(translator, folder, "this run's model", &stored, error);
    if (status == STATUS_OK) {
        status = weights_load(&translator->parameters, compute, stored, digest, error);
    }
    safetensors_close(stored);
    return status;
}

struct average {
    struct translator translator;
    struct safetensors **models;
    size_t model_count;
    struct safetensors_writer *writer;
};

static enum status average_piece(const struct average *average, const char *name, size_t first,
                                 size_t count, struct error *error)
{
    double sums[PIECE_LENGTH] = {0};
    float values[PIECE_LENGTH];
    for (size_t model = 0; model < average->model_count; model++) {
        const struct stored_tensor *tensor = safetensors_find(average->models[model], name);
        if (!tensor->has_type || tensor->type != ELEMENT_FP32) {
            return FAIL(error, STATUS_BAD_INPUT, "%s: %s is %s, and only F32 can be averaged",
                        tensor->path, name, tensor->dtype);
        }
        TRY(safetensors_read(tensor, first * sizeof(float), values, count * sizeof(float), error));
        for (size_t index = 0; index < count; index++) {
            sums[index] += values[index];
        }
    }
    for (size_t index = 0; index < count; index++) {
        values[index] = (float)(sums[index] / (double)average->model_count);
    }
    return safetensors_write(average->writer, values, count * sizeof(float), error);
}

static enum status average_all(struct average *average, const struct strings *sources,
                               struct error *error)
{
    const struct parameters *parameters = &average->translator.parameters;
    for (size_t model = 0; model < sources->count; model++) {
        TRY(open_weights(&average->translator, sources->items[model], sources->items[0],
                         &average->models[model], error));
    }
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        transfer_declare(average->writer, parameter->name, parameter, ELEMENT_FP32);
    }
    for (size_t index = 0; index < parameters->count; index++) {
        size_t length = parameter_length(parameters->items[index]);
        for (size_t first = 0; first < length; first += PIECE_LENGTH) {
            size_t count = length - first < PIECE_LENGTH ? length - first : PIECE_LENGTH;
            TRY(average_piece(average, parameters->items[index]->name, first, count, error));
        }
    }
    return STATUS_OK;
}

enum status translator_average(const struct strings *sources, const char *folder,
                               struct error *error)
{
    struct translator_config config;
    TRY(translator_config_read(sources->items[0], &config, error));
    struct average average = {
        .translator = translator_declare(&config, false),
        .models = memory_allocate(sources->count, sizeof *average.models),
        .model_count = sources->count,
        .writer = safetensors_writer_create(path_join(folder, WEIGHTS_FILE).text),
    };
    enum status status = average_all(&average, sources, error);
    if (status == STATUS_OK) {
        status = safetensors_finish(average.writer, NULL, error);
    } else {
        safetensors_abandon(average.writer);
    }
    for (size_t model = 0; model < sources->count; model++) {
        safetensors_close(average.models[model]);
    }
    free(average.models);
    translator_destroy(&average.translator);
    return status == STATUS_OK ? translator_config_write(&config, folder, error) : status;
}
