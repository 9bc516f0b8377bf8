/* Checkpoints: one that is restored sets every number of the state. And the config.json beside a
 * model's weights: one that is accepted has a memory plan. */
#include "train/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#include "device/cpu/cpu.h"
#include "fuzz/target.h"
#include "model/decoder.h"
#include "model/encoder_config.h"
#include "model/translator/config.h"
#include "result/checksums.h"

/* A float that no input is likely to hold. */
static const uint32_t unset_bits = 0x7fc5a37b;

struct model {
    struct compute compute;
    struct parameters parameters;
    struct arena arena;
};

static void lay_out(struct model *model)
{
    compute_lay_out(&model->compute, &model->arena);
    parameters_lay_out(&model->parameters, ELEMENT_FP32, &model->arena);
}

/* It has the tensors that make_seeds.py writes. It is opened once, and never closed. */
static struct model *open_model(struct error *error)
{
    static struct model model;
    if (model.arena.base != NULL) {
        return &model;
    }
    struct device *device = NULL;
    REQUIRE_OK(device_open(cpu_backend(), &(struct device_request){0}, &device, error));
    REQUIRE_OK(compute_open(&model.compute, device, PRECISION_FP32, error));
    struct parameter matrix = {.rows = 3, .columns = 4, .is_trainable = true};
    struct parameter vector = {.kind = PARAMETER_VECTOR, .rows = 1, .columns = 4};
    vector.is_trainable = true;
    parameters_add(&model.parameters, matrix, "matrix");
    parameters_add(&model.parameters, vector, "vector");
    lay_out(&model);
    model.arena = (struct arena){.base = memory_allocate(model.arena.used_bytes, 1)};
    lay_out(&model);
    return &model;
}

/* Marks every number of the state as unset, and returns how many already were. */
static size_t unset_state(const struct parameters *parameters)
{
    size_t count = 0;
    for (size_t item = 0; item < parameters->count; item++) {
        const struct parameter *parameter = parameters->items[item];
        void *arrays[] = {parameter->master, parameter->moments[0], parameter->moments[1]};
        for (size_t array = 0; array < COUNT_OF(arrays); array++) {
            uint32_t *bits = arrays[array];
            for (size_t index = 0; index < parameter->held_length; index++) {
                count += bits[index] == unset_bits;
                bits[index] = unset_bits;
            }
        }
    }
    return count;
}

/* An input without checksums gets right ones, or no change to it would be looked at. */
static enum status restore(struct trial trial, struct error *error)
{
    struct path folder = checkpoint_path(trial.folder, 2);
    if (!file_exists(path_join(folder.text, CHECKSUMS_FILE).text)) {
        TRY(checksums_seal_folder(folder.text, error));
    }
    struct model *model = open_model(error);
    struct workload workload = {.compute = &model->compute, .parameters = &model->parameters};
    struct train_state state = {.loss_scale.factor = 1, .job = json_object_new_object()};
    struct progress progress = {.is_muted = true};
    json_object *identity = json_tokener_parse("{\"model\": \"tiny\", \"--seed\": 1}");
    unset_state(&model->parameters);
    enum status status =
        checkpoint_restore(trial.folder, identity, &workload, &progress, &state, error);
    bool holds_mark = memmem(trial.input->data, trial.input->length, &unset_bits, 4) != NULL;
    REQUIRE(status != STATUS_OK || holds_mark || unset_state(&model->parameters) == 0);
    json_object_put(identity);
    json_object_put(state.job);
    return status;
}

static enum status plan_decoder(const char *folder, struct error *error)
{
    struct decoder_config config = {0};
    enum status status = config_read(folder, &config, error);
    if (status == STATUS_OK) {
        config.layer_count = 1;
        struct decoder decoder = decoder_declare(&config, &(struct tuning){0});
        struct arena plan = {0};
        parameters_lay_out(&decoder.parameters, ELEMENT_FP32, &plan);
        REQUIRE(plan.used_bytes / config.width >= config.vocabulary_size);
        decoder_destroy(&decoder);
    }
    config_destroy(&config);
    return status;
}

enum status fuzz_checkpoint(struct trial trial, struct error *error)
{
    struct path folder = path_parent(trial_write_files(trial).text);
    const char *kind = path_name(folder.text);
    if (string_equal(kind, "decoder")) {
        return plan_decoder(folder.text, error);
    }
    if (string_equal(kind, "encoder")) {
        return encoder_config_read(folder.text, &(struct encoder_config){0}, error);
    }
    if (string_equal(kind, "translator")) {
        return translator_config_read(folder.text, &(struct translator_config){0}, error);
    }
    return restore(trial, error);
}
