#include "model/weights.h"

#include <inttypes.h>

#include "base/counts.h"
#include "base/file.h"
#include "base/memory.h"
#include "model/transfer.h"

enum {
    PRODUCT_ALIGNMENT = 64, /* of a product's operands, in fp32 elements */
};

static enum status check_shape(const struct parameter *parameter,
                               const struct stored_tensor *tensor, struct error *error)
{
    struct rectangle whole = parameter_whole(parameter);
    size_t dimension_count = parameter->kind == PARAMETER_VECTOR ? 1 : 2;
    if (tensor->dimension_count == dimension_count &&
        tensor->shape[dimension_count - 1] == whole.columns &&
        tensor->element_count == rectangle_area(whole)) {
        return STATUS_OK;
    }
    struct text shape = {0};
    for (size_t index = 0; index < tensor->dimension_count; index++) {
        text_separate(&shape, " x ");
        text_format(&shape, "%" PRIu64, tensor->shape[index]);
    }
    error_format(error, "%s: %s is %s, and " CONFIG_FILE " makes it %zu x %zu", tensor->path,
                 tensor->name, text_string(&shape), whole.rows, whole.columns);
    text_destroy(&shape);
    return STATUS_BAD_INPUT;
}

/* Tied models may store their head too, and old Llamas their frequencies. */
static bool is_redundant(const char *name)
{
    return string_equal(name, "lm_head.weight") || string_ends_with(name, ".rotary_emb.inv_freq");
}

enum status weights_check(const struct parameters *parameters, const struct safetensors *stored,
                          const char *folder, struct error *error)
{
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        const struct stored_tensor *tensor = safetensors_find(stored, parameter->name);
        if (tensor != NULL) {
            TRY(check_shape(parameter, tensor, error));
        } else if (parameter->kind != PARAMETER_ADAPTER) {
            return FAIL(error, STATUS_BAD_INPUT, "the weights in %s lack %s, which its %s implies",
                        folder, parameter->name, CONFIG_FILE);
        }
    }
    for (size_t index = 0; index < safetensors_count(stored); index++) {
        const struct stored_tensor *tensor = safetensors_at(stored, index);
        if (parameters_find(parameters, tensor->name) == NULL && !is_redundant(tensor->name)) {
            return FAIL(error, STATUS_BAD_INPUT, "%s: %s is no part of the model that %s describes",
                        tensor->path, tensor->name, CONFIG_FILE);
        }
    }
    return STATUS_OK;
}

enum status weights_load(struct parameters *parameters, struct compute *compute,
                         const struct safetensors *stored, struct digest *digest,
                         struct error *error)
{
    struct digester *digester = digest != NULL ? digester_create() : NULL;
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        if (parameter->kind != PARAMETER_ADAPTER) {
            status = transfer_in(compute, safetensors_find(stored, parameter->name), parameter,
                                 digester, error);
        }
    }
    if (digest != NULL) {
        *digest = digester_finish(digester);
    }
    return status == STATUS_OK ? parameters_refresh(parameters, compute, error) : status;
}

/* A weight's adapter. Without one, `part` is NULL. */
struct adapter {
    const struct linear_part *part;
    float scale;
};

/* Adds to these rows of the weight, in the first staging buffer, the product of as much of the
 * adapter's rank at a time as the second holds. */
static enum status merge(struct compute *compute, struct adapter adapter, struct rectangle rows,
                         struct error *error)
{
    size_t rank = parameter_whole(adapter.part->down).rows;
    size_t most_depth = STAGING_LENGTH / (rows.rows + rows.columns + PRODUCT_ALIGNMENT);
    size_t aligned_rows = round_up(rows.rows, PRODUCT_ALIGNMENT);
    if (most_depth == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is too wide to merge", adapter.part->weight->name);
    }
    for (size_t first = 0; first < rank; first += most_depth) {
        size_t depth = least_of(rank - first, most_depth);
        float *up = compute->staging[1];
        float *down = up + aligned_rows * depth;
        struct rectangle of_up = {rows.first_row, first, rows.rows, depth};
        struct rectangle of_down = {first, 0, depth, rows.columns};
        struct convert_args scale = {up,           ELEMENT_FP32,      up,
                                     ELEMENT_FP32, rows.rows * depth, adapter.scale};
        struct matmul_shape shape = compute_shape(compute, rows.rows, rows.columns, depth);
        shape.precision = PRECISION_FP32;
        shape.output_type = ELEMENT_FP32;
        shape.accumulate = true;
        TRY(transfer_assemble(compute, adapter.part->up, of_up, up, error));
        TRY(transfer_assemble(compute, adapter.part->down, of_down, down, error));
        TRY(compute->tensor->convert(compute->stream, &scale, error));
        TRY(compute_multiply(compute, shape, up, down, compute->staging[0], error));
    }
    return STATUS_OK;
}

