/* An encoder's weights, as BertModel and the models with a head on it store them. */
#include <string.h>

#include "base/file.h"
#include "model/config.h"
#include "model/encoder.h"
#include "model/transfer.h"

#define UNDER_A_HEAD "bert."

/* Weights that came from TensorFlow call a norm's weight and bias gamma and beta. */
static struct path modern_name(const char *name)
{
    name += string_starts_with(name, UNDER_A_HEAD) ? strlen(UNDER_A_HEAD) : 0;
    bool is_gamma = string_ends_with(name, ".gamma");
    if (!is_gamma && !string_ends_with(name, ".beta")) {
        return path_format("%s", name);
    }
    int stem_length = (int)(strrchr(name, '.') - name);
    return path_format("%.*s.%s", stem_length, name, is_gamma ? "weight" : "bias");
}

static const struct stored_tensor *find(const struct safetensors *stored,
                                        const struct parameter *parameter)
{
    for (size_t index = 0; index < safetensors_count(stored); index++) {
        const struct stored_tensor *tensor = safetensors_at(stored, index);
        if (string_equal(modern_name(tensor->name).text, parameter->name)) {
            return tensor;
        }
    }
    return NULL;
}

static bool has_shape(const struct encoder *encoder, const struct parameter *parameter,
                      const struct stored_tensor *tensor)
{
    bool is_segment = parameter == encoder->segment; /* the first row of a table */
    size_t dimension_count = parameter->kind == PARAMETER_VECTOR && !is_segment ? 1 : 2;
    return tensor->dimension_count == dimension_count &&
           tensor->shape[dimension_count - 1] == parameter->columns &&
           (is_segment ? tensor->shape[0] > 0
                       : tensor->element_count == parameter_length(parameter));
}

/* Poolers and heads are left alone, but nothing within the encoder may go unused. */
static bool changes_the_output(const char *name)
{
    bool is_within =
        string_starts_with(name, "embeddings.") || string_starts_with(name, "encoder.");
    return is_within && !string_ends_with(name, "_ids");
}

enum status encoder_check_weights(const struct encoder *encoder, const struct safetensors *stored,
                                  const char *folder, struct error *error)
{
    const struct parameters *parameters = &encoder->parameters;
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        const struct stored_tensor *tensor = find(stored, parameter);
        if (tensor == NULL) {
            return FAIL(error, STATUS_BAD_INPUT, "the weights in %s lack %s, which BERT has",
                        folder, parameter->name);
        }
        if (!has_shape(encoder, parameter, tensor)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s: %s is not %zu x %zu, as " CONFIG_FILE " makes it", tensor->path,
                        tensor->name, parameter->rows, parameter->columns);
        }
    }
    for (size_t index = 0; index < safetensors_count(stored); index++) {
        const struct stored_tensor *tensor = safetensors_at(stored, index);
        struct path name = modern_name(tensor->name);
        if (changes_the_output(name.text) && parameters_find(parameters, name.text) == NULL) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s: %s is no part of the BERT that " CONFIG_FILE " describes",
                        tensor->path, tensor->name);
        }
    }
    return STATUS_OK;
}

enum status encoder_load(const struct encoder *encoder, struct compute *compute,
                         const struct safetensors *stored, struct digest *digest,
                         struct error *error)
{
    struct digester *digester = digester_create();
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < encoder->parameters.count; index++) {
        const struct parameter *parameter = encoder->parameters.items[index];
        struct stored_tensor used = *find(stored, parameter);
        used.element_count = parameter_length(parameter);
        status = transfer_in(compute, &used, parameter, digester, error);
    }
    *digest = digester_finish(digester);
    return status;
}
