#include "tasks/sft_settings.h"

#include <math.h>

#include "base/suggest.h"
#include "model/decoder.h"
#include "model/projector.h"

static const double default_learning_rates[] = {
    [TUNING_FULL] = 1e-5,
    [TUNING_LORA] = 1e-4,
    [TUNING_PROJECTOR] = 1e-3,
};

enum {
    DEFAULT_RANK = 16,
    LARGEST_RANK = 4096,
    LARGEST_BATCH = 1 << 30,
};

const char *const tuning_names[] = {"full", "lora", "projector", NULL};
const char *const number_format_names[] = {"fp32", "bf16", "fp8", NULL};
const char *const saved_format_names[] = {"fp32", "bf16", NULL};

static enum status require(bool holds, const char *complaint, struct error *error)
{
    return holds ? STATUS_OK : FAIL(error, STATUS_BAD_INPUT, "%s", complaint);
}

static enum status check_model(const struct sft_settings *settings, struct error *error)
{
    return require((settings->model == NULL) != (settings->preset == NULL),
                   "give either --model, a folder or a hub name, or --preset", error);
}

static enum status check_sources(const struct sft_settings *settings, struct error *error)
{
    bool has_data = settings->data != NULL || settings->is_synthetic;
    TRY(check_model(settings, error));
    TRY(require(settings->data == NULL || !settings->is_synthetic,
                "give either --data or --synthetic", error));
    TRY(require(has_data || (settings->steps == 0 && settings->eval_data != NULL),
                "give --data FILE or --synthetic; or --eval-data FILE --steps 0 only to evaluate",
                error));
    TRY(require(!settings->is_synthetic || (settings->steps >= 0 && settings->epochs < 0),
                "--synthetic never runs out, so it takes --steps and no --epochs", error));
    return require(settings->evaluate_every < 0 || settings->eval_data != NULL,
                   "--eval-every needs --eval-data", error);
}

static enum status check_sizes(const struct sft_settings *settings, struct error *error)
{
    TRY(require(settings->batch_tokens >= 2 && settings->batch_tokens <= LARGEST_BATCH,
                "--batch-tokens must be from 2 to 2^30", error));
    TRY(require(settings->max_length < 0 || settings->max_length >= 2,
                "--max-length must be at least 2", error));
    TRY(require(settings->max_length <= settings->batch_tokens,
                "--max-length is more than --batch-tokens, so a step could not hold one sample",
                error));
    TRY(require(settings->pass_tokens != 0, "--micro-batch-tokens must be above 0", error));
    TRY(require(settings->epochs != 0, "--epochs must be above 0; --steps 0 only evaluates",
                error));
    TRY(require(settings->kept_count > 0, "--keep must be above 0; --no-save keeps none", error));
    return require(!settings->saves_nothing || settings->save_every <= 0,
                   "give either --no-save or --save-every", error);
}

static enum status check_optimizer(const struct optimizer_settings *settings, struct error *error)
{
    TRY(require(settings->beta1 < 1 && settings->beta2 < 1, "--beta1 and --beta2 must be below 1",
                error));
    TRY(require(settings->epsilon >= 1e-30, "--adam-epsilon must be at least 1e-30", error));
    TRY(require(fmax(fmax(settings->learning_rate, settings->weight_decay),
                     fmax(settings->largest_norm, settings->epsilon)) < 1e38,
                "--lr, --weight-decay, --clip-norm and --adam-epsilon must be below 1e38", error));
    TRY(require(settings->least_learning_rate <= settings->learning_rate, "--min-lr is above --lr",
                error));
    return require(settings->schedule != SCHEDULE_INVERSE_SQRT || settings->warm_up_steps > 0,
                   "--schedule inverse-sqrt needs --warmup-steps, which set its time scale", error);
}

static enum status check_targets(const char *list, struct error *error)
{
    struct strings names = {0};
    strings_split(&names, list, ",");
    enum status status = require(names.count > 0, "--lora-targets names no layer", error);
    for (size_t index = 0; status == STATUS_OK && index < names.count; index++) {
        if (string_index(decoder_layer_names, names.items[index]) < 0) {
            status = suggest_among("LoRA target", names.items[index], decoder_layer_names, error);
        }
    }
    strings_destroy(&names);
    return status;
}

static enum status resolve_projector(struct sft_settings *settings, struct error *error)
{
    if (settings->tuning != TUNING_PROJECTOR) {
        return require(settings->encoder == NULL && settings->projector_kind < 0 &&
                           settings->input_field == NULL && settings->target_field == NULL &&
                           settings->instruction == NULL,
                       "--encoder, --projector-type, --input-field, --target-field and "
                       "--instruction are for --train projector",
                       error);
    }
    TRY(require(settings->encoder != NULL,
                "--train projector needs --encoder: a BERT model's folder, or a preset such as "
                "rna-fm",
                error));
    TRY(require(!settings->is_synthetic,
                "--train projector takes --data, as FASTA or JSONL, and not --synthetic", error));
    TRY(require(settings->saved_format != FORMAT_BF16,
                "a projector is always saved in fp32; leave --save-dtype out", error));
    if (settings->projector_kind < 0) {
        settings->projector_kind = PROJECTOR_LINEAR;
    }
    settings->input_field = settings->input_field != NULL ? settings->input_field : "sequence";
    settings->target_field = settings->target_field != NULL ? settings->target_field : "annotation";
    return STATUS_OK;
}

static enum status resolve_tuning(struct sft_settings *settings, struct error *error)
{
    bool speaks_of_lora = settings->lora_rank >= 0 || !isnan(settings->lora_alpha) ||
                          settings->lora_targets != NULL || settings->merges;
    if (settings->tuning < 0 && settings->encoder != NULL) {
        settings->tuning = TUNING_PROJECTOR;
    } else if (settings->tuning < 0) {
        settings->tuning = speaks_of_lora ? TUNING_LORA : TUNING_FULL;
    }
    TRY(resolve_projector(settings, error));
    if (settings->tuning != TUNING_LORA) {
        return speaks_of_lora ? FAIL(error, STATUS_BAD_INPUT,
                                     "--train %s takes no --lora option, and no --merge",
                                     tuning_names[settings->tuning])
                              : STATUS_OK;
    }
    settings->lora_rank = settings->lora_rank < 0 ? DEFAULT_RANK : settings->lora_rank;
    if (isnan(settings->lora_alpha)) {
        settings->lora_alpha = 2 * (double)settings->lora_rank;
    }
    TRY(require(settings->lora_rank >= 1 && settings->lora_rank <= LARGEST_RANK,
                "--lora-rank must be from 1 to 4096", error));
    TRY(require(settings->lora_alpha > 0 && settings->lora_alpha < 1e9,
                "--lora-alpha must be above 0 and below 1e9", error));
    return settings->lora_targets != NULL ? check_targets(settings->lora_targets, error)
                                          : STATUS_OK;
}

enum status sft_settings_resolve_without_data(struct sft_settings *settings,
                                              const double *learning_rates, struct error *error)
{
    TRY(check_model(settings, error));
    TRY(check_sizes(settings, error));
    TRY(resolve_tuning(settings, error));
    if (isnan(settings->optimizer.learning_rate)) {
        settings->optimizer.learning_rate = learning_rates[settings->tuning];
    }
    return check_optimizer(&settings->optimizer, error);
}

enum status sft_settings_resolve(struct sft_settings *settings, struct error *error)
{
    TRY(check_sources(settings, error));
    return sft_settings_resolve_without_data(settings, default_learning_rates, error);
}
