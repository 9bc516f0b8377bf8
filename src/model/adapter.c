#include "model/adapter.h"

#include <math.h>

#include "base/file.h"
#include "model/transfer.h"
#include "model/weights.h"

enum {
    MOST_RANK = 4096,
};

bool adapter_is_in(const char *folder)
{
    return file_exists(path_join(folder, ADAPTER_CONFIG_FILE).text) &&
           !file_exists(path_join(folder, CONFIG_FILE).text);
}

static bool says_something(json_object *value)
{
    return json_first_member(value) != NULL || json_length(value) > 0 ||
           json_object_get_boolean(value);
}

/* Other variants have tensors of their own, which loading refuses. */
static enum status check_plain(json_object *config, struct error *error)
{
    static const char *const variants[] = {"use_dora",          "use_rslora",
                                           "rank_pattern",      "alpha_pattern",
                                           "layer_replication", "alora_invocation_tokens",
                                           "modules_to_save",   NULL};
    if (!string_equal(json_get_string(config, "peft_type"), "LORA")) {
        return FAIL(error, STATUS_BAD_INPUT, "its peft_type is not LORA");
    }
    for (const char *const *key = variants; *key != NULL; key++) {
        if (says_something(json_get(config, *key))) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s is not implemented; merge the adapter into its model", *key);
        }
    }
    return STATUS_OK;
}

static enum status parse(struct adapter *adapter, struct error *error)
{
    json_object *targets = json_get(adapter->config, "target_modules");
    double rank = json_get_number(adapter->config, "r");
    double alpha = json_get_number(adapter->config, "lora_alpha");
    TRY(check_plain(adapter->config, error));
    adapter->base_name = json_get_string(adapter->config, "base_model_name_or_path");
    if (adapter->base_name == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "it has no base_model_name_or_path");
    }
    if (!(rank >= 1 && rank <= MOST_RANK) || !isfinite(alpha) || json_length(targets) == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "it needs an r from 1 to %d, a lora_alpha and a list of target_modules",
                    MOST_RANK);
    }
    for (size_t index = 0; index < json_length(targets); index++) {
        json_object *target = json_at(targets, index);
        strings_add(&adapter->targets, target != NULL ? json_object_get_string(target) : "");
    }
    adapter->tuning = (struct tuning){
        .lora_rank = (size_t)rank, .lora_alpha = alpha, .lora_targets = &adapter->targets};
    return STATUS_OK;
}

enum status adapter_open(struct adapter *adapter, const char *folder, struct error *error)
{
    struct path path = path_join(folder, ADAPTER_CONFIG_FILE);
    TRY(json_read_file(path.text, &adapter->config, error));
    if (parse(adapter, error) != STATUS_OK) {
        error_prefix(error, "%s", path.text);
        return STATUS_BAD_INPUT;
    }
    return safetensors_open(path_join(folder, ADAPTER_WEIGHTS_FILE).text, &adapter->tensors, error);
}

void adapter_close(struct adapter *adapter)
{
    safetensors_close(adapter->tensors);
    strings_destroy(&adapter->targets);
    json_object_put(adapter->config);
    *adapter = (struct adapter){0};
}

enum status adapter_load(const struct adapter *adapter, struct parameters *parameters,
                         struct compute *compute, struct error *error)
{
    size_t loaded_count = 0;
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        if (parameter->kind != PARAMETER_ADAPTER) {
            continue;
        }
        struct path name = path_format(PEFT_PREFIX "%s", parameter->name);
        const struct stored_tensor *tensor = safetensors_find(adapter->tensors, name.text);
        if (tensor == NULL || tensor->dimension_count != 2 || tensor->shape[0] != parameter->rows ||
            tensor->shape[1] != parameter->columns) {
            return FAIL(error, STATUS_BAD_INPUT, "the adapter has no %s of %zu x %zu, as %s needs",
                        name.text, parameter->rows, parameter->columns, adapter->base_name);
        }
        TRY(transfer_in(compute, tensor, parameter, NULL, error));
        loaded_count++;
    }
    if (loaded_count != safetensors_count(adapter->tensors)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%zu of the adapter's tensors belong to no linear layer of a block; merge the "
                    "adapter into its model",
                    safetensors_count(adapter->tensors) - loaded_count);
    }
    return STATUS_OK;
}
