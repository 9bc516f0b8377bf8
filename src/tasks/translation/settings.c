#include "tasks/translation/settings.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "tasks/translation/phrases.h"

const char *const criterion_names[] = {"cross_entropy", "label_smoothed_cross_entropy", NULL};
const char *const scheduler_names[] = {"fixed", "inverse_sqrt", NULL};
const char *const fairseq_release_names[] = {"v0.12", "v0.9", NULL};
const char *const best_metric_names[] = {"loss", "nll_loss", "ppl", "bleu", NULL};
const char *const detokenizer_names[] = {"space", "moses", NULL};
const char *const log_format_names[] = {"simple", "json", NULL};
const char *const mt_precision_names[] = {"fp32", "tf32", "bf16", "fp16", NULL};

enum {
    DEFAULT_WARM_UP_UPDATES = 4000,
    LOSS_SCALE_WINDOW_BATCHES = 1 << 14,
    LARGEST_SEED = INT32_MAX, /* NumPy's seeds have 32 bits, and the epoch is added to this one */
};

static enum status refuse_if(bool is_wrong, const char *reason, struct error *error)
{
    return is_wrong ? FAIL(error, STATUS_BAD_INPUT, "%s", reason) : STATUS_OK;
}

static enum status refuse_zeros(const struct mt_settings *settings, struct error *error)
{
    const struct {
        const char *flag;
        bool is_zero;
    } flags[] = {
        {"max-tokens", settings->data.most_tokens == 0},
        {"max-tokens-valid", settings->data.most_validation_tokens == 0},
        {"batch-size", settings->data.most_sentences == 0},
        {"required-batch-size-multiple", settings->data.batch_multiple == 0},
        {"synthetic-length", settings->data.synthetic_length == 0},
        {"update-freq", settings->update.batch_count == 0},
        {"adam-eps", (float)settings->optimizer.epsilon == 0},
        {"fp16-init-scale", settings->update.first_loss_scale == 0},
        {"min-loss-scale", settings->update.least_loss_scale == 0},
        {"fp16-scale-window", settings->update.loss_scale_window == 0},
        {"validate-interval", settings->validation.interval == 0},
        {"save-interval", settings->save.interval == 0},
        {"keep-last-epochs", settings->save.kept_epochs == 0},
        {"average-last", settings->save.averaged_epochs == 0},
        {"log-interval", settings->log_interval == 0},
    };
    for (size_t index = 0; index < COUNT_OF(flags); index++) {
        if (flags[index].is_zero) {
            return FAIL(error, STATUS_BAD_INPUT, "--%s must be above zero", flags[index].flag);
        }
    }
    return STATUS_OK;
}

static enum status resolve_data(struct data_flags *data, struct error *error)
{
    TRY(refuse_if((data->folder != NULL) == data->is_synthetic,
                  "give either a data folder, as assay mt prepare writes one, or --synthetic",
                  error));
    TRY(refuse_if(data->most_tokens < 0 && data->most_sentences < 0,
                  "give the size of a batch, with --max-tokens or --batch-size", error));
    TRY(refuse_if(data->synthetic_vocabulary_size <= DICTIONARY_SPECIAL_COUNT,
                  "--synthetic-vocab must exceed the four special symbols", error));
    if (data->most_validation_tokens < 0) {
        data->most_validation_tokens = data->most_tokens;
    }
    return STATUS_OK;
}

static enum status resolve_schedule(struct mt_settings *settings, struct error *error)
{
    struct update_flags *update = &settings->update;
    struct optimizer_settings *optimizer = &settings->optimizer;
    bool is_fixed = update->scheduler == SCHEDULER_FIXED;
    if (update->warm_up_updates < 0) {
        update->warm_up_updates = is_fixed ? 0 : DEFAULT_WARM_UP_UPDATES;
    }
    TRY(refuse_if(is_fixed && (update->warm_up_updates > 0 || optimizer->first_learning_rate > 0),
                  "--warmup-updates and --warmup-init-lr need --lr-scheduler inverse_sqrt", error));
    TRY(refuse_if(!is_fixed && update->warm_up_updates == 0,
                  "inverse_sqrt needs --warmup-updates above zero", error));
    optimizer->schedule = is_fixed ? SCHEDULE_CONSTANT : SCHEDULE_INVERSE_SQRT;
    optimizer->warm_up_steps = (uint64_t)update->warm_up_updates;
    return STATUS_OK;
}

static enum status resolve_update(struct mt_settings *settings, struct error *error)
{
    struct update_flags *update = &settings->update;
    TRY(refuse_if(update->smoothing >= 1, "--label-smoothing must be below 1", error));
    TRY(refuse_if(update->smoothing > 0 && update->criterion != CRITERION_SMOOTHED,
                  "--label-smoothing needs --criterion label_smoothed_cross_entropy", error));
    if (update->loss_scale_window < 0) {
        int64_t window =
            LOSS_SCALE_WINDOW_BATCHES / update->batch_count / settings->device.rank_count;
        update->loss_scale_window = window > 0 ? window : 1;
    }
    if (settings->data.is_synthetic && update->most_epochs == 0 && update->most_updates == 0) {
        update->most_epochs = 1;
    }
    settings->optimizer.follows_fairseq = true;
    TRY(phrase_read_betas(update->betas, &settings->optimizer, error));
    return resolve_schedule(settings, error);
}

