#include "tasks/rl/rl.h"

#include <inttypes.h>

#include "base/counts.h"
#include "base/memory.h"
#include "model/weights.h"
#include "tasks/fit.h"
#include "tasks/rl/program.h"
#include "tasks/sft_run.h"
#include "tasks/wordle/dialogue.h"

enum {
    DEFAULT_MAX_LENGTH = 4096,
    BLOCK_SIZE = 16,
};

static const struct appetite {
    size_t most_sequences;
    size_t most_step_tokens; /* of the engine */
    size_t most_pass_tokens; /* beyond which a larger pass is no faster */
    double cache_share;      /* of the memory that the smallest pass leaves */
} on_gpu = {4096, 16384, 131072, 0.5}, on_cpu = {256, 512, 4096, 0.125};

static const struct appetite *appetite_of(const struct rl *rl)
{
    return compute_is_cpu(&rl->sft.language.compute) ? &on_cpu : &on_gpu;
}

static enum status open_environment(struct rl *rl, struct error *error)
{
    const struct rl_settings *settings = rl->settings;
    struct environment **environment = &rl->grpo.rollout.environment;
    uint64_t seed = rl->sft.settings->seed;
    if (settings->command != NULL) {
        return program_environment_create(settings->command, seed, settings->timeout_s, environment,
                                          error);
    }
    TRY(words_read(settings->words, seed, &rl->words, error));
    *environment = wordle_environment_create(&rl->words, SECRETS_TRAIN);
    return STATUS_OK;
}

static enum status read_model(struct rl *rl, struct error *error)
{
    struct sft *sft = &rl->sft;
    struct rl_settings *settings = rl->settings;
    TRY(sft_open(sft, error));
    if (sft->encoder == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "the model has no tokenizer; give --tokenizer");
    }
    if (settings->most_length < 0) {
        settings->most_length = (int64_t)least_of(DEFAULT_MAX_LENGTH, sft->config.most_positions);
    } else if ((size_t)settings->most_length > sft->config.most_positions) {
        return FAIL(error, STATUS_BAD_INPUT, "--max-length is above the model's %zu positions",
                    sft->config.most_positions);
    }
    sft->settings->max_length = settings->most_length;
    if (settings->objective.kl_weight > 0) {
        rl->reference = decoder_declare(&sft->config, &(struct tuning){0});
        rl->grpo.policy.reference = &rl->reference;
    }
    return stop_ids_read(sft->weights != NULL ? sft->model.folder.text : NULL, &sft->config,
                         sft->encoder, &rl->stops, error);
}

static size_t lay_out(struct rl *rl, struct arena *arena)
{
    if (rl->grpo.policy.reference != NULL) {
        parameters_lay_out(&rl->reference.parameters, rl->sft.language.compute.type, arena);
    }
    engine_lay_out(rl->grpo.rollout.engine, &rl->limits, arena);
    return arena->used_bytes;
}

/* The cache gets no more than its sequences could fill, and training gets the rest. */
static enum status size_cache(struct rl *rl, struct error *error)
{
    struct language *language = &rl->sft.language;
    struct engine_settings *limits = &rl->limits;
    size_t length = limits->most_length;
    struct language_plan smallest = {length, length, (enum recompute)rl->sft.settings->recompute};
    size_t other_bytes =
        language_measure(language, &smallest).used_bytes + lay_out(rl, &(struct arena){0});
    size_t budget_bytes = 0;
    TRY(fit_budget(&language->compute, &budget_bytes, error));
    size_t fitting = (budget_bytes - least_of(other_bytes, budget_bytes)) /
                     engine_block_bytes(&rl->sft.config, language->compute.type, BLOCK_SIZE);
    size_t least = divide_up(length, BLOCK_SIZE);
    if (rl->settings->block_count > 0) {
        limits->block_count = (size_t)rl->settings->block_count;
        if (limits->block_count < least || limits->block_count > fitting) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "--kv-blocks must hold --max-length, which takes %zu, and only %zu fit",
                        least, fitting);
        }
        return STATUS_OK;
    }
    size_t share = (size_t)(appetite_of(rl)->cache_share * (double)fitting);
    share = least_of(least_of(share, limits->most_sequences * least), INT32_MAX / BLOCK_SIZE);
    limits->block_count = most_of(share, least);
    return STATUS_OK;
}

static enum status load_reference(struct rl *rl, struct error *error)
{
    struct sft *sft = &rl->sft;
    struct parameters *parameters = &rl->reference.parameters;
    struct compute *compute = &sft->language.compute;
    TRY(parameters_initialise(parameters, compute, sft->settings->seed, sft->weights != NULL,
                              error));
    return sft->weights != NULL ? weights_load(parameters, compute, sft->weights, NULL, error)
                                : STATUS_OK;
}