static struct adapter find_adapter(const struct decoder *decoder, const struct parameter *weight)
{
    for (size_t layer = 0; decoder != NULL && layer < decoder->config->layer_count; layer++) {
        const struct block *block = &decoder->blocks[layer];
        const struct linear *const linears[] = {&block->attention_input, &block->attention_output,
                                                &block->mlp_input, &block->mlp_output};
        for (size_t index = 0; index < COUNT_OF(linears) * LINEAR_MOST_PARTS; index++) {
            const struct linear *linear = linears[index / LINEAR_MOST_PARTS];
            const struct linear_part *part = &linear->parts[index % LINEAR_MOST_PARTS];
            if (part->weight == weight && part->down != NULL) {
                return (struct adapter){part, linear->adapter_scale};
            }
        }
    }
    return (struct adapter){0};
}

/* In fp32, some rows at a time, so that the result is rounded once. */
static enum status write_parameter(struct compute *compute, const struct parameter *parameter,
                                   struct adapter adapter, struct safetensors_writer *writer,
                                   enum element_type type, struct error *error)
{
    struct rectangle whole = parameter_whole(parameter);
    size_t most_rows = STAGING_LENGTH / whole.columns;
    float *staged = compute->staging[0];
    for (size_t first = 0; first < whole.rows; first += most_rows) {
        struct rectangle rows = {first, 0, least_of(whole.rows - first, most_rows), whole.columns};
        TRY(transfer_assemble(compute, parameter, rows, staged, error));
        if (adapter.part != NULL) {
            TRY(merge(compute, adapter, rows, error));
        }
        TRY(mesh_rank(compute->mesh) == 0 ? transfer_out(compute, staged, ELEMENT_FP32,
                                                         rectangle_area(rows), writer, type, error)
                                          : compute_wait(compute, error));
    }
    return STATUS_OK;
}

/* Writes either the adapters or all the rest. `decoder` is NULL if there is nothing to merge. */
static enum status write_file(const struct parameters *parameters, const struct decoder *decoder,
                              struct compute *compute, bool of_adapters, enum element_type type,
                              const char *path, struct error *error)
{
    if (mesh_index(compute->mesh, AXIS_REPLICA) > 0) {
        return STATUS_OK;
    }
    struct safetensors_writer *writer = safetensors_writer_create(path);
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        if ((parameter->kind == PARAMETER_ADAPTER) == of_adapters) {
            struct path name = path_format("%s%s", of_adapters ? PEFT_PREFIX : "", parameter->name);
            transfer_declare(writer, name.text, parameter, type);
        }
    }
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        if ((parameter->kind == PARAMETER_ADAPTER) == of_adapters) {
            status = write_parameter(compute, parameter, find_adapter(decoder, parameter), writer,
                                     type, error);
        }
    }
    if (status != STATUS_OK || mesh_rank(compute->mesh) > 0) {
        safetensors_abandon(writer);
        return status;
    }
    return safetensors_finish(writer, NULL, error);
}

enum status weights_write(const struct parameters *parameters, struct compute *compute,
                          enum element_type type, const char *folder, struct error *error)
{
    struct path path = path_join(folder, WEIGHTS_FILE);
    return write_file(parameters, NULL, compute, false, type, path.text, error);
}

enum status weights_save(const struct decoder *decoder, struct compute *compute,
                         enum element_type type, const char *folder, struct error *error)
{
    struct path path = path_join(folder, WEIGHTS_FILE);
    TRY(write_file(&decoder->parameters, decoder, compute, false, type, path.text, error));
    return mesh_rank(compute->mesh) == 0 ? config_write(decoder->config, type, folder, error)
                                         : STATUS_OK;
}

enum status weights_save_adapter(const struct decoder *decoder, struct compute *compute,
                                 const char *base_name, const char *folder, struct error *error)
{
    const struct tuning *tuning = &decoder->tuning;
    struct path path = path_join(folder, ADAPTER_WEIGHTS_FILE);
    TRY(write_file(&decoder->parameters, decoder, compute, true, ELEMENT_FP32, path.text, error));
    if (mesh_rank(compute->mesh) > 0) {
        return STATUS_OK;
    }
    json_object *config = json_object_new_object();
    json_set_string(config, "peft_type", "LORA");
    json_set_string(config, "task_type", "CAUSAL_LM");
    json_set_string(config, "base_model_name_or_path", base_name);
    json_set_number(config, "r", (double)tuning->lora_rank);
    json_set_number(config, "lora_alpha", tuning->lora_alpha);
    json_set_number(config, "lora_dropout", 0);
    json_set_string(config, "bias", "none");
    json_set_flag(config, "inference_mode", true);
    json_object *targets = json_add_array(config, "target_modules");
    for (const char *const *name = decoder_layer_names; *name != NULL; name++) {
        if (tuning->lora_targets == NULL || strings_contain(tuning->lora_targets, *name)) {
            json_object_array_add(targets, json_new_string(*name));
        }
    }
    enum status status =
        json_write_file(path_join(folder, ADAPTER_CONFIG_FILE).text, config, error);
    json_object_put(config);
    return status;
}