static enum status resolve_validation(struct mt_settings *settings, struct pool *pool,
                                      struct error *error)
{
    static const char *const bpe_marks[] = {"true", "@@ ", "@@", "subword_nmt", NULL};
    const struct validation_flags *validation = &settings->validation;
    if (validation->removed_bpe != NULL && string_index(bpe_marks, validation->removed_bpe) < 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--eval-bleu-remove-bpe: '%s' is not implemented; give no value, '@@ ' or "
                    "subword_nmt",
                    validation->removed_bpe);
    }
    TRY(refuse_if(validation->metric == METRIC_BLEU && !validation->scores_bleu,
                  "--best-checkpoint-metric bleu needs --eval-bleu", error));
    TRY(refuse_if(settings->update.patience > 0 && validation->is_disabled,
                  "--patience counts validations; leave out --disable-validation", error));
    const char *language = "en";
    TRY(phrase_read_language(validation->detokenizer_arguments, pool, &language, error));
    settings->moses_language = validation->detokenizer == DETOKENIZER_MOSES ? language : NULL;
    settings->beam = beam_defaults();
    return phrase_read_search(validation->search, &settings->beam, error);
}

static enum status resolve_saving(struct mt_settings *settings, struct error *error)
{
    struct save_flags *save = &settings->save;
    save->is_disabled |= settings->data.is_synthetic && save->folder == NULL;
    TRY(refuse_if(save->averaged_epochs > 0 && (save->is_disabled || save->skips_epochs),
                  "--average-last needs each epoch's model, and this run saves none", error));
    return refuse_if(save->kept_epochs > 0 && save->kept_epochs < save->averaged_epochs,
                     "--keep-last-epochs must be at least --average-last", error);
}

static enum status resolve_precision(struct mt_settings *settings, struct error *error)
{
    struct device_flags *device = &settings->device;
    const char *given = device->precision >= 0 ? mt_precision_names[device->precision] : NULL;
    const char *name = given != NULL ? given : "fp32";
    name = device->wants_bf16 ? "bf16" : name;
    name = device->wants_fp16 ? "fp16" : name;
    TRY(refuse_if((device->wants_fp16 && device->wants_bf16) ||
                      (given != NULL && !string_equal(given, name)),
                  "--fp16, --bf16 and --precision disagree; keep one", error));
    device->precision = string_index(mt_precision_names, name);
    settings->precision = (enum precision)string_index(precision_names, name);
    return STATUS_OK;
}

/* fairseq is told who is who, and starts ranks itself. Here only the launcher does either. */
static enum status check_ranks(const struct mt_settings *settings, const struct launcher *launcher,
                               struct error *error)
{
    const struct device_flags *device = &settings->device;
    if (device->rank_count >= 0 && device->rank_count != launcher->rank_count) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--distributed-world-size is %" PRId64 ", and this job has %d rank%s: assay "
                    "starts none itself. Use mpirun -np %" PRId64
                    " or srun; or leave the flag out, "
                    "and --update-freq N gives each rank the batch of N",
                    device->rank_count, launcher->rank_count, launcher->rank_count > 1 ? "s" : "",
                    device->rank_count);
    }
    if (device->rank >= 0 && device->rank != launcher->rank) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--distributed-rank is %" PRId64 ", and this is rank %d; leave it out, since "
                    "mpirun or srun numbers the ranks",
                    device->rank, launcher->rank);
    }
    TRY(refuse_if(device->reduction == REDUCTION_FULLY_SHARDED && settings->ranks.shard == 1 &&
                      launcher->rank_count > 1,
                  "--ddp-backend fully_sharded needs --fsdp N, the ranks that shard one copy of "
                  "the model; fairseq's choice is all of them",
                  error));
    return refuse_if(settings->ranks.tensor > 1 || settings->ranks.context > 1,
                     "--tp and --cp are for decoders; a translator can be trained data parallel, "
                     "with or without --fsdp",
                     error);
}

static enum status resolve_device(struct device_flags *device, struct pool *pool,
                                  struct error *error)
{
    /* A wrapper gives the first rank of each node --device-id 0, and means it. */
    if (!device->wants_cpu && device->ordinal < (device->rank_count > 1 ? 0 : 1)) {
        return STATUS_OK;
    }
    const char *choice =
        device->wants_cpu ? "cpu" : pool_format(pool, "cuda:%" PRId64, device->ordinal);
    bool is_open = string_equal(device->choice, "auto") ||
                   (!device->wants_cpu && string_equal(device->choice, "cuda"));
    TRY(refuse_if(!is_open && !string_equal(device->choice, choice),
                  "--device disagrees with --cpu, --device-id or --local_rank; keep one", error));
    device->choice = choice;
    return STATUS_OK;
}

enum status mt_settings_resolve(struct mt_settings *settings, const struct launcher *launcher,
                                struct pool *pool, struct error *error)
{
    if (settings->seed > LARGEST_SEED) {
        return FAIL(error, STATUS_BAD_INPUT, "--seed must be at most %d", LARGEST_SEED);
    }
    architecture_apply(&settings->model);
    TRY(refuse_zeros(settings, error));
    TRY(check_ranks(settings, launcher, error));
    settings->device.rank_count = launcher->rank_count;
    settings->device.rank = launcher->rank;
    TRY(resolve_device(&settings->device, pool, error));
    TRY(resolve_precision(settings, error));
    TRY(resolve_data(&settings->data, error));
    TRY(resolve_update(settings, error));
    TRY(resolve_validation(settings, pool, error));
    return resolve_saving(settings, error);
}
