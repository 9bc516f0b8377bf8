/* decoder_logits MODEL DEVICE PRECISION OUT IDS...
 * Packs the sequences, each a list of ids joined by commas, and writes every token's logits. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "model/transfer.h"
#include "model/weights.h"
#include "tasks/language.h"
#include "train/venue.h"

enum {
    MOST_TOKENS = 2048, /* or one chunk of logits, where that is less */
    FIRST_SEQUENCE = 5,
};

struct probe {
    struct venue venue;
    struct decoder_config config;
    struct safetensors *weights;
    struct language language;
};

static enum status load(struct probe *probe, char **arguments, struct error *error)
{
    struct language *language = &probe->language;
    enum precision precision = (enum precision)string_index(precision_names, arguments[3]);
    struct digest digest;
    TRY(venue_open(&probe->venue, arguments[2], error));
    TRY(config_read(arguments[1], &probe->config, error));
    TRY(safetensors_open(arguments[1], &probe->weights, error));
    TRY(language_declare(language, probe->venue.device, precision, &probe->config,
                         &(struct tuning){0}, error));
    size_t capacity = activations_chunk_rows(&language->compute, MOST_TOKENS);
    struct language_plan plan = {capacity, capacity, RECOMPUTE_NONE};
    TRY(language_allocate(language, &plan, error));
    return weights_load(&language->decoder.parameters, &language->compute, probe->weights, &digest,
                        error);
}

static enum status add_sequence(struct language *language, const char *list, struct error *error)
{
    struct strings words = {0};
    strings_split(&words, list, ",");
    size_t length = words.count;
    bool fits = language->batch.token_count + length <= language->pass_tokens;
    for (size_t index = 0; fits && index < length; index++) {
        language->sample.ids[index] = (int32_t)strtol(words.items[index], NULL, 10);
    }
    strings_destroy(&words);
    if (!fits) {
        return FAIL(error, STATUS_BAD_INPUT, "more than %zu tokens", language->pass_tokens);
    }
    batch_add(&language->batch, language->sample.ids, language->sample.ids, length, 1);
    return STATUS_OK;
}

static enum status write_logits(struct language *language, const char *path, struct error *error)
{
    struct compute *compute = &language->compute;
    struct batch *batch = &language->batch;
    struct pass pass = {&language->decoder, &language->activations, batch, compute, false, {0}};
    TRY(batch_upload(batch, compute, -1, error));
    TRY(pass_embed(&pass, error));
    TRY(pass_forward(&pass, error));
    TRY(pass_logits(&pass, 0, batch->supervised_row_count, error));
    const uint64_t shape[] = {batch->token_count, language->decoder.head->rows};
    struct safetensors_writer *writer = safetensors_writer_create(path);
    safetensors_declare(writer, "logits", ELEMENT_FP32, shape, COUNT_OF(shape));
    TRY(transfer_out(compute, language->activations.logits, compute->type, shape[0] * shape[1],
                     writer, ELEMENT_FP32, error));
    return safetensors_finish(writer, NULL, error);
}

static enum status run(struct probe *probe, int count, char **arguments, struct error *error)
{
    if (count <= FIRST_SEQUENCE) {
        return FAIL(error, STATUS_BAD_INPUT, "usage: MODEL DEVICE PRECISION OUT IDS...");
    }
    TRY(load(probe, arguments, error));
    for (int index = FIRST_SEQUENCE; index < count; index++) {
        TRY(add_sequence(&probe->language, arguments[index], error));
    }
    return write_logits(&probe->language, arguments[4], error);
}

int main(int count, char **arguments)
{
    struct probe probe = {0};
    struct error error;
    enum status status = run(&probe, count, arguments, &error);
    if (status != STATUS_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
    language_destroy(&probe.language);
    safetensors_close(probe.weights);
    config_destroy(&probe.config);
    venue_close(&probe.venue);
    return status != STATUS_OK;
}
