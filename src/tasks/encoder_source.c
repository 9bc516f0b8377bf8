#include "tasks/encoder_source.h"

#include <stdlib.h>

static enum status open_weights(struct encoder_source *source, struct error *error)
{
    TRY(safetensors_open(source->name.text, &source->weights, error));
    struct encoder encoder = encoder_declare(&source->config);
    enum status status = encoder_check_weights(&encoder, source->weights, source->name.text, error);
    encoder_destroy(&encoder);
    return status;
}

enum status encoder_source_open(const char *name, bool with_weights, struct encoder_source *source,
                                struct error *error)
{
    source->is_preset = !file_is_folder(name) || realpath(name, source->name.text) == NULL;
    if (source->is_preset) {
        source->name = path_format("%s", name);
        source->alphabet = alphabet_of_rna();
        return encoder_config_from_preset(name, &source->config, error);
    }
    TRY(encoder_config_read(name, &source->config, error));
    TRY(alphabet_read(name, &source->alphabet, error));
    if (source->alphabet.size > source->config.vocabulary_size) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the vocabulary in %s has %zu tokens, and its config's vocab_size is %zu; use "
                    "the one that belongs to the encoder",
                    name, source->alphabet.size, source->config.vocabulary_size);
    }
    return with_weights ? open_weights(source, error) : STATUS_OK;
}

enum status encoder_source_load(struct encoder_source *source, const struct encoder *encoder,
                                struct compute *compute, struct error *error)
{
    return source->weights != NULL
               ? encoder_load(encoder, compute, source->weights, &source->digest, error)
               : STATUS_OK;
}

void encoder_source_close(struct encoder_source *source)
{
    safetensors_close(source->weights);
    source->weights = NULL;
}