static enum status place(struct rl *rl, struct error *error)
{
    struct sft *sft = &rl->sft;
    struct device *device = sft->venue.device;
    const struct appetite *appetite = appetite_of(rl);
    size_t episode_count = grpo_most_episodes(&rl->grpo, sft->mesh);
    size_t length = (size_t)rl->settings->most_length;
    rl->limits = (struct engine_settings){
        .block_size = BLOCK_SIZE,
        .most_sequences = least_of(episode_count, appetite->most_sequences),
        .most_step_tokens = least_of(episode_count * length, appetite->most_step_tokens),
        .most_length = length,
        .caches_prefixes = true,
        .uses_graphs = true,
    };
    rl->grpo.rollout.engine = engine_create(&sft->language.decoder, &sft->language.compute,
                                            chat_encoder_tokenizer(sft->encoder));
    TRY(size_cache(rl, error));
    void *memory = NULL;
    TRY(device->runtime.allocate(device, MEMORY_DEVICE, lay_out(rl, &(struct arena){0}), &memory,
                                 error));
    rl->arena = (struct arena){.base = memory};
    lay_out(rl, &rl->arena);
    TRY(sft_place(sft, least_of(episode_count * length, appetite->most_pass_tokens), length,
                  error));
    if (rl->grpo.policy.reference != NULL) {
        TRY(load_reference(rl, error));
    }
    return engine_open(rl->grpo.rollout.engine, error);
}

/* The checkpoint's cursor counts tasks, so the number of groups in a step is free to change. */
static void identify(const struct rl *rl, json_object *identity)
{
    json_object_object_del(identity, "--max-length");
    json_set_string(identity, "environment", rl->grpo.rollout.environment->identity);
    json_set_number(identity, "--group-size", (double)rl->settings->group_size);
}

enum status rl_prepare(struct rl *rl, struct error *error)
{
    struct sft *sft = &rl->sft;
    const struct rl_settings *settings = rl->settings;
    struct grpo *grpo = &rl->grpo;
    *grpo = (struct grpo){
        .policy = {.language = &sft->language, .objective = settings->objective},
        .rollout = {.most_turns = settings->most_turns},
        .history = {sft->folder, sft->mesh, &sft->progress, settings->episodes_every, 0},
        .loop = &sft->loop,
        .group_count = settings->group_count,
        .group_size = settings->group_size,
        .round_steps = settings->round_steps,
    };
    TRY(open_environment(rl, error));
    TRY(read_model(rl, error));
    TRY(place(rl, error));
    grpo->rollout.encoder = sft->encoder;
    grpo->rollout.sampling = (struct sampling){.temperature = 1,
                                               .top_p = 1,
                                               .seed = sft->settings->seed,
                                               .most_new_tokens = settings->most_new_tokens,
                                               .stop_ids = rl->stops.ids,
                                               .stop_id_count = rl->stops.count};
    grpo->workload = grpo_workload(&sft->language);
    sft->loop.workload = &grpo->workload;
    identify(rl, sft->loop.identity);
    return sft_restore(sft, error);
}

enum status rl_describe(struct rl *rl, struct record *record, struct error *error)
{
    struct sft *sft = &rl->sft;
    const struct rl_settings *settings = rl->settings;
    double cache_gib = (double)rl->arena.used_bytes / GIB;
    struct path detail = path_format("beside training's; the cache holds %zu tokens",
                                     rl->limits.block_count * BLOCK_SIZE);
    TRY(sft_describe(sft, record, error));
    record_add_measurement(record, &(struct measurement){.name = "rl.planned_memory",
                                                         .subject = sft->venue.subject.name,
                                                         .value = cache_gib,
                                                         .unit = "GiB",
                                                         .detail = detail.text});
    if (settings->command == NULL) {
        words_describe(&rl->words, venue_run_subject(&sft->venue), record);
    }
    progress_say(&sft->progress,
                 "%" PRIu64 " step%s of %" PRIu64 " x %" PRIu64
                 " episodes; %s, %.3g GiB to train and %.3g to play on %s",
                 settings->step_count, settings->step_count == 1 ? "" : "s", settings->group_count,
                 settings->group_size, number_format_names[sft->settings->precision],
                 (double)sft->language.arena.used_bytes / GIB, cache_gib, sft->venue.subject.model);
    return STATUS_OK;
}

enum status rl_run(struct rl *rl, const struct spec *spec, struct record *record,
                   struct error *error)
{
    struct sft *sft = &rl->sft;
    const struct steady_state *steady = &sft->loop.steady;
    TRY(history_open(&rl->grpo.history, sft->loop.state.step, error));
    TRY(sft_run(sft, spec, record, error));
    return history_report(&rl->grpo.history, steady->duration_s / (double)steady->step_count,
                          venue_run_subject(&sft->venue), record, error);
}

void rl_destroy(struct rl *rl)
{
    struct device *device = rl->sft.venue.device;
    grpo_destroy(&rl->grpo);
    environment_destroy(rl->grpo.rollout.environment);
    engine_destroy(rl->grpo.rollout.engine);
    if (rl->arena.base != NULL) {
        device->runtime.release(device, MEMORY_DEVICE, rl->arena.base);
    }
    decoder_destroy(&rl->reference);
    words_destroy(&rl->words);
    sft_destroy(&rl->sft);
}
